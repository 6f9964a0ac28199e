"""The text of cells that are not text. Keys come from it, so it is a stored format.

It depends only on Python's own library, and never on whether pandas is installed.
"""

import struct
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from .._columns import as_text

_EPOCH = datetime(1970, 1, 1)
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}
_LARGEST_EXACT = 2**53


def of_workbook_cell(value: object) -> str:
    """As Excel shows it with no number format: 0.1 + 0.2 is 0.3."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return as_text(value)
    if isinstance(value, int | float):
        if not float(value).is_integer():
            return f"{value:.15g}"
        if abs(value) > _LARGEST_EXACT:  # Its further digits would be made up.
            return f"{Decimal(f'{value:.15g}'):f}"
        return str(int(value))
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value)


def of_timestamp(count: int, unit: str, zone: str | None) -> str:
    """ISO 8601, with 0, 6 or 9 digits after the second."""
    microseconds, nanoseconds = divmod(count * _NANOSECONDS[unit], 1000)
    try:
        moment = _EPOCH + timedelta(microseconds=microseconds)
    except OverflowError:
        return f"1970-01-01 {count:+} {unit}"
    if zone:
        moment = _in_zone(moment.replace(tzinfo=UTC), zone)
    if not nanoseconds:
        return moment.isoformat()
    text, end = moment.isoformat(timespec="microseconds"), len("1970-01-01T00:00:00.000000")
    return f"{text[:end]}{nanoseconds:03}{text[end:]}"


def _in_zone(moment: datetime, zone: str) -> datetime:
    try:
        if zone.upper() in ("UTC", "Z"):
            return moment
        if zone[0] in "+-":
            return moment.astimezone(time.fromisoformat(f"00:00{zone}").tzinfo)
        return moment.astimezone(ZoneInfo(zone))
    except OverflowError:  # The last day of 9999, which stands for "never".
        return moment


def of_date(days: int) -> str:
    try:
        return (_EPOCH + timedelta(days)).date().isoformat()
    except OverflowError:
        return f"1970-01-01 {days:+} days"


def of_time(count: int, unit: str) -> str:
    microseconds = count * _NANOSECONDS[unit] // 1000
    return (_EPOCH + timedelta(microseconds=microseconds)).time().isoformat()


def of_duration(count: int, unit: str) -> str:
    """As Python writes it. Nanoseconds come from pandas, and are written in its way."""
    microseconds, nanoseconds = divmod(count * _NANOSECONDS[unit], 1000)
    try:
        length = timedelta(microseconds=microseconds)
    except OverflowError:
        return f"{count} {unit}"
    if unit != "ns":
        return str(length)
    clock = (_EPOCH + length - timedelta(length.days)).time()
    text = clock.isoformat()
    if nanoseconds:
        text = f"{clock.isoformat('microseconds')}{nanoseconds:03}"
    return f"{length.days} days {'+' * (length.days < 0)}{text}"


def of_short_float(value: float) -> float:
    """The shortest number that is stored as this 32-bit one: 0.1, not 0.10000000149."""
    stored = struct.pack("f", value)
    for digits in 6, 7, 8:
        short = float(f"{value:.{digits}g}")
        if abs(short) < 3.4e38 and struct.pack("f", short) == stored:
            return short
    return float(f"{value:.9g}")
