"""DataFrames of pandas, Polars and whatever else narwhals knows, as tables and back."""

import datetime
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_like_dataframe
from narwhals.dtypes import DType

from byheart.tables.grid import GridRow, name_columns
from byheart.tables.table import Row, cell_text, fold, whole_text
from byheart.tables.values import python_value

_CHUNK_ROWS = 1024
_MOST_DIGITS = 38  # of a Decimal, in Polars and Arrow
_EXACT = 2**53  # a float holds every whole number below it
# pandas has no type for dates or Decimals, so they stay objects.
_PANDAS_TYPES: dict[type, str] = {
    nw.String: "string",
    nw.Int64: "Int64",
    nw.Float64: "Float64",
    nw.Boolean: "boolean",
}
_TYPES: dict[type, DType] = {
    str: nw.String(),
    bool: nw.Boolean(),
    int: nw.Int64(),
    float: nw.Float64(),
    datetime.date: nw.Date(),
    datetime.time: nw.Time(),
    datetime.timedelta: nw.Duration(),
}


@dataclass(frozen=True)
class Column:
    values: list[Any]
    type: type | None  # which it has even if all of its values are null


class Frame(ABC):
    """Its rows are read a chunk at a time, as the same table in a file would give them."""

    native: Any
    names: list[str]  # of the table's columns

    def __len__(self) -> int:
        return len(self.native)

    def __iter__(self) -> Iterator[Row]:
        for start in range(0, len(self), _CHUNK_ROWS):
            for cells in zip(*self._columns(slice(start, start + _CHUNK_ROWS)), strict=True):
                yield dict(zip(self.names, map(_cell, cells), strict=True))

    @abstractmethod
    def _columns(self, rows: slice) -> list[Any]: ...

    @abstractmethod
    def with_columns(self, renamed: Mapping[str, str], added: Mapping[str, Column]) -> Any:
        """A new frame of the same library, in which all else is as it was."""


def as_frame(rows: object, name: str, wanted: Sequence[str]) -> Frame | None:
    """None if it is no DataFrame. A lazy one is collected. A `wanted` column must not be there twice."""
    if is_pandas_like_dataframe(rows):
        return _PandasFrame(rows, name, wanted)
    match nw.from_native(rows, pass_through=True):
        case nw.LazyFrame() as lazy:
            return as_frame(lazy.collect().to_native(), name, wanted)
        case nw.DataFrame() as frame:
            return _TypedFrame(frame, name, wanted)
    return None


class _TypedFrame(Frame):
    def __init__(self, frame: nw.DataFrame[Any], name: str, wanted: Sequence[str]) -> None:
        self._frame, self.native = frame, frame.to_native()
        self.names = _names(frame.columns, name, wanted)

    def _columns(self, rows: slice) -> list[Any]:
        return [
            each.to_numpy() if each.dtype == nw.Float32 else each.to_list()
            for each in self._frame[rows].iter_columns()
        ]

    def with_columns(self, renamed: Mapping[str, str], added: Mapping[str, Column]) -> Any:
        own = dict(zip(self.names, self._frame.columns, strict=True))
        frame = self._frame.rename({own[old]: new for old, new in renamed.items()})
        return frame.with_columns(self._series(name, column) for name, column in added.items()).to_native()

    def _series(self, name: str, column: Column) -> nw.Series[Any]:
        dtype, values = _dtype(column.values, column.type), column.values
        if dtype is None or dtype == nw.String:
            dtype, values = nw.String(), [None if each is None else whole_text(each) for each in values]
        return nw.new_series(name, values, dtype, backend=self._frame.implementation)


