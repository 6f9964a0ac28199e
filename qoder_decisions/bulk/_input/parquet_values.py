"""Arrow's values as JSON would hold them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

from ..._extras import needs_extra
from . import cell_text

with needs_extra("parquet"):
    import pyarrow as pa

Convert = Callable[[Any], Any]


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


def reading_of(kind: Any) -> Reading:
    types = pa.types
    if types.is_temporal(kind) and not types.is_interval(kind):
        return Reading(pa.int32() if kind.bit_width == 32 else pa.int64(), _as_time_text(kind))
    if types.is_struct(kind):
        parts = {part.name: reading_of(part.type) for part in kind}
        seen_as = pa.struct([part.with_type(parts[part.name].seen_as) for part in kind])
        return Reading(seen_as, lambda row: {name: parts[name].value(row[name]) for name in row})
    if types.is_map(kind):
        keys, items = reading_of(kind.key_type), reading_of(kind.item_type)
        return Reading(pa.map_(keys.seen_as, items.seen_as), partial(_as_object, keys, items))
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        items = reading_of(kind.value_type)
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
