"""The ranges of time for which a job has listed Sessions, and the gaps between them."""

import json
import math
import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from .span import Span

_OVERDUE_SECONDS = 36 * 3600  # By then, a nightly run has been missed.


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


def gaps_in(span: Span, listed: list[tuple[float, float]]) -> tuple[tuple[datetime, datetime], ...]:
    """Return the parts of a span that were never listed, from the first listing on."""
    now, (start, end) = time.time(), span.seconds
    if all(until < now - _OVERDUE_SECONDS for _, until in listed):
        listed = [*listed, (now, now)]
    inside = [(max(since, start), min(until, end)) for since, until in gaps_between(listed)]
    return tuple(
        (datetime.fromtimestamp(since, UTC), datetime.fromtimestamp(until, UTC))
        for since, until in inside
        if since < until
    )
