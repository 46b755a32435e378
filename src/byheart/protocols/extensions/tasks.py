"""The wire format of /v1/tasks."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from byheart.chat.validation import validate
from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.protocols.body import Json
from byheart.tables.table import Row, match_column
from byheart.tasks.fields import split_list
from byheart.tasks.grounding.dates import DateOrder
from byheart.tasks.stored.answering import plain_task
from byheart.tasks.stored.library import StoredRevision
from byheart.tasks.stored.record import Revision
from byheart.tasks.stored.review import answers_of

MAX_RUN_ROWS = 1000
MAX_FILES = 10_000

_OPTIONS = ("max_tokens", "temperature", "seed", "best_of")
_NAMES = TypeAdapter(list[str])
_DESCRIBED = TypeAdapter(dict[str, str | None])


class StrictBody(BaseModel):
    """A misspelt field would change the answers in silence."""

    model_config = ConfigDict(extra="forbid")


class NewTask(StrictBody):
    """The keywords of `Model.batch`. Those that may be a text or a list are checked by `keywords`."""

    model: str | None = None
    prompt: str = "{record}"
    system: str | None = None
    json_schema: Json | None = Field(default=None, alias="schema")
    fields: Any = None
    labels: Any = None
    multi_label: bool = False
    images: Any = None
    probabilities: bool = False
    examples: list[Row] | None = None
    expect: Any = None
    method: str | None = None
    long: Literal["passages"] | None = None
    agree: float | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    seed: int | None = None
    best_of: int | None = None
    date_order: DateOrder | None = None

    def keywords(self) -> Json:
        described = isinstance(self.labels, dict)
        return self.model_dump(exclude={"model", "prompt", "examples"}, by_alias=True) | {
            "fields": _as_given(self.fields, "fields"),
            "labels": validate(_DESCRIBED, self.labels, name="labels")
            if described
            else _as_given(self.labels, "labels"),
            "images": names_in(self.images, "images"),
            "expect": names_in(self.expect, "expect"),
        }


class NewTable(StrictBody):
    files: list[str] = Field(min_length=1, max_length=MAX_FILES)
    sheet: str | None = None
    encoding: str = "utf-8"


class Source(StrictBody):
    """Where a request's rows are."""

    rows: list[Row] | None = None
    files: list[str] | None = Field(default=None, min_length=1, max_length=MAX_FILES)
    sheet: str | None = None
    encoding: str = "utf-8"
    table: str | None = None
    job: str | None = None

    def check(self) -> Self:
        if sum(each is not None for each in (self.rows, self.files, self.table, self.job)) != 1:
            raise RequestError("give one of rows, files, table and job", param="rows")
        if self.files is None and (self.sheet, self.encoding) != (None, "utf-8"):
            raise RequestError("sheet and encoding go with files", param="files")
        return self


class Run(Source):
    limit: int | None = Field(default=None, ge=1)


class Lesson(Source):
    expect: Any = None
    date_order: DateOrder | None = None


def names_in(value: object, field: str) -> list[str]:
    """One name, or a list of them. A union's error would name its members, and not the field."""
    return [value] if isinstance(value, str) else validate(_NAMES, [] if value is None else value, name=field)


def task_object(
    stored: StoredRevision, model: str, settings: Settings, speeds: Mapping[int, float | None]
) -> Json:
    """`model` is the server's name for it, and `speeds` has the seconds a row by revision."""
    revision, definition = stored.revision, stored.revision.define()
    return {
        "object": "task",
        "name": stored.name,
        "revision": stored.number,
        "model": model,
        "method": revision.method,
        "taught": revision.taught,
        "definition": _keywords(revision),
        "columns": list(dict.fromkeys(definition.input_columns)),
        "answers": answer_objects(revision, settings),
        "revisions": [
            {
                "revision": number,
                "created_at": int(each.created.timestamp()),
                **each.model_dump(include={"method", "taught", "before", "after"}),
                "seconds_per_row": speeds.get(number),
            }
            for number, each in enumerate(stored.record.revisions, 1)
        ],
    }


def answer_objects(revision: Revision, settings: Settings) -> list[Json]:
    plain = plain_task(revision.define(), revision.applied_to(settings))
    return [answer._asdict() for answer in answers_of(plain)]


def _as_given(value: object, field: str) -> str | list[str] | None:
    """A text with commas, or a list."""
    return value if isinstance(value, str | None) else names_in(value, field)


def _keywords(revision: Revision) -> Json:
    """The settings hold paths of the server too, so only some of them are shown."""
    definition = revision.define()
    keywords: Json = {name: value for name, value in revision.definition.items() if value}
    keywords["schema"] = definition.schema  # an empty one asks for any JSON
    keywords |= {name: revision.settings.get(name) for name in ("system", "date_order", *_OPTIONS)}
    keywords |= {name: value for name, value in definition.options.items() if value is not None}
    if labels := definition.labels:
        names = split_list(labels) if isinstance(labels, str) else list(labels)
        texts = {match_column(names, name): text for name, text in definition.descriptions.items()}
        keywords["labels"] = {name: texts.get(name) for name in names} if texts else names
    known = {field.alias or name for name, field in NewTask.model_fields.items()}
    return {name: value for name, value in keywords.items() if name in known and value is not None}
