"""Tells the bodies that a route may answer in another way than version 0.1 did.

A file of requests is resumed from a journal. Raising the routes' version would make it redo every line.
"""

import copy
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from byheart.decoding.grammar.schema_widening import widen_schema
from byheart.protocols.body import Body
from byheart.protocols.unread_fields import ANSWER_FIELDS, ENCODER_FIELDS, PROMPT_FIELDS

_ALWAYS_READ = {
    "/v1/chat/completions": ("messages", "tools", "tool_choice", "n", "logprobs", "top_logprobs"),
    "/v1/completions": ("prompt", "suffix", "echo", "n", "logprobs"),
    "/v1/responses": ("input", "instructions", "tools", "tool_choice", "text"),
    "/v1/classify": ("input", "instructions"),
    "/v1/embeddings": ("input",),
    "/v1/rerank": ("documents",),
}
_NEW_NAMES = ("max_new_tokens", "num_predict", "random_seed", "stop_sequences", "enable_thinking", "thinking")
_NEWLY_READ = {
    "/v1/chat/completions": (*_NEW_NAMES, "max_output_tokens"),
    "/v1/completions": (*_NEW_NAMES, "max_output_tokens", "max_completion_tokens"),
    "/v1/responses": (
        *(*_NEW_NAMES, "max_tokens", "max_completion_tokens", "n_predict", "include", "response_format"),
        *("json_schema", "json_object", "regex", "choice", "grammar", "structured_outputs"),
        *("guided_json", "guided_regex", "guided_choice", "guided_grammar"),
    ),
    "/v1/classify": ("multi_label", "hypothesis_template", "logit_bias"),
    "/v1/rerank": ("top_k",),
}


def is_answered_anew(url: str, body: Body) -> bool:
    """The body is unchecked. One that was refused need not count, as a journal keeps no failure."""
    fields = {
        **PROMPT_FIELDS,
        **ANSWER_FIELDS,
        **ENCODER_FIELDS,
        **dict.fromkeys(_NEWLY_READ.get(url, ()), ()),
    }
    unread = fields.keys() - _ALWAYS_READ.get(url, ())
    turns = list(_objects(body.get("messages", body.get("input"))))
    return (
        any(body.get(field) not in (None, *fields[field]) for field in unread)
        or any(_was_partly_enforced(tool.get("function", tool)) for tool in _objects(body.get("tools")))
        or _asks_for_any_object(body)
        # Some templates dropped a text of these.
        or any(turn.get("role") in ("system", "developer") for turn in turns[1:])
        or any(turn.get("tool_calls") or turn.get("refusal") or "call_id" in turn for turn in turns)
    )


def _asks_for_any_object(body: Body) -> bool:
    """Such an answer may now be indented."""
    text = body.get("text")
    formats = [body.get("response_format"), text.get("format") if isinstance(text, dict) else None]
    return any(
        each.get("type") == "json_object" and not each.get("schema") for each in _objects(formats)
    ) or any(each.get("json_object") for each in _objects([body, body.get("structured_outputs")]))


def _was_partly_enforced(function: Any) -> bool:
    with suppress(AttributeError, RecursionError):
        schema = copy.deepcopy(parameters := function.get("parameters") or {})
        return bool(widen_schema(schema)) or schema != parameters
    return False


def _objects(value: object) -> Iterator[dict[str, Any]]:
    return (each for each in (value if isinstance(value, list) else ()) if isinstance(each, dict))
