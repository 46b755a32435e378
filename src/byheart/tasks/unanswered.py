"""Leaves null the fields of a long row that its documents do not answer."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from byheart.retrieval import queries
from byheart.retrieval.queries import Query
from byheart.tasks import schemas
from byheart.tasks.extraction import FieldsTask
from byheart.tasks.fields import GROUNDED
from byheart.tasks.prompted import PROBABILITY, PromptTask, TextTask
from byheart.tasks.task import Result

_ANSWER = "answer"  # the field that holds the answer to the prompt


class FieldQueries(NamedTuple):
    name: str
    queries: Sequence[Query] = ()
    is_choice: bool = False  # a text need not speak of urgency to be urgent, so the model's choice stands


def wanted_by(task: PromptTask) -> tuple[FieldQueries, ...]:
    """Labels are a judgement of the text, and never missing from it."""
    if isinstance(task, FieldsTask):
        members = schemas.properties(task.schema) or {_ANSWER: task.schema}
        return tuple(_wanted(name, member) for name, member in members.items())
    return (FieldQueries(_ANSWER),) if isinstance(task, TextTask) else ()


def find_unanswered(
    wanted: Sequence[FieldQueries],
    questions: Sequence[Query],
    is_answered: Callable[[Sequence[Query]], bool | None],
) -> list[FieldQueries]:
    """`questions` are the prompt's. If they are answered, any field may be the one for their answer."""
    if prompt_verdict := is_answered(questions):
        return []
    unanswered = []
    for field in wanted:
        verdict = is_answered(field.queries)
        if verdict is None and (field.name == _ANSWER or len(wanted) == 1):
            verdict = prompt_verdict
        if verdict is False:
            unanswered.append(field)
    return unanswered


def without(result: Result, unanswered: Sequence[FieldQueries]) -> Result:
    values, review = dict(result.values), result.review
    for name, _, is_choice in unanswered:
        if is_choice and values.get(name) is not None:
            review = [*review, f"{name}: no passage speaks of it, so the model may have guessed"]
            continue
        values[name] = None
        values.pop(PROBABILITY.format(name), None)
        others = [doubt for doubt in review if not doubt.startswith(f"{name}: ")]
        review = [*others, f"{name}: not found in the document"]
    return replace(result, values=values, review=review)


def _wanted(name: str, member: Any) -> FieldQueries:
    spelt = json.dumps(member)
    is_choice = '"enum"' in spelt or '"boolean"' in spelt
    if '"properties"' in spelt or '"$ref"' in spelt:  # its name is only that of a group
        return FieldQueries(name, (), is_choice)
    description = str(member.get("description") or "") if isinstance(member, Mapping) else ""
    is_ours = description in GROUNDED.values()
    return FieldQueries(name, queries.of_field(name, "" if is_ours else description), is_choice)
