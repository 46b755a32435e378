import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from byheart.media.images import read_image
from tests.pictures import saved, shown, sign

SIGN = sign("EXIT", size=(96, 48))


def read(data, detail="auto"):
    (picture,) = read_image(data, detail)
    return picture


def difference(picture, image):
    assert (picture.width, picture.height) == image.size
    return np.abs(np.asarray(shown(picture), float) - np.asarray(image, float)).mean()


def on_its_side(format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return saved(SIGN.rotate(90, expand=True), format, exif=exif, quality=95)


def black_ink_on_clear_black(mode):
    image = Image.new(mode, SIGN.size)
    image.putalpha(ImageOps.invert(SIGN.convert("L")))
    return image


def palette_with_clear_black():
    image = SIGN.convert("L").convert("P")
    image.putpalette([level for level in (*range(255), 0) for _ in "rgb"])
    return saved(image, transparency=255)


AS_PEOPLE_SAVE = {
    "rotated JPEG": lambda: on_its_side("JPEG"),
    "rotated WebP": lambda: on_its_side("WEBP"),
    "rotated AVIF": lambda: on_its_side("AVIF"),
    "rotated HEIC": Path(__file__).with_name("rotated.heic").read_bytes,  # the decoder cannot write one
    "progressive JPEG": lambda: saved(SIGN, "JPEG", progressive=True, quality=95),
    "CMYK JPEG": lambda: saved(SIGN.convert("CMYK"), "JPEG", quality=95),
    "CMYK TIFF": lambda: saved(SIGN.convert("CMYK"), "TIFF"),
    "JPEG with a second picture": lambda: saved(
        SIGN, "MPO", save_all=True, append_images=[sign("no")], quality=95
    ),
    "alpha": lambda: saved(black_ink_on_clear_black("RGBA")),
    "grey with alpha": lambda: saved(black_ink_on_clear_black("LA")),
    "palette with a clear colour": palette_with_clear_black,
    "16 bits": lambda: saved(Image.fromarray(np.asarray(SIGN.convert("L"), np.uint16) * 257)),
    "animated GIF": lambda: saved(SIGN, "GIF", save_all=True, append_images=[sign("no", size=SIGN.size)]),
}


@pytest.mark.parametrize("name", AS_PEOPLE_SAVE)
def test_an_image_is_read_as_a_viewer_shows_it(name):
    assert difference(read(AS_PEOPLE_SAVE[name]()), SIGN) < 1.5


def test_the_key_goes_by_pixels_and_not_by_the_file():
    other = SIGN.copy()
    other.putpixel((0, 0), (255, 255, 254))
    assert read(saved(SIGN)).key == read(saved(SIGN, "BMP")).key != read(saved(other)).key
    assert read(saved(Image.new("RGB", (2, 8)))).key != read(saved(Image.new("RGB", (8, 2)))).key


def test_every_page_of_a_scan_is_read():
    pages = [SIGN, sign("TWO", size=(64, 80))]
    pictures = read_image(saved(pages[0], "TIFF", save_all=True, append_images=pages[1:]), "auto")
    assert [difference(picture, page) for picture, page in zip(pictures, pages, strict=True)] == [0, 0]


@pytest.mark.parametrize(
    ("size", "detail", "fitted", "is_coarse"),
    [
        ((512, 100), "auto", (512, 100), True),
        ((512, 100), "high", (512, 100), False),
        ((1024, 200), "auto", (1024, 200), False),
        ((1024, 200), "low", (512, 100), True),
        ((8192, 1024), "auto", (5793, 724), False),
    ],
)
def test_detail_and_size(size, detail, fitted, is_coarse):
    picture = read(saved(Image.new("L", size), "JPEG"), detail)
    assert (shown(picture).size, picture.is_coarse) == (fitted, is_coarse)


def claiming(width, height):
    """A small PNG whose header says that it is larger."""
    data = saved(SIGN)
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "not a JPEG, PNG"),
        (b"%PDF-1.7", "not a JPEG, PNG"),
        (saved(SIGN, "EPS"), "not a JPEG, PNG"),
        (saved(SIGN)[:-200], "damaged or cut short"),
        (saved(SIGN, "JPEG")[:-200], "damaged or cut short"),
        (claiming(9000, 9000), "9000 x 9000 pixels, and the limit is 80,000,000"),
        (claiming(100_000, 100_000), "limit of 80,000,000"),
        (saved(Image.new("L", (201, 1))), "no side may be"),
        (saved(SIGN, "TIFF", save_all=True, append_images=[Image.new("1", (1, 1))] * 100), "101 pages"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_says_why(data, reason):
    with pytest.raises(ValueError, match=reason):
        read(data)
