"""Tasks that put a row into a prompt."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from byheart.chat.forms import Form
from byheart.chat.reply import Reply
from byheart.errors import RequestError, SettingsError
from byheart.tables.table import Kind, Row, cell_text
from byheart.tasks.task import Question, Result, Task, usage_of
from byheart.tasks.template import Template
from byheart.tasks.worker import Worker

# Raise it with any change to how a row becomes a prompt, or an answer its columns.
TASK_VERSION = 1

PROBABILITY = "{}_probability"

_HALF_A_CHARACTER = re.compile(r"[\ud800-\udfff]")  # JSON can spell one, and no tokenizer takes it


class Example(NamedTuple):
    question: Question
    answer: str  # as the model should write it


@dataclass(frozen=True, kw_only=True)
class PromptTask(Task):
    kind: ClassVar[str]  # in the keys of journals, so it stays as it is when a class is renamed

    template: Template
    system: str | None
    options: Mapping[str, Any]  # for each chat
    probabilities: bool = False
    examples: tuple[Example, ...] = ()  # shown as earlier turns, and so part of the prefix that rows share

    def identity(self) -> object:
        prompt = [self.system_message(), self.template.texts, self.template.fields, *self.examples]
        return [TASK_VERSION, self.kind, prompt, sorted(self.options.items()), self.probabilities]

    def method_name(self) -> str:
        return "examples" if self.examples else "plain"

    def reads_rows_whole(self) -> bool:
        return True

    def answers(self) -> dict[str, Kind]:
        """The columns that hold answers, and not facts about them."""
        return {"answer": "text"}

    def outputs(self) -> dict[str, Kind]:
        columns: dict[str, Kind] = {}
        for name, kind in self.answers().items():
            columns[name] = kind
            if self.probabilities:
                columns[PROBABILITY.format(name)] = "number"
        return columns

    def question(self, row: Row) -> Question:
        cells = self.template.cells(row)
        for name, cell in cells.items():
            if half := _HALF_A_CHARACTER.search(cell):
                raise RequestError(f"{name} holds half of a character, the lone surrogate U+{ord(half[0]):X}")
        if self.template.images:
            return cells | self.template.images.cells(row)
        if not any(cells.values()):  # the model would make something up
            raise RequestError(f"the row has nothing in {', '.join(cells)}")
        return cells

    def system_message(self) -> str | None:
        return self.system

    def content(self, question: Question) -> str | list[dict[str, Any]]:
        return self.template.content(question)

    def messages(self, question: Question) -> list[dict[str, Any]]:
        system = [] if (text := self.system_message()) is None else [{"role": "system", "content": text}]
        shown = [
            {"role": role, "content": content}
            for example in self.examples
            for role, content in (("user", self.content(example.question)), ("assistant", example.answer))
        ]
        return [*system, *shown, {"role": "user", "content": self.content(question)}]

    def write_answer(self, question: Question, right: Mapping[str, Any]) -> str | None:
        """An example's answer, from the right values of some `answers`. None if no model could give it."""
        return cell_text(right["answer"]).strip()

    def example_size(self, example: Example) -> int:
        """The characters that it adds to the prompt."""
        return len(self.template.render(example.question) + example.answer)

    def ask(self, worker: Worker, question: Question, forms: Sequence[Form] = (), rivals: int = 0) -> Reply:
        """With probabilities, each token comes with this many of the likeliest at its place."""
        require_chat(worker)
        options = {**self.options, "top_logprobs": rivals if self.probabilities else None}
        return worker.chat(self.messages(question), options, forms)

    def result(self, worker: Worker, reply: Reply, values: dict[str, Any]) -> Result:
        truncated = reply.finish_reason == "length"
        # The context is no part of a row's key, and the next run's may be longer.
        retry = truncated and reply.prompt_tokens + self.options["max_tokens"] > worker.runtime.context
        return Result(values, reply.text, truncated=truncated, retry=retry, usage=usage_of(reply))


@dataclass(frozen=True, kw_only=True)
class TextTask(PromptTask):
    """A free answer."""

    kind = "TextTask"

    def answer(self, worker: Worker, question: Question) -> Result:
        reply = self.ask(worker, question)
        return self.result(worker, reply, {"answer": reply.text.strip()})


def require_chat(worker: Worker) -> None:
    if not worker.runtime.template.available:
        raise SettingsError(f"{worker.runtime.name} has no chat template; a batch needs an instruct model")


def rounded(probability: float) -> float:
    """More digits would tell nothing, and the last ones depend on the platform's `exp`."""
    return round(probability, 4)
