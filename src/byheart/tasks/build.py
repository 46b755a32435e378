"""From a prompt and the form of its answer to a plain task."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from byheart.chat.classify import MAX_LABEL_LENGTH, MAX_LABELS
from byheart.chat.options import Defaults, check_chat_options
from byheart.config.settings import Settings
from byheart.decoding.grammar.schema import prepare_schema
from byheart.errors import RequestError
from byheart.tables.table import match_column
from byheart.tasks import schemas
from byheart.tasks.extraction import FieldsTask
from byheart.tasks.fields import parse_fields, schema_of, split_list
from byheart.tasks.grounded import GroundedTask
from byheart.tasks.labelling import LabelsTask
from byheart.tasks.marked_schemas import take_marks
from byheart.tasks.multi_labelling import MultiLabelTask
from byheart.tasks.prompted import PROBABILITY, PromptTask, TextTask
from byheart.tasks.template import Template

# Reasoning is off, as it would use up the tokens before the answer begins.
_DEFAULTS = {"temperature": 0, "seed": 0, "max_tokens": 512, "best_of": 1, "reasoning_effort": "none"}
_FOR_RECORDS = {"max_tokens": 4096}  # a record takes some 30 tokens
_SETTINGS = {"temperature", "top_k", "top_p", "min_p", "repeat_penalty", "seed", "max_tokens", "best_of"}
_NO_LIMIT = 2**31 - 1
_MAX_DESCRIPTION = 2000  # characters


def build_task(
    template: Template,
    settings: Settings,
    *,
    schema: Mapping[str, Any] | None = None,
    fields: str | Sequence[str] | None = None,
    labels: str | Sequence[str] | None = None,
    descriptions: Mapping[str, str] | None = None,
    multi_label: bool = False,
    probabilities: bool = False,
    options: Mapping[str, object] | None = None,
) -> PromptTask:
    """The system message and the sampling come from the settings, unless `options` has them."""
    forms = {"schema": schema, "fields": fields, "labels": labels}
    given = [name for name, form in forms.items() if form is not None]
    if len(given) > 1:
        raise RequestError(f"{given[0]} and {given[1]} cannot be combined", param=given[1])
    if probabilities and not given:
        raise RequestError("probabilities are for a schema, fields or labels", param="probabilities")
    common: dict[str, Any] = {"template": template, "system": settings.system, "probabilities": probabilities}
    if schema is not None:
        schema, parsed = take_marks(_schema(schema))
    else:
        parsed = [] if fields is None else parse_fields(fields)
    defaults = _DEFAULTS | (_FOR_RECORDS if any(field.members for field in parsed) else {})
    common["options"] = _options(settings, defaults, options or {})
    if labels is not None:
        names = _labels(labels)
        labelling = MultiLabelTask if multi_label else LabelsTask
        return labelling(**common, labels=names, descriptions=_descriptions(names, descriptions or {}))
    if descriptions or multi_label:
        raise RequestError(f"{'describe' if descriptions else 'multi-label'} needs labels", param="labels")
    if fields is not None:
        schema = _schema(schema_of(parsed))
    if schema is None:
        return TextTask(**common)
    common["schema"] = schema
    if probabilities:
        _check_room_for_probabilities(schemas.properties(schema))
    if grounded := tuple(field for field in parsed if field.is_grounded):
        return GroundedTask(**common, grounded=grounded, date_order=settings.date_order)
    return FieldsTask(**common)


def _check_room_for_probabilities(names: Collection[str]) -> None:
    for name in names:
        if (column := PROBABILITY.format(name)) in names:
            raise RequestError(
                f"the probability of {name} goes in the column {column}, so no field can have that name",
                param="probabilities",
            )


def _options(settings: Settings, defaults: dict[str, Any], given: Mapping[str, object]) -> dict[str, Any]:
    options = defaults | settings.model_dump(include=_SETTINGS, exclude_none=True)
    if settings.max_tokens is None and "max_tokens" in settings.model_fields_set:  # given as -1
        options["max_tokens"] = _NO_LIMIT
    checked = check_chat_options(
        options | {name: value for name, value in given.items() if value is not None}
    )
    request = Defaults.from_settings(settings).apply(checked)  # checks the ranges
    if (request.max_tokens or 0) < 1:
        raise RequestError("max_tokens must be at least 1", param="max_tokens")
    return dict(checked)


def _labels(labels: str | Sequence[str]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(split_list(labels) if isinstance(labels, str) else labels))
    if not 2 <= len(names) <= MAX_LABELS:
        raise RequestError(f"labels needs from 2 to {MAX_LABELS} names, not {len(names)}", param="labels")
    if not all(isinstance(name, str) and 0 < len(name) <= MAX_LABEL_LENGTH for name in names):
        raise RequestError(f"labels must be texts of 1 to {MAX_LABEL_LENGTH} characters", param="labels")
    return names


def _descriptions(labels: Sequence[str], given: Mapping[str, str]) -> dict[str, str]:
    """In the order of the labels."""
    found: dict[str, str] = {}
    for name, text in given.items():
        if (label := match_column(labels, name)) is None:
            raise RequestError(f"{name[:80]!r} is described, but is not one of the labels", param="labels")
        if not isinstance(text, str) or len(text) > _MAX_DESCRIPTION:
            raise RequestError(
                f"the description of {label} must be a text of at most {_MAX_DESCRIPTION:,} characters",
                param="labels",
            )
        found[label] = " ".join(text.split())
    return {label: found[label] for label in labels if found.get(label)}


def _schema(schema: object) -> dict[str, Any]:
    if not isinstance(schema, Mapping):
        raise RequestError("a JSON schema must be an object", param="schema")
    prepared = schemas.unwrapped(schema)
    prepare_schema(json.dumps(prepared))
    return prepared