class _PandasFrame(Frame):
    """narwhals has no index, and refuses repeated names."""

    def __init__(self, frame: Any, name: str, wanted: Sequence[str]) -> None:
        self.native = frame
        taken = {fold(_spelt(label)) for label in frame.columns}
        index = {
            label: frame.index.get_level_values(level).to_series()
            for level, label in enumerate(frame.index.names)
            if label is not None and fold(_spelt(label)) not in taken
        }
        self.names = _names([*index, *frame.columns], name, wanted)
        self._index_names = dict(zip(index, self.names, strict=False))
        self._series = [_as_written(each) for each in [*index.values(), *(each for _, each in frame.items())]]

    def _columns(self, rows: slice) -> list[Any]:
        return [each.array[rows] for each in self._series]

    def with_columns(self, renamed: Mapping[str, str], added: Mapping[str, Column]) -> Any:
        pandas, lower = nw.dependencies.get_pandas(), [""] * (self.native.columns.nlevels - 1)
        labels = zip(reversed(self.names), reversed(self.native.columns), strict=False)
        tops = {name: label[0] if lower else label for name, label in labels}
        frame = self.native.rename(columns={tops[old]: new for old, new in renamed.items() if old in tops})
        levels = {label: renamed.get(name, label) for label, name in self._index_names.items()}
        frame.index = frame.index.set_names([levels.get(label, label) for label in frame.index.names])
        for name, column in added.items():
            dtype = _PANDAS_TYPES.get(type(_dtype(column.values, column.type)), object)
            frame[(name, *lower) if lower else name] = pandas.Series(column.values, dtype=dtype).array
        return frame


def _names(labels: Sequence[object], table: str, wanted: Sequence[str]) -> list[str]:
    names = GridRow(0, list(map(_spelt, labels))).names
    return list(name_columns(table, names, list(range(len(names))), wanted).values())


def _spelt(label: object) -> str:
    parts = label if isinstance(label, tuple) else (label,)
    return " ".join(cell_text(python_value(part)) for part in parts).strip()


def _as_written(series: Any) -> Any:
    """pandas holds whole numbers with gaps among them as floats, and dates as their midnights."""
    if str(series.dtype) == "float[pyarrow]":  # whose 1.1 would come out as 1.100000023841858
        return series.astype("Float32")
    if not isinstance(series.dtype, np.dtype) or series.dtype.kind not in "fM":
        return series
    known = series.dropna()
    if series.dtype.kind == "M":
        return series.dt.date if (known == known.dt.normalize()).all() else series
    return series.astype("Int64") if (known.abs() < _EXACT).all() and (known % 1 == 0).all() else series


def _cell(value: Any) -> Any:
    value = python_value(value)
    return None if isinstance(value, float) and math.isnan(value) else value


def _dtype(values: Sequence[Any], declared: type | None = None) -> DType | None:
    """None if they have no one type. Left to guess, the libraries go by the first values, and drop digits."""
    known = [value for value in values if value is not None]
    types = set(map(type, known)) or {declared or str}
    if types == {int, float} or (types == {int} and declared is float):
        return nw.Float64() if all(abs(value) <= _EXACT for value in known if type(value) is int) else None
    if len(types) > 1:
        return None
    if types == {int} and not all(-(2**63) <= value < 2**63 for value in known):
        return None
    if types == {Decimal}:
        scale = max([0, *(-value.as_tuple().exponent for value in known)]) if known else 2
        digits = scale + max([0, *(value.adjusted() + 1 for value in known)])
        return nw.Decimal(_MOST_DIGITS, scale) if digits <= _MOST_DIGITS else None
    if types == {datetime.datetime} and len(zones := {value.tzinfo is None for value in known}) == 1:
        return nw.Datetime(time_zone=None if zones.pop() else "UTC")
    if types == {list}:
        inner = _dtype([item for value in known for item in value])
        return None if inner is None else nw.List(inner)
    if types == {dict}:
        names = dict.fromkeys(name for value in known for name in value)
        members = {name: _dtype([value.get(name) for value in known]) for name in names}
        typed = {name: dtype for name, dtype in members.items() if dtype and isinstance(name, str)}
        return nw.Struct(typed) if typed and len(typed) == len(members) else None
    return _TYPES.get(types.pop())
