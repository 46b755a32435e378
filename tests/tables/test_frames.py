import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from byheart.errors import RequestError
from byheart.tables.frames import Column, as_frame
from byheart.tables.read import read_table
from byheart.tables.table import cell_text

CSV = """id,count,price,day,seen,team,note
1,3,19.99,2026-03-03,2026-03-03T00:00:00,red,late
2,,10.0,,2026-03-04T09:30:00,,
3,12,,2026-03-05,,blue,ok
"""


def shown(rows):
    return [{name: cell_text(cell) for name, cell in row.items()} for row in rows]


def rows_of(frame, wanted=()):
    return list(as_frame(frame, "the input", wanted))


@pytest.mark.parametrize(
    "read",
    [
        lambda path: pd.read_csv(path, parse_dates=["day", "seen"], dtype={"team": "category"}),
        lambda path: pd.read_csv(path, parse_dates=["day"], dtype={"price": "float32"}, index_col="id"),
        lambda path: pd.read_csv(path, dtype_backend="numpy_nullable", dtype={"price": "Float32"}),
        lambda path: pd.read_csv(path, dtype_backend="pyarrow", dtype={"price": "float32[pyarrow]"}),
        lambda path: pl.read_csv(path, try_parse_dates=True, schema_overrides={"team": pl.Categorical}),
        lambda path: pl.scan_csv(path, schema_overrides={"price": pl.Float32}),
        lambda path: pl.read_csv(path, try_parse_dates=True).to_arrow(),
    ],
)
def test_a_frame_shows_the_model_what_its_file_does(read, tmp_path):
    (path := tmp_path / "in.csv").write_text(CSV)
    rows, from_file = shown(rows_of(read(path))), shown(read_table(str(path)).rows)
    assert rows == from_file and list(rows[0]) == list(from_file[0])


def test_typed_cells_are_those_of_a_parquet_file(tmp_path):
    frame = pl.DataFrame(
        {
            "sum": [Decimal("1.10"), None],
            "at": [datetime.datetime(2026, 3, 3, tzinfo=datetime.UTC), None],
            "tags": [[{"a": 1}], []],
            "whole": [2.0, None],
        }
    )
    frame.write_parquet(tmp_path / "in.parquet")
    assert shown(rows_of(frame)) == shown(read_table(str(tmp_path / "in.parquet")).rows)


def test_every_kind_of_gap_is_none():
    gaps = {"a": [np.nan], "b": [pd.NaT], "c": [pd.NA], "d": pd.Categorical([None]), "e": [None]}
    assert rows_of(pd.DataFrame(gaps)) == [dict.fromkeys(gaps)]
    assert rows_of(pl.DataFrame({"a": [float("nan")]})) == [{"a": None}]


def test_a_long_frame_is_read_whole():
    for library in (pd, pl):
        assert [row["n"] for row in rows_of(library.DataFrame({"n": range(2500)}))] == list(range(2500))


def test_columns_are_named_as_a_files_are():
    frame = pd.DataFrame([[1, 2, 3, 4, 5]], columns=[0, "a", "a", "", " b\n"])
    assert list(rows_of(frame)[0]) == ["0", "a", "a_3", "column_4", "b"]
    with pytest.raises(RequestError, match="two columns named 'a'"):
        rows_of(frame, wanted=["a"])


def test_pandas_keeps_its_index_labels_and_dtypes():
    index = pd.MultiIndex.from_tuples([("x", 2), ("x", 2)], names=["shop", None])
    frame = pd.DataFrame({0: [1.0, np.nan], "a": pd.Categorical(["p", "q"]), "label": ["u", "v"]}, index)
    frame.columns = [0, 0, "label"]
    before = frame.copy()
    added = {"label": Column(["b", None], str), "n": Column([2**60 + 1, None], int)}
    filled = as_frame(frame, "", ()).with_columns({"label": "input_label"}, added)
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(filled.iloc[:, :3], before.rename(columns={"label": "input_label"}))
    assert list(map(str, filled.dtypes.iloc[3:])) == ["string", "Int64"]
    assert filled["n"].tolist() == [2**60 + 1, pd.NA]


def test_a_named_index_makes_way_for_an_answer_as_a_column_does():
    frame = pd.DataFrame({"text": ["x"]}, pd.Index(["mine"], name="label"))
    filled = as_frame(frame, "", ()).with_columns({"label": "input_label"}, {"label": Column(["a"], str)})
    assert rows_of(filled) == [{"input_label": "mine", "text": "x", "label": "a"}]
    assert frame.index.name == "label"


def test_columns_of_two_levels_are_joined():
    frame = pd.DataFrame([[1, 2]], columns=pd.MultiIndex.from_tuples([("Q1", "net"), ("label", "")]))
    assert rows_of(frame) == [{"Q1 net": 1, "label": 2}]
    filled = as_frame(frame, "", ()).with_columns({"label": "input_label"}, {"label": Column(["a"], str)})
    assert list(filled.columns) == [("Q1", "net"), ("input_label", ""), ("label", "")]


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table, pd.DataFrame])
def test_no_answer_loses_a_digit_to_its_columns_type(make):
    answers = {
        "total": [Decimal("1.5"), Decimal("12345678901234567.891"), None],
        "items": [[], [{"n": None, "sum": Decimal(2)}, {"n": 1, "sum": Decimal("0.125")}], None],
        "rate": [1, 2.5, None],
        "day": [None, datetime.date(1, 1, 1), None],
        "none": [None, None, None],
    }
    added = {name: Column(values, None) for name, values in answers.items()}
    rows = rows_of(as_frame(make({"id": [1, 2, 3]}), "", ()).with_columns({}, added))
    assert {name: [row[name] for row in rows] for name in answers} == answers


def test_a_large_whole_number_among_floats_keeps_its_digits():
    filled = as_frame(pd.DataFrame({"id": [1, 2]}), "", ()).with_columns(
        {}, {"n": Column([2**60 + 1, 0.5], float)}
    )
    assert filled["n"].tolist() == [2**60 + 1, 0.5]


def test_answers_of_no_one_type_are_texts_in_polars():
    added = {"any": Column([1, {"a": "b"}], None), "huge": Column([10**30, 1], int)}
    added["by_number"] = Column([{1: 2}, None], None)
    filled = as_frame(pl.DataFrame({"id": [1, 2]}), "", ()).with_columns({}, added)
    assert filled.rows() == [(1, "1", str(10**30), '{"1": 2}'), (2, '{"a": "b"}', "1", None)]
