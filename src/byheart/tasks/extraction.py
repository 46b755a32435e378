"""Fills a column for each field of a schema."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from byheart.chat.forms import Form
from byheart.chat.reply import Reply
from byheart.errors import RequestError, SettingsError
from byheart.tables.table import Kind, cell_text
from byheart.tasks import schemas
from byheart.tasks.prompted import PROBABILITY, PromptTask, rounded
from byheart.tasks.scoring import TRUTHS
from byheart.tasks.task import Question, Result
from byheart.tasks.worker import Worker

_DECODER = json.JSONDecoder()
_KEY = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*')


class Member(NamedTuple):
    name: str
    value: Any
    start: int  # of the value, in the answer's text
    end: int


@dataclass(frozen=True, kw_only=True)
class FieldsTask(PromptTask):
    kind = "FieldsTask"

    schema: Mapping[str, Any]

    def identity(self) -> object:
        return [super().identity(), self.schema]

    def answers(self) -> dict[str, Kind]:
        members = schemas.properties(self.schema) or {"answer": self.schema}
        return {name: schemas.kind_of(member) for name, member in members.items()}

    def system_message(self) -> str:
        """With the fields in the user's message instead, small models leave far more of them null."""
        role = f"{self.system}\n\n" if self.system else "You extract data from the user's text. "
        return role + self.describe_fields()

    def describe_fields(self) -> str:
        return schemas.describe(self.schema)

    def answer(self, worker: Worker, question: Question) -> Result:
        try:
            reply = self.ask(worker, question, [Form("json_schema", self.schema, "schema")])
        except RequestError as error:
            if error.param == "schema":  # every row would fail alike
                raise SettingsError(str(error)) from None
            raise
        return self.result(worker, reply, self.values(question, reply))

    def values(self, question: Question, reply: Reply) -> dict[str, Any]:
        """Of an answer that was cut short, the fields that it finished."""
        values, declared = {}, schemas.properties(self.schema)
        for member in self.members(reply):
            is_null = schemas.means_null(declared.get(member.name), member.value)
            values[member.name] = None if is_null else member.value
            if self.probabilities:
                values[PROBABILITY.format(member.name)] = _probability(reply, member)
        return values

    def write_answer(self, question: Question, right: Mapping[str, Any]) -> str | None:
        typed = {name: as_json(right[name], kind) for name, kind in self.answers().items() if name in right}
        answer = typed if schemas.properties(self.schema) else typed["answer"]
        return json.dumps(answer, ensure_ascii=False, default=cell_text)

    def members(self, reply: Reply) -> Iterator[Member]:
        text, end = reply.text, 0
        try:
            if not schemas.properties(self.schema):
                if reply.finish_reason == "stop":
                    yield Member("answer", json.loads(text), 0, len(text))
                return
            while key := _KEY.match(text, end):
                value, end = _DECODER.raw_decode(text, key.end())
                if end < len(text) or type(value) not in (int, float):  # 12 may be the start of 125
                    yield Member(json.loads(key[1]), value, key.end(), end)
        except (ValueError, RecursionError):
            return


def as_json(cell: object, kind: Kind) -> object:
    """A CSV file has only texts, and a spreadsheet has numbers where a field is text."""
    if cell is None or not isinstance(cell, str):
        return cell_text(cell) if kind == "text" and cell is not None else cell
    if kind == "boolean":
        return TRUTHS.get(cell.strip().casefold(), cell)
    with suppress(ValueError, RecursionError):
        return cell.strip() if kind == "text" else json.loads(cell)
    return cell.strip()


def place_of(reply: Reply, member: Member) -> range:
    """Of a value's bytes, among those of the reply's tokens."""
    written = b"".join(logprob.token for logprob in reply.logprobs)
    offset = max(written.rfind(reply.text[: member.end].encode()), 0)
    return range(*(offset + len(reply.text[:end].encode()) for end in (member.start, member.end)))


def _probability(reply: Reply, member: Member) -> float:
    """Of the tokens that spell the value. A number ends only with the next token, which counts too."""
    place = place_of(reply, member)
    end = place.stop + (type(member.value) in (int, float))
    # A token with only the opening quote tells how the model likes to write JSON, not how sure it is.
    start = place.start + isinstance(member.value, str)
    ends = accumulate(len(logprob.token) for logprob in reply.logprobs)
    inside = [
        logprob.logprob
        for logprob, stop in zip(reply.logprobs, ends, strict=True)
        if stop > start and stop - len(logprob.token) < end
    ]
    return rounded(math.exp(math.fsum(inside)))
