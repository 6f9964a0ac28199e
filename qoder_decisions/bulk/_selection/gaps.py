"""The ranges of time for which a job has listed Sessions, and the gaps between them."""

import json
import math
import time
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple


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
