"""Other ways to lay a conversation out, for a template that refuses it or leaves a message out."""

from collections.abc import Iterator, Sequence

from byheart.chat.capabilities import Capabilities
from byheart.chat.messages import Message


def layouts(turns: list[Message], caps: Capabilities, *, joins_turns: bool) -> Iterator[list[Message]]:
    """From the least change to the most."""
    # In the assistant's place, Gemma's template would print a role that the model has never seen.
    if caps.takes_later_system:
        yield turns
    turns = _with_one_system(turns)
    yield turns
    yield _without_system(turns, caps)
    if joins_turns:
        turns = _with_users_joined(turns)
        yield turns
        yield _without_system(turns, caps)


def _with_one_system(turns: Sequence[Message]) -> list[Message]:
    """Those at the start become one. A later one becomes the user's words, in place, so the cache holds."""
    laid: list[Message] = []
    was_system = False  # the last turn is a system message that has become the user's
    for turn in turns:
        role, before = turn["role"], laid[-1]["role"] if laid else None
        if (role == "system" and before not in (None, "assistant")) or (role == "user" and was_system):
            laid[-1] = _joined(laid[-1], turn)
            was_system = was_system and role == "system"
        else:
            was_system = role == "system" and before is not None
            laid.append({**turn, "role": "user"} if was_system else turn)
    return laid


def _with_users_joined(turns: Sequence[Message]) -> list[Message]:
    laid: list[Message] = []
    for turn in turns:
        if turn["role"] == "user" and laid and laid[-1]["role"] in ("user", "tool"):
            laid[-1] = _joined(laid[-1], turn)
        else:
            laid.append(turn)
    return laid


def _without_system(turns: list[Message], caps: Capabilities) -> list[Message]:
    system, *rest = turns
    if system["role"] != "system":
        return turns
    questions = [index for index, turn in enumerate(rest) if turn["role"] == "user"]
    if not questions or (questions[0] and not caps.system_comes_last):
        return [{**system, "role": "user"}, *rest]
    index = questions[-1] if caps.system_comes_last else 0
    rest[index] = {**_joined(system, rest[index]), "role": "user"}
    return rest


def _joined(first: Message, second: Message) -> Message:
    return {**first, "content": "\n\n".join(filter(None, [first["content"], second["content"]]))}
