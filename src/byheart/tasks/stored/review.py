"""What a person needs to check a row: its text, the values that each answer might have, and the doubts."""

import re
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

from byheart.errors import RequestError
from byheart.tables.table import Row, cell_text, find_column
from byheart.tasks import schemas
from byheart.tasks.extraction import FieldsTask
from byheart.tasks.fields import GROUNDED, PICKED
from byheart.tasks.grounded import GroundedTask
from byheart.tasks.grounding.candidates import Candidates
from byheart.tasks.grounding.dates import DateOrder
from byheart.tasks.labelling import LabelsTask
from byheart.tasks.multi_labelling import MultiLabelTask
from byheart.tasks.prompted import PromptTask
from byheart.tasks.stored.answers import read_answer
from byheart.tasks.task import Result, field_of

MAX_TEXT = 50_000  # characters of a row that are shown, and searched for candidates

# Places in the order of doubt. A row whose review has a percentage takes that as its place.
UNSURE, BROKEN, SURE = 100, 200, 300

_CONTEXT = 20  # characters on each side of a candidate
_PERCENT = re.compile(r"^(?:(\d\d)% sure of .*?: |.*?: (\d\d)% sure; )")

Span = tuple[int, int]


class Answer(NamedTuple):
    """One column that a task fills."""

    name: str
    type: str
    options: list[Any] | None  # the values that are allowed


class Option(NamedTuple):
    value: Any
    probability: float | None
    spans: list[Span]  # in the row's text
    chosen: bool


class Doubt(NamedTuple):
    answer: str | None
    reason: str


class Review(NamedTuple):
    text: str
    text_is_cut: bool
    candidates: dict[str, list[Option]]
    doubts: list[Doubt]


def answers_of(task: PromptTask) -> list[Answer]:
    if isinstance(task, LabelsTask):
        return [Answer(name, name, list(task.labels)) for name in task.answers()]
    members = schemas.properties(task.schema) if isinstance(task, FieldsTask) else {}
    types = {field.name: field.type for field in task.grounded} if isinstance(task, GroundedTask) else {}
    answers = []
    for name, kind in task.answers().items():
        member = members.get(name, task.schema if isinstance(task, FieldsTask) else None)
        listed = member.get("enum") if isinstance(member, dict) else None
        options = listed if isinstance(listed, list) else None
        if options and all(isinstance(option, str | None) for option in options):
            kind = "text"
        answers.append(Answer(name, types[name] if types.get(name) in GROUNDED else kind or "json", options))
    return answers


def place_of(result: Result) -> int:
    """The lower it is, the sooner the row should be checked."""
    if result.review:
        found = filter(None, map(_PERCENT.match, result.review))
        return min((int(percent[1] or percent[2]) for percent in found), default=UNSURE)
    return BROKEN if result.error else UNSURE if result.truncated else SURE


def review(task: PromptTask, row: Row, result: Result) -> Review:
    shown = {name: row[name] for name in task.template.shown(row)}
    cut = _cut(shown)
    texts = {name: cell_text(cell).replace("\r\n", "\n").strip() for name, cell in cut.items()}
    text = "\n".join(each if len(texts) == 1 else f"{name}: {each}" for name, each in texts.items() if each)
    offered = _offered(task, cut, text) if isinstance(task, GroundedTask) else {}
    candidates = {}
    for answer in answers_of(task):
        value = result.values.get(answer.name)
        if isinstance(task, LabelsTask):
            candidates[answer.name] = _labels(task, value, result.likeliest)
        elif answer.name in offered:
            candidates[answer.name] = _with(value, offered[answer.name])
        else:
            spans = _quoted(value, text) if isinstance(value, str) and not answer.options else []
            listed = [Option(option, None, [], False) for option in answer.options or ()]
            candidates[answer.name] = _with(value, listed, spans)
    return Review(text, cut is not shown, candidates, list(_doubts(result)))


