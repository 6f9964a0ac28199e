"""Times as people type them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def parse_duration(text: str) -> timedelta:
    """Read a length of time, such as 90s, 10m, 24h or 7d."""
    parts = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])", text.strip().lower())
    if parts is None:
        raise ValueError(f"{text!r} is not a length of time such as 90s, 10m, 24h or 7d.")
    number, unit = parts.groups()
    return timedelta(**{_UNITS[unit]: float(number)})


def parse_moment(text: str) -> datetime:
    """Read an age such as 24h, or an ISO date or time. It is local unless it names a zone."""
    with suppress(OverflowError, ValueError):
        return datetime.now(UTC) - parse_duration(text)
    with suppress(OverflowError, ValueError):
        return datetime.fromisoformat(text.strip().upper().replace("/", "-")).astimezone(UTC)
    raise ValueError(f"{text!r} is not an age such as 24h or 7d, nor a YYYY-MM-DD date.")
