import datetime
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest

from byheart.errors import ByheartError, RequestError
from byheart.tables.stored_rows import StoredRows
from byheart.tables.table import Formatted, Unreadable

CELLS = [
    *(None, True, 10**30, float("inf"), "half \ud800", b"\xff", Decimal("1.10"), Formatted("15%", 0.15)),
    datetime.date(2026, 3, 4),
    datetime.datetime(2026, 3, 4, 5, 6, tzinfo=datetime.UTC),
    datetime.time(5, 6),
    datetime.timedelta(-1, 2, 3),
    {"date": "no date", "list": [datetime.date(2026, 3, 4)]},
]


def filled(path, rows):
    path.touch()
    with closing(StoredRows(path)) as stored:
        stored.fill(rows)
    return closing(StoredRows(path))


def test_rows_come_back_with_their_types(tmp_path):
    rows = [{"cell": cell} for cell in CELLS] * 20 + [Unreadable({"file": "a.pdf"}, "it is damaged")]
    with filled(tmp_path / "a #?.rows", rows) as first, filled(tmp_path / "copy.rows", first) as copy:
        found = list(copy)
        assert len(copy) == len(rows)
    assert found == rows
    assert [type(row["cell"]) for row in found[: len(CELLS)]] == list(map(type, CELLS))
    assert (found[7]["cell"].value, found[-1].reason) == (0.15, "it is damaged")


def test_a_file_that_cannot_be_used_is_left_alone(tmp_path):
    with pytest.raises(ByheartError, match=r"cannot use a\.rows"):
        StoredRows(path := tmp_path / "a.rows")
    assert not path.exists()
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(RequestError, match="needs a newer byheart"):
        StoredRows(path)
    path.write_bytes(b"x" * 200)
    with pytest.raises(RequestError, match="is damaged"):
        StoredRows(path)
