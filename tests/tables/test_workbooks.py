import datetime
import io
import pickle
import struct
import zipfile

import openpyxl
import pytest

from byheart.errors import RequestError
from byheart.tables.read import read_table
from byheart.tables.workbooks import xlsx
from byheart.tables.workbooks.number_formats import as_shown
from byheart.tables.workbooks.survey import Range
from tests.tables.samples import SAVED, archive, bytes_of, rewritten, workbook

DAY = datetime.date(2026, 3, 1)
REPORT = [
    {"region": "North", "share": "15%", "zip": "00123", "sum": 1.125, "day": DAY},
    {"region": "North", "share": "-12.5%", "zip": "021-3456", "sum": 1200, "day": "Open"},
    {"region": "South", "share": "", "zip": 7, "sum": "None", "day": "None"},
]


def report():
    """With a title, a hidden sheet, merged cells, and empty rows and columns before the table."""
    book = openpyxl.Workbook()
    sheet = book.active
    rows = [
        ["North", 0.15, 123, 1.125, DAY],
        [None, -0.125, 213456, 1200, "Open"],
        ["South", None, 7, "None"],
    ]
    for row in [[], ["Report"], [], list(REPORT[0]), *rows]:
        sheet.append([None, *row])
    for cells in ("B2:F2", "B5:B6", "E7:F7"):
        sheet.merge_cells(cells)
    for cell, code in {"C5": "0%", "C6": "0.0%", "D5": "00000", "D6": "000-0000", "E6": "#,##0.00"}.items():
        sheet[cell].number_format = code
    hidden = book.create_sheet("Old")
    hidden.append(["region"])
    hidden.sheet_state = "hidden"
    return bytes_of(book)


def rows_of(tmp_path, data, name="a.xlsx"):
    (tmp_path / name).write_bytes(data)
    return list(read_table(str(tmp_path / name), wanted=["region"]).rows)


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_every_format_gives_what_the_sheet_shows_and_keeps_the_values(tmp_path, suffix):
    data = report() if suffix == "xlsx" else (SAVED / f"report.{suffix}").read_bytes()
    rows = pickle.loads(pickle.dumps(rows_of(tmp_path, data, f"a.{suffix}")))
    assert rows == REPORT
    assert (rows[0]["share"].value, rows[0]["zip"].value, type(rows[1]["sum"])) == (0.15, 123, int)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("schemas.openxmlformats.org/spreadsheetml/2006", "purl.oclc.org/ooxml/spreadsheetml"),
        ("<fill><patternFill/></fill>", "<fill/>"),
        ("</sheetData>", '<row r="1048576"><c r="XFD1048576" s="1"/></row></sheetData>'),
        ("E7:F7", "E7:XFD1048576"),
    ],
)
def test_odd_workbooks_read_the_same(tmp_path, old, new):
    assert rows_of(tmp_path, rewritten(report(), old, new)) == REPORT


def test_a_stray_value_far_away_is_a_row_or_is_named(tmp_path):
    def with_value(column, row):
        cell = f'<row r="{row}"><c r="{column}{row}"><v>1</v></c></row></sheetData>'
        return rows_of(tmp_path, rewritten(report(), "</sheetData>", cell))

    assert with_value("Z", 9000)[-1] == dict.fromkeys(REPORT[0], "") | {"column_26": 1}
    with pytest.raises(RequestError, match=r"stray value .* in row 6000 or column XFD"):
        with_value("XFD", 6000)


@pytest.mark.parametrize("wanted", [[], ["region"], ["tax"], ["Q2 Net"]])
def test_a_header_may_have_two_rows(tmp_path, caplog, wanted):
    rows = [["region", "Q1", None, "Q2"], [None, "Net", "Tax", "Net", "Fee"], ["North", 1, 2, 3, 4]]
    book = workbook(path := tmp_path / "a.xlsx", sales=rows)

    def merged(*spans):
        for span in spans:
            book["sales"].merge_cells(span)
        book.save(path)
        caplog.clear()
        return list(read_table(str(path), wanted=wanted).rows)

    assert len(merged("B1:C1", "D1:E1")) == 1 or "line 2 is taken as data" in caplog.text
    assert merged("A1:A2") == [{"region": "North", "Q1 Net": 1, "Tax": 2, "Q2 Net": 3, "Fee": 4}]
    assert not caplog.text


