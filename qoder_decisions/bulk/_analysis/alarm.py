"""Finding the day and the group in which a figure fell, and has not recovered.

Every day is tried as the first bad one. The days from it on are compared with those before it.
All figures here run from 0 to 1, and lower is worse.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, timedelta
from itertools import accumulate
from statistics import NormalDist
from typing import NamedTuple

from .history import Cell, Day, Series

_FALSE_ALARM = 0.01  # The chance that one night's report is red for nothing, over all groups.
_TESTS_PER_GROUP = 5  # A group's days overlap so much that they count as about so many tests.
_EARLIER_DAYS = (7, 28, math.inf)  # The stretches that the bad days are compared with.
_RECOVERY_Z = 2.5
_ACTIVE_DAYS = timedelta(days=7)  # A group with no item in these last days is skipped.
_MOST_FALLS = 3
_TINY = 1e-9


class Fall(NamedTuple):
    """A fall in some cells. `z` is how many standard errors it lies beyond the tolerance."""

    z: float
    day: date
    before: float
    after: float
    group: Mapping[str, str] = {}
    cells: frozenset[Cell] = frozenset()


def find_falls(series: Series, tolerance: float) -> Iterator[Fall]:
    """Yield the fall that stands out most, and then any among the cells that it leaves."""
    groups = list(series.groups())
    threshold = -NormalDist().inv_cdf(_FALSE_ALARM / len(groups) / _TESTS_PER_GROUP)
    last_day = max(day for counts in series.counts.values() for day, _ in counts)

    def fall_in(group: Mapping[str, str], cells: frozenset[Cell]) -> Fall | None:
        days = series.days(cells)
        if not days or days[-1].day <= last_day - _ACTIVE_DAYS:
            return None
        fall = _open_fall(days, series.design_effect(cells), tolerance, threshold)
        return fall and fall._replace(group=group, cells=cells)

    falls = [fall for group, cells in groups if (fall := fall_in(group, cells))]
    for _ in range(_MOST_FALLS):
        if not falls:
            return
        yield (worst := max(falls, key=lambda fall: fall.z))
        again = (fall_in(fall.group, fall.cells - worst.cells) for fall in falls)
        falls = [fall for fall in again if fall]


def find_falls_before_rewording(
    series_of: Callable[[list[str]], Series], wording: str, later: list[str], tolerance: float
) -> list[Fall]:
    """Return the falls of an earlier wording that no `later` one has settled.

    A later wording settles a fall if it reaches back far enough to show it, or if it shows a
    recovery. Two wordings are seen together only for that, since a wording may move the figure.
    """
    former = series_of([wording])
    falls = list(find_falls(former, tolerance))
    for other in later if falls else ():
        together = find_falls(series_of([wording, other]), tolerance)
        not_recovered = {cell for fall in together for cell in fall.cells}
        newer = series_of([other])
        falls = [
            fall
            for fall in falls
            if fall.cells & not_recovered
            and _answers_before(fall, newer) < _answers_before(fall, former) / 2
        ]
    return falls


def _answers_before(fall: Fall, series: Series) -> int:
    """Count the answers of the last week of days before a fall."""
    sizes = [day.size for day in series.days(fall.cells) if day.day < fall.day]
    return sum(sizes[-7:])


def is_from_the_mix(fall: Fall, series: Series) -> bool:
    """Tell whether most of a fall comes from more items in cells that were always lower."""
    size, expected = 0, 0.0
    for cell in fall.cells:
        days = series.days([cell])
        before = [day for day in days if day.day < fall.day]
        after = sum(day.size for day in days[len(before) :])
        level = _Sums(before).between(0, len(before)).mean if before else fall.before
        size, expected = size + after, expected + after * level
    return len(fall.cells) > 1 and expected / size < (fall.before + fall.after) / 2


class _Stretch(NamedTuple):
    """The answers of some days in a row."""

    size: float
    total: float
    squares: float

    @property
    def mean(self) -> float:
        return self.total / self.size


class _Sums:
    """Gives any stretch of some days at once. Answers count as so many independent ones."""

    def __init__(self, days: Sequence[Day], design_effect: float = 1) -> None:
        self._sizes = [0, *accumulate(day.size / design_effect for day in days)]
        self._totals = [0, *accumulate(day.total / design_effect for day in days)]
        self._squares = [0, *accumulate(day.squares / design_effect for day in days)]

    def between(self, start: int, end: int) -> _Stretch:
        return _Stretch(
            self._sizes[end] - self._sizes[start],
            self._totals[end] - self._totals[start],
            self._squares[end] - self._squares[start],
        )


def _open_fall(days: list[Day], effect: float, tolerance: float, threshold: float) -> Fall | None:
    while len(days) > 1:
        sums, end = _Sums(days, effect), len(days)
        z, first, before = max(_falls(sums, end, tolerance))
        if z < threshold:
            return None
        back = _recovery(sums, first, end)
        if back is None:
            return Fall(z, days[first].day, before.mean, sums.between(first, end).mean)
        days = days[:first] + days[back:]  # That one is over. Look again without it.
    return None


def _falls(sums: _Sums, end: int, tolerance: float) -> Iterator[tuple[float, int, _Stretch]]:
    for first in range(1, end):
        after = sums.between(first, end)
        for start in {int(max(first - length, 0)) for length in _EARLIER_DAYS}:
            before = sums.between(start, first)
            yield _z_of_fall(before, after, tolerance), first, before


def _recovery(sums: _Sums, first: int, end: int) -> int | None:
    """Return the day from which the figure has clearly come more than half of the way back."""
    rises = [
        (_z_of_fall(sums.between(back, end), sums.between(first, back), 0), back)
        for back in range(first + 1, end)
    ]
    z, back = max(rises, default=(0, end))
    if z < _RECOVERY_Z:
        return None
    half_way = (sums.between(0, first).mean + sums.between(first, back).mean) / 2
    return back if sums.between(back, end).mean >= half_way else None


def _z_of_fall(high: _Stretch, low: _Stretch, tolerance: float) -> float:
    """Return by how many standard errors one stretch lies more than `tolerance` above another."""
    rarity = 1 / high.size + 1 / low.size
    excess = high.total / high.size - low.total / low.size - tolerance - rarity / 2
    if excess <= 0:
        return excess
    size = high.size + low.size + 2  # It is padded, as in `stats`.
    mean = (high.total + low.total + 1) / size
    variance = (high.squares + low.squares + 1) / size - mean**2
    # For a rare answer, the bell curve would take two or three items for a proof.
    # The likelihood ratio does not.
    expected = min(max(mean + tolerance * low.size / size, tolerance + _TINY), 1 - _TINY / 2)
    deviance = _deviance(high, expected) + _deviance(low, expected - tolerance)
    by_likelihood = math.sqrt(deviance * mean * (1 - mean) / variance)
    return min(excess / math.sqrt(variance * rarity), by_likelihood)


def _deviance(stretch: _Stretch, expected: float) -> float:
    seen = min(max(stretch.mean, _TINY), 1 - _TINY)
    good = seen * math.log(seen / expected)
    bad = (1 - seen) * math.log((1 - seen) / max(1 - expected, _TINY))
    return max(2 * stretch.size * (good + bad), 0)
