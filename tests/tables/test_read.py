import csv
import datetime
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from byheart.errors import RequestError
from byheart.tables.read import read_table
from byheart.tables.table import Unreadable, find_column
from tests.tables.samples import delimited, workbook

HEADER = ["id", "text", "amount"]
BODY = [["007", 'Café: "late", again; why?', "1,50"], ["010", "two\nlines", "2,00"], ["1e3", "plain", ""]]
GRID = [HEADER, *BODY]
ROWS = [dict(zip(HEADER, row, strict=True)) for row in BODY]
CLEAN = delimited(GRID)
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def read(tmp_path, name, content, wanted=("text",), **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(str(tmp_path / name), wanted=wanted, **options)


SPELLINGS = {
    "clean.csv": CLEAN,
    "unix.csv": delimited(GRID, lineterminator="\n"),
    "old-mac.csv": delimited(GRID, lineterminator="\n").replace("\n", "\r"),
    "windows-cells.csv": CLEAN.replace("two\n", "two\r\n"),
    "no-last-newline.csv": CLEAN.rstrip(),
    "semicolons.csv": delimited(GRID, delimiter=";"),
    "pipes.txt": delimited(GRID, delimiter="|"),
    "tabs.tsv": delimited(GRID, delimiter="\t"),
    "tabs.CSV": delimited(GRID, delimiter="\t"),
    "declared.csv": "sep=;\r\n" + delimited(GRID, delimiter=";"),
    "mark.csv": "\ufeff" + delimited(GRID, quoting=csv.QUOTE_ALL),
    "spaced.csv": "\n".join(", ".join(delimited([[cell]]).strip() for cell in row) for row in GRID),
    "padded-names.csv": delimited([[" id", "text ", "amount\xa0"], *BODY]),
    "title.csv": "Tickets, March\n\n" + CLEAN,
    "title-as-a-row.csv": delimited([["Tickets", "", ""], ["", "", ""], *GRID], delimiter=";"),
    "title-like-a-column.csv": "Text\n" + CLEAN,
    "empty-rows.csv": delimited([[], HEADER, [], BODY[0], ["", " ", ""], *BODY[1:], [], []]),
    "empty-columns.csv": delimited([["", *row, "", ""] for row in GRID]),
    "short-row.csv": delimited([*GRID[:-1], BODY[-1][:2]]),
    "joined.csv": delimited([HEADER, BODY[0], HEADER, *BODY[1:]]),
    "clean.jsonl": LINES,
    "saved.ndjson": "\ufeff\n" + LINES.replace("\n", "\r\n\r\n"),
    "array.json": json.dumps(ROWS, indent=2),
    "no-ending": LINES,
    "array-with-no-ending": json.dumps(ROWS, indent=2),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_clean_table(tmp_path, name):
    table = read(tmp_path, name, SPELLINGS[name])
    assert (table.columns, list(table.rows), len(table.rows)) == (HEADER, ROWS, 3)


@pytest.mark.parametrize("name", ["semicolons.csv", "title.csv", "title-as-a-row.csv", "empty-rows.csv"])
def test_the_header_is_found_without_a_wanted_column(tmp_path, name):
    assert list(read(tmp_path, name, SPELLINGS[name], wanted=["txet"]).rows) == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_has_to_be_named(tmp_path, encoding):
    with pytest.raises(RequestError, match=r"not UTF-8 text: line [12] has the byte.*--encoding"):
        read(tmp_path, "a.csv", CLEAN.encode(encoding))
    assert list(read(tmp_path, "a.csv", CLEAN.encode(encoding), encoding=encoding).rows) == ROWS


def test_a_column_is_found_in_any_case_and_a_typo_gets_a_hint():
    assert find_column(["Order ID", "Text"], "order_id") == "Order ID"
    with pytest.raises(RequestError, match="no column 'txet'; did you mean 'Text'"):
        find_column(["Order ID", "Text"], "txet")
    with pytest.raises(RequestError, match="could be the column 'Text' or 'TEXT'"):
        find_column(["Text", "TEXT"], "text")


def test_one_column_needs_no_quotes_for_its_commas(tmp_path):
    table = read(tmp_path, "a.csv", 'text\nHello, world\n"Yes, quoted"\ntext\n')
    assert [row["text"] for row in table.rows] == ["Hello, world", "Yes, quoted", "text"]


def test_a_sentence_that_holds_the_columns_name_is_no_header(tmp_path):
    texts = ["Hello", "Send an email, text, or letter", "Thanks", "Yes, please, now"]
    assert [row["text"] for row in read(tmp_path, "a.csv", "\n".join(["text", *texts])).rows] == texts


def test_a_row_that_is_taken_for_the_header_gets_a_warning(tmp_path, caplog):
    read(tmp_path, "a.csv", SPELLINGS["title-as-a-row.csv"])
    assert not caplog.text
    read(tmp_path, "a.csv", "address,channel\na@example.com,email\nb@example.com,phone\n", wanted=["email"])
    assert "line 2 is taken as the header" in caplog.text


def test_one_column_and_the_index_of_pandas(tmp_path):
    table = read(tmp_path, "a.csv", ",text\n0,a\n1,b\n", wanted=[])
    assert list(table.rows) == [{"column_1": "0", "text": "a"}, {"column_1": "1", "text": "b"}]


def test_a_sentence_with_a_comma_is_no_header(tmp_path):
    table = read(tmp_path, "a.csv", "text\nHello, world\nYes, please\n", wanted=[])
    assert (table.columns, len(table.rows)) == (["text"], 2)


def test_quotes_in_a_database_export_are_text(tmp_path):
    table = read(tmp_path, "a.tsv", 'id\ttext\n1\t"Late" again\n2\tfine\n')
    assert [row["text"] for row in table.rows] == ['"Late" again', "fine"]


def test_no_cell_is_lost_to_a_missing_or_repeated_name(tmp_path):
    table = read(tmp_path, "a.csv", f",text,note,note\n0,{'x' * 200_000},b,c\n")
    assert list(table.rows) == [{"column_1": "0", "text": "x" * 200_000, "note": "b", "note_4": "c"}]


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.csv", "id,text\n1,a\n2,b, c\n3,d\n", "line 3 has more cells than the header"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n{"text": "d"}\n', "line 2 is not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n[1]\n{"text": "d"}\n', "line 2 is not a JSON object"),
    ],
)
def test_a_bad_row_keeps_its_place(tmp_path, name, content, reason):
    first, bad, last = read(tmp_path, name, content).rows
    assert (first["text"], last["text"]) == ("a", "d")
    assert isinstance(bad, Unreadable) and reason in bad.reason


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.csv", "\n\n", "is empty"),
        ("a.jsonl", "", "is empty"),
        ("a.csv", 'id,text\n1,"open\n2,b\n', "line 2 has a cell that starts with a quote"),
        ("a.csv", "text,text\na,b\n", "two columns named 'text'"),
        ("a.csv", CLEAN.replace("é", "e").encode("utf-16-le"), "--encoding utf-16-le"),
        ("a.jsonl", '{\n"text": "a"\n}', "one JSON object on each line, but line 1"),
        ("a.xlsx", CLEAN, "cannot read .* as a workbook: it is in another format"),
        ("a.parquet", CLEAN, "cannot read .* as Parquet"),
        ("a.numbers", "", "save it as XLSX"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, name, content, reason):
    with pytest.raises(RequestError, match=reason):
        read(tmp_path, name, content)


