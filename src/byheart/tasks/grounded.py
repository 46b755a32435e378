"""Fills fields of the types date, money, email and quote, and lists of them, from the row's own text."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, Self

from byheart.chat.forms import Form
from byheart.chat.reply import Reply
from byheart.errors import RequestError
from byheart.tables.table import Kind, Row, cell_text, find_column
from byheart.tasks import schemas
from byheart.tasks.extraction import FieldsTask, Member, as_json, place_of
from byheart.tasks.fields import Field
from byheart.tasks.grounding import cldr
from byheart.tasks.grounding.candidates import (
    Candidate,
    Candidates,
    TypedCell,
    find_candidates,
    joined,
    separate,
)
from byheart.tasks.grounding.dates import DateOrder, dates_in_value, orders_shown
from byheart.tasks.grounding.doubts import listed, quoted, reading_doubt
from byheart.tasks.grounding.grammar import Quote, Shape, object_grammar
from byheart.tasks.grounding.records import Records
from byheart.tasks.grounding.shares import RIVALS_SEEN, Fits, one_of, share
from byheart.tasks.prompted import PROBABILITY, rounded
from byheart.tasks.scoring import is_same
from byheart.tasks.task import Question, Result
from byheart.tasks.worker import Worker

_VERSION = 3  # raise it with any change to which spans are found, or to how they are read

# Remarks, from which the summary tells which --date-order to give.
NEEDS_ORDER = "needs an order"
SHOWS_ORDER = "shows {}"

# In the question of a row that has typed cells. No field of a prompt has braces in its name.
_TEXT, _TYPED = "{text}", "{typed}"

Choices = Candidates | Quote | Records


@dataclass(frozen=True, kw_only=True)
class GroundedTask(FieldsTask):
    kind = "GroundedTask"

    grounded: tuple[Field, ...]  # the schema has them too, as strings
    date_order: DateOrder | None

    def __post_init__(self) -> None:
        if self.template.images:
            name, kind, *_ = next(field for field in self._leaves if field.is_grounded)
            raise RequestError(
                f"{name}:{kind} is copied from a row's text; for images, write {name}:string", param="fields"
            )

    def identity(self) -> object:
        order = self.date_order if self._has_dates else None
        return [super().identity(), _VERSION, cldr.VERSION, self.grounded, order]

    def outputs(self) -> dict[str, Kind]:
        return super().outputs() | {field.name: "number" for field in self.grounded if field.type == "money"}

    def describe_fields(self) -> str:
        lists = {field.name: schemas.in_words(field.schema()) for field in self.grounded if field.members}
        return schemas.describe({**self.schema, "properties": schemas.properties(self.schema) | lists})

    def question(self, row: Row) -> Question:
        question = super().question(row)
        cells = {name: row[name] for name in self.template.shown(row)}
        if all(type(cell) is str or cell is None for cell in cells.values()):
            return question
        text, typed = separate(cells)
        return question | {_TEXT: text, _TYPED: typed}

    def answer(self, worker: Worker, question: Question) -> Result:
        worker.builder.read_chat(self.messages(question), self.options)  # refuses it before it is searched
        choices = {field.name: self._choices(field, question) for field in self.grounded}
        forms = {field.name: _form(field, choices[field.name]) for field in self.grounded}
        grammar = object_grammar(schemas.properties(self.schema) | forms)
        reply = self.ask(worker, question, [Form("grammar", grammar, "fields")], RIVALS_SEEN)

        values = self.values(question, reply)
        members = {member.name: member for member in self.members(reply)}
        picked: dict[str, Candidate | None] = {}  # of the fields that have candidates, and were finished
        review: list[str] = []
        for field in self.grounded:
            if (member := members.get(field.name)) is None:
                continue
            if isinstance(offered := choices[field.name], Records):
                values[field.name], doubts = offered.read(member.value)
                review += [f"{field.name}: {doubt}" for doubt in doubts]
                continue
            if isinstance(offered, Quote):
                values[field.name] = values[field.name] and offered.as_it_stands(member.value)
            else:
                candidate = picked[field.name] = offered.spellings.get(member.value)
                values[field.name] = candidate and candidate.readings[0]
            if self.probabilities:
                values[PROBABILITY.format(field.name)] = _probability(field, offered, reply, member)
        review, remarks = [*self._doubts(choices, picked), *review], list(self.remarks(question, picked))
        return replace(self.result(worker, reply, values), review=review, remarks=remarks)

    def write_answer(self, question: Question, right: Mapping[str, Any]) -> str | None:
        """An example has to spell a value as its row does, which is all that the model will be let to."""
        spelt = {
            field.name: self._spell(field, self._choices(field, question), right[field.name])
            for field in self.grounded
            if right.get(field.name) is not None or (field.members and field.name in right)
        }
        return None if None in spelt.values() else super().write_answer(question, {**right, **spelt})

    def without(self, names: Collection[str]) -> Self:
        """The task that has only the other fields."""
        kept = {name: each for name, each in schemas.properties(self.schema).items() if name not in names}
        grounded = tuple(field for field in self.grounded if field.name in kept)
        return replace(
            self, schema={**self.schema, "properties": kept, "required": [*kept]}, grounded=grounded
        )

    def candidates(self, field: Field, question: Question) -> Candidates:
        """From the row's cells, and not from the prompt around them, whose samples are no answers."""
        typed = [TypedCell(*cell) for cell in question.get(_TYPED, ())]
        return find_candidates(field, text_of(question), typed, self.date_order)

    @property
    def _leaves(self) -> list[Field]:
        return [leaf for field in self.grounded for leaf in field.members or [field]]

    @property
    def _has_dates(self) -> bool:
        return any(field.type == "date" for field in self._leaves)

    def _choices(self, field: Field, question: Question) -> Choices:
        if field.members:
            return Records(field, partial(self.candidates, question=question))
        if field.type == "quote":
            return Quote([question[name] for name in self.template.fields], may_be_null=not field.required)
        return self.candidates(field, question)

    def _spell(self, field: Field, choices: Choices, value: object) -> object:
        """None if the row does not have it."""
        if isinstance(choices, Records):
            records = records_in(field, value)
            for record, member in product(records, field.members):
                if (cell := record[member.name]) is None or not member.is_grounded:
                    record[member.name] = as_json(cell, schemas.kind_of(member.schema()))
                elif spelling := self._spell(member, choices.choices(member), cell):
                    record[member.name] = spelling
                else:
                    return None
            return records
        if isinstance(choices, Quote):
            words = " ".join(cell_text(value).split())
            return words if any(words in " ".join(text.split()) for text in choices.texts) else None
        firsts = {candidate: spelling for spelling, candidate in reversed(choices.spellings.items())}
        for candidate in dict.fromkeys(choices.spellings.values()):
            if any(is_same(reading, value, self.date_order) for reading in candidate.readings):
                return firsts[candidate]
        return None

    def _doubts(
        self, choices: Mapping[str, Choices], picked: Mapping[str, Candidate | None]
    ) -> Iterator[str]:
        answered = {field.type for field in self.grounded if picked.get(field.name)}
        for field in self.grounded:
            offered = choices[field.name]
            if field.name not in picked or not isinstance(offered, Candidates):
                continue
            if doubt := reading_doubt(field, offered, picked[field.name]):
                yield f"{field.name}: {doubt}"
            elif offered.spellings and field.type not in answered:
                values = list(dict.fromkeys(each.readings[0] for each in offered.spellings.values()))
                yield f"{field.name}: the model chose none, but the row has {listed(field, values)}"

    def remarks(self, question: Question, picked: Mapping[str, Candidate | None]) -> Iterator[str]:
        if not self._has_dates:
            return
        yield from (SHOWS_ORDER.format(order) for order in sorted(orders_shown(text_of(question))))
        chosen = [picked.get(field.name) for field in self.grounded if field.type == "date"]
        if self.date_order is None and any(
            len(date.readings) < len(candidate.readings)
            for candidate in filter(None, chosen)
            for date in dates_in_value(candidate.written, "dmy")
        ):
            yield NEEDS_ORDER


