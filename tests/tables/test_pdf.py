import pytest
from reportlab.lib.pdfencrypt import StandardEncryption
from reportlab.lib.utils import ImageReader

from byheart.errors import RequestError
from byheart.tables.documents import pdf
from tests.tables import samples
from tests.tables.samples import FakeOcr, drawn, picture, text_of

COLUMNS = [
    ["The buyer pays for the", "goods within ten days of", "the date of each invoice."],
    ["The seller bears all risks", "until the carrier has signed", "for the goods at the gate."],
    ["Either side may end this", "contract by a letter that is", "sent a month in advance."],
]
TABLE = [
    ["Steel bolts in boxes of ten", "Sent on by the night van", "1", "399,00"],
    ["Oak boards cut to length", "Held back for the next load", "12", "4,24"],
    ["Brass hinges with their pins", "Left at the side gate", "3", "69,99"],
]


def read(*pages, ocr=None):
    return text_of(drawn(*pages), "a.pdf", ocr)


def by_rows(rows, xs):
    return [(x, 700 - 15 * at, text) for at, row in enumerate(rows) for x, text in zip(xs, row, strict=True)]


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("is_drawn_across", [True, False])
def test_columns_of_prose_are_read_one_after_another(count, is_drawn_across):
    cells = by_rows(zip(*COLUMNS[:count], strict=True), [40, 220, 400][:count])
    cells = cells if is_drawn_across else sorted(cells, key=lambda cell: cell[0])
    text = read([(40, 740, "Terms"), *cells, (40, 655, "Deposit"), (220, 655, "250.00")])
    prose = [line for column in COLUMNS[:count] for line in column]
    assert text.splitlines() == ["Terms", *prose, "Deposit\t250.00"]


@pytest.mark.parametrize("width", [2, 4])
def test_a_tables_rows_stay_on_their_lines(width):
    rows = [row[:width] for row in TABLE]
    assert read(by_rows(rows, [40, 220, 420, 480][:width])) == "\n".join(map("\t".join, rows))


@pytest.mark.parametrize("order", [lambda cell: cell[0], lambda cell: cell[1]])
def test_a_table_may_be_drawn_by_columns_or_from_its_foot_up(order):
    assert read(sorted(by_rows(TABLE, [40, 220, 420, 480]), key=order)) == "\n".join(map("\t".join, TABLE))


def test_addresses_side_by_side_stay_apart_and_a_value_finds_its_label():
    rows = [["Bill to", "Ship to"], ["Alder Paper", "Birch Stores"], ["1 Mill Lane", "9 Quay Road"]]
    addresses = sorted(by_rows(rows, [40, 300]), key=lambda cell: cell[0])
    text = read([(40, 600, "Buyer:"), *addresses, (120, 600, "Ada Moss")])
    assert "Bill to\nAlder Paper\n1 Mill Lane" in text and "Buyer:\tAda Moss" in text


def test_the_values_of_a_flattened_form_find_their_labels():
    cells = [(40, 700, "Name"), (40, 670, "City"), (150, 701, "Ada Moss"), (150, 671, "Leeds")]
    assert read(cells) == "Name\tAda Moss\nCity\tLeeds"


@pytest.mark.parametrize("angle", [0, 90, 180])
def test_raised_digits_do_not_join_the_number_before_them(angle):
    def page(canvas):
        canvas.translate(300, 400)
        canvas.rotate(angle)
        text = canvas.beginText(0, 0)
        for part, size, rise in [("Price $49", 12, 0), ("99", 7, 4), (" each", 12, 0)]:
            text.setFont("Helvetica", size)
            text.setRise(rise)
            text.textOut(part)
        canvas.drawText(text)

    assert read(page) == "Price $49⁹⁹ each"


def test_a_line_strikes_text_out_unless_it_is_below_it_or_runs_past_it():
    def page(canvas):
        left, right = (60 + canvas.stringWidth(text) for text in ("Term ", "Term 30"))
        for y, rule in [(700, (left, right, 3.5)), (680, (left, right, -1)), (660, (20, 500, 3.5))]:
            canvas.drawString(60, y, "Term 3045 days")
            canvas.line(rule[0], y + rule[2], rule[1], y + rule[2])

    assert read(page).splitlines() == ["Term [struck out: 30]45 days", "Term 3045 days", "Term 3045 days"]


