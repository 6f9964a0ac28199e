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

# A file may store a long text once for many rows, and a batch holds a copy for each.
_BATCH_ROWS = 16
_BUFFER_BYTES = 1 << 16
_MAX_ROW_BYTES = 4 * MAX_ROW  # A character takes up to four bytes.


def open_rows(source: Source, file_format: str, options: ReadOptions) -> Rows:
    source.unit = "row"
    with _open(source) as file:
        _check_size(source, file.metadata)
        for name, times in Counter(file.schema_arrow.names).items():
            if times > 1:
                raise InputError(f"{source.name}: the column {name!r} appears twice.")
    return Rows(partial(_read, source), "Parquet")


@contextmanager
def _open(source: Source) -> Iterator[Any]:
    with source.open() as file:
        try:
            yield pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        except InputError:
            raise
        except (pa.ArrowException, ValueError, OverflowError) as error:
            raise InputError(f"{source.name} cannot be read as Parquet: {error}") from None


def _check_size(source: Source, metadata: Any) -> None:
    size = 0
    first_row = 1
    for index in range(metadata.num_row_groups):
        group = metadata.row_group(index)
        columns = [group.column(number) for number in range(group.num_columns)]
        # A run of equal values takes almost no space in the file, so each counts as a byte.
        group_size = sum(max(c.total_uncompressed_size, c.num_values) for c in columns)
        if group.num_rows and group_size > group.num_rows * _MAX_ROW_BYTES:
            raise source.too_long(first_row)
        size += group_size
        first_row += group.num_rows
    if size > source.max_unpacked():
        raise source.too_packed("save it as JSON Lines")


def _read(source: Source) -> NumberedRows:
    number = 0
    with _open(source) as file:
        for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
            if batch.nbytes > _MAX_ROW_BYTES:
                for index in range(batch.num_rows):
                    if batch.slice(index, 1).nbytes > _MAX_ROW_BYTES:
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
