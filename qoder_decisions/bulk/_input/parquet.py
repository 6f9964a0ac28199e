"""Rows from a Parquet file or a folder of them, a few at a time, as JSON would hold them."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote
from uuid import UUID
from zoneinfo import ZoneInfoNotFoundError

from ..._errors import needs_extra
from .._columns import columns_named
from .._errors import InputError
from . import cell_text
from .source import MAX_ROW, NumberedRows, ReadOptions, Rows, Source

with needs_extra("parquet"):
    import pyarrow as pa
    import pyarrow.parquet as pq

Convert = Callable[[Any], Any]


_BATCH_ROWS = 16
_USUAL_RATIO = 50
_BUFFER_BYTES = 1 << 16
_TABLE_LOGS = ("_delta_log", ".hoodie")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_ZERO_DECIMALS = re.compile(r"\.0+$")


def open_rows(source: Source, file_format: str, options: ReadOptions) -> Rows:
    source.unit = "row"
    if not source.is_folder:
        batch_rows = _check(source)
        return Rows(lambda: _numbered(_read(source, batch_rows, options)), "Parquet")
    folder = Path(source.name)
    if any((folder / name).is_dir() for name in _TABLE_LOGS):
        raise InputError(
            f"{source.name} is a Delta or Hudi table, whose files also hold rows that were "
            "deleted or changed. Read it with its own library, and save the rows as Parquet."
        )
    paths = sorted(_files_in(folder), key=lambda path: path.parts)
    if not paths:
        raise InputError(f"{source.name} is a folder, and has no Parquet files.")

    def read_all() -> Iterator[dict[str, Any]]:
        for path in paths:
            part = Source(folder / path)
            part.unit, from_folders = source.unit, _columns_in(path)
            for row in _read(part, _check(part), options):
                yield row | {name: from_folders[name] for name in from_folders if name not in row}

    return Rows(lambda: _numbered(read_all()), "a folder of Parquet files")


def _numbered(rows: Iterator[dict[str, Any]]) -> NumberedRows:
    yield from enumerate(rows, 1)


def _files_in(folder: Path) -> Iterator[Path]:
    """As in Spark and Hive, a name that starts with `_` or `.` holds no rows.

    A folder such as `_source=web` is a column, whatever it starts with.
    """
    for path in folder.rglob("*"):
        relative = path.relative_to(folder)
        names = [name for name in relative.parent.parts if "=" not in name] + [path.name]
        if path.is_file() and not any(name.startswith(("_", ".")) for name in names):
            yield relative


def _columns_in(path: Path) -> dict[str, str | None]:
    """The columns that folders such as `agent=legacy` stand for. Their values stay text."""
    pairs = (name.split("=", 1) for name in path.parent.parts if "=" in name)
    return {unquote(key): None if value == _NO_VALUE else unquote(value) for key, value in pairs}


def _check(source: Source) -> int:
    """Refuse a file past the limits, and return how many rows to read at a time."""
    with _open(source) as file:
        size = _checked_size(source, file.metadata)
        for name, times in Counter(file.schema_arrow.names).items():
            if times > 1:
                raise InputError(f"{source.name}: the column {name!r} appears twice.")
    if size > max(MAX_ROW, _USUAL_RATIO * source.packed_size()):
        return 1  # It may store one huge text for many rows, and a batch would copy it for each.
    return _BATCH_ROWS


@contextmanager
def _open(source: Source) -> Iterator[Any]:
    with source.open() as file:
        try:
            # In nanoseconds, Spark's old timestamps would wrap round after the year 2262.
            yield pq.ParquetFile(
                file, buffer_size=_BUFFER_BYTES, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )
        except InputError:
            raise
        except (pa.ArrowException, ValueError, ZoneInfoNotFoundError) as error:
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


def _read(source: Source, batch_rows: int, options: ReadOptions) -> Iterator[dict[str, Any]]:
    rows_before, id_names = 0, options.id_columns or ("id",)
    with _open(source) as file:
        schema = file.schema_arrow
        readings = [_reading_of(column.type) for column in schema]
        indexes = _indexes_named(schema, [*id_names, *options.state_columns])
        decimals = [column.name for column in schema if pa.types.is_decimal(column.type)]
        decimal_ids = [name for name in decimals if columns_named(id_names, name)]
        for batch in file.iter_batches(batch_rows, use_threads=False):
            if batch.nbytes > MAX_ROW:
                for index in range(batch.num_rows):
                    if batch.slice(index, 1).nbytes > MAX_ROW:
                        raise source.too_long(rows_before + index + 1)
            rows_before += batch.num_rows
            columns = map(Reading.values, readings, batch.columns)
            names = batch.schema.names
            for cells in zip(*columns, strict=True):
                row = dict(zip(names, cells, strict=True))
                for name, numbers in indexes.items():
                    row[name] = next(numbers)
                for name in decimal_ids:
                    row[name] = row[name] and _ZERO_DECIMALS.sub("", row[name])
                yield row


def _indexes_named(schema: Any, wanted: list[str]) -> dict[str, Iterator[int]]:
    """pandas keeps an index of evenly spaced numbers in the file's metadata alone."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    return {
        index["name"]: count(index["start"], index["step"])
        for index in indexes
        if isinstance(index, dict) and isinstance(index["name"], str)
        if columns_named(wanted, index["name"]) and index["name"] not in schema.names
    }


