"""Spans of time."""

import math
import time
from datetime import UTC, date, datetime, timedelta, tzinfo

from attrs import frozen

from ..._errors import invalid


@frozen
class Span:
    """A span of time, which holds its start and not its end. Either may be left open."""

    since: datetime | None = None
    until: datetime | None = None

    @classmethod
    def of(cls, since: date | None, until: date | None) -> "Span":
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

    def before(self, against: timedelta) -> "Span":
        """The span of this length that ends where this one starts."""
        if not isinstance(against, timedelta) or against <= timedelta(0):
            problem = "must be a length of time above zero, such as timedelta(days=7)"
            raise invalid("against", problem)
        if self.since is None:
            raise invalid("against", "needs since (--since), which is where the baseline ends")
        try:
            return Span(self.since - against, self.since)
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
