"""Times as people type them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from ..bulk._selection.span import in_zone

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DURATION = re.compile(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])")


def parse_duration(text: str) -> timedelta:
    """Read a length of time, such as 90s, 10m, 24h or 7d."""
    _refuse_capital_m(text)
    parts = _DURATION.fullmatch(text.strip().lower())
    if parts is None:
        raise ValueError(f"{text!r} is not a length of time such as 90s, 10m, 24h or 7d.")
    number, unit = parts.groups()
    return timedelta(**{_UNITS[unit]: float(number)})


def parse_moment(text: str) -> datetime:
    """Read an age such as 24h, or an ISO date or time. It is local unless it names a zone."""
    _refuse_capital_m(text)
    with suppress(OverflowError, ValueError):
        return datetime.now(UTC) - parse_duration(text)
    with suppress(OverflowError, ValueError):
        return in_zone(datetime.fromisoformat(text.strip().upper().replace("/", "-")), UTC)
    raise ValueError(f"{text!r} is not an age such as 24h or 7d, nor a YYYY-MM-DD date.")


def _refuse_capital_m(text: str) -> None:
    if text.strip().endswith("M") and _DURATION.fullmatch(text.strip().lower()):
        raise ValueError(
            f"the capital M in {text!r} could mean minutes or months. "
            "Write m for minutes. For months, write days, such as 90d."
        )