class Reading(NamedTuple):
    """How to read one type: what to cast it to, and what to make of each value.

    Times are seen as integers, since pyarrow would hand them to pandas if that is installed.
    """

    seen_as: Any
    convert: Convert

    def value(self, value: Any) -> Any:
        return None if value is None else self.convert(value)

    def values(self, array: Any) -> list[Any]:
        if array.type != self.seen_as:
            array = array.cast(self.seen_as)
        return list(map(self.value, array.to_pylist()))


def _reading_of(kind: Any) -> Reading:
    types = pa.types
    if types.is_temporal(kind) and not types.is_interval(kind):
        return Reading(pa.int32() if kind.bit_width == 32 else pa.int64(), _as_time_text(kind))
    if types.is_struct(kind):
        parts = {part.name: _reading_of(part.type) for part in kind}
        seen_as = pa.struct([part.with_type(parts[part.name].seen_as) for part in kind])
        return Reading(seen_as, lambda row: {name: parts[name].value(row[name]) for name in row})
    if types.is_map(kind):
        keys, items = _reading_of(kind.key_type), _reading_of(kind.item_type)
        return Reading(pa.map_(keys.seen_as, items.seen_as), partial(_as_object, keys, items))
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        items = _reading_of(kind.value_type)
        seen_as = pa.large_list(items.seen_as)
        if not types.is_large_list(kind):
            seen_as = pa.list_(items.seen_as, getattr(kind, "list_size", -1))
        return Reading(seen_as, lambda values: list(map(items.value, values)))
    if types.is_decimal(kind):
        return Reading(kind, lambda number: f"{number:f}")
    if types.is_float32(kind):
        return Reading(kind, lambda number: _plain(cell_text.of_short_float(number)))
    return Reading(kind, _plain)


def _as_time_text(kind: Any) -> Convert:
    if pa.types.is_timestamp(kind):
        return partial(cell_text.of_timestamp, unit=kind.unit, zone=kind.tz)
    if pa.types.is_duration(kind):
        return partial(cell_text.of_duration, unit=kind.unit)
    if pa.types.is_time(kind):
        return partial(cell_text.of_time, unit=kind.unit)
    return cell_text.of_date  # Parquet keeps every date in days.


def _as_object(keys: Reading, items: Reading, pairs: list[Any]) -> Any:
    """A map is an object if its keys are distinct texts. Any other stays a list of pairs."""
    plain = [[keys.value(key), items.value(item)] for key, item in pairs]
    names = {key for key, _ in plain if isinstance(key, str)}
    has_text_keys = "string" in str(keys.seen_as) or bool(names)
    return dict(plain) if has_text_keys and len(names) == len(plain) else plain


def _plain(value: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, bytes):
        try:
            return value.decode()  # Hive and Impala store text without marking it.
        except UnicodeDecodeError:
            return value
    return value
