"""Parquet, in and out. It needs the `parquet` extra."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, BinaryIO

from byheart.errors import RequestError, SettingsError
from byheart.tables.spool import Spool
from byheart.tables.table import Kind, Row, Table, whole_text

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    raise SettingsError("Parquet needs an extra: pip install 'byheart[parquet]'") from None

_CHUNK_ROWS = 1024
_TYPES = {"text": pa.string(), "integer": pa.int64(), "number": pa.float64(), "boolean": pa.bool_()}
_MISFIT = (pa.ArrowException, OverflowError, TypeError, ValueError)


def read_parquet(name: str, file: BinaryIO) -> Table:
    try:
        parquet = pq.ParquetFile(file)
        rows = Spool(row for batch in parquet.iter_batches(_CHUNK_ROWS) for row in _rows(batch))
    except (pa.ArrowException, OSError, OverflowError, ValueError) as error:
        raise RequestError(f"cannot read {name} as Parquet: {error}") from None
    return Table(name, parquet.schema_arrow.names, rows)


def _rows(batch: Any) -> list[Row]:
    """Widened as it is, the 32-bit float 19.99 would be 19.989999771118164."""
    columns = [
        each.cast("string").cast("double") if each.type == pa.float32() else each for each in batch.columns
    ]
    return list(pa.record_batch(columns, names=batch.schema.names).to_pylist())


def write_parquet(stream: BinaryIO, columns: Mapping[str, Kind], rows: Iterable[Row]) -> None:
    """A column whose values fit no one type, as JSON Lines allow, is written as text."""
    kept = Spool(rows)
    types = {name: _TYPES[kind] if kind else pa.null() for name, kind in columns.items()}
    for _ in range(2):  # a type that a later chunk widened may no longer hold an earlier one's values
        for chunk in _chunks(kept):
            types = {name: _widen(known, [row.get(name) for row in chunk]) for name, known in types.items()}
    types = {name: pa.string() if known == pa.null() else known for name, known in types.items()}
    schema = pa.schema((whole_text(name), known) for name, known in types.items())
    with pq.ParquetWriter(stream, schema) as writer:
        for chunk in _chunks(kept):
            arrays = [_array([row.get(name) for row in chunk], known) for name, known in types.items()]
            writer.write_batch(pa.record_batch(arrays, schema=schema))


def _chunks(rows: Iterable[Row]) -> Iterator[list[Row]]:
    rows = iter(rows)
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        yield chunk


def _widen(known: Any, values: list[Any]) -> Any:
    if known == pa.string():
        return known
    # Given a mixed list, Arrow takes the first value's type, and makes a date of a moment or of a number.
    by_class = defaultdict(list)
    for value in values:
        by_class[type(value)].append(None if value == "" else value)
    try:
        found = [pa.array(alike).type for alike in by_class.values()]
        schemas = [pa.schema([("column", each)]) for each in (known, *found)]
        wider = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        _array(values, wider)
    except _MISFIT:
        return pa.string()
    return pa.string() if "struct<>" in str(wider) else wider


def _array(values: list[Any], known: Any) -> Any:
    if known == pa.string():
        return pa.array([None if value is None else whole_text(value) for value in values], known)
    return pa.array([None if value == "" else value for value in values], known)  # a sheet's empty cells
