import io

import docx
import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from byheart.errors import RequestError
from tests.tables.samples import SAVED, FakeOcr, archive, bytes_of, picture, rewritten, saved, text_of

CONTRACT = """Alder Paper
Contract 2026
1. Goods come weekly.
2. Pay ann_lee@example.com *promptly*.
Price: $49⁹⁹, in bold 12 and italic 13
Fee: $750
Was [struck out: $80]$60
Term: 24 months
[x] Express
[ ] Standard
Total\t12.50
IBAN GB12 3456"""


def add_runs(paragraph, *runs):
    for run in runs:
        paragraph._p.append(parse_xml(f"<w:r {nsdecls('w')}>{run}</w:r>"))


def field(code, data):
    start = f'<w:fldChar w:fldCharType="begin"><w:ffData>{data}</w:ffData></w:fldChar>'
    return start, f"<w:instrText>{code}</w:instrText>", '<w:fldChar w:fldCharType="end"/>'


def contract():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Alder Paper"
    document.sections[0].footer.paragraphs[0].text = "IBAN GB12 3456"
    document.add_heading("Contract 2026", 4)  # whose style is bold and italic
    for clause in ("Goods come weekly.", "Pay ann_lee@example.com *promptly*."):
        document.add_paragraph(clause, style="List Number")
    price = document.add_paragraph("Price: $49")
    price.add_run("99").font.superscript = True
    price.add_run(", in bold 12").bold = True
    price.add_run(" and italic 13").italic = True
    document.styles.add_style("Secret", WD_STYLE_TYPE.CHARACTER).font.hidden = True
    fee = document.add_paragraph("Fee: $")
    fee.add_run("900").font.hidden = True
    fee.add_run("800", style="Secret")
    fee.add_run("750")
    was = document.add_paragraph("Was ")
    was.add_run("$80").font.strike = True
    was.add_run("$60")
    term = document.add_paragraph("Term: ")
    for tag, text in [("del", "<w:delText>12</w:delText>"), ("ins", "<w:t>24</w:t>")]:
        term._p.append(
            parse_xml(f'<w:{tag} {nsdecls("w")} w:id="1" w:author="a"><w:r>{text}</w:r></w:{tag}>')
        )
    term.add_run(" months")
    for label, state in [("Express", '<w:default w:val="0"/><w:checked/>'), ("Standard", "")]:
        box = document.add_paragraph()
        add_runs(box, *field("FORMCHECKBOX", f"<w:checkBox>{state}</w:checkBox>"))
        box.add_run(f" {label}")
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, ["Total", "12.50"], strict=True):
        cell.text = text
    return bytes_of(document)


def test_a_word_file_reads_as_its_page_does_even_if_it_is_strict():
    data = contract()
    usual, strict = "schemas.openxmlformats.org/wordprocessingml/2006", "purl.oclc.org/ooxml/wordprocessingml"
    assert text_of(data, "a.docx") == text_of(rewritten(data, usual, strict), "a.docx") == CONTRACT


@pytest.mark.parametrize("name", ["contract.doc", "contract.odt"])
def test_other_formats_give_the_same_text(name):
    assert text_of((SAVED / name).read_bytes(), name) == CONTRACT


def test_text_boxes_choices_and_rows_in_content_controls_are_kept():
    document = docx.Document()
    box = "<w:txbxContent><w:p><w:r><w:t>Boxed</w:t></w:r></w:p></w:txbxContent>"
    add_runs(document.add_paragraph(), f"<w:pict>{box}</w:pict>")
    entries = '<w:result w:val="1"/><w:listEntry w:val="Red"/><w:listEntry w:val="Blue"/>'
    add_runs(document.add_paragraph("INV-7\t"), *field("FORMDROPDOWN", f"<w:ddList>{entries}</w:ddList>"))
    document.add_table(1, 1).cell(0, 0).text = "Repeated"
    data = rewritten(bytes_of(document), "<w:tr>", "<w:sdt><w:sdtContent><w:tr>")
    data = rewritten(data, "</w:tr>", "</w:tr></w:sdtContent></w:sdt>")
    data = rewritten(data, "INV-7", "INV</w:t><w:noBreakHyphen/><w:t>7")
    assert text_of(data, "a.docx") == "Boxed\nINV-7\tBlue\nRepeated"


def test_rtf():
    box = r"{\field{\*\fldinst FORMCHECKBOX {\*\formfield{\fftype1\ffres25\ffdefres1}}}{\fldrslt}}"
    source = (
        r"{\rtf1\ansi\sectd{\footer IBAN 12\par}{\header Alder\par}{\headerf Alder\par}"
        r"\pard {\b Caf\'e9 7} {\i 8} \\b $49{\super 99} ${\v 900}{\deleted 800}750{\footnote Net.}\par "
        rf"{box} Express\par}}"
    )
    assert text_of(source, "a.rtf") == "Alder\nCafé 7 8 \\b $49⁹⁹ $750[1]\n[x] Express\nIBAN 12\n[1] Net."


def test_slides():
    assert text_of((SAVED / "offer.pptx").read_bytes(), "a.pptx") == "Offer 2026\nNow $49⁹⁹ each"


def test_a_pasted_scan_needs_ocr_and_a_logo_does_not():
    document = docx.Document()
    document.add_picture(io.BytesIO(saved(picture())))
    assert text_of(bytes_of(document), "a.docx", FakeOcr()) == "seen by OCR"
    with pytest.raises(RequestError, match=r"picture 1 of a\.docx needs OCR"):
        text_of(bytes_of(document), "a.docx")
    document.add_paragraph("Paid")
    assert text_of(bytes_of(document), "a.docx") == "Paid"


@pytest.mark.parametrize(
    ("name", "make", "reason"),
    [
        ("a.docx", lambda: archive({"word/document.xml": bytes(40 << 20)}), "200 times its size"),
        ("a.docx", lambda: contract()[:9000], "cannot read a.docx as a Word file"),
        ("a.docx", lambda: archive({"a.txt": "one"}), "in a format that cannot be read"),
        ("a.odt", lambda: archive({"META-INF/manifest.xml": "<m:encryption-data/>"}), "has a password"),
        ("a.rtf", lambda: r"{\rtf1 Total 12", "cut short"),
    ],
)
def test_what_cannot_be_read_names_the_cause(name, make, reason):
    with pytest.raises(RequestError, match=reason):
        text_of(make(), name)
