"""Estimates with 95% intervals, from counts of answers."""

import math
from collections.abc import Mapping
from fractions import Fraction
from statistics import NormalDist

from attrs import frozen

_Z = NormalDist().inv_cdf(0.975)
_T = (12.706205, 4.302653, 3.182446, 2.776445, 2.570582, 2.446912, 2.364624, 2.306004, 2.262157)


@frozen
class Estimate:
    """A figure and its 95% interval, which one item is too few to give a mean."""

    value: float
    low: float | None = None
    high: float | None = None


def share(count: int, total: int) -> Estimate:
    """Wilson's interval, which stays sound near 0 and 1."""
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    margin = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    low = centre - margin if count else 0.0
    return Estimate(count / total, low, centre + margin if count < total else 1.0)


def mean(counts: Mapping[float, int]) -> Estimate:
    """Student's interval. The mean is exact, so that 0.7 passes a gate set at 0.7."""
    total = sum(counts.values())
    value = float(sum(Fraction(repr(score)) * count for score, count in counts.items()) / total)
    if total < 2:
        return Estimate(value)
    spread = math.hypot(*((score - value) * math.sqrt(count) for score, count in counts.items()))
    margin = _t_quantile(total - 1) * spread / math.sqrt(total * (total - 1))
    return Estimate(value, value - margin, value + margin)


def difference(new: Estimate, old: Estimate, correlation: float) -> Estimate:
    """Combine two intervals into that of their difference (the MOVER method).

    For shares this is Newcombe's interval. For means of the same items it is the
    paired t interval, and for separate items slightly wider than Welch's.
    """
    change = new.value - old.value
    if new.low is None or new.high is None or old.low is None or old.high is None:
        return Estimate(change)

    def margin(a: float, b: float) -> float:
        return math.sqrt(max(a * a + b * b - 2 * correlation * a * b, 0))

    below = margin(new.value - new.low, old.high - old.value)
    above = margin(new.high - new.value, old.value - old.low)
    return Estimate(change, change - below, change + above)


def correlation(pairs: Mapping[tuple[float, float], int], *, corrected: bool = False) -> float:
    """Pearson's r. `corrected` is Newcombe's for 0/1 pairs; it keeps an interval open."""
    total = sum(pairs.values())
    scale = max((abs(score) for pair in pairs for score in pair), default=0)
    if not scale:
        return 0.0
    points = [(x / scale, y / scale, count) for (x, y), count in pairs.items()]
    mean_x = sum(x * count for x, _, count in points) / total
    mean_y = sum(y * count for _, y, count in points) / total
    both = sum((x - mean_x) * (y - mean_y) * count for x, y, count in points)
    spread_x = sum((x - mean_x) ** 2 * count for x, _, count in points)
    spread_y = sum((y - mean_y) ** 2 * count for _, y, count in points)
    if corrected and both > 0:
        both = max(both - 0.5, 0)
    return both / math.sqrt(spread_x * spread_y) if spread_x * spread_y else 0.0


def _t_quantile(freedom: int) -> float:
    """The 97.5th percentile: from a table, then by its series in 1/freedom, to five digits."""
    if freedom <= len(_T):
        return _T[freedom - 1]
    z = _Z
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return sum(term / float(freedom) ** power for power, term in enumerate(terms))