def test_a_date_before_1900_is_no_time_of_day(tmp_path, caplog):
    cells = [datetime.date(1899, 12, 1), datetime.time(0, 0)]
    workbook(tmp_path / "b.xlsx", born=[["region", "at"], cells])
    assert rows_of(tmp_path, (tmp_path / "b.xlsx").read_bytes()) == [{"region": "########", "at": cells[1]}]
    assert "row 2 has a date before 1900" in caplog.text


def test_durations_and_signs_of_percent_in_ods(tmp_path):
    data = rewritten((SAVED / "report.ods").read_bytes(), "<text:p>1.125<", "<text:p>1.125%<")
    data = rewritten(data, '"date" office:date-value="2026-03-01"', '"time" office:time-value="PT37H30M00S"')
    row = rows_of(tmp_path, data, "a.ods")[0]
    assert (row["sum"], row["sum"].value, row["day"]) == ("1.125%", 1.125, datetime.timedelta(hours=37.5))


def test_an_escape_is_undone_once(tmp_path):
    assert rows_of(tmp_path, rewritten(report(), "South", "a_x005F_x0020_b"))[2]["region"] == "a_x0020_b"


@pytest.mark.parametrize(
    ("number", "code", "shown"),
    [
        (0.145, "0%", "15%"),
        (1, "0.00%", "100.00%"),
        (0.2, "#.##%", "20%"),
        (-0.05, "[Blue]0.0\\ %;[Red](0.0%)", "-5.0%"),
        (15, '0"%"', "15%"),
        (7, '"INV-"0000', "INV-0007"),
        (1234567, "00000", "1234567"),
        (5551234, "\\(000\\)\\ 000\\-0000", "(000) 555-1234"),
        (1.5, "000", 1.5),
        (1234, "0.00", 1234),
        (1234, '#,##0 "€"', 1234),
        (12, "0", 12),
    ],
)
def test_number_formats(number, code, shown):
    assert as_shown(number, code) == shown


def test_the_formats_and_merged_cells_of_xlsb_are_found():
    def records(*entries):
        heads = (bytes([kind]) if kind < 128 else bytes([kind & 127 | 128, kind >> 7]) for kind, _ in entries)
        return b"".join(
            head + bytes([len(data)]) + data for head, (_, data) in zip(heads, entries, strict=True)
        )

    links = '<R><Relationship Id="r" Target="s.bin"/><Relationship Id="t" Type="/styles" Target="t.bin"/></R>'
    cell, merge = struct.pack("<IId", 2, 1, 0.15), struct.pack("<4I", 4, 5, 0, 1)
    parts = {
        "xl/workbook.bin": records((156, struct.pack("<8xI", 1) + b"r\0")),
        "xl/_rels/workbook.bin.rels": links,
        "xl/t.bin": records((47, bytes(4)), (617, b""), (47, bytes(4)), (47, struct.pack("<2H", 0, 9))),
        "xl/s.bin": records((0, struct.pack("<I", 4)), (5, cell), (176, merge)),
    }
    (sheet,) = xlsx.survey(zipfile.ZipFile(io.BytesIO(archive(parts))))
    assert (sheet.formats, sheet.merges) == ({4: {2: "0%"}}, [Range(4, 0, 5, 1)])


def test_an_export_that_is_only_named_xls(tmp_path):
    assert rows_of(tmp_path, b"region\tsum\nNorth\t1\n", "a.xls") == [{"region": "North", "sum": "1"}]
    with pytest.raises(RequestError, match="is HTML or XML"):
        rows_of(tmp_path, b"<table><tr><td>region", "a.xls")
