import datetime
import enum
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pydantic import BaseModel, Field

import byheart
from byheart.config.settings import Settings
from byheart.jobs.keywords import Keywords
from byheart.jobs.stream import as_row

NOON = datetime.datetime(2026, 3, 1, 12)


def test_numpys_values_become_pythons():
    cells = [np.float32(1.1), np.int8(3), np.True_, np.datetime64(NOON, "ns"), np.datetime64("NaT", "ns")]
    row = as_row({"cells": cells, "inner": {"sums": np.array([1.125], np.float32)}})
    assert repr(row) == repr({"cells": [1.1, 3, True, NOON, None], "inner": {"sums": [1.125]}})


def test_those_of_pandas_do_too():
    row = as_row({"cells": [pd.NaT, pd.NA, pd.Timestamp(NOON), pd.Timedelta(hours=1)]})
    assert repr(row) == repr({"cells": [None, None, NOON, datetime.timedelta(hours=1)]})


CSV = """id,count,text
7,2,"Paid $1,049.90 on 3 March 2026"
8,,Refund of 12.50 EUR on 2026-04-25
9,5,
"""


class Payment(BaseModel):
    day: datetime.date = Field(alias="paid on")
    total: Decimal = Field(description="the sum")


@pytest.fixture(scope="module")
def model(home, smollm2):
    with byheart.load("smollm2-135m", home=home, ctx_size=512, threads=1) as model:
        yield model


def test_frames_and_a_class_get_the_answers_of_a_file_and_fields(model, tmp_path):
    (path := tmp_path / "in.csv").write_text(CSV)
    options = {"prompt": "{text} x{count}", "probabilities": True}
    from_file = list(model.batch(path, fields="paid on:date!,total:money!:the sum", **options))
    given = pd.read_csv(path, index_col="id")
    by_pandas = model.batch(given, schema=Payment, **options)
    by_polars = model.batch(pl.scan_csv(path), schema=Payment, **options)

    pd.testing.assert_frame_equal(by_pandas[["count", "text"]], given)
    assert by_polars.columns == ["id", *by_pandas.columns] == list(from_file[0])
    for frame in (by_pandas, by_polars):
        assert frame["total"].to_list() == [Decimal("1049.90"), Decimal("12.50"), None]
        assert frame["paid on"].to_list() == [datetime.date(2026, 3, 3), datetime.date(2026, 4, 25), None]
        assert frame["total_probability"].to_list()[:2] == [row["total_probability"] for row in from_file[:2]]
        assert frame["error"].to_list()[2] == from_file[2]["error"] is not None

    empty = model.batch(pl.read_csv(path).clear(), schema=Payment, **options)
    assert empty.is_empty() and empty.schema == by_polars.schema
    assert model.batch(given[:0], schema=Payment, **options).dtypes.equals(by_pandas.dtypes)


def test_pydantics_own_formats_go_with_grounded_fields(model):
    class Booking(BaseModel):
        total: Decimal
        starts: datetime.datetime
        guests: dict[enum.StrEnum("Guest", ["adult"]), bool]

    class Coded(BaseModel):
        total: Decimal
        code: str = Field(pattern=r"^A\b.$")

    rows = [{"text": "Booked for 2026-07-09 09:15, $12.50"}]
    (row,) = model.batch(rows, "{text}", schema=Booking)
    assert (row["error"], row["truncated"]) == (None, False)
    assert (row["total"], row["starts"].tzinfo) == (Decimal("12.50"), None)
    assert "a pattern cannot have" in next(model.batch(rows, "{text}", schema=Coded))["error"]


def test_examples_may_be_a_frame(model):
    examples = [{"text": "noodles", "label": "food"}, {"text": "a train", "label": "travel"}]
    rows = [{"text": "rice", "label": "mine"}]
    options = {"labels": ["food", "travel"], "expect": "label", "method": "examples", "probabilities": True}
    filled = model.batch(pl.DataFrame(rows), "{text}", examples=pd.DataFrame(examples), **options)
    assert filled.to_dicts() == list(model.batch(rows, "{text}", examples=examples, **options))
    assert filled["input_label"][0] == "mine"


def test_a_set_of_labels_has_one_order():
    assert Keywords.read("{text}", {"labels": set("fedcba")}, Settings()).definition.labels == list("abcdef")


def test_a_class_that_is_not_pydantics_is_named_as_the_mistake(model):
    with pytest.raises(byheart.RequestError, match=r"pydantic\.BaseModel"):
        model.batch([], schema=list[Payment])


def test_a_text_is_never_taken_for_a_path(model):
    with pytest.raises(byheart.RequestError, match=r"pathlib\.Path, not str"):
        model.batch(__file__)
    with pytest.raises(TypeError, match="'lables'"):
        model.batch([], lables="a,b")
