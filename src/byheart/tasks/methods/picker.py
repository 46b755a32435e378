"""Learns from labelled rows which of a row's candidates a grounded field takes."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from byheart.errors import RequestError
from byheart.tasks.fields import Field
from byheart.tasks.grounded import GroundedTask, require_candidates, text_of
from byheart.tasks.grounding.candidates import Candidate, Candidates, Value
from byheart.tasks.grounding.features import features_of, name_among
from byheart.tasks.methods.examples import LabelledRow, lot_of
from byheart.tasks.methods.ranker import Lesson, Lessons, Ranker
from byheart.tasks.prompted import rounded
from byheart.tasks.scoring import is_same
from byheart.tasks.task import Question

MAX_CHARACTERS, MAX_OCCURRENCES = 2_000_000, 50_000  # of one row, and of all the rows that are learnt from
MAX_LEARNT = 1000  # rows; most of the time goes into finding their candidates

_FOLDS = 10


class Options(NamedTuple):
    """What one row offers for one field."""

    offered: Candidates
    features: list[list[str]]  # of each occurrence, and last of null

    @property
    def values(self) -> list[Value | None]:
        return [*(occurrence.value for occurrence in self.offered.occurrences), None]


class Pick(NamedTuple):
    field: Field
    offered: Candidates
    candidate: Candidate | None
    value: Value | None
    share: float
    rivals: list[Value | None]  # the likeliest first
    # The model's answers that it may overrule, since the examples decide between just such values and this.
    overrules: list[Value | None]


class Picker(NamedTuple):
    field: Field
    ranker: Ranker
    names: Mapping[str, bool]  # what the examples call their candidates, and whether one such was ever right

    def pick(self, options: Options) -> Pick:
        """Raises if the field is required, and the row has nothing for it."""
        require_candidates(self.field, options.offered)
        features = options.features[: -1 if self.field.required else None]
        shares, known = (
            defaultdict[Value | None, list[float]](list),
            defaultdict[Value | None, set[bool]](set),
        )
        for value, own, share in zip(options.values, features, self.ranker.shares(features), strict=False):
            shares[value].append(share)
            if (name := name_among(own)) in self.names:
                known[value].add(self.names[name])
        best, *rivals = sorted(shares, key=lambda value: -math.fsum(shares[value]))
        alike = [each.candidate for each in options.offered.occurrences if each.value == best]
        candidate = min(alike, key=lambda each: len(each.readings), default=None)
        overrules = [value for value in rivals if known[value] and True in known[best]]
        return Pick(
            self.field, options.offered, candidate, best, rounded(math.fsum(shares[best])), rivals, overrules
        )


def options_of(task: GroundedTask, field: Field, question: Question) -> Options:
    if (size := len(text_of(question))) > MAX_CHARACTERS:
        raise RequestError(f"the row has {size:,} characters, and the picker's limit is {MAX_CHARACTERS:,}")
    offered = task.candidates(field, question)
    if (count := len(offered.occurrences)) > MAX_OCCURRENCES:
        raise RequestError(
            f"{field.name} has {count:,} candidates, and the picker's limit is {MAX_OCCURRENCES:,}"
        )
    return Options(offered, features_of(offered, field.name))


class Training:
    """One field's picker, and those that each leave a tenth of the rows out. Rows go by their numbers."""

    def __init__(self, task: GroundedTask, field: Field, labelled: Sequence[LabelledRow]) -> None:
        self.field = field
        self._task = task
        self._labelled = labelled
        known = [row for row, each in enumerate(labelled) if field.name in each.right]
        self._lots = {row: lot_of(labelled[row].question) for row in known}
        self._options: dict[int, Options] = {}
        self._lessons: dict[int, Lesson] = {}
        self.unfound: set[int] = set()  # the rows that were read, and do not hold their right value
        self._by_fold: dict[int, Picker] = {}
        # Corrections come first, as each tells of something that went wrong.
        self._read(sorted(known, key=lambda row: (labelled[row].is_typical, self._lots[row]))[:MAX_LEARNT])

    def __len__(self) -> int:
        return len(self._lessons)

    @cached_property
    def picker(self) -> Picker:
        return self._fit(without=None)

    def held_out(self, row: int) -> Pick:
        """By a picker that has seen neither this row nor a copy of it. Raises as a row's answer would."""
        question = self._labelled[row].question
        if (fold := lot_of(question) % _FOLDS) not in self._by_fold:
            self._by_fold[fold] = self._fit(without=fold)
        return self._by_fold[fold].pick(
            self._options.get(row) or options_of(self._task, self.field, question)
        )

    def _read(self, rows: Sequence[int]) -> None:
        characters, occurrences = MAX_CHARACTERS, MAX_OCCURRENCES
        for row in rows:
            question, right, _ = self._labelled[row]
            if (size := len(text_of(question))) > characters or occurrences <= 0:
                continue
            characters -= size
            try:
                options = self._options[row] = options_of(self._task, self.field, question)
            except RequestError:
                continue
            occurrences -= len(options.features)
            if any(is_right := self._marks(options.offered, right[self.field.name])):
                self._lessons[row] = Lesson(options.features, is_right)
            else:
                self.unfound.add(row)

    def _marks(self, offered: Candidates, right: object) -> list[bool]:
        fits = cache(lambda value: value is not None and is_same(value, right, self._task.date_order))
        is_null = right is None or right == ""
        return [*(any(map(fits, each.candidate.readings)) for each in offered.occurrences), is_null]

    @cached_property
    def _arrays(self) -> Lessons:
        return Lessons(list(self._lessons.values()))

    def _fit(self, without: int | None) -> Picker:
        left_out, names = [], defaultdict[str, bool](bool)
        for place, (row, lesson) in enumerate(self._lessons.items()):
            if self._lots[row] % _FOLDS == without:
                left_out.append(place)
                continue
            for features, is_right in zip(*lesson, strict=True):
                names[name_among(features)] |= is_right
        return Picker(self.field, self._arrays.fit(left_out), dict(names))
