"""The keywords that say what to do with a row, which `Model.batch` and `Tasks.save` share."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypedDict

from pydantic import BaseModel

from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.tasks.class_schemas import schema_of_class
from byheart.tasks.definition import Definition
from byheart.tasks.grounding.dates import DateOrder
from byheart.tasks.images import ImageColumns

Rows = Iterable[Mapping[str, Any]] | os.PathLike[str]

_SAMPLING = ("max_tokens", "temperature", "seed", "best_of")


class TaskOptions(TypedDict, total=False):
    system: str | None
    schema: Mapping[str, Any] | type[BaseModel] | None
    fields: str | Sequence[str] | None
    labels: str | Sequence[str] | Mapping[str, str | None] | None  # it may map each to its description
    multi_label: bool
    images: str | Sequence[str]
    probabilities: bool
    examples: Any  # rows of any kind
    expect: str | Sequence[str]
    method: str | None
    long: Literal["passages"] | None
    agree: float | None
    date_order: DateOrder | None
    max_tokens: int | None
    temperature: float | None
    seed: int | None
    best_of: int | None


class Keywords(NamedTuple):
    definition: Definition
    settings: Settings
    form: type[BaseModel] | None  # the class that was given as the schema

    @classmethod
    def read(cls, prompt: str, given: TaskOptions, settings: Settings) -> Self:
        if unknown := given.keys() - TaskOptions.__annotations__:
            raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
        if (system := given.get("system")) is not None:
            settings = settings.model_copy(update={"system": system})
        settings = with_date_order(settings, given.get("date_order"))
        images, labels, form = as_names(given.get("images")), given.get("labels"), None
        schema: Any = given.get("schema")
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            form, schema = schema, schema_of_class(schema, has_text=not images)
        elif not isinstance(schema, Mapping | None):
            raise RequestError(
                "schema must be a JSON schema as a dict, or a class that derives from pydantic.BaseModel",
                param="schema",
            )
        described = labels if isinstance(labels, Mapping) else {}
        definition = Definition(
            prompt=prompt,
            schema=schema,
            fields=given.get("fields"),
            labels=_in_order(labels),
            descriptions={label: text for label, text in described.items() if text is not None},
            multi_label=given.get("multi_label", False),
            images=ImageColumns(images, Path.cwd()) if images else None,
            probabilities=given.get("probabilities", False),
            expect=as_names(given.get("expect")),
            method=given.get("method"),
            long=given.get("long"),
            agree=given.get("agree"),
            options={name: value for name, value in given.items() if name in _SAMPLING and value is not None},
        )
        definition.check(settings)
        return cls(definition, settings, form)


def _in_order(labels: str | Iterable[str] | None) -> str | list[str] | None:
    """The model sees their order, and that of a set changes with each start of Python."""
    if isinstance(labels, set | frozenset):
        return sorted(labels, key=str)
    return labels if isinstance(labels, str | None) else list(labels)


def with_date_order(settings: Settings, order: DateOrder | None) -> Settings:
    if order is None:
        return settings
    return settings.model_copy(update={"date_order": Settings.load({"date_order": order}).date_order})


def as_names(names: str | Sequence[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())
