"""Files as other programs write them."""

import csv
import io
import zipfile
from pathlib import Path

import openpyxl
from PIL import Image, ImageDraw, ImageFont
from reportlab.pdfgen.canvas import Canvas

from byheart.tables.documents import Reader
from byheart.tables.documents.ocr import Ocr

# What LibreOffice 7.4 saved, of test_office.py's contract() and loan(), and test_workbooks.py's report().
SAVED = Path(__file__).parent / "saved"


def delimited(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def pdf(*pages):
    """With a line of text on each page. Readers rebuild the table of offsets that it lacks."""
    kids = " ".join(f"{4 + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for text in pages:
        content = f"BT /F1 12 Tf 72 720 Td ({text}) Tj ET"
        resources = "/MediaBox[0 0 612 792]/Resources<</Font<</F1 3 0 R>>>>"
        objects.append(f"<</Type/Page/Parent 2 0 R{resources}/Contents {len(objects) + 2} 0 R>>")
        objects.append(f"<</Length {len(content)}>>\nstream\n{content}\nendstream")
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF\n".encode()


def drawn(*pages):
    """A PDF of A4 pages. Each is a function of the canvas, or a list of x, y and text."""
    file = io.BytesIO()
    canvas = Canvas(file)
    for page in pages:
        if callable(page):
            page(canvas)
        else:
            for x, y, text in page:
                canvas.drawString(x, y, text)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def picture(*lines, size=(500, 200)):
    page = Image.new("L", size, 255)
    for number, line in enumerate(lines):
        ImageDraw.Draw(page).text((30, 25 + 50 * number), line, font=ImageFont.load_default(30), fill=0)
    return page


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def bytes_of(document):
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


def archive(parts):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as target:
        for name, content in parts.items():
            target.writestr(name, content)
    return file.getvalue()


def rewritten(data, old, new):
    """An Office file with some of its XML replaced."""
    source = zipfile.ZipFile(io.BytesIO(data))
    return archive(
        {name: source.read(name).replace(old.encode(), new.encode()) for name in source.namelist()}
    )


class FakeOcr(Ocr):
    """Sees the same words in every picture, or is not installed."""

    def __init__(self, is_installed=True):
        self.is_installed = lambda: is_installed

    def read(self, picture, name, must_be_legible=True):
        return "seen by OCR"


def text_of(data, name, ocr=None):
    """Without the ocr extra, unless one is given."""
    data = data.encode() if isinstance(data, str) else data
    return Reader(ocr=ocr or FakeOcr(is_installed=False)).read(data, name)
