"""Reads the text in a picture, on this machine. It needs the `ocr` extra, whose models come in its wheel."""

import cmath
import functools
import importlib.util
import json
import logging
import math
import os
import threading
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from byheart.errors import RequestError

if TYPE_CHECKING:
    from PIL.Image import Image

    from byheart.tables.documents.layout import Phrase

log = logging.getLogger(__name__)

INSTALL = 'install the ocr extra, with pip install ".[ocr]"'

MAX_SCANNED_PAGES = 1_000  # of one document
MAX_PIXELS = 150_000_000  # A3 at 800 dots an inch
PAGE_PIXELS = 3_000_000  # what a picture is read at: A4 at 175 dots an inch

_MAX_SIDE = 6_000  # a long till receipt is not shrunk to a page's height
_LEAST_SIDE = 320  # the engine enlarges a picture until its short side has this many pixels,
_MAX_ASPECT = 8  # so a thin strip gets a margin
# The engine's confidence.
_SURE = 0.85
_LEGIBLE = 0.65
_NOISE = 0.5
_SPECKS = 5  # the length of what it finds on a blank page, in heights of a line

_SCRIPTS = "OCR reads print in Latin, Chinese and Japanese script"
_ENGINE = threading.Lock()


class OcrCache(Protocol):
    """Keeps what was read in a picture, so that a resumed batch does not read its scans again."""

    def get(self, picture: bytes) -> bytes | None: ...

    def put(self, picture: bytes, found: bytes) -> None: ...


class _Found(NamedTuple):
    text: str
    score: float
    corners: list[list[float]]  # clockwise from the top left

    @property
    def width(self) -> float:
        return math.dist(self.corners[0], self.corners[1])

    @property
    def height(self) -> float:
        return math.dist(self.corners[0], self.corners[3])

    @property
    def is_partial(self) -> bool:
        """Of words in a script that it does not know, the engine leaves only the spaces."""
        has_gap = self.text.startswith(" ") or "  " in self.text
        return self.width > 2.5 * self.height and (has_gap or _confidence([self]) < _LEGIBLE)


class Ocr:
    def __init__(self, memo: OcrCache | None = None) -> None:
        self._memo = memo

    def is_installed(self) -> bool:
        return all(map(importlib.util.find_spec, ("rapidocr", "onnxruntime")))

    def read(self, picture: "Image", name: str, *, must_be_legible: bool = True) -> str:
        """Whichever way up it is. What is not legible is an error, or else has no text."""
        from byheart.tables.documents.layout import scanned_text

        picture, found = self._upright(_fitted(picture))
        is_legible = _confidence(found) >= _LEGIBLE
        if not is_legible and sum(each.width / (each.height or 1) for each in found) <= _SPECKS:
            return ""
        if not is_legible and must_be_legible:
            raise RequestError(f"{name} is not legible; {_SCRIPTS}")
        if not is_legible or any(each.is_partial for each in found):
            log.warning("some of the text in %s could not be read; %s", name, _SCRIPTS)
        kept = [each for each in found if each.score >= _NOISE and each.text.strip()]
        return scanned_text(_level(picture, kept)) if is_legible else ""

    def _upright(self, picture: "Image") -> tuple["Image", list[_Found]]:
        found = self._find(picture)
        if sum(each.height - each.width for each in found) > 0:
            picture = picture.rotate(90, expand=True)
            found = self._find(picture)
        if not found or _confidence(found) >= _SURE:
            return picture, found
        turned = picture.rotate(180)
        return max((picture, found), (turned, self._find(turned)), key=lambda each: _confidence(each[1]))

    def _find(self, picture: "Image") -> list[_Found]:
        key = f"{_version()} {picture.size}".encode() + picture.tobytes()
        if self._memo is None or (kept := self._memo.get(key)) is None:
            kept = json.dumps(_recognise(picture)).encode()
            if self._memo is not None:
                self._memo.put(key, kept)
        return [_Found(*each) for each in json.loads(kept)]


