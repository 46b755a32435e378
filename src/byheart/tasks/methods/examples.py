"""Rows with their right answers: reading them, and picking those that the prompt shows."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from byheart.errors import RequestError
from byheart.store.protocol import digest
from byheart.tables.table import Row, Table, Unreadable, cell_text, find_column, match_column
from byheart.tasks.fields import PICKED
from byheart.tasks.grounded import GroundedTask
from byheart.tasks.labelling import LabelsTask
from byheart.tasks.prompted import Example, PromptTask
from byheart.tasks.scoring import Scorer, split_expect
from byheart.tasks.task import Question

log = logging.getLogger(__name__)

MAX_EXAMPLES = 200_000
SHOWN = 20  # in the prompt, unless there are more labels than this
SHOWN_CHARACTERS = 8000  # some 2,000 tokens, past which attention slows every row


class LabelledRow(NamedTuple):
    """A row with the right values of some of the task's answers."""

    question: Question
    right: dict[str, Any]
    # False if it was picked for being answered wrongly, so that it is no fair test between methods.
    is_typical: bool = True


def read_examples(
    task: PromptTask, tables: Sequence[Table], columns: Sequence[str], expect: Sequence[str]
) -> list[LabelledRow]:
    """`columns` are the input's. A repeated example counts once."""
    if not expect:
        raise RequestError(
            "examples need --expect, to name the column of their right answers", param="expect"
        )
    if task.template.images:
        raise RequestError("examples cannot be combined with images", param="examples")
    if (count := sum(len(table.rows) for table in tables)) > MAX_EXAMPLES:
        raise RequestError(
            f"there are {count:,} examples, and the limit is {MAX_EXAMPLES:,}", param="examples"
        )
    labelled = (known for table in tables for known in _labelled_rows(table, task, columns, expect))
    return list({json.dumps(known, default=cell_text): known for known in labelled}.values())


def _labelled_rows(
    table: Table, task: PromptTask, columns: Sequence[str], expect: Sequence[str]
) -> list[LabelledRow]:
    shown = task.template.shown(dict.fromkeys(columns))
    theirs = set(table.columns)
    spelling = {
        name: name if name in theirs else find_column(table.columns, name, table.name) for name in shown
    }
    scorer = Scorer(expect, table.columns, list(task.answers()), table.name)
    labelled, unused = [], []
    empty: dict[int, LabelledRow] = {}  # by number: the rows since the last that had an answer
    nulls = _lone_null(task)
    for number, row in enumerate(table.rows, 1):
        try:
            if known := _labelled_row(task, row, spelling, scorer, {}):
                labelled += [*empty.values(), known]
                empty = {}
            elif nulls and (known := _labelled_row(task, row, spelling, scorer, nulls)):
                empty[number] = known
            else:
                unused.append(number)
        except RequestError as error:
            raise RequestError(f"{table.name}, example {number}: {error}") from None
    if not labelled:
        raise RequestError(f"{table.name} has no row with both a text and an answer in {', '.join(expect)}")
    if unused := sorted([*unused, *empty]):  # those at the end are not labelled yet
        log.warning(
            "%s: %d of the examples lack a text or an answer and are left out, such as number %d",
            *(table.name, len(unused), unused[0]),
        )
    return labelled


def _lone_null(task: PromptTask) -> dict[str, Any]:
    """An empty cell leaves a row's only answer unknown, but a picker has no other way to learn null."""
    fields = task.grounded if isinstance(task, GroundedTask) and len(task.answers()) == 1 else ()
    return {field.name: None for field in fields if field.type in PICKED and not field.required}


def scored_in(columns: Sequence[str], expect: Sequence[str]) -> list[str]:
    """Those of `expect` that the input has too."""
    return [
        entry
        for entry in expect
        if any(match_column(columns, name) for name in (entry, split_expect(entry)[1]))
    ]


def shuffled(examples: Iterable[Example]) -> list[Example]:
    """In an order that is neither the file's, which may be by label, nor different the next time."""
    return sorted(examples, key=lambda example: digest(json.dumps(example)))


def lot_of(question: Question) -> int:
    """For such an order of questions, which their answers do not change."""
    return int.from_bytes(digest(json.dumps(question))[:8])


def in_turns(examples: Iterable[Example]) -> list[Example]:
    """The first of each answer, then the second of each, and so on."""
    seen = Counter[str]()

    def turn(example: Example) -> int:
        seen[example.answer] += 1
        return seen[example.answer]

    return sorted(examples, key=turn)


def to_show(task: PromptTask, labelled: Iterable[LabelledRow], most: int) -> tuple[Example, ...]:
    """The first that fit. Writing an answer may mean searching its row, so no more are written than that."""
    shown: list[Example] = []
    room, unwritten = SHOWN_CHARACTERS, 0
    for question, right, _ in labelled:
        if len(shown) == most:
            break
        if task.example_size(Example(question, "")) > room:
            continue
        if (answer := task.write_answer(question, right)) is None:
            unwritten += 1
        elif (
            size := task.example_size(example := Example(question, answer))
        ) <= room and example not in shown:
            shown.append(example)
            room -= size
    if unwritten:
        log.warning(
            "%d of the examples are left out, as their text lacks a value to be copied from it", unwritten
        )
    return tuple(shown)


def require_some(shown: tuple[Example, ...]) -> tuple[Example, ...]:
    if not shown:
        raise RequestError(
            f"no example fits in the {SHOWN_CHARACTERS:,} characters that the prompt has for them, "
            "and has every value that is to be copied from its text",
            param="examples",
        )
    return shown


def _labelled_row(
    task: PromptTask, row: Row, spelling: dict[str, str], scorer: Scorer, otherwise: dict[str, Any]
) -> LabelledRow | None:
    if isinstance(row, Unreadable):
        raise RequestError(row.reason)
    cells = {name: row.get(column) for name, column in spelling.items()}
    right = dict(scorer.expected(row)) or otherwise
    if not right or not any(cell_text(cell).strip() for cell in cells.values()):
        return None
    if isinstance(task, LabelsTask):
        right = {name: task.read(cell) for name, cell in right.items()}
    return LabelledRow(task.question(cells), right)
