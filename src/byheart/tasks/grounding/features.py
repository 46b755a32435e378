"""What can be said of each occurrence of a candidate. No word is special: the picker learns which matter."""

import re
import sys
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, combinations

from byheart.tasks.grounding.candidates import Candidates, Occurrence, Value

_WORD = re.compile(r"[^\W\d_]+|[%@#=*]")
_WORDS = 6  # that count, of one line
_REACH = 80  # characters in which they are looked for
_WIDEST_TABLE = 1000  # characters
_NEIGHBOURS = 6  # amounts on each side that one may be the sum or the difference of
_LONGEST_RUN = 40  # amounts that one may be the total of
_MOST_SHARED = 20  # words that the occurrences of one value lend each other
_FEW = 4  # counts and ranks from here on are alike


def features_of(offered: Candidates, name: str) -> list[list[str]]:
    """For each occurrence, and then for null. `name` is the field's."""
    values = [occurrence.value for occurrence in offered.occurrences]
    lines, named = _Lines(offered.text, offered.occurrences), set(_words(name))
    options: list[list[str]] = []
    # A total is often printed twice, and what is said of it in one place holds in the other.
    shared = defaultdict[Value, dict[str, None]](dict)
    for occurrence, ranks, sums in zip(offered.occurrences, _ranks(values), _sums(values), strict=True):
        label, lent = lines.label(occurrence), shared[occurrence.value]
        lent |= dict.fromkeys(f"anywhere {fact}" for fact in [*sums, *label * (len(lent) < _MOST_SHARED)])
        options.append([*_label(label, named), *lines.around(occurrence), *ranks, *sums, *_form(occurrence)])
    whole = [
        list(dict.fromkeys(map(sys.intern, [*own, *shared[value]])))  # thousands of rows share them
        for own, value in zip(options, values, strict=True)
    ]
    return [*whole, ["null", f"null among {min(len(shared), _FEW)}"]]


def name_among(features: Sequence[str]) -> str:
    """What the text calls an occurrence, such as "grand total"."""
    return features[0]


class _Lines:
    def __init__(self, text: str, occurrences: Sequence[Occurrence]) -> None:
        lines = [line for line in re.finditer(r"[^\n\f]+", text) if not line[0].isspace()]
        self._lines, self._starts = [line[0] for line in lines], [line.start() for line in lines]
        self._on = defaultdict[int, list[int]](list)  # where the occurrences of each line start
        for occurrence in occurrences:
            self._on[self._place(occurrence)[0]].append(occurrence.start)

    def label(self, occurrence: Occurrence) -> list[str]:
        """The words before it on its line, or else those above it."""
        line, start = self._place(occurrence)
        before = _words(self._line(line)[max(0, start - _REACH) : start])[-_WORDS:]
        return before or self._heading(occurrence) or _first_words(self._line(line - 1))

    def around(self, occurrence: Occurrence) -> Iterator[str]:
        line, start = self._place(occurrence)
        end = start + len(occurrence.candidate.written)
        yield from (f"after {word}" for word in _words(self._line(line)[end : end + _REACH])[:3] or [""])
        for step in (-2, -1, 1, 2):
            yield from (f"line {step} {word}" for word in _first_words(self._line(line + step)))
        yield from (f"heading {word}" for word in self._heading(occurrence))
        column = bisect_right(self._on[line], occurrence.start)
        yield f"column {min(column, _FEW)} of {min(len(self._on[line]), _FEW)}"
        yield from (f"part {parts * line // len(self._lines)} of {parts}" for parts in (3, 8))

    def _place(self, occurrence: Occurrence) -> tuple[int, int]:
        """Its line, and where it starts in that."""
        line = bisect_right(self._starts, occurrence.start) - 1
        return line, occurrence.start - self._starts[line]

    def _line(self, number: int) -> str:
        return self._lines[number] if 0 <= number < len(self._lines) else ""

    def _heading(self, occurrence: Occurrence) -> list[str]:
        """The words over it, in a table whose cells are parted by tabs."""
        line, start = self._place(occurrence)
        above, own = self._line(line - 1), self._line(line)
        if max(len(above), len(own)) > _WIDEST_TABLE or not 0 < own.count("\t") == above.count("\t"):
            return []
        return _first_words(above.split("\t")[own.count("\t", 0, start)])


def _label(words: Sequence[str], named: set[str]) -> Iterator[str]:
    yield from (f"ends {' '.join(words[-count:])}" for count in (2, 1, 3))
    yield from (f"label {word}" for word in words)
    # Runs of letters outlast misreadings, endings and compounds, and need no spaces between words.
    yield from (f"piece {f' {word} '[at : at + 4]}" for word in words for at in range(len(word) - 1))
    if named.intersection(words):
        yield "named"


def _ranks(values: Sequence[Value]) -> Iterator[list[str]]:
    """By size or by time, and by place."""
    counts = Counter(values)
    ranks = {value: rank for rank, value in enumerate(sorted(counts))}
    for place, value in enumerate(values):
        yield [
            f"low {min(ranks[value], _FEW)}",
            *(f"top {rank}" for rank in range(len(ranks) - 1 - ranks[value], _FEW)),
            f"first {min(place, _FEW)}",
            f"last {min(len(values) - 1 - place, _FEW)}",
            *(f"repeats {count}" for count in range(min(counts[value], _FEW))),
        ]


def _sums(values: Sequence[Value]) -> Iterator[list[str]]:
    """How each amount comes from those around it, as a total does from its parts, or from cash and change."""
    for place, amount in enumerate(cents := [_cents(value) for value in values]):
        earlier, later = (
            cents[max(0, place - _LONGEST_RUN) : place],
            cents[place + 1 : place + 1 + _NEIGHBOURS],
        )
        near = earlier[-_NEIGHBOURS:]
        facts = {
            "sum of earlier": any(a and b and a + b == amount for a, b in combinations(near, 2)),
            "sum of later": any(a and b and a + b == amount for a, b in combinations(later, 2)),
            "difference of earlier": any(b and a - b == amount for a, b in combinations(near, 2)),
            "difference of later": any(b and a - b == amount for a, b in combinations(later, 2)),
            "first term": any(a and a + amount == b for a, b in combinations(later, 2)),
            "second term": any(a and a + amount in later for a in near),
            "sum between": any(a and a != amount and amount - a in later for a in near),
            "sum of a run": amount in list(accumulate(reversed(earlier)))[1:],
            "near earlier": any(_is_rounding(a, amount) for a in near),
            "near later": any(_is_rounding(a, amount) for a in later),
        }
        yield [fact for fact, holds in facts.items() if holds and amount]


def _is_rounding(first: int, second: int) -> bool:
    """They are up to five cents apart, or half a percent."""
    return 0 < abs(first - second) <= max(5, second // 200)


def _form(occurrence: Occurrence) -> Iterator[str]:
    """Such as a currency, or the name and the domain of an address."""
    written = occurrence.candidate.written
    yield from (f"holds {mark}" for mark in re.findall(r"[^\W\d_]+|[^\w\s]", written.casefold()))
    if isinstance(value := occurrence.value, float):
        yield f"sign {(value > 0) - (value < 0)}"
        yield from (f"multiple of {unit}" for unit in (5, 100, 1000) if _cents(value) % unit == 0)


def _cents(value: Value) -> int:
    return round(value * 100) if isinstance(value, float) and abs(value) < 1e15 else 0


def _first_words(text: str) -> list[str]:
    return _words(text[:_REACH])[:_WORDS]


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())