def check_pixels(size: tuple[int, int], name: str) -> None:
    if math.prod(size) > MAX_PIXELS:
        raise too_many_pixels(name)


def too_many_pixels(name: str) -> RequestError:
    return RequestError(f"{name} has a picture of more than {MAX_PIXELS // 10**6} million pixels, the limit")


def check_scanned_pages(count: int, name: str) -> None:
    if count > MAX_SCANNED_PAGES:
        raise RequestError(f"{name} has more than {MAX_SCANNED_PAGES:,} scanned pages, the limit; split it")


def name_pages(numbers: Sequence[int]) -> str:
    """Such as `pages 2, 5-7`."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda at: at[1] - at[0])]
    listed = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"page{'s' * (len(numbers) > 1)} {listed}"


@functools.cache
def _version() -> str:
    from importlib.metadata import version

    return version("rapidocr")


@functools.cache
def _engine() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or ONNX Runtime reports its use to Microsoft
    import rapidocr

    from byheart.config.host import default_threads

    # Given their paths, it never goes to download them.
    models = Path(rapidocr.__file__).parent / "models"
    return rapidocr.RapidOCR(
        params={
            "Det.model_path": str(models / "PP-OCRv6_det_small.onnx"),
            "Rec.model_path": str(models / "PP-OCRv6_rec_small.onnx"),
            "Global.use_cls": False,  # it turns single lines over, and leaves them in the wrong order
            "Det.limit_side_len": _LEAST_SIDE,
            "EngineConfig.onnxruntime.intra_op_num_threads": default_threads(),
            "Global.max_side_len": _MAX_SIDE,
            "Global.log_level": "critical",
        }
    )


def _recognise(picture: "Image") -> list[_Found]:
    """By its steps, as calling the engine drops the lines that it could not read."""
    import numpy as np

    with _ENGINE:
        engine = _engine()
        lines, _, read, _ = engine.run_ocr_steps(*engine.preprocess_img(np.array(picture)[:, :, ::-1].copy()))
    if not read.txts:
        return []
    found = zip(read.txts, read.scores, lines.boxes, strict=True)
    return [_Found(text, float(score), corners.tolist()) for text, score, corners in found]


def _fitted(picture: "Image") -> "Image":
    from PIL import Image

    scale = min(
        1, math.sqrt(1.1 * PAGE_PIXELS / (picture.width * picture.height)), _MAX_SIDE / max(picture.size)
    )
    picture = picture.resize((math.ceil(picture.width * scale), math.ceil(picture.height * scale)))
    least = max(picture.size) // _MAX_ASPECT + 1
    page = Image.new("RGB", (max(picture.width, least), max(picture.height, least)), "white")
    page.paste(picture)
    return page


def _confidence(found: Sequence[_Found]) -> float:
    """The engine leaves out letters of a script that it does not know, and is sure of the rest.

    So a line counts in full only if it gave about a character for each of its heights along it.
    """
    read = sum(
        each.score * min(each.width, 1.2 * each.height * len("".join(each.text.split()))) for each in found
    )
    return read / (sum(each.width for each in found) or 1)


def _level(picture: "Image", found: Sequence[_Found]) -> list["Phrase"]:
    """Undoes the slope of a page that lay askew, or the ends of a table's row would part."""
    from byheart.tables.documents.layout import Phrase
    from byheart.tables.documents.tilt import tilt_of

    turn = cmath.rect(1, -tilt_of(picture, [each.corners for each in found]))
    phrases = []
    for each in found:
        middle = sum(complex(*corner) for corner in each.corners) / 4 * turn
        half = max(each.width - each.height / 2, 1) / 2  # a box has a margin around its letters
        phrases.append(
            Phrase(each.text.strip(), middle.real - half, middle.real + half, middle.imag, each.height)
        )
    return phrases
