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


LOAN = """I. Terms
I.01 Parties
See below.
II. Loan
See below.
II.01 Rate
See below.
II.02 Fees
Plan: Gold, with a lower rate
Fee: $17⁵⁰ or $18⁹⁵
Cap: $5,000
[x] Signed [ ] Sealed [x] Insured [ ] Paid"""


def loan():
    document = docx.Document()
    levels = "".join(
        f'<w:lvl w:ilvl="{at}"><w:start w:val="1"/><w:numFmt w:val="{kind}"/>'
        f'<w:lvlText w:val="{text}"/></w:lvl>'
        for at, (kind, text) in enumerate([("upperRoman", "%1."), ("decimalZero", "%1.%2")])
    )
    numbering = document.part.numbering_part.element
    numbering.insert(
        0, parse_xml(f'<w:abstractNum {nsdecls("w")} w:abstractNumId="90">{levels}</w:abstractNum>')
    )
    id = numbering.add_num(90).numId
    for line in LOAN.splitlines()[:8]:
        label, _, text = line.partition(" ")
        paragraph = document.add_paragraph(line if label == "See" else text)
        if label != "See":
            place = paragraph._p.get_or_add_pPr().get_or_add_numPr()
            place.get_or_add_ilvl().val, place.get_or_add_numId().val = int("0" in label), id
    entries = '<w:result w:val="1"/><w:listEntry w:val="Red"/><w:listEntry w:val="Gold, with a lower rate"/>'
    add_runs(document.add_paragraph("Plan: "), *field("FORMDROPDOWN", f"<w:ddList>{entries}</w:ddList>"))
    cents = document.styles.add_style("Cents", WD_STYLE_TYPE.CHARACTER)
    cents.element.get_or_add_rPr().append(parse_xml(f'<w:position {nsdecls("w")} w:val="6"/>'))
    fee = document.add_paragraph("Fee: $17")
    add_runs(fee, '<w:rPr><w:position w:val="4"/><w:sz w:val="14"/></w:rPr><w:t>50</w:t>')
    fee.add_run(" or $18")
    fee.add_run("95", style="Cents")
    document.add_comment(document.add_paragraph("Cap: $").add_run("5,000"), "Push for 9")
    boxes = document.add_paragraph("☒ Signed ☐ Sealed ")
    for code, label in [("F0FE", " Insured "), ("F0A8", " Paid")]:
        add_runs(boxes, f'<w:sym w:font="Wingdings" w:char="{code}"/>')
        boxes.add_run(label)
    return bytes_of(document)


@pytest.mark.parametrize("name", ["loan.docx", "loan.doc", "loan.odt"])
def test_clause_numbers_choices_boxes_and_comments_are_the_same_in_each_format(name):
    assert text_of(loan() if name == "loan.docx" else (SAVED / name).read_bytes(), name) == LOAN


def test_a_symbol_that_may_be_a_box_or_a_greek_letter_is_named(caplog):
    assert text_of("\uf078 Yes \uf06f No", "a.html") == "[x] Yes [ ] No" and not caplog.text
    assert text_of("\uf078 = 5", "a.html") == "\uf078 = 5" and "may be check boxes" in caplog.text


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


RTF = {
    r"$17{\up8 50} {\up1 3}": "$17⁵⁰ 3",
    r"{\field{\*\fldinst FORMDROPDOWN {\*\formfield{\fftype2\ffres1{\*\ffl Red}{\*\ffl Ros\'e9}}}}}": "Rosé",
    r'{\field{\*\fldinst SYMBOL 254 \\f "Wingdings" \\s 12}{\fldrslt}} \u61608?': "[x] [ ]",
    r"{\field{\*\fldinst FORMCHECKBOX }{\fldrslt}} Gift": "[?] Gift",
    r"{\*\listtable{\list{\listlevel\levelnfc22\levelstartat9{\leveltext\'02\'00.;}{\levelnumbers\'01;}}"
    r"\listid1}}{\*\listoverridetable{\listoverride\listid1\ls1}}\pard\ls1 Pay\par Sign": "09. Pay\n10. Sign",
}


@pytest.mark.parametrize("source", RTF)
def test_what_rtf_shows_by_other_means_than_text(source):
    assert text_of(rf"{{\rtf1\ansi {source}\par}}", "a.rtf") == RTF[source]


def test_a_list_in_a_table_is_named_where_it_loses_its_numbers(caplog):
    text_of((SAVED / "contract.doc").read_bytes(), "apart.doc")
    text_of(r"{\rtf1\pard\ls1 Pay\par\pard\intbl Rent\cell\row}", "apart.rtf")
    assert not caplog.text
    # Each paragraph's depth in the table becomes its list.
    text_of((SAVED / "contract.doc").read_bytes().replace(b"\x49\x66\1\0\0\0", b"\x0b\x46\1\0\0\0"), "a.doc")
    text_of(r"{\rtf1\pard\intbl\ls1 Rent\cell\row}", "a.rtf")
    assert "a.doc has a list in a table" in caplog.text and "a.rtf has a list in a table" in caplog.text


def test_a_slides_number_leaves_no_placeholder():
    data = rewritten((SAVED / "loan.odt").read_bytes(), "</office:text>", "</office:presentation>")
    slide = "<text:p>Offer<text:page-number>&lt;number&gt;</text:page-number></text:p>"
    slide = f"<draw:page><draw:frame><draw:text-box>{slide}</draw:text-box></draw:frame></draw:page>"
    data = rewritten(data, "<office:text", f"<office:presentation>{slide}<text:p")
    data = rewritten(data, "</office:presentation>", "</text:p></office:presentation>")
    assert text_of(rewritten(data, "opendocument.text", "opendocument.presentation"), "a.odp") == "Offer"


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
