"""Ranges of time: those that a user selects, those that a job has listed, and the gaps."""

import json
import math
import time
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import NamedTuple

from attrs import frozen

from ..._errors import invalid

_OVERDUE_SECONDS = 36 * 3600  # By then, a nightly run has been missed.


@frozen
class TimeRange:
    """A span of time, which holds its start and not its end. Either may be left open."""

    since: datetime | None = None
    until: datetime | None = None

    @classmethod
    def of(cls, since: date | None, until: date | None) -> "TimeRange":
        """Check a user's arguments. A time with no zone is local."""
        start, end = _moment(since, "since"), _moment(until, "until")
        if start and end and start >= end:
            raise invalid("since", "must be earlier than until")
        return cls(start, end)

    @property
    def is_all_time(self) -> bool:
        return self.since is None and self.until is None

    @property
    def reaches_the_present(self) -> bool:
        return self.until is None or self.until.timestamp() > time.time()

    @property
    def seconds(self) -> tuple[float, float]:
        """Its start and its end, in seconds since the epoch."""
        start = self.since.timestamp() if self.since else -math.inf
        end = self.until.timestamp() if self.until else math.inf
        return start, end

    def holds(self, moment: float | None) -> bool:
        if moment is None:
            return self.is_all_time
        start, end = self.seconds
        return start <= moment < end

    def before(self, against: timedelta) -> "TimeRange":
        """The span of this length that ends where this one starts."""
        if not isinstance(against, timedelta) or against <= timedelta(0):
            problem = "must be a length of time above zero, such as timedelta(days=7)"
            raise invalid("against", problem)
        if self.since is None:
            raise invalid("against", "needs since (--since), which is where the baseline ends")
        try:
            return TimeRange(self.since - against, self.since)
        except OverflowError:
            raise invalid("against", "is too long") from None


def in_zone(moment: datetime, zone: tzinfo | None) -> datetime:
    """The same moment in a zone, or with None in local time. A moment with no zone is local."""
    try:
        return moment.astimezone(zone)
    except OSError:  # Windows knows no local time before 1970, so today's offset must do.
        local = datetime.now().astimezone().tzinfo
        return moment.replace(tzinfo=moment.tzinfo or local).astimezone(zone or local)


def _moment(value: date | None, name: str) -> datetime | None:
    if value is None:
        return None
    if not isinstance(value, date):
        raise invalid(name, f"must be a datetime or a date, not {type(value).__name__}")
    if not isinstance(value, datetime):
        value = datetime.combine(value, datetime.min.time())
    try:
        return in_zone(value, UTC)
    except (OverflowError, ValueError):
        raise invalid(name, "is out of range") from None


class Listed(NamedTuple):
    """What a listing covers: its other filters, and a range of `updated_at` in seconds."""

    filters: str
    since: float
    until: float

    @classmethod
    def of(cls, query: Mapping[str, str]) -> "Listed":
        """Describe the listing of Sessions with this query, if it begins now."""
        since, until, others = -math.inf, time.time(), {}
        for name, value in query.items():
            if name.startswith("updated_at[gt"):
                since = max(since, datetime.fromisoformat(value).timestamp())
            elif name.startswith("updated_at[lt"):
                until = min(until, datetime.fromisoformat(value).timestamp())
            elif name != "order":
                others[name] = sorted(value.split(","))
        return cls(json.dumps(others, sort_keys=True), since, until)


def gaps_between(ranges: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    """Return what lies between the first and the last of some ranges, and is in none."""
    gaps, covered_until = [], math.inf
    for number, (since, until) in enumerate(sorted(ranges)):
        if since > covered_until:
            gaps.append((covered_until, since))
        covered_until = max(covered_until, until) if number else until
    return gaps


def gaps_to_catch_up(
    listings: Iterable[tuple[float, float, bool]], tonight: Listed
) -> list[tuple[float, float]]:
    """Return the gaps that tonight's listing leaves, without those that were skipped."""
    ranges = [(since, until) for since, until, _ in listings]
    return gaps_between([*ranges, (tonight.since, tonight.until)])


def gaps_in(
    span: TimeRange, listed: list[tuple[float, float]], first: float
) -> tuple[tuple[datetime, datetime], ...]:
    """Return the parts of a span that were never listed, from the job's `first` listing on."""
    now, (start, end) = time.time(), span.seconds
    if all(first < since - _OVERDUE_SECONDS for since, _ in listed):  # It had other filters.
        listed = [*listed, (first, first)]
    if all(until < now - _OVERDUE_SECONDS for _, until in listed):
        listed = [*listed, (now, now)]
    inside = [(max(since, start), min(until, end)) for since, until in gaps_between(listed)]
    return tuple(
        (datetime.fromtimestamp(since, UTC), datetime.fromtimestamp(until, UTC))
        for since, until in inside
        if since < until
    )
