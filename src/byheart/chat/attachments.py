"""Puts the files, images and videos of a chat into its prompt.

A file becomes its text. Templates take only text, so an image or video goes through the template as a mark,
which is then replaced by the tokens that the projector has for it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby

from byheart.chat.messages import Message
from byheart.decoding.request import Request
from byheart.errors import RequestError
from byheart.media.documents import Reading
from byheart.media.file_parts import FilePart
from byheart.media.parts import MediaPart
from byheart.media.vision import MAX_PICTURES, TOO_MANY, MediaEncoder, Vision
from byheart.models.tokenizers.quoting import random_mark


def with_files_read(turns: Sequence[Message], reading: Callable[[], Reading]) -> list[Message]:
    if not any(map(_files_in, turns)):
        return list(turns)
    shared = reading()
    return [{**turn, "content": _content(turn, shared)} if _files_in(turn) else turn for turn in turns]


def _files_in(turn: Message) -> int:
    content = turn["content"]
    return 0 if isinstance(content, str) else sum(isinstance(part, FilePart) for part in content)


def _content(turn: Message, reading: Reading) -> str | list[Message]:
    """One file and a question make the prompt that `byheart run -f` makes, and so share its cache."""
    has_several = _files_in(turn) > 1

    def text_of(part: Message) -> str:
        if not isinstance(part, FilePart):
            return str(part["text"])
        ((name, text, _),) = reading.read(part)
        preface = part.preface or (has_several and f"From {name}:")
        return f"{preface}\n{text}" if preface else text

    parts: list[Message] = []
    for is_media, run in groupby(turn["content"], key=lambda part: isinstance(part, MediaPart)):
        alike = list(run)
        parts += alike if is_media else [{"type": "text", "text": "\n\n".join(map(text_of, alike))}]
    return parts if len(parts) > 1 else str(parts[0]["text"])


class Attachments:
    """The images and videos of one request."""

    def __init__(self, vision: Vision | None) -> None:
        self._encoder = MediaEncoder(vision) if vision else None
        self._mark = random_mark()
        self._parts: list[MediaPart] = []

    def as_text(self, turns: Sequence[Message]) -> list[Message]:
        return [{**turn, "content": self._marked(turn["content"])} for turn in turns]

    def encode(self, text: str, encode_text: Callable[[str], list[int]], most: int) -> list[int]:
        """A rendered prompt's tokens. It reads no further pictures once there are `most`."""
        if self._encoder is None:
            return encode_text(text)
        first, *rest = re.split(rf"{self._mark}(\d{{3}})", text)
        if missing := set(range(len(self._parts))) - set(map(int, rest[::2])):
            raise _fault(self._parts[min(missing)], "the model's chat template leaves this message out")
        tokens = encode_text(first)
        for number, after in zip(rest[::2], rest[1::2], strict=True):
            part = self._parts[int(number)]
            try:
                for more in self._encoder.encode(part, encode_text):
                    tokens += more
                    if len(tokens) >= most:
                        raise _too_long(part, len(tokens))
            except ValueError as error:
                raise _fault(part, str(error)) from None
            tokens += encode_text(after)
        if tokens and tokens[-1] < 0:
            raise _fault(self._parts[-1], "the prompt cannot end in a picture; put a question after it")
        return tokens

    def held_by(self, request: Request) -> Request:
        return replace(request, pictures=tuple(self._encoder.placements)) if self._encoder else request

    def _marked(self, content: str | list[Message]) -> str:
        if isinstance(content, str):
            return content
        return "".join(self._add(part) if isinstance(part, MediaPart) else part["text"] for part in content)

    def _add(self, part: MediaPart) -> str:
        if self._encoder is None:
            reason = (
                f"this model cannot read {part.kind}s; a vision model needs its projector (--mmproj FILE)"
            )
            raise _fault(part, reason, code="unsupported_parameter")
        if len(self._parts) == MAX_PICTURES:
            raise _fault(part, TOO_MANY)
        self._parts.append(part)
        return f"{self._mark}{len(self._parts) - 1:03}"


def _too_long(part: MediaPart, count: int) -> RequestError:
    hint = "--image-detail low" if part.kind == "image" else "a lower --video-frames"
    reason = (
        f"with it the prompt has at least {count} tokens, more than the context holds; {hint} takes fewer"
    )
    return _fault(part, reason, code="context_length_exceeded")


def _fault(part: MediaPart, reason: str, code: str | None = None) -> RequestError:
    return RequestError(f"{part.origin}: {reason}", param=part.origin, code=code)
