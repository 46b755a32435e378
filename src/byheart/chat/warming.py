"""Requests that read a prompt ahead of the questions that will start with it."""

from dataclasses import replace
from itertools import takewhile

from byheart.chat.messages import Message, parse_messages
from byheart.chat.requests import RequestBuilder
from byheart.config.settings import Settings
from byheart.decoding.request import Request
from byheart.errors import RequestError


def require_cache(settings: Settings) -> None:
    if not settings.cache:
        raise RequestError("nothing can be warmed while the cache is off", code="cache_off")


def warm_request(
    requests: RequestBuilder,
    *,
    messages: object = None,
    prompt: object = None,
    pin: bool = False,
    tools: object = None,
) -> Request:
    """It yields to live requests, and finishes once its tokens are on disk, or fails with the reason."""
    if (messages is None) == (prompt is None):
        raise RequestError("give either messages or a prompt to warm", param="messages")
    start = (
        Request(requests.encode_prompt(prompt))
        if messages is None
        else _shared_start(requests, messages, tools)
    )
    return replace(start, max_tokens=0, background=True, durable=True, pin=pin)


def _shared_start(requests: RequestBuilder, messages: object, tools: object) -> Request:
    """The tokens that every chat which goes on from these messages starts with.

    Templates close turns, move the system message or drop it when it stands alone, and tokens merge
    across a join. So render two ways to go on, and keep what they have in common.
    """
    *earlier, last = turns = parse_messages(messages)
    if last["role"] == "user":
        chats = [
            [*earlier, {**last, "content": _extended(last["content"], rest)}] for rest in ("", "\n\nWhy?")
        ]
    else:
        chats = [[*turns, {"role": "user", "content": question}] for question in ("1", "Why?")]
    one, other = (requests.read_chat(chat, {"tools": tools}) for chat in chats)
    pairs = zip(one.prompt, other.prompt, strict=False)
    shared = [token for token, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
    if shared and shared[-1] < 0:  # a prompt cannot end in a tile
        shared.append(one.prompt[len(shared)])
    return replace(one, prompt=shared)


def _extended(content: str | list[Message], rest: str) -> str | list[Message]:
    if isinstance(content, str):
        return content + rest
    *earlier, last = content
    if last["type"] == "text":
        return [*earlier, {**last, "text": last["text"] + rest}]
    return [*content, {"type": "text", "text": rest}]
