"""Results as Parquet. A column of booleans or of numbers keeps its type, and the rest is text."""

from collections.abc import Iterator
from pathlib import Path
from types import NoneType
from typing import Any

from ..._errors import needs_extra
from .._columns import as_text, valid_text
from .._safe_write import atomic_write_bytes
from .table import ResultTable

with needs_extra("parquet"):
    import pyarrow as pa
    import pyarrow.parquet as pq

_GROUP_BYTES = 8 << 20
_BYTES_PER_CELL = 64  # About what Python needs for a value, besides its text.


def write(table: ResultTable, path: Path) -> None:
    schema = pa.schema((valid_text(name), _arrow_type(types)) for name, types in table.columns())
    is_text = [field.type == pa.string() for field in schema]
    with atomic_write_bytes(path) as file, pq.ParquetWriter(file, schema) as writer:
        for rows in _row_groups(table, is_text):
            writer.write_table(pa.table(list(zip(*rows, strict=True)), schema=schema))


def _arrow_type(types: set[type]) -> Any:
    types = types - {NoneType}
    if types == {bool}:
        return pa.bool_()
    if types == {int}:
        return pa.int64()
    if types in ({float}, {int, float}):
        return pa.float64()
    return pa.string()


def _row_groups(table: ResultTable, is_text: list[bool]) -> Iterator[list[list[Any]]]:
    rows = []
    size = 0
    for row in table.rows():
        for index, value in enumerate(row):
            if is_text[index] and value is not None:
                row[index] = valid_text(as_text(value))
                size += len(row[index])
        rows.append(row)
        size += _BYTES_PER_CELL * len(row)
        if size > _GROUP_BYTES:
            yield rows
            rows = []
            size = 0
    if rows:
        yield rows
