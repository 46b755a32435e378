"""Images and videos as tokens of a prompt, by way of the model's projector."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import tee
from typing import Self

from byheart.backends.media import Picture, PlacedPicture, Placer
from byheart.config.settings import Settings
from byheart.errors import ModelError, SettingsError
from byheart.media.parts import MediaPart
from byheart.media.urls import FETCH_SECONDS, read_url

MAX_PICTURES = 256  # images, pages and frames in one request
TOO_MANY = f"a request can have at most {MAX_PICTURES} images and frames"


@dataclass(frozen=True)
class Vision:
    """What a model with a projector reads pictures with."""

    projector: Placer
    settings: Settings
    seen: dict[tuple[str, str | None], Iterator[str | Picture]] | None = None  # by URL and detail

    def remembering(self) -> Self:
        """A twin that decodes each image once, for one request's many prompts about the same ones."""
        return replace(self, seen={})

    @property
    def identity(self) -> str:
        """Names all that decides how a file is seen."""
        return f"{self.projector.identity.hex()} {self.settings.image_detail} {self.settings.video_frames}"


def require_projector(settings: Settings) -> None:
    """For commands, which should say so before a model is loaded."""
    if settings.mmproj is None:
        raise SettingsError("images and videos need a vision model and its projector: give --mmproj FILE")


class MediaEncoder:
    """For one request, whose parts share the limits on pictures and on the time to fetch them."""

    def __init__(self, vision: Vision) -> None:
        self.placements: list[PlacedPicture] = []
        self._vision = vision
        self._fetch_seconds = FETCH_SECONDS  # what is left of them

    def encode(self, part: MediaPart, encode_text: Callable[[str], list[int]]) -> Iterator[Sequence[int]]:
        """The tokens of each picture and caption in turn. Faults are ValueErrors."""
        items, seen, key = self._read(part), self._vision.seen, (part.url, part.detail)
        if seen is not None:
            items, seen[key] = tee(seen.get(key, items))
        for item in items:
            if isinstance(item, str):
                yield encode_text(item)
            elif len(self.placements) == MAX_PICTURES:
                raise ValueError(TOO_MANY)
            else:
                self.placements.append(self._vision.projector.place(item))
                yield self.placements[-1].tokens

    def _read(self, part: MediaPart) -> Iterator[str | Picture]:
        try:  # they are slow to import
            from byheart.media.images import read_image
            from byheart.media.videos import read_video
        except ImportError as error:
            raise ModelError(f"images need {error.name}; run pip install 'byheart[llamacpp]'") from None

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
