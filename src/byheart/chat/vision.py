"""Puts the images and videos of a chat into its prompt.

Templates take text, so each such part goes through the template as a mark, which is then replaced by
the tokens that the projector has for it.
"""

import re
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from byheart.backends.media import Picture, Placement, Placer
from byheart.chat.messages import Message
from byheart.config.settings import Settings
from byheart.decoding.request import Request
from byheart.errors import ModelError, RequestError, SettingsError
from byheart.media.parts import MediaPart
from byheart.media.urls import FETCH_SECONDS, read_url

MAX_PICTURES = 256  # images, pages and frames in one request


@dataclass(frozen=True)
class Vision:
    """What a model with a projector reads pictures with."""

    projector: Placer
    settings: Settings

    @classmethod
    def of(cls, projector: Placer | None, settings: Settings) -> "Vision | None":
        return None if projector is None else cls(projector, settings)

    @property
    def identity(self) -> str:
        """Names all that decides how a file is seen."""
        return f"{self.projector.identity.hex()} {self.settings.image_detail} {self.settings.video_frames}"


def require_projector(settings: Settings) -> None:
    """For commands, which should say so before a model is loaded."""
    if settings.mmproj is None:
        raise SettingsError("images and videos need a vision model and its projector: give --mmproj FILE")


class Attachments:
    """The images and videos of one request."""

    def __init__(self, vision: Vision | None) -> None:
        self._vision = vision
        # Random, so that no text holds it. Digits, so that a template's filters leave it whole.
        self._mark = f"{secrets.randbelow(10**24):024}"
        self._parts: list[MediaPart] = []
        self._fetch_seconds = FETCH_SECONDS  # what is left of them
        self._placements: list[Placement] = []

    def as_text(self, turns: Sequence[Message]) -> list[Message]:
        return [{**turn, "content": self._marked(turn["content"])} for turn in turns]

    def encode(self, text: str, encode_text: Callable[[str], list[int]], most: int) -> list[int]:
        """A rendered prompt's tokens. It reads no further pictures once there are `most`."""
        first, *rest = re.split(rf"{self._mark}(\d{{3}})", text)
        if missing := set(range(len(self._parts))) - set(map(int, rest[::2])):
            raise _fault(self._parts[min(missing)], "the model's chat template leaves this message out")
        tokens = encode_text(first)
        for number, after in zip(rest[::2], rest[1::2], strict=True):
            part = self._parts[int(number)]
            try:
                for item in self._read(part):
                    tokens += encode_text(item) if isinstance(item, str) else self._place(item)
                    if len(tokens) >= most:
                        raise _too_long(part, len(tokens))
            except ValueError as error:
                raise _fault(part, str(error)) from None
            tokens += encode_text(after)
        if tokens and tokens[-1] < 0:
            raise _fault(self._parts[-1], "the prompt cannot end in a picture; put a question after it")
        return tokens

    def held_by(self, request: Request) -> Request:
        return replace(request, pictures=tuple(self._placements)) if self._placements else request

    def _marked(self, content: str | list[Message]) -> str:
        if isinstance(content, str):
            return content
        return "".join(self._add(part) if isinstance(part, MediaPart) else part["text"] for part in content)

    def _add(self, part: MediaPart) -> str:
        if self._vision is None:
            reason = (
                f"this model cannot read {part.kind}s; a vision model needs its projector (--mmproj FILE)"
            )
            raise _fault(part, reason, code="unsupported_parameter")
        if len(self._parts) == MAX_PICTURES:
            raise _fault(part, _TOO_MANY)
        self._parts.append(part)
        return f"{self._mark}{len(self._parts) - 1:03}"

    def _read(self, part: MediaPart) -> Iterator[str | Picture]:
        try:  # they are slow to import
            from byheart.media.images import read_image
            from byheart.media.videos import read_video
        except ImportError as error:
            raise ModelError(f"images need {error.name}; run pip install 'byheart[llamacpp]'") from None

        assert self._vision is not None
        settings = self._vision.settings
        deadline = time.monotonic() + self._fetch_seconds
        data = read_url(part.url, settings.fetch_hosts, deadline)
        self._fetch_seconds = deadline - time.monotonic()
        if part.kind == "image":
            yield from read_image(data, part.detail or settings.image_detail)
            return
        for seconds, picture in read_video(data, settings.video_frames):
            yield from (f"\nFrame at {int(seconds) // 60:02}:{int(seconds) % 60:02}:", picture)
        yield "\n\n"

    def _place(self, picture: Picture) -> Sequence[int]:
        assert self._vision is not None
        if len(self._placements) == MAX_PICTURES:
            raise ValueError(_TOO_MANY)
        self._placements.append(self._vision.projector.place(picture))
        return self._placements[-1].tokens


_TOO_MANY = f"a request can have at most {MAX_PICTURES} images and frames"


def _too_long(part: MediaPart, count: int) -> RequestError:
    hint = "--image-detail low" if part.kind == "image" else "a lower --video-frames"
    reason = (
        f"with it the prompt has at least {count} tokens, more than the context holds; {hint} takes fewer"
    )
    return _fault(part, reason, code="context_length_exceeded")


def _fault(part: MediaPart, reason: str, code: str | None = None) -> RequestError:
    return RequestError(f"{part.origin}: {reason}", param=part.origin, code=code)
