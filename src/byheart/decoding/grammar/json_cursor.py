"""A place in a JSON text that is still being written. A grammar has seen to its syntax."""

import json
from typing import Literal, NamedTuple, Self

Kind = Literal["object", "array", "string", "number", "boolean", "null"]

_KINDS: dict[int, Kind] = {
    ord("{"): "object",
    ord("["): "array",
    ord('"'): "string",
    ord("t"): "boolean",
    ord("f"): "boolean",
    ord("n"): "null",
}
_QUOTE, _BACKSLASH = b'"\\'


def json_type_of(text: bytes) -> Kind:
    return _KINDS.get(text[0], "number")


class JsonFrame(NamedTuple):
    """An object or an array that is open."""

    kind: Kind
    start: int
    names: tuple[str, ...] = ()  # one more than `values` while a member's value is written
    values: tuple[bytes, ...] = ()  # those that are whole

    @property
    def awaits_name(self) -> bool:
        return self.kind == "object" and len(self.names) == len(self.values)


class Closed(NamedTuple):
    """A value or a name that has just ended, and where it is."""

    frames: tuple[JsonFrame, ...]
    text: bytes


class Cursor(NamedTuple):
    """It never changes, so a token can be tried and forgotten."""

    text: bytes = b""
    frames: tuple[JsonFrame, ...] = ()
    scalar: int | None = None  # where the open string, number or word starts
    is_escaped: bool = False
    has_ended: bool = False

    def after(self, data: bytes) -> tuple[Self, list[Closed]]:
        """Whatever follows the end of the document is passed over."""
        if self.has_ended:
            return self, []
        text, frames, scalar, is_escaped = self.text + data, self.frames, self.scalar, self.is_escaped
        closed: list[Closed] = []
        for index, byte in enumerate(data, len(self.text)):
            if scalar is not None and text[scalar] == _QUOTE:
                if byte == _QUOTE and not is_escaped:
                    frames, scalar = _close(frames, text[scalar : index + 1], closed), None
                is_escaped = byte == _BACKSLASH and not is_escaped
            elif byte in b",:]} ":
                if scalar is not None:
                    frames, scalar = _close(frames, text[scalar:index], closed), None
                if byte in b"]}" and frames:
                    frames = _close(frames[:-1], text[frames[-1].start : index + 1], closed)
            elif byte in b"[{":
                frames = (*frames, JsonFrame(_KINDS[byte], index))
            elif scalar is None:
                scalar = index
            if closed and not closed[-1].frames:
                return type(self)(closed[-1].text, has_ended=True), closed
        return type(self)(text, frames, scalar, is_escaped), closed

    def open_value(self, depth: int) -> bytes:
        """What there is so far of the value that is being written inside the first `depth` frames."""
        start = self.frames[depth].start if depth < len(self.frames) else self.scalar
        return b"" if start is None else self.text[start:]


def _close(frames: tuple[JsonFrame, ...], text: bytes, closed: list[Closed]) -> tuple[JsonFrame, ...]:
    closed.append(Closed(frames, text))
    if not frames:
        return frames
    *outer, frame = frames
    if frame.awaits_name:
        return *outer, frame._replace(names=(*frame.names, json.loads(text.decode(errors="replace"))))
    return *outer, frame._replace(values=(*frame.values, text))
