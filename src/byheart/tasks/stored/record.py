"""What is stored of a task. The taught rows are the record, and all that is learnt from them is rebuilt."""

import datetime
import os
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, Field, JsonValue, TypeAdapter, model_validator

from byheart.config import groups
from byheart.config.settings import Settings
from byheart.models.default_quant import with_earlier_quant
from byheart.models.resolve import with_quant
from byheart.store.records import Record
from byheart.tasks.definition import Definition
from byheart.tasks.images import ImageColumns

# These decide answers, so a revision has its own, whatever the settings of a later run are.
PINNED = (
    *groups.AnswerSettings.model_fields,
    *groups.PassageSettings.model_fields,
    *groups.DateSettings.model_fields,
    "date",
)
# These belong to the model. They are kept if they were given, and a run may give others.
OF_THE_MODEL = ("backend", "kv_type", "lora", "mmproj", "image_detail", "video_frames")

_DEFINITION = TypeAdapter(Definition)


class TaughtRow(BaseModel):
    cells: dict[str, JsonValue]  # those that the prompt shows
    answers: dict[str, JsonValue]  # as the output has them; a missing one is unknown
    is_typical: bool = True  # see LabelledRow


class Accuracy(BaseModel):
    """On taught rows that were held out. A row is right if all of its known answers are."""

    right: int
    count: int

    def __str__(self) -> str:
        return f"{self.right / self.count:.0%} ({self.right:,} of {self.count:,})"


class Revision(BaseModel):
    """It never changes once it is stored."""

    model: Annotated[str, AfterValidator(with_earlier_quant)]  # `of` adds the quant where it has changed
    definition: dict[str, JsonValue]  # the fields of `Definition`, with only the names of image columns
    settings: dict[str, JsonValue]
    taught: int = Field(default=0, ge=0)  # how many of the task's rows it has, from the first
    method: str = ""  # the trial's choice
    before: Accuracy | None = None  # of the revision before it, on the same rows
    after: Accuracy | None = None
    created: datetime.datetime = Field(default_factory=lambda: datetime.datetime.now(datetime.UTC))

    @classmethod
    def of(cls, model: str, definition: Definition, settings: Settings) -> Self:
        stored = {field.name: getattr(definition, field.name) for field in fields(definition)}
        stored["images"] = list(definition.images.names) if definition.images else []
        if definition.agree is None:  # so that it equals a definition that was stored without this field
            del stored["agree"]
        given = settings.model_dump(mode="json", include={*PINNED, *OF_THE_MODEL}, exclude_unset=True)
        given |= settings.model_dump(mode="json", include=set(groups.PassageSettings.model_fields))
        given["date"] = (settings.date or datetime.date.today()).isoformat()  # which some templates print
        given |= {name: str(Path(given[name]).absolute()) for name in ("lora", "mmproj") if given.get(name)}
        model = with_quant(model, settings.home)
        return cls(model=model, definition=TypeAdapter(Any).dump_python(stored, mode="json"), settings=given)

    def define(self) -> Definition:
        """Its image columns read no path, until a run on the user's own machine gives them a folder."""
        names = self.definition.get("images")
        images = ImageColumns(tuple(map(str, names))) if isinstance(names, list) and names else None
        return _DEFINITION.validate_python(self.definition | {"images": images})

    def asks_the_same_as(self, other: "Revision") -> bool:
        """A program may save its task at every start, and the day on which it does is no change."""
        ours, theirs = (
            (each.model, each.definition, each.settings | {"date": None}) for each in (self, other)
        )
        return ours == theirs

    def applied_to(self, settings: Settings) -> Settings:
        own = self._settings()
        names = [*PINNED, *(own.model_fields_set - settings.model_fields_set)]
        applied = settings.model_copy(update={name: getattr(own, name) for name in names})
        applied.model_fields_set.difference_update(set(PINNED) - own.model_fields_set)
        return applied

    def _settings(self) -> Settings:
        given: Mapping[str, Any] = self.settings
        return Settings(**{name: given[name] for name in (*PINNED, *OF_THE_MODEL) if name in given})

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        self.define()
        self._settings()
        return self


def lasting_name(model: str) -> str:
    """What a revision calls a model. A file's path is whole, as the task may run from any folder."""
    file = model if os.path.lexists(model) else model.rpartition(":")[0]  # a folder may have a quant after it
    return str(Path(model).absolute()) if os.path.lexists(file) else model


class TaskRecord(Record):
    revisions: list[Revision] = Field(min_length=1)  # the first is number 1
    taught: list[TaughtRow]  # rows are only added; a later one outranks an earlier one with its cells
