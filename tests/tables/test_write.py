import csv
import datetime
import io
import json
import zipfile

import openpyxl
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from byheart.tables.read import read_table
from byheart.tables.table import Formatted
from byheart.tables.write import FORMATS, find_writer, needs_apostrophe

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "{=A1}", "<r><t>x</t></r>", "https://example.com"]


def written(format, rows, **columns):
    stream = io.BytesIO()
    find_writer(format)(stream, columns or dict.fromkeys(rows[0]), rows)
    stream.seek(0)
    return stream


@pytest.mark.parametrize("format", FORMATS)
def test_what_is_written_reads_back(tmp_path, format):
    rows = [{"id": "007", "text": 'Café, "two"\nlines'}, {"id": "12345678901234567890", "text": "a\tb;c"}]
    (tmp_path / f"a.{format}").write_bytes(written(format, rows).read())
    assert list(read_table(str(tmp_path / f"a.{format}")).rows) == rows


@pytest.mark.parametrize("format", FORMATS)
def test_odd_values_break_no_format(format):
    values = ["\ud800", "\0", float("nan"), 2**70, {}, [1, "a"], b"\xff", datetime.date(1850, 1, 1), None]
    rows = [{"mixed": value, **dict(zip("abcdefghi", values, strict=True))} for value in values]
    assert written(format, rows).read() == written(format, rows).read()


@given(st.lists(st.text(), min_size=1, max_size=3))
def test_json_lines_have_one_row_on_each_line(texts):
    rows = [{"text": text + "\u2028", "nan": float("nan")} for text in texts]
    lines = written("jsonl", rows).read().decode().splitlines()
    assert [json.loads(line) for line in lines] == [row | {"nan": None} for row in rows]


def test_csv_holds_no_formula_and_keeps_numbers():
    rows = [{"=name": text} for text in [*FORMULAS[:5], "-12.50", -3]]
    cells = [row[0] for row in csv.reader(io.TextIOWrapper(written("csv", rows)))]
    assert cells == ["'=name", *(f"'{text}" for text in FORMULAS[:5]), "-12.50", "-3"]


def test_xlsx_keeps_text_as_text_and_no_clock(caplog):
    stream = written("xlsx", [{"a": value} for value in [*FORMULAS, "007", 1.5, True, "x" * 40_000]])
    cells = [(cell.value, cell.data_type) for (cell,) in openpyxl.load_workbook(stream).active][1:]
    texts = [(text, "s") for text in [*FORMULAS, "007"]]
    assert cells == [*texts, (1.5, "n"), (True, "b"), ("x" * 32_767, "s")]
    assert "1 cells were cut" in caplog.text
    archive = zipfile.ZipFile(stream)
    assert {part.date_time[0] for part in archive.infolist()} == {1980}
    assert str(datetime.date.today().year) not in archive.read("docProps/core.xml").decode()


@pytest.mark.parametrize(
    ("values", "last"),
    [
        ([datetime.date(2020, 1, 1), datetime.datetime(2020, 1, 2, 9, 30)], "2020-01-02T09:30:00"),
        ([datetime.date(2020, 1, 1), 5], "5"),
        ([1.5, True], "true"),
        ([2**60 + 1] * 1024 + [1.5], "1.5"),
        ([""] * 1024 + [1], 1),
        (["", ""], ""),
    ],
)
def test_parquet_changes_no_value_to_fit_its_neighbours(values, last):
    table = pq.read_table(written("parquet", [{"\ud800": value} for value in values]))
    assert table.column(0).to_pylist()[-1] == last


def test_a_parquet_column_has_one_type_over_all_chunks():
    rows = [{"late": None, "wider": 1, "mixed": 1, "gaps": 1, "count": None}] * 1500
    rows.append({"late": "a", "wider": 1.5, "mixed": "x", "gaps": "", "count": None})
    table = pq.read_table(written("parquet", rows, **dict.fromkeys(rows[0]) | {"count": "integer"}))
    assert list(map(str, table.schema.types)) == ["string", "double", "string", "int64", "int64"]
    assert table.to_pylist()[-1] == rows[-1] | {"gaps": None}


def test_a_percentage_is_written_as_its_sheet_showed_it(tmp_path):
    rows = [{"a": Formatted("-15.0%", -0.1504), "b": Formatted("00123", 123), "c": Formatted("7%", 7)}]
    for format in FORMATS:
        (tmp_path / f"a.{format}").write_bytes(written(format, rows).read())
        assert list(read_table(str(tmp_path / f"a.{format}")).rows) == rows
    assert openpyxl.load_workbook(tmp_path / "a.xlsx").active["A2"].value == -0.1504


def test_which_cells_need_an_apostrophe():
    assert list(filter(needs_apostrophe, ["+44 20 7946", "-5%", -3, "=A1", None])) == ["+44 20 7946", "=A1"]
