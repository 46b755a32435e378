"""The wire format of /v1/tables and /v1/jobs."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from byheart.protocols.body import Json
from byheart.protocols.extensions.tasks import Source, StrictBody
from byheart.tables.table import Row, cell_text
from byheart.tasks.prompted import PromptTask
from byheart.tasks.stored.review import review
from byheart.tasks.task import Result

PREVIEW_ROWS = 20

_PREVIEW_LENGTH = 500  # characters of a cell

JobStatus = Literal["in_progress", "cancelling", "cancelled", "completed", "failed"]


class NewJob(Source):
    task: str


class JobQuery(BaseModel):
    limit: int = Field(default=20, ge=1, le=100)
    after: str | None = None
    task: str | None = None


class RowQuery(BaseModel):
    order: Literal["doubt", "index"] = "doubt"
    only: Literal["doubtful", "checked", "unchecked"] | None = None
    limit: int = Field(default=50, ge=1, le=200)
    offset: int = Field(default=0, ge=0, lt=2**63)
    after: int | None = Field(default=None, ge=0, lt=2**63)


class NewCheck(StrictBody):
    answers: dict[str, Any] = Field(default_factory=dict)


class TableInfo(BaseModel):
    """What clients are told of a table, and of a job's."""

    name: str
    output_format: str
    columns: list[str]
    warnings: list[str] = []  # such as that a mail's attachment was not read


class Counts(NamedTuple):
    total: int
    done: int
    failed: int
    doubtful: int
    accepted: int
    corrected: int
    to_review: int


class AnsweredRow(NamedTuple):
    number: int
    cells: Row
    result: Result
    right: Row | None  # all of its answers, once a user has checked it


def preview(row: Row) -> Row:
    texts = {name: cell_text(cell) for name, cell in row.items()}
    return row | {name: text[:_PREVIEW_LENGTH] for name, text in texts.items() if len(text) > _PREVIEW_LENGTH}


def is_accepted(result: Result, right: Row) -> bool:
    return not result.error and all(result.values.get(name) == value for name, value in right.items())


def row_object(task: PromptTask, row: AnsweredRow) -> Json:
    result, found = row.result, review(task, row.cells, row.result)
    status = "accepted" if is_accepted(result, row.right or {}) else "corrected"
    return {
        "index": row.number,
        "cells": preview(row.cells),
        "text": found.text,
        "text_is_cut": found.text_is_cut,
        "answers": {name: result.values.get(name) for name in task.answers()},
        "answered_by": None if result.error else result.method,
        "error": result.error,
        "doubts": [doubt._asdict() for doubt in found.doubts],
        "candidates": {name: [each._asdict() for each in some] for name, some in found.candidates.items()},
        "check": row.right and {"status": status, "answers": row.right},
    }
