"""Gives each row all of the labels that apply to it, which may be none."""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from byheart.chat.classify import scores, scoring
from byheart.decoding.request import Request
from byheart.tables.table import Kind, cell_text
from byheart.tasks.labelling import LabelsTask, doubts, likeliest
from byheart.tasks.prompted import PROBABILITY, require_chat, rounded
from byheart.tasks.task import Question, Result, usage_of
from byheart.tasks.worker import Worker

LABELS = "labels"


@dataclass(frozen=True, kw_only=True)
class MultiLabelTask(LabelsTask):
    """The model is asked about each label by itself, and its yes is weighed against its no."""

    kind = "MultiLabelTask"

    def answers(self) -> dict[str, Kind]:
        return {LABELS: None}

    def read(self, cell: object) -> list[str]:
        """In the order of the task's labels."""
        is_one = cell_text(cell).strip() in self.labels  # it may have a comma in it
        given = set(map(super().read, [cell] if is_one else listed(cell)))
        return [label for label in self.labels if label in given]

    def write_answer(self, question: Question, right: Mapping[str, Any]) -> str:
        return cell_text(right[LABELS])

    def answer(self, worker: Worker, question: Question) -> Result:
        said, usage = self.log_odds(worker, question, range(len(self.labels)))
        return replace(self.labels_result(said), usage=usage)

    def log_odds(
        self, worker: Worker, question: Question, among: Sequence[int]
    ) -> tuple[list[float], Counter[str]]:
        """That each of these labels applies, and the tokens that it took."""
        require_chat(worker)
        instructions, text = self._split(question)
        builder, media = self._builder(worker), self._media(question)
        answers = [builder.tokenizer.encode_verbatim(word) for word in ("Yes", "No")]
        # The label comes last, so the row is computed once for all of them.
        shared = [self._described(instructions), f'Text: "{text}"' if text.strip() else ""]
        subject = "image" if media else "text"
        requests: list[Request] = []
        for index in among:
            ask = f"{self._asking(self.labels[index], subject, instructions)} Answer yes or no."
            content = [*media, {"type": "text", "text": "\n\n".join(filter(None, [*shared, ask]))}]
            prompt = builder.read_chat([{"role": "user", "content": content}], {"reasoning_effort": "none"})
            requests += scoring(prompt, answers)
        replies = worker.replies(requests)
        logprobs = scores(replies)
        odds = [yes - no for yes, no in zip(logprobs[::2], logprobs[1::2], strict=True)]
        return odds, usage_of(*replies)

    def _asking(self, label: str, subject: str, instructions: str) -> str:
        """Small models judge a topic better than a category, but an explained label may be no topic."""
        is_explained = re.search(rf"(?<!\w){re.escape(label)}(?!\w)", f"{self.system or ''} {instructions}")
        if is_explained and label not in self.descriptions:
            return f'Does the category "{label}" apply to the {subject}?'
        topic = self.descriptions.get(label) or label.replace("_", " ")
        return f"Is any part of the {subject} about {topic.rstrip('.')}?"

    def labels_result(self, log_odds: Sequence[float]) -> Result:
        """Its probability is that of being right about every label."""
        odds = dict(zip(self.labels, log_odds, strict=True))
        given = [label for label in odds if odds[label] > 0]
        probability = math.prod(logistic(abs(each)) for each in log_odds)
        closest = min(odds, key=lambda label: abs(odds[label]))
        other = f"{closest} may be {'wrong' if closest in given else 'missing'}"
        values = {LABELS: given, PROBABILITY.format(LABELS): rounded(probability)}
        ranked = likeliest({label: logistic(each) for label, each in odds.items()})
        return Result(values, cell_text(given), review=doubts(LABELS, probability, other), likeliest=ranked)


def listed(cell: object) -> list[str]:
    """The items of a list, of its JSON, or of a text that parts them by commas, semicolons, bars or lines."""
    text = cell_text(cell).strip()
    with suppress(ValueError, RecursionError):
        if isinstance(items := json.loads(text), list):
            return list(map(cell_text, items))
    # A list that was edited in a spreadsheet, or that pandas wrote, keeps some of its brackets and quotes.
    parts = (part.strip(" \t\r[]'\"\u201c\u201d") for part in re.split(r"[,;|\n]", text))
    return list(filter(None, parts))


def logistic(log_odds: float) -> float:
    return 1 / (1 + math.exp(min(-log_odds, 700)))