def text_of(question: Question) -> str:
    text: str = question[_TEXT] if _TEXT in question else joined(question.items())
    return text


def records_in(field: Field, cell: object) -> list[dict[str, Any]]:
    """Those of a right answer, each with just the field's members. A spreadsheet holds them as JSON."""
    records = as_json(cell, None) if cell_text(cell).strip() else []
    if not isinstance(records, list | tuple) or not all(isinstance(record, dict) for record in records):
        sample = json.dumps([dict.fromkeys(member.name for member in field.members)], ensure_ascii=False)
        raise RequestError(
            f"{field.name} is {cell_text(cell)[:80]!r}, which is no JSON list such as {sample}"
        )
    names = [member.name for member in field.members]
    named = [{find_column(names, str(key), field.name): each[key] for key in each} for each in records]
    return [{name: None if each.get(name) == "" else each.get(name) for name in names} for each in named]


def require_candidates(field: Field, offered: Candidates) -> None:
    if field.required and not offered.spellings:
        fault = (
            f"{quoted(offered.unread)} cannot be read" if offered.unread else f"the row has no {field.type}"
        )
        raise RequestError(f"the field {field.name} is required, but {fault}")


def _form(field: Field, choices: Choices) -> Shape:
    if isinstance(choices, Records):
        return choices.form()
    if isinstance(choices, Quote):
        return choices
    require_candidates(field, choices)
    return {"enum": [*choices.spellings, *([] if field.required else [None])]}


def _probability(field: Field, choices: Candidates | Quote, reply: Reply, member: Member) -> float:
    nulls = [] if field.required else [None]
    if isinstance(choices, Quote):
        own, other = one_of([_json(member.value)]), _any_quote(choices)
        is_rival: Fits = lambda start: other(start) and not own(start)  # noqa: E731
        return rounded(share(reply.logprobs, place_of(reply, member), own, is_rival))
    meanings = {spelling: each.readings for spelling, each in choices.spellings.items()} | dict.fromkeys(
        nulls
    )
    same = [_json(spelling) for spelling in meanings if meanings[spelling] == meanings[member.value]]
    rivals = [_json(spelling) for spelling in meanings if meanings[spelling] != meanings[member.value]]
    return rounded(share(reply.logprobs, place_of(reply, member), one_of(same), one_of(rivals)))


def _any_quote(quote: Quote) -> Fits:
    texts = [_json(" ".join(text.split()))[1:-1] for text in quote.texts]
    is_null = one_of([b"null"] * quote.may_be_null)

    def fits(start: bytes) -> bool:
        words = start[1:].removesuffix(b'",').removesuffix(b'"}').removesuffix(b'"')
        return is_null(start) or (start[:1] == b'"' and any(words in text for text in texts))

    return fits


def _json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode()
