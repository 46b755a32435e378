"""Scans and photographs: PNG, JPEG, and TIFF, which may have several pages."""

import io
import logging
import math
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from byheart.errors import RequestError
from byheart.tables.containers import reading
from byheart.tables.documents.ocr import INSTALL, Ocr, check_pixels, check_scanned_pages, too_many_pixels

if TYPE_CHECKING:
    from PIL.Image import Image

log = logging.getLogger(__name__)

FIGURE_TYPES = ("image/png", "image/jpeg", "image/jpg", "image/tiff", "image/gif", "image/bmp", "image/webp")

_LOGO_BYTES = 10_000
_LOGO_PIXELS = 30_000  # a clip of 9 by 3 cm from a screen has more


def read_scan(data: bytes, name: str, ocr: Ocr) -> str:
    if not any(pages := _read(data, name, ocr)):
        raise RequestError(f"{name} has no text; to ask about a picture, give --mmproj")
    return "\n\f".join(pages)


def read_attached_scan(data: bytes, name: str, ocr: Ocr) -> str:
    """It may be a photograph, so no text is no fault."""
    return "\n".join(_read(data, name, ocr)).strip()


def read_figure(data: bytes, name: str, ocr: Ocr) -> str:
    """A picture amid a document's own text is most often a logo or a photograph, and never fails it."""
    if not ocr.is_installed():
        if len(data) > _LOGO_BYTES:
            log.warning("any text in %s is left out; %s", name, INSTALL)
        return ""
    try:
        with reading(name, "an image"):
            page = next(_pages(data, name))
            return ocr.read(page, name, must_be_legible=False) if math.prod(page.size) > _LOGO_PIXELS else ""
    except RequestError as error:
        log.warning("left out: %s", error)
        return ""


def _read(data: bytes, name: str, ocr: Ocr) -> list[str]:
    if not ocr.is_installed():
        raise RequestError(f"{name} needs OCR for all of its pages: {INSTALL}")
    with reading(name, "an image"):
        pages = enumerate(_pages(data, name), 1)
        return [ocr.read(page, f"page {number} of {name}") for number, page in pages]


def _pages(data: bytes, name: str) -> Iterator["Image"]:
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        with warnings.catch_warnings(action="ignore"):  # Pillow's, of sizes that are within our limit
            file = Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "TIFF", "GIF", "BMP", "WEBP"))
    except Image.DecompressionBombError:
        raise too_many_pixels(name) from None
    except UnidentifiedImageError:
        raise RequestError(f"cannot read {name} as an image: it is damaged") from None
    count = getattr(file, "n_frames", 1) if file.format == "TIFF" else 1  # a JPEG's others are previews
    check_scanned_pages(count, name)
    for index in range(count):
        file.seek(index)
        check_pixels(file.size, name)
        yield _on_paper(ImageOps.exif_transpose(_with_square_pixels(file)))


def _with_square_pixels(page: "Image") -> "Image":
    """A fax has half as many dots an inch down the page as across it."""
    across, down = map(float, page.info.get("dpi") or (0, 0))
    if down and 1.5 < across / down < 2.5:
        return page.resize((page.width, round(page.height * across / down)))
    return page


def _on_paper(page: "Image") -> "Image":
    """With 8 bits to a colour, and with what is transparent in a shade that the letters stand out from."""
    from PIL import Image, ImageStat

    if page.mode.startswith("I;16"):
        page = page.convert("I").point(lambda value: value / 256)
    if not page.has_transparency_data:
        return page.convert("L" if page.mode in ("1", "L", "I") else "RGB")
    page = page.convert("RGBA")
    opaque = page.getchannel("A")
    is_light = opaque.getbbox() and ImageStat.Stat(page.convert("L"), opaque).mean[0] > 240
    return Image.alpha_composite(Image.new("RGBA", page.size, "black" if is_light else "white"), page)
