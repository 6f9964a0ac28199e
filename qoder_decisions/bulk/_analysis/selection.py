"""Which items a summary covers, and which group each is in."""

import math
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from itertools import repeat

from ..._errors import invalid
from .._columns import as_text, normalize_name
from .._store.reader import Result, Snapshot
from .summary import Window

DAY = "day"

_SESSION_COLUMNS = {"identityid": "identity", "sourcetype": "source"}


class ExtraColumn:
    """An extra column, in any spelling. Some items may lack it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._spellings = normalize_name(name), _SESSION_COLUMNS.get(normalize_name(name))
        self._seen: set[str] = set()
        self._matches: list[str] = []

    @property
    def was_found(self) -> bool:
        return bool(self._matches)

    def value_in(self, result: Result) -> object:
        columns = result.columns
        if not self._seen.issuperset(columns):
            self._seen.update(columns)
            self._matches = sorted(n for n in self._seen if normalize_name(n) in self._spellings)
        if self.name in columns:
            return columns[self.name]
        for name in self._matches:
            if name in columns:
                return columns[name]
        return None

    def not_found(self) -> str:
        known = ", ".join(sorted(self._seen)) or "none (see --state-columns)"
        return f"{self.name!r} is not an extra column; there are: {known}"


class Grouping:
    """Names each item's group: by an extra column, or by the local date."""

    def __init__(self, by: str, *, by_date: bool) -> None:
        self.column = ExtraColumn(by)
        self.by_date = by_date

    def label_of(self, result: Result, seconds: float | None) -> str:
        value = self.column.value_in(result)
        if not self.by_date:
            return as_text(value).strip()
        if seconds is None:
            return ""
        return date.fromtimestamp(seconds).isoformat()


class Span:
    """A span of time, which holds its start and not its end."""

    def __init__(self, since: datetime | None = None, until: datetime | None = None) -> None:
        self._start = since.timestamp() if since else -math.inf
        self._end = until.timestamp() if until else math.inf
        self._is_open = until is None or until > datetime.now(UTC)
        self.is_all_time = since is None and until is None

    def holds(self, result: Result, seconds: float | None) -> bool:
        if seconds is not None:
            return self._start <= seconds < self._end
        # An item that still has no answer is missing today. To leave it out would hide that.
        return self.is_all_time or (self._is_open and result.status != "completed")


def timed_results(view: Snapshot, with_time: bool) -> Iterator[tuple[Result, float | None]]:
    """Each result with its time, which is read only if it is needed."""
    if with_time:
        return view.results_with_time()
    return zip(view.results(), repeat(None))


def read_window(since: date | None, until: date | None, against: timedelta | None) -> Window:
    """Check the arguments of `summarize` that are about time."""
    start, end = _moment(since, "since"), _moment(until, "until")
    if start and end and start >= end:
        raise invalid("since", "must be earlier than until")
    if against is None:
        return Window(start, end)
    if not isinstance(against, timedelta) or against <= timedelta(0):
        raise invalid("against", "must be a length of time above zero, such as timedelta(days=7)")
    if start is None:
        raise invalid("against", "needs since (--since), which is where the baseline ends")
    try:
        return Window(start, end, start - against)
    except OverflowError:
        raise invalid("against", "is too long") from None


def _moment(value: date | None, name: str) -> datetime | None:
    if value is None:
        return None
    if not isinstance(value, date):
        raise invalid(name, f"must be a datetime or a date, not {type(value).__name__}")
    if not isinstance(value, datetime):
        value = datetime.combine(value, time.min)
    try:
        return value.astimezone(UTC)
    except (OverflowError, ValueError):
        raise invalid(name, "is out of range") from None
