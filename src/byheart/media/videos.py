"""A video as a few of its frames. Faults are ValueErrors, for the caller to place."""

import bisect
import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import av
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from byheart.backends.media import Picture
from byheart.media.images import MAX_PIXELS, as_picture, check_dimensions, fitted

MAX_FRAMES = 250_000  # over an hour at 60 a second
MAX_DECODED_PIXELS = 10**10  # about 4,800 frames of 1080p

_LEAST_SAMPLES = 2
_FEW_FRAMES = 1000  # so many are quick to decode one after another

# Playlists are left out, since FFmpeg would open the files and URLs that they name.
_OPTIONS = {"format_whitelist": "mov,matroska,avi,gif", "protocol_whitelist": "none"}


class Frame(NamedTuple):
    seconds: float
    picture: Picture


def read_video(data: bytes, most: int) -> list[Frame]:
    """A frame from the middle of each second, or of each of `most` equal spans if that makes fewer."""
    with _opened(data) as (container, stream):
        times, keys = _index(container, stream)
        tick = float(stream.time_base or 0)
    # Not the duration in the header, which a browser's recording lacks.
    duration = (times[-1] - times[0]) * len(times) / max(1, len(times) - 1)
    count = min(most, len(times), max(_LEAST_SAMPLES, math.ceil(round(duration * tick, 1))))
    wanted = sorted({_pick(times, keys, duration / count, span) for span in range(count)})
    with _opened(data) as (container, stream):
        frames = [
            Frame((time - times[0]) * tick, _picture(frame, stream))
            for time, frame in _decode(container, stream, wanted, keys)
        ]
    if not frames:
        raise ValueError("none of the video's frames can be decoded")
    return frames


def _index(container: InputContainer, stream: VideoStream) -> tuple[list[int], list[int]]:
    """The times of all frames, and of those that decoding can start from. It decodes none."""
    times, keys = [], []
    for packet in container.demux(stream):
        time = packet.dts if packet.pts is None else packet.pts
        if time is None or not packet.size:
            continue
        if packet.is_keyframe:
            keys.append(time)
        if not packet.is_discard:  # a trimmed video keeps the frames that later ones build on
            times.append(time)
        if len(times) > MAX_FRAMES:
            raise ValueError(f"the video has more frames than the limit of {MAX_FRAMES:,}")
    if not times:
        raise ValueError("the video has no frames")
    return sorted(times), sorted(keys)


def _pick(times: list[int], keys: list[int], length: float, span: int) -> int:
    """The frame on show in the middle of a span. In a long video a key frame near it saves decoding."""
    middle = times[0] + (span + 0.5) * length
    key = min(keys, key=lambda time: abs(time - middle), default=None)
    if len(times) > _FEW_FRAMES and key is not None and abs(key - middle) < length / 2:
        return key
    return times[bisect.bisect(times, middle) - 1]


def _decode(
    container: InputContainer, stream: VideoStream, wanted: list[int], keys: list[int]
) -> Iterator[tuple[int, VideoFrame]]:
    frames, time, pixels = container.decode(stream), None, 0
    for target in wanted:
        start = max((key for key in keys if key <= target), default=None)
        if start is not None and start > (keys[0] if time is None else time):
            container.seek(start, stream=stream)
            frames = container.decode(stream)
        for frame in frames:
            if (pixels := pixels + frame.width * frame.height) > MAX_DECODED_PIXELS:
                raise ValueError("the video has too few key frames for its length; encode it with more")
            time = frame.dts if frame.pts is None else frame.pts
            if time is not None and time >= target:
                yield time, frame
                break


def _picture(frame: VideoFrame, stream: VideoStream) -> Picture:
    shown_width = frame.width * float(stream.sample_aspect_ratio or 1)
    check_dimensions(round(shown_width), frame.height)
    width, height = fitted(shown_width, frame.height, is_coarse=True)
    image = frame.to_image(width=width, height=height, interpolation="AREA")  # type: ignore[no-untyped-call]
    image = image.rotate(frame.rotation, expand=True)  # a phone held upright records lying down
    return as_picture(image, image.tobytes, is_coarse=True)


@contextmanager
def _opened(data: bytes) -> Iterator[tuple[InputContainer, VideoStream]]:
    try:
        options = _OPTIONS | {"max_pixels": str(MAX_PIXELS)}
        with av.open(io.BytesIO(data), "r", options=options, metadata_errors="replace") as container:
            if not (stream := container.streams.best("video")) or not isinstance(stream, VideoStream):
                raise ValueError("the file has no video in it")
            if stream.codec_context is None:
                raise ValueError("the video's codec is not supported")
            check_dimensions(stream.width, stream.height)
            yield container, stream
    except (av.FFmpegError, OSError):
        raise ValueError("it is not an MP4, MOV, WebM, MKV, AVI or GIF video, or it is damaged") from None