def test_parquet(tmp_path):
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    assert list(read_table(str(tmp_path / "a.parquet")).rows) == ROWS


def test_the_numbers_and_dates_of_parquet_keep_their_types(tmp_path):
    row = {"exact": Decimal("1.125"), "day": datetime.date(2026, 3, 1), "short": 19.99}
    schema = pa.schema({"exact": pa.decimal128(5, 3), "day": pa.date32(), "short": pa.float32()})
    pq.write_table(pa.Table.from_pylist([row], schema), tmp_path / "a.parquet")
    assert list(read_table(str(tmp_path / "a.parquet")).rows) == [row]


def test_the_sheet_is_the_one_with_the_columns(tmp_path):
    path = tmp_path / "a.xlsx"
    workbook(path, About=[["Read me"]], March=[["Tickets"], [], *([None, *row] for row in GRID)])
    assert list(read_table(str(path), wanted=["TEXT"]).rows) == ROWS

    workbook(path, March=GRID, April=GRID[:2])
    with pytest.raises(RequestError, match="'March', 'April'; give --sheet"):
        read_table(str(path), wanted=["text"])
    assert list(read_table(str(path), sheet="april").rows) == ROWS[:1]
    with pytest.raises(RequestError, match="no sheet 'May'"):
        read_table(str(path), sheet="May")


def test_a_sheets_numbers_and_dates_are_what_it_shows(tmp_path):
    day = datetime.date(2026, 3, 1)
    book = workbook(tmp_path / "a.xlsx", One=[list("abcde"), [2134, 12.0, 0.1 + 0.2, day, "a_x000D_\nb"]])
    book.active["A2"].number_format = "00000"
    book.save(tmp_path / "a.xlsx")
    (row,) = read_table(str(tmp_path / "a.xlsx")).rows
    assert row == {"a": "02134", "b": 12, "c": 0.3, "d": day, "e": "a\nb"}


def test_a_sheets_cell_has_no_rounding_noise_and_no_half_of_a_character(tmp_path):
    cells = [2.999999999999999, 1.23456789012346e19, "_xD83D__xDE00_"]
    workbook(tmp_path / "a.xlsx", One=[list("abc"), cells])
    (row,) = read_table(str(tmp_path / "a.xlsx")).rows
    assert list(map(str, row.values())) == ["3", "12345678901234600000", "😀"]
