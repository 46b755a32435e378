"""Rewrites tools, calls and results as a model's template can take them."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count, groupby
from typing import Any

from pydantic_core import from_json

from byheart.chat.capabilities import Capabilities
from byheart.chat.formats.base import CallFormat
from byheart.chat.formats.generic import INSTRUCTIONS
from byheart.chat.messages import Message
from byheart.chat.template import Markup

# Without it, a small model repeats its calls.
_AFTER_RESULTS = "\nIf that is all you need, answer my question now in plain text."


def adapt_history(
    messages: Sequence[Message], tools: Sequence[Message], caps: Capabilities, quote: Callable[[str], str]
) -> list[Message]:
    turns = _with_plain_calls(messages, caps.calls)
    if caps.calls.is_message or (caps.calls.is_bare and not caps.writes_text_with_calls):
        turns = list(_text_apart_from_calls(turns))
    if caps.calls.is_message:
        turns = _each_call_before_its_result(turns)
    elif not caps.calls.is_parallel:
        turns = list(_one_call_a_turn(turns))
    if not caps.writes_calls:
        turns = [_calls_as_content(turn, caps, quote) if "tool_calls" in turn else turn for turn in turns]
    if not caps.writes_results:
        turns = list(_results_from_user(turns))
    if tools and not caps.writes_tools:
        turns = _with_instructions(turns, INSTRUCTIONS.format(tools=_json(tools)), caps)
    return list(map(_with_thinking, turns)) if caps.says_thinking else turns


def _with_plain_calls(messages: Sequence[Message], format: CallFormat) -> list[Message]:
    """Arguments become objects, and results follow in their calls' order, as few templates print ids.

    Ids become counts. That suits Mistral's templates, which demand nine letters or digits, and it
    gives a conversation the same prompt whichever random ids its calls had.
    """
    turns: list[Message] = []
    calls: dict[str, Message] = {}  # by the caller's id
    numbers = count()
    for role, run in groupby(messages, key=lambda message: message["role"]):
        if role == "tool":
            results = [_result(message, calls.get(message.get("tool_call_id", ""))) for message in run]
            turns += sorted(results, key=lambda result: result["tool_call_id"])
            continue
        for message in run:
            given = message.get("tool_calls", ())
            plain = [_call(call, next(numbers), format) for call in given]
            calls |= {call["id"]: made for call, made in zip(given, plain, strict=True)}
            turns.append({**message, "tool_calls": plain} if plain else message)
    return turns


def _call(call: Message, number: int, format: CallFormat) -> Message:
    name, arguments = call["function"]["name"], call["function"]["arguments"]
    with suppress(ValueError, TypeError):  # max_tokens cut it, and the model may as well see that
        arguments = from_json(arguments or "{}")
    function = {"name": name, "arguments": format.as_shown(arguments)}
    return {"id": f"call{number:05}", "type": "function", "function": function}


def _result(message: Message, call: Message | None) -> Message:
    if call is None:  # Ollama's clients send no ids
        return {**message, "tool_call_id": "call99999"}
    return {**message, "tool_call_id": call["id"], "name": call["function"]["name"]}


def _text_apart_from_calls(turns: Sequence[Message]) -> Iterator[Message]:
    """A bare call is one only at the start of a turn."""
    for turn in turns:
        if turn["content"] and "tool_calls" in turn:
            yield from ({"role": "assistant", "content": turn["content"]}, {**turn, "content": ""})
        else:
            yield turn


def _one_call_a_turn(turns: Sequence[Message]) -> Iterator[Message]:
    for turn in turns:
        yield from [{**turn, "tool_calls": [call]} for call in turn.get("tool_calls", ())] or [turn]


def _each_call_before_its_result(turns: Sequence[Message]) -> list[Message]:
    """Such a template names a result after the call before it."""
    laid: list[Message] = []
    waiting: list[Message] = []  # calls
    for turn in turns:
        if turn["role"] != "tool":
            laid += waiting
            waiting = [
                {**turn, "tool_calls": [call]} | ({"reasoning_content": None} if index else {})
                for index, call in enumerate(turn.get("tool_calls", ()))
            ]
        # Results are in their calls' order, and one without an id answers the next call.
        while waiting and turn["role"] == "tool":
            laid.append(call := waiting.pop(0))
            if "name" not in turn or call["tool_calls"][0]["id"] >= turn["tool_call_id"]:
                break
        if "tool_calls" not in turn:
            laid.append(turn)
    return laid + waiting


def _with_thinking(turn: Message) -> Message:
    """The templates of gpt-oss and LFM2.5 have this name for the reasoning."""
    return {**turn, "thinking": turn["reasoning_content"]} if turn.get("reasoning_content") else turn


def _calls_as_content(turn: Message, caps: Capabilities, quote: Callable[[str], str]) -> Message:
    functions = [call["function"] for call in turn["tool_calls"]]
    calls = caps.calls.write(
        (quote(_json(function["name"])[1:-1]), quote(_json(function["arguments"]))) for function in functions
    )
    content = Markup(quote(turn["content"]) + caps.calls.gap + calls if turn["content"] else calls)
    return {**turn, "content": content, "tool_calls": None}


def _results_from_user(turns: Sequence[Message]) -> Iterator[Message]:
    """Results and the user's messages next to them make one turn, for templates that demand alternation."""
    for _, group in groupby(turns, key=lambda turn: turn["role"] in ("tool", "user")):
        run = list(group)
        if any(turn["role"] == "tool" for turn in run):
            closing = [_AFTER_RESULTS] if run[-1]["role"] == "tool" else []
            yield {"role": "user", "content": "\n".join([*map(_as_users_text, run), *closing])}
        else:
            yield from run


def _as_users_text(turn: Message) -> str:
    """In plain words, as a small model copies any tags that it is shown."""
    content: str = turn["content"]
    return f"Result of {turn.get('name', 'the call')}: {content}" if turn["role"] == "tool" else content


def _with_instructions(turns: list[Message], instructions: str, caps: Capabilities) -> list[Message]:
    match turns:
        case [{"role": "system", "content": content} as first, *rest]:
            return [{**first, "content": f"{content}\n\n{instructions}"}, *rest]
        case [{"role": "user", "content": content} as first, *rest] if not caps.has_system_role:
            return [{**first, "content": f"{instructions}\n\n{content}"}, *rest]
    return [{"role": "system", "content": instructions}, *turns]


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
