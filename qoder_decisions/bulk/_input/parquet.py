"""Rows from Parquet, a few at a time, with lists and structs kept as such."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

from ..._extras import needs_extra
from .._errors import InputError
from .options import NumberedRows, ReadOptions, Rows
from .source import MAX_ROW, Source

with needs_extra("parquet"):
    import pyarrow as pa
    import pyarrow.parquet as pq

_BATCH_ROWS = 16
_USUAL_RATIO = 50
_BUFFER_BYTES = 1 << 16


def open_rows(source: Source, file_format: str, options: ReadOptions) -> Rows:
    source.unit = "row"
    with _open(source) as file:
        size = _checked_size(source, file.metadata)
        for name, times in Counter(file.schema_arrow.names).items():
            if times > 1:
                raise InputError(f"{source.name}: the column {name!r} appears twice.")
    batch_rows = _BATCH_ROWS
    if size > max(MAX_ROW, _USUAL_RATIO * source.packed_size()):
        # It may store one huge text for many rows, and a batch would hold a copy for each.
        batch_rows = 1
    return Rows(partial(_read, source, batch_rows), "Parquet")


@contextmanager
def _open(source: Source) -> Iterator[Any]:
    with source.open() as file:
        try:
            yield pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        except InputError:
            raise
        except (pa.ArrowException, ValueError, OverflowError) as error:
            raise InputError(f"{source.name} cannot be read as Parquet: {error}") from None


def _checked_size(source: Source, metadata: Any) -> int:
    """The file's size once it is unpacked, if that is within the limits."""
    size = 0
    first_row = 1
    for index in range(metadata.num_row_groups):
        group = metadata.row_group(index)
        columns = [group.column(number) for number in range(group.num_columns)]
        # A run of equal values takes almost no space in the file, so each counts as a byte.
        group_size = sum(max(c.total_uncompressed_size, c.num_values) for c in columns)
        if group.num_rows and group_size > group.num_rows * MAX_ROW:
            raise source.too_long(first_row)
        size += group_size
        first_row += group.num_rows
    if size > source.max_unpacked():
        raise source.too_packed("save it as JSON Lines")
    return size


def _read(source: Source, batch_rows: int) -> NumberedRows:
    number = 0
    with _open(source) as file:
        for batch in file.iter_batches(batch_rows, use_threads=False):
            if batch.nbytes > MAX_ROW:
                for index in range(batch.num_rows):
                    if batch.slice(index, 1).nbytes > MAX_ROW:
                        raise source.too_long(number + index + 1)
            for row in batch.to_pylist():
                number += 1
                yield number, _plain(row)


def _plain(value: Any) -> Any:
    """A value as JSON would hold it."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return {name: _plain(field) for name, field in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID | timedelta):
        return str(value)
    return value