def right_answers(
    task: PromptTask, result: Result, given: Mapping[str, Any], order: DateOrder | None
) -> dict[str, Any]:
    """All of a row's answers, with those that a user gives in place of the task's."""
    names = list(task.answers())
    right = {} if result.error else {name: result.values.get(name) for name in names}
    for spelling, cell in given.items():
        name = find_column(names, spelling, "the task")
        if name not in right or cell != right[name]:
            right[name] = read_answer(task, name, cell, order)
    if missing := [name for name in names if name not in right]:
        raise RequestError(f"the row has failed, so give its {', '.join(missing)}", param="answers")
    return right


def _cut(cells: Row) -> Row:
    """The same object, if it is short enough."""
    room, cut = MAX_TEXT, {}
    for name, cell in cells.items():
        text = cell_text(cell)
        cut[name] = cell if len(text) <= room else text[: max(room, 0)]
        room -= len(text)
    return cut if room < 0 else cells


def _labels(task: LabelsTask, value: Any, likeliest: Mapping[str, float]) -> list[Option]:
    chosen = value if isinstance(task, MultiLabelTask) else [value]
    labels = dict.fromkeys([*likeliest, *filter(None, chosen or ())])
    return [Option(label, likeliest.get(label), [], label in (chosen or ())) for label in labels]


def _offered(task: GroundedTask, row: Row, text: str) -> dict[str, list[Option]]:
    try:
        question = task.question(row)
    except RequestError:  # as for a row that is empty
        return {}
    picked = (field for field in task.grounded if field.type in PICKED)
    return {field.name: _placed(task.candidates(field, question), text) for field in picked}


def _placed(offered: Candidates, text: str) -> list[Option]:
    """Candidates are found in a text whose cells are headed otherwise, so each is found again here.

    The rest of its line tells 2.50 from the end of 12.50.
    """
    spans: dict[Any, list[Span]] = {}
    place = 0
    for each in offered.occurrences:
        before = offered.text[max(each.start - _CONTEXT, 0) : each.start].rpartition("\n")[2]
        written = each.candidate.written + offered.text[each.end : each.end + _CONTEXT].partition("\n")[0]
        found: list[Span] = []
        # The first line of a cell starts with its heading.
        for lead, origin in product((before, before.partition(": ")[2], ""), (place, 0)):
            if (start := text.find(lead + written, max(origin - len(lead), 0))) >= 0:
                place = start + len(lead) + len(each.candidate.written)
                found = [(start + len(lead), place)]
                break
        for value in each.candidate.readings:
            if value is not None:
                spans.setdefault(value, []).extend(found)
    return [Option(value, None, sorted(set(found)), False) for value, found in spans.items()]


def _quoted(value: str, text: str) -> list[Span]:
    words = value.split()
    found = re.search(r"\s+".join(map(re.escape, words)), text) if words else None
    return [found.span()] if found else []


def _with(value: Any, options: list[Option], spans: list[Span] | None = None) -> list[Option]:
    """Marks the task's own answer among them."""
    if value is not None and all(option.value != value for option in options):
        options = [*options, Option(value, None, spans or [], True)]
    return [option._replace(chosen=option.value == value) for option in options]


def _doubts(result: Result) -> Iterator[Doubt]:
    if result.error:
        yield Doubt(None, f"It has no answer: {result.error}.")
    if result.truncated:
        yield Doubt(None, "The answer was cut off at the token limit.")
    for doubt in result.review:
        name, sure = field_of(doubt), ""
        if percent := _PERCENT.match(doubt):
            sure = f"It is only {int(percent[1] or percent[2])}% sure of {'the ' * bool(percent[2])}{name}. "
        rest = doubt[percent.end() :] if percent else doubt.partition(": ")[2]
        starts_with_label = rest.endswith((" may be wrong", " may be missing"))
        yield Doubt(name, f"{sure}{rest if starts_with_label else rest[:1].upper() + rest[1:]}.")
