"""An image file as a viewer would show it. Faults are ValueErrors, for the caller to place."""

import io
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import pi_heif  # type: ignore[import-untyped]
from PIL import Image, ImageOps, UnidentifiedImageError

from byheart.backends.media import Picture
from byheart.store.protocol import digest

MAX_PIXELS = 80_000_000  # above a 64-megapixel photo and an A3 scan at 600 dpi
MAX_PAGES = 100
MAX_ASPECT = 200
COARSE_EDGE = 512
FINE_PIXELS = 2048 * 2048  # projectors look no closer

# Pillow knows many more, and runs other programs for some.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")

pi_heif.register_heif_opener()


def read_image(data: bytes, detail: str) -> Iterator[Picture]:
    """One picture, or one for each page of a TIFF. Of an animation, its first frame."""
    with _opened(data) as image:
        pages = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
    if pages > MAX_PAGES:
        raise ValueError(f"it has {pages} pages, and the limit is {MAX_PAGES}")
    for page in range(pages):
        decode = partial(_decode, data, page, detail == "low")
        image = decode()
        is_coarse = detail == "low" or (detail == "auto" and max(image.size) <= COARSE_EDGE)
        yield as_picture(image, partial(_pixels_of, decode), is_coarse=is_coarse)


def as_picture(image: Image.Image, pixels: Callable[[], bytes], *, is_coarse: bool) -> Picture:
    return Picture(digest(str(image.size), image.tobytes()), *image.size, pixels, is_coarse)


def check_dimensions(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"it has {width} x {height} pixels, and the limit is {MAX_PIXELS:,} in all")
    if not 0 < max(width, height) <= MAX_ASPECT * min(width, height):
        raise ValueError(f"it has {width} x {height} pixels, and no side may be {MAX_ASPECT} times the other")


def fitted(width: float, height: float, *, is_coarse: bool) -> tuple[int, int]:
    scale = COARSE_EDGE / max(width, height) if is_coarse else math.sqrt(FINE_PIXELS / (width * height))
    return max(1, round(width * min(1, scale))), max(1, round(height * min(1, scale)))


def _pixels_of(decode: Callable[[], Image.Image]) -> bytes:
    return decode().tobytes()


def _decode(data: bytes, page: int, is_coarse: bool) -> Image.Image:
    with _opened(data, page) as image:
        size = image.size
    check_dimensions(*size)
    with _opened(data, page) as image:
        # A JPEG decodes faster at a fraction of its size.
        image.draft(None, fitted(*size, is_coarse=is_coarse))
        upright = _as_rgb(ImageOps.exif_transpose(image))
    return upright.resize(fitted(*upright.size, is_coarse=is_coarse), Image.Resampling.LANCZOS)


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16 bits of grey, which `convert` would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:  # what lies under clear pixels is often black, as the ink is
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


@contextmanager
def _opened(data: bytes, page: int = 0) -> Iterator[Image.Image]:
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            if page:
                image.seek(page)
            yield image
    except UnidentifiedImageError:
        raise ValueError("it is not a JPEG, PNG, WebP, GIF, BMP, TIFF, AVIF or HEIC image") from None
    except Image.DecompressionBombError:
        raise ValueError(f"it has more pixels than the limit of {MAX_PIXELS:,}") from None
    except Exception as error:  # each of Pillow's decoders has its own ways to fail
        raise ValueError(f"the image is damaged or cut short: {' '.join(str(error).split())}") from None
