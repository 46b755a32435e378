"""The parts of a message that are images or videos, under each spelling that clients use."""

import base64
import os
import re
from pathlib import Path
from typing import Any, Literal

from byheart.errors import RequestError

MAX_FILE_BYTES = 100 << 20

Kind = Literal["image", "video"]

_SUFFIXES: dict[Kind, re.Pattern[str]] = {
    "image": re.compile(r"\.(avif|bmp|gif|hei[cf]|jfif|jpe?g|png|tiff?|webp)", re.IGNORECASE),
    "video": re.compile(r"\.(avi|m4v|mkv|mov|mp4|webm)", re.IGNORECASE),
}
_TYPES = ("image_url", "input_image", "image", "video_url", "input_video")


class MediaPart(dict[str, Any]):
    """A part as OpenAI's chat spells it, so that it can be kept as JSON, which knows where it came from."""

    def __init__(self, kind: Kind, url: str, detail: str | None = None, origin: str | None = None) -> None:
        source = {"url": url, "detail": detail} if detail else {"url": url}
        super().__init__({"type": f"{kind}_url", f"{kind}_url": source})
        self.kind, self.url, self.detail = kind, url, detail
        self.origin = origin  # a field of the request or a file's name, for errors

    def at(self, origin: str) -> "MediaPart":
        """The first origin that a part is given is the one that its sender knows."""
        return self if self.origin else MediaPart(self.kind, self.url, self.detail, origin)


def media_part(part: object) -> MediaPart | None:
    """None for a part of any other type. Raises ValueError for a malformed one."""
    match part:
        case MediaPart():
            return part
        case {"type": "image_url", "image_url": {"url": url} as source}:
            return _from_url("image", url, source.get("detail"))
        case {"type": "image_url" | "input_image", "image_url": str() | Path() as url, **rest}:
            return _from_url("image", url, rest.get("detail"))
        case {"type": "video_url", "video_url": {"url": url}} | {"type": "video_url", "video_url": url}:
            return _from_url("video", url)
        case {"type": "image", "source": {"type": "url", "url": url}}:  # Anthropic's
            return _from_url("image", url)
        case {"type": "image", "source": {"type": "base64", "data": str(data)}}:
            return MediaPart("image", f"data:;base64,{data}")
        case {"type": "input_video", "input_video": {"data": str(data)}}:  # llama-server's
            return MediaPart("video", f"data:;base64,{data}")
        case {"type": str(kind)} if kind in _TYPES:
            raise ValueError(
                f"a part of type {kind!r} needs a URL or base64 data; ids of files are not supported"
            )
    return None


def file_part(path: Path, kind: Kind | None = None, detail: str | None = None) -> MediaPart:
    """A video if its name says so, and otherwise an image."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise RequestError(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise RequestError(f"{str(path)[:200]!r} cannot be a file's name") from None
    if len(data) > MAX_FILE_BYTES:
        raise RequestError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    url = f"data:;base64,{base64.b64encode(data).decode()}"
    return MediaPart(kind or media_kind_of(path) or "image", url, detail, os.fspath(path))


def media_kind_of(path: Path) -> Kind | None:
    """By its name; None if it is neither."""
    return next((kind for kind, suffixes in _SUFFIXES.items() if suffixes.fullmatch(path.suffix)), None)


def _from_url(kind: Kind, url: object, detail: object = None) -> MediaPart:
    if detail not in (None, "auto", "low", "high", "original"):
        raise ValueError("an image's detail is auto, low or high")
    level = {"low": "low", "high": "high", "original": "high"}.get(str(detail))
    if isinstance(url, Path):  # JSON has no such type, so no client can name a file of the server's
        return file_part(url, kind, level)
    if not isinstance(url, str):
        raise ValueError(f"the {kind}'s url must be a string")
    return MediaPart(kind, url, level)
