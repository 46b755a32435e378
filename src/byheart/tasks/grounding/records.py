"""A list of records, such as an invoice's items: what the model may write, and how that is checked."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from byheart.tables.table import cell_text
from byheart.tasks import schemas
from byheart.tasks.fields import PICKED, Field
from byheart.tasks.grounding import totals
from byheart.tasks.grounding.candidates import CELL_BREAK, Candidate, Candidates, Occurrence
from byheart.tasks.grounding.doubts import listed, quoted, reading_doubt
from byheart.tasks.grounding.grammar import BARRIER, Quote, RecordList, pattern_of
from byheart.tasks.grounding.items import Item, Page
from byheart.tasks.grounding.ledger import Ledger, sum_of
from byheart.tasks.grounding.numerals import has_cents

_NUMBERS = ("integer", "number")
_WORDS = ("quote", "string")
_TIMES = re.compile(r"(\d+) ?[x\u00d7] (?=[^\W\d])", re.IGNORECASE)
_MORE_WORDS = re.compile(r"(?: [^\W\d_]{1,3})* [^\W\d_]{4,}")
_WHOLE_AT_THE_END = re.compile(r"(?<![^\s|])[1-9]\d{0,8}(?=(?:[ \t|]+\d+){0,3}[ \t|]*$)", re.MULTILINE)
_COLUMN_NAME = re.compile(rf"(?:\A|(?<={re.escape(CELL_BREAK)}))[^\n:]*: ")
_BETWEEN_COLUMNS = re.compile(r"(?<=\S) *\t|[|]|(?<=\S)  (?= *[\d$€£])")
_COUNT = re.compile(r"quantity|qty|count|hours|units", re.IGNORECASE)


class Records:
    """One row's, for one field."""

    def __init__(self, field: Field, find: Callable[[Field], Candidates]) -> None:
        self._field = field
        self._members = {member.name: member for member in field.members}
        self._money = [member for member in field.members if member.type == "money"]
        self._numeric = [member.name for member in field.members if member.type in _NUMBERS]
        self._offered = {member.name: find(member) for member in field.members if member.type in PICKED}
        self._offered |= {each.name: _with_whole_numbers(self._offered[each.name]) for each in self._money}
        self._text = (next(iter(self._offered.values()), None) or find(Field("", "email"))).text
        self._amounts = self._offered[self._money[0].name].occurrences if self._money else []
        self._page = Page(self._text, self._amounts)
        self._ledger = Ledger(self._page, [member.name for member in self._money], self._numeric)
        self._quotable = self._with_barriers()

    def choices(self, member: Field) -> Candidates | Quote:
        return self._offered.get(member.name) or Quote([self._quotable], may_be_null=not member.required)

    def form(self) -> RecordList:
        forms: dict[str, dict[str, Any] | Quote] = {}
        for name, member in self._members.items():
            if name in self._offered:
                forms[name] = {"enum": [*self._offered[name].spellings, *[None] * (not member.required)]}
            else:
                forms[name] = (
                    Quote([self._quotable], not member.required)
                    if member.type == "quote"
                    else member.schema()
                )
        if {"enum": []} in forms.values():  # no record can have what is required of it
            return RecordList({}, 0)
        # A model that goes round in circles has to stop somewhere.
        most = max(len(self._amounts), self._text.count("\n") + 1) if self._amounts else len(self._text) // 2
        return RecordList(forms, most)

    def read(self, written: Sequence[dict[str, Any]]) -> tuple[list[dict[str, Any]], list[str]]:
        """The column's value, and its doubts."""
        found = [
            Item(values, self._places(values)) for values in written if not self._is_a_mere_amount(values)
        ]
        items, left_out = self._page.place([item for item in found if item.places])
        left_out += [item for item in found if not item.places and any(item.values.values())]
        items = [item._replace(record=self._record(item)) for item in items if not self._is_summary(item)]
        left_out += filter(self._is_bare, items)
        items = [item for item in items if not self._is_bare(item)]
        count = self._count_of_true_items(items)
        items, left_out = items[:count], [*left_out, *items[count:]]

        checked = self._ledger.adding_up(items)
        doubts = [] if checked else list(self._sum_doubts(items))
        for number, item in enumerate(items, 1):
            doubts += [f"item {number}, {doubt}" for doubt in self._doubts(item, checked)]
        if left_out := [item for item in left_out if not self._is_summary(item)]:
            names = (
                next((cell_text(each) for each in item.values.values() if each), "") for item in left_out
            )
            doubts.append(f"left out {listed(self._field, list(map(quoted, names)))}, which may be no item")
        return [dict(item.record) for item in items], doubts

    def _count_of_true_items(self, items: Sequence[Item]) -> int:
        """A model goes on under the total, with a deposit or a balance, and takes a payment for an item."""
        if not self._money or self._ledger.adding_up(items) or totals.asks_for_summaries(self._field.name):
            return len(items)
        if len(items) == 1:
            (item,) = items
            is_counted = any(map(item.record.get, self._numeric))
            words = self._words(item) if is_counted else self._text[item.stretch.start : item.stretch.stop]
            return 0 if totals.speaks_of_paying(words) else 1
        return self._ledger.count_before_the_total(items)

    def _with_barriers(self) -> str:
        """The text, where no quote can run on into another column or the amount that ends its line."""
        text, characters = self._text, list(self._text)
        cuts = [found.span() for each in (_COLUMN_NAME, _BETWEEN_COLUMNS) for found in each.finditer(text)]
        for amount in reversed(self._amounts):
            following = "".join(characters[amount.end : amount.end + 12]) + "\n"
            if re.match(rf"[^\w\n]*(?:[A-Z]{{1,3}} *)?[\n{BARRIER}]", following):
                characters[amount.start : amount.end] = BARRIER * (amount.end - amount.start)
        for start, end in cuts:
            characters[start:end] = BARRIER * (end - start)
        return "".join(characters)

    def _places(self, values: Mapping[str, Any]) -> dict[str, list[range]]:
        """Words tell items apart best, and dates worst."""
        places: dict[str, list[range]] = {}
        for kind in ("quote", "email", "money", "date"):
            for name, member in self._members.items():
                if member.type != kind or values[name] is None:
                    continue
                if kind == "quote":
                    matches = pattern_of(values[name]).finditer(self._quotable)
                    places[name] = [range(*match.span()) for match in matches]
                else:
                    offered = self._offered[name]
                    bare = offered.spellings[values[name]].readings[0]
                    alike = [each for each in offered.occurrences if bare in each.candidate.readings]
                    places[name] = [range(each.start, each.end) for each in alike]
        return {name: found for name, found in places.items() if found}

    def _words(self, item: Item) -> str:
        words = (value for name, value in item.values.items() if self._members[name].type in _WORDS)
        return " ".join(filter(None, words)) or (self._page.label(item.anchor.start) if item.anchor else "")

    def _is_summary(self, item: Item) -> bool:
        is_unwanted = bool(self._money) and not totals.asks_for_summaries(self._field.name)
        return is_unwanted and totals.is_summary(self._words(item))

    def _is_a_mere_amount(self, values: Mapping[str, Any]) -> bool:
        """Mostly the total. If it was an item's, the sum will show that one is missing."""
        given = [self._members[name].type for name, value in values.items() if value is not None]
        return given == ["money"] and any(member.type in _WORDS for member in self._field.members)

    def _is_bare(self, item: Item) -> bool:
        """Any words can be quoted, so an item that should have an amount needs more than words."""
        given = (self._members[name].type for name, value in item.record.items() if value is not None)
        return bool(self._money) and all(kind in _WORDS for kind in given)

    def _record(self, item: Item) -> dict[str, Any]:
        values = dict(item.values)
        counts = [str(values[name]) for name in self._numeric if values[name] is not None]
        for name, member in self._members.items():
            if (value := values[name]) is None:
                continue
            if name in self._offered:
                values[name] = self._offered[name].spellings[value].readings[0]
            elif name in item.places:
                place = item.place_of(name) or item.places[name][0]
                words = self._text[place.start : place.stop]
                count = _TIMES.match(words)
                values[name] = words[count.end() :] if count and count[1] in counts else words
            elif member.type == "string" and schemas.means_null(member.schema(), value):
                values[name] = None
            elif member.type in _NUMBERS and not member.required and value in (0, 1):
                values[name] = value if value in self._ledger.numbers_of(item) else None  # a model's guess
        return values | self._ledger.mended(item, values)

    def _doubts(self, item: Item, checked: Sequence[str]) -> Iterator[str]:
        """The sum vouches for the readings of the members that are `checked`."""
        numbers, amounts = self._ledger.numbers_of(item), self._ledger.amounts_of(item)
        # Items in one sentence share the text between them, where equal amounts prove no count of one.
        is_alone = self._text[item.stretch.start - 1 : item.stretch.start] in ("", "\n")
        counts = sorted(
            each for each in numbers if totals.products(each, amounts) and (is_alone or each != 1)
        )
        for name, member in self._members.items():
            if (value := item.record[name]) is None:
                if member.type == "money" and not checked and amounts:
                    yield f"{name}: the model chose none, but the item has {listed(member, amounts)}"
                continue
            shown = quoted(value) if member.type == "quote" else listed(member, [value])
            if name in item.places and not item.place_of(name):
                yield f"{name}: {shown} does not stand with the rest of the item"
            elif (
                member.type == "quote"
                and is_alone
                and self._money
                and (more := self._words_after(item, name))
            ):
                yield f"{name}: {shown} may go on with {quoted(more)}"
            elif name in self._offered and name not in checked:
                chosen = self._offered[name].spellings[item.values[name]]
                if doubt := reading_doubt(member, self._offered[name], chosen):
                    yield f"{name}: {doubt}"
            elif member.type in _NUMBERS:
                if _COUNT.search(name) and counts and value not in counts:
                    yield f"{name}: {shown} may be {listed(member, counts, 'or')}"
                elif value not in numbers and value not in amounts:
                    yield f"{name}: {shown} does not stand with the rest of the item"

    def _words_after(self, item: Item, name: str) -> str | None:
        """Those in the same column that no other member has."""
        place = item.place_of(name) if name in item.places else None
        more = _MORE_WORDS.match(self._quotable, place.stop) if place else None
        is_taken = more and any(more[0].split()[-1] in cell_text(each) for each in item.record.values())
        return more[0] if more and not is_taken else None

    def _sum_doubts(self, items: Sequence[Item]) -> Iterator[str]:
        beside = self._ledger.amounts_beside(items)
        if items and beside:
            added = listed(self._field, [sum_of(items, name := self._money[-1].name)])
            yield f"{name} adds up to {added}, which is no total of the row"
        elif len(items) == 1 and self._money and not any(map(items[0].record.get, self._numeric)):
            yield f"{quoted(self._words(items[0]))} has no quantity and no total, so it may be no item"
        elif not items:
            others = [each for offered in self._offered.values() for each in offered.occurrences]
            labelled = ((each, self._page.label(each.start)) for each in beside)
            unused = [
                each
                for each, label in labelled
                if not (totals.is_summary(label) or totals.names_a_total(label))
            ]
            if values := list(dict.fromkeys(each.value for each in (unused if self._money else others))):
                yield f"the model found none, but the row has {listed(self._field, values)}"


def _with_whole_numbers(offered: Candidates) -> Candidates:
    """Where amounts have no cents, those of a table show only by standing at the end of their lines."""
    if not offered.occurrences or any(has_cents(each.candidate.bare) for each in offered.occurrences):
        return offered
    taken = {at for each in offered.occurrences for at in range(each.start, each.end)}
    more = [
        Occurrence(found.start(), Candidate(found[0], (float(found[0]),), found[0]))
        for found in _WHOLE_AT_THE_END.finditer(offered.text)
        if found.start() not in taken
    ]
    return offered._replace(
        spellings={each.written: each for _, each in more} | offered.spellings,
        occurrences=sorted([*offered.occurrences, *more], key=lambda each: each.start),
    )