def test_a_forms_values_stand_beside_their_labels():
    def page(canvas):
        form = canvas.acroForm
        labels = [(60, 766, "Name"), (60, 726, "Country"), (85, 685, "Urgent"), (225, 685, "Paid")]
        for x, y, label in [*labels, (60, 640, "Notes"), (60, 500, "Signed")]:
            canvas.drawString(x, y, label)
        form.textfield(name="n", value="Zoë Marsh", x=150, y=760, height=22)
        form.choice(
            name="c", value="NO", options=[("Sweden", "SE"), ("Norway", "NO")], x=150, y=720, height=22
        )
        form.checkbox(name="u", checked=False, x=60, y=680)
        form.checkbox(name="p", checked=True, x=200, y=680)
        form.textfield(name="t", value="Left at door", x=60, y=560, height=70)
        form.textfield(name="h", value="unseen", x=300, y=500, annotationFlags="hidden")
        canvas.freeTextAnnotation("A. Moss", "/Helv 12 Tf", (150, 495, 250, 515))

    expected = ["Name\tZoë Marsh", "Country\tNorway", "[ ] Urgent\t[x] Paid", "Notes", "Left at door"]
    assert read(page).splitlines() == [*expected, "Signed\tA. Moss"]
    merged = text_of(drawn(page).replace(b"/AcroForm", b"/LostForm"), "a.pdf")
    assert "Name\tZoë Marsh" in merged and "[ ] Urgent\t[x] Paid" in merged


def test_radio_buttons_may_follow_their_labels():
    def page(canvas):
        for x, label in [(60, "Yes"), (200, "No")]:
            canvas.drawString(x, 705, label)
            canvas.acroForm.radio(name="r", value=label, selected=label == "No", x=x + 30, y=700)

    assert read(page) == "Yes [ ]\tNo [x]"


def with_picture(width, height, *texts, is_invisible=False):
    def page(canvas):
        canvas.drawImage(ImageReader(picture()), 0, 0, width, height)
        for y, line in texts:
            canvas.drawString(60, y, line, mode=3 if is_invisible else None)

    return page


def test_scanned_pages_are_read_by_ocr_or_named():
    typed, scan = [(60, 700, "Typed")], with_picture(595, 842)
    pages = [typed, scan, with_picture(595, 842, (400, "RECEIVED")), typed, scan]
    expected = ["Typed", "seen by OCR", "RECEIVED\nseen by OCR", "Typed", "seen by OCR"]
    assert read(*pages, ocr=FakeOcr()).split("\n\f") == expected
    with pytest.raises(RequestError, match=r"a\.pdf needs OCR for pages 2-3, 5: install the ocr extra"):
        read(*pages)


def test_blank_pages_logos_letterheads_and_searchable_scans_need_no_ocr(caplog):
    letter = [(600 - 15 * at, "We have sent the goods that you ordered.") for at in range(6)]
    searchable = with_picture(595, 842, (400, "Read before"), is_invisible=True)
    pages = read([], with_picture(120, 60), with_picture(595, 842, *letter), searchable).split("\n\f")
    assert pages == ["", "", "\n".join(line for _, line in letter), "Read before"]
    assert not caplog.text


def test_a_picture_beside_a_pages_text_is_read_or_named_in_a_warning(caplog):
    page = with_picture(255, 85, (600, "The receipt:"))
    assert read(page, ocr=FakeOcr()) == "The receipt:\nseen by OCR"
    assert read(page) == "The receipt:" and "pictures on page 1 is left out" in caplog.text


def test_text_that_is_only_glyphs_or_outlines_is_read_by_ocr():
    assert text_of(samples.pdf(r"\003\004\005\006" * 5), "a.pdf", FakeOcr()) == "seen by OCR"
    outlines = [(at % 500, 700, at % 500 + 3, 708) for at in range(600)]
    assert read([(60, 700, "Typed")], lambda canvas: canvas.lines(outlines), ocr=FakeOcr()).endswith("OCR")


def test_what_cannot_be_read_names_the_cause(monkeypatch):
    with pytest.raises(RequestError, match="has a password"):
        read(lambda canvas: canvas.setEncrypt(StandardEncryption("secret")))
    with pytest.raises(RequestError, match="has no text"):
        read([])
    with pytest.raises(RequestError, match=r"cannot read a\.pdf as a PDF"):
        text_of(b"%PDF-1.4", "a.pdf")
    monkeypatch.setattr(pdf, "MAX_PAGES", 2)
    with pytest.raises(RequestError, match="has 3 pages, and the limit is 2"):
        read([], [], [])
