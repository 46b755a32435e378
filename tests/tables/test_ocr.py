import socket
import struct
import zlib

import pytest
from PIL import Image, ImageDraw, ImageFont
from reportlab.lib.utils import ImageReader

from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.tables.documents import ocr
from byheart.tables.documents.ocr import Ocr
from byheart.tables.documents.scan_cache import cached_ocr
from tests.tables.samples import FakeOcr, drawn, picture, saved, text_of

LINES = ("Harbour Stores", "Amount due 73.20")
TEXT = "\n".join(LINES)


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("FIRECRAWL_API_KEY", "set")
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("OCR reached for the network"))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: pytest.fail("OCR reached for the network"))


@pytest.mark.needs("rapidocr")
def test_a_tiff_has_pages_which_may_lie_any_way_up():
    first, *rest = (picture(*LINES).rotate(angle, expand=True) for angle in (90, 180, 270))
    data = saved(first, "TIFF", save_all=True, append_images=[*rest, picture()])
    assert text_of(data, "a.tif", Ocr()).split("\n\f") == [TEXT, TEXT, TEXT, ""]


@pytest.mark.needs("rapidocr")
def test_a_pdfs_scan_is_read_and_its_stamp_is_kept_once(monkeypatch):
    def page(canvas):
        canvas.setPageSize((500, 200))
        canvas.drawImage(ImageReader(picture(*LINES)), 0, 0, 500, 200)
        canvas.drawString(300, 30, "RECEIVED 12 MAY")

    monkeypatch.setattr("byheart.tables.documents.pdf.PAGE_PIXELS", 200_000)
    assert text_of(drawn(page), "a.pdf", Ocr()) == f"RECEIVED 12 MAY\n{TEXT}"


@pytest.mark.needs("rapidocr")
def test_a_scan_is_read_once_and_then_comes_from_the_cache(tmp_path, monkeypatch):
    ink = picture(*LINES).point(lambda shade: 255 - shade)
    data = saved(Image.merge("LA", [Image.new("L", ink.size), ink]))  # black on nothing
    for _ in range(2):
        with cached_ocr(Settings(home=tmp_path)) as cached:
            assert text_of(data, "a.png", cached) == TEXT
        monkeypatch.setattr(ocr, "_engine", None)


def found(text, x, y, width):
    return text, 0.99, [[x, y], [x + width, y], [x + width, y + 20], [x, y + 20]]


@pytest.mark.needs("rapidocr")
@pytest.mark.parametrize("angle", [-1.5, 1, 2])
def test_a_row_stays_together_on_a_page_that_lay_askew(angle):
    rows = [("Bread", "3.20"), ("Cheese", "14.75"), ("Tax", "1.60"), ("Total", "19.55")]
    page = picture(size=(1100, 260))
    for number, row in enumerate(rows):
        for x, text in zip((40, 980), row, strict=True):
            ImageDraw.Draw(page).text((x, 60 + 34 * number), text, font=ImageFont.load_default(26), fill=0)
    data = saved(page.rotate(angle, Image.Resampling.BICUBIC, fillcolor=255))
    assert text_of(data, "a.png", Ocr()) == "\n".join(map("\t".join, rows))


@pytest.mark.needs("rapidocr")
@pytest.mark.parametrize(("line", "is_named"), [("Net 1 200,50", False), (" 1 200,50 .", True), ("", True)])
def test_a_line_whose_letters_the_engine_leaves_out_is_named(monkeypatch, caplog, line, is_named):
    monkeypatch.setattr(ocr, "_recognise", lambda _: [found(LINES[0], 0, 0, 300), found(line, 0, 30, 100)])
    assert text_of(saved(picture()), "a.png", Ocr()).startswith(LINES[0])
    assert ("text in page 1 of a.png could not be read" in caplog.text) == is_named


@pytest.mark.needs("rapidocr")
def test_a_script_whose_letters_the_engine_leaves_out_fails(monkeypatch):
    monkeypatch.setattr(ocr, "_recognise", lambda _: [found("   55", 0, 0, 400), found("", 0, 30, 400)])
    with pytest.raises(RequestError, match=r"page 1 of a\.png is not legible"):
        text_of(saved(picture()), "a.png", Ocr())


def test_without_the_extra_an_image_names_it():
    with pytest.raises(RequestError, match=r"a\.jpg needs OCR .* the ocr extra"):
        text_of(saved(picture(), "JPEG"), "a.jpg")


@pytest.mark.parametrize("side", [13_000, 100_000])
def test_a_giant_image_is_refused_before_it_is_decoded(side):
    data = saved(picture())
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    data = data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    with pytest.raises(RequestError, match="more than 150 million pixels"):
        text_of(data, "a.png", FakeOcr())
