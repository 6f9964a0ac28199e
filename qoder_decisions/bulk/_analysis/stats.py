"""Estimates with 95% intervals, from counts of answers.

A mean's interval is *padded*: it is worked out as if there were one more item at each end
of the scale. Without that, ten equal scores would give an interval of no width. Padding
moves only the interval, never the value.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from statistics import NormalDist
from typing import Any, NamedTuple, TypeVar

from attrs import frozen

T = TypeVar("T")

Counts = Mapping[float, int]
"""How many items have each score."""

_Z = NormalDist().inv_cdf(0.975)
_T = (12.706205, 4.302653, 3.182446, 2.776445, 2.570582, 2.446912, 2.364624, 2.306004, 2.262157)


@frozen(slots=False)
class Estimate:
    """A figure and its 95% interval.

    Attributes:
        value: The figure.
        low: The lower end of the interval.
        high: The upper end.
    """

    value: float
    low: float
    high: float

    def __setstate__(self, state: dict[str, float | None]) -> None:
        """A pickle may hold the mean of one item with no interval."""
        for name, no_end in ("value", math.nan), ("low", -math.inf), ("high", math.inf):
            object.__setattr__(self, name, no_end if state[name] is None else state[name])


class Scale:
    """The scores that a question offers.

    Spreads are worked out on a scale of 0 to 1, where squares cannot overflow.
    """

    def __init__(self, scores: Iterable[Any]) -> None:
        self._scores = sorted(set(map(float, scores)))
        self.low, self.high = self._scores[0], self._scores[-1]
        self.width = self.high - self.low

    def position(self, score: float) -> float:
        """Where a score lies, from 0 to 1."""
        return (score - self.low) / (self.width or 1)

    def positions(self, counts: Counts) -> Counts:
        return {self.position(score): count for score, count in counts.items()}

    def smallest_step(self) -> float:
        steps = pairwise(map(self.position, self._scores))
        return min((upper - lower for lower, upper in steps), default=1)


ZERO_TO_ONE = Scale([0, 1])
"""The scale of a share."""


def worth_of(answers: Collection[Any], wanted: object = None) -> dict[Any, float]:
    """Return what each answer adds to the share of the `wanted` one, or with None to the mean."""
    if wanted is not None:
        return {answer: float(answer == wanted) for answer in answers}
    scale = Scale(answers)
    return {answer: scale.position(answer) for answer in answers}


def design_effect(counts: Sequence[tuple[float, int]], clusters: Sequence[list[float]]) -> float:
    """Return how many answers are worth one independent answer.

    Args:
        counts: All the answers, each with how often it was given.
        clusters: Those of them that belong together, such as one Session's on several days.
    """
    if not clusters:
        return 1
    total = sum(count for _, count in counts)
    centre = sum(value * count for value, count in counts) / total
    squares = sum((value - centre) ** 2 * count for value, count in counts)
    most = 1 + sum(len(cluster) * (len(cluster) - 1) for cluster in clusters) / total
    # It is padded with one cluster of equal answers. So if all are alike, the clusters count.
    squares += most / 4
    extra = most * (most - 1) / 4
    for cluster in clusters:
        distances = [value - centre for value in cluster]
        # A large cluster draws the centre toward itself, which hides a part of its distance.
        hidden = min(len(cluster) / total, 1 / 2)
        extra += (sum(distances) / (1 - hidden)) ** 2 - sum(one**2 for one in distances)
    # With few clusters the estimate is itself uncertain, as in Student's interval.
    margin = (_t_quantile(max(round(total / most) - 1, 1)) / _Z) ** 2
    return min(max((1 + extra / squares) * margin, 1), most)


def clusters_of(
    items: Iterable[list[Mapping[str, Any]]], question: str, worth: Mapping[Any, float]
) -> list[list[float]]:
    """Return what one question's answers are worth, for each item that has several results."""
    repeated = (results for results in items if len(results) > 1)
    return [[worth.get(one[question], 0) for one in ones if question in one] for ones in repeated]


def among_many(estimate: Estimate, tests: int, width: float = 1) -> Estimate:
    """Widen a change's interval so that it holds for so many at once, by Bonferroni's rule."""
    if tests == 1:
        return estimate
    centre = (estimate.low + estimate.high) / 2
    margin = (estimate.high - centre) * NormalDist().inv_cdf(1 - 0.025 / tests) / _Z
    return _estimate(estimate.value, centre - margin, centre + margin, within=(-width, width))


def share(count: float, total: float, effect: float = 1) -> Estimate:
    """Wilson's interval, which stays sound near 0 and 1. `effect` is the design effect."""
    value, count, total = count / total, count / effect, total / effect
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    margin = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    return _estimate(value, centre - margin, centre + margin, within=(0.0, 1.0))


def mean(counts: Counts, scale: Scale, effect: float = 1) -> Estimate:
    """Student's interval, on the padded scores."""
    padded = _pad(scale.positions(counts), effect=effect)
    low = scale.low + scale.width * (padded.centre - padded.margin)
    high = scale.low + scale.width * (padded.centre + padded.margin)
    return _estimate(float(_exact_mean(counts)), low, high, within=(scale.low, scale.high))


def mean_change(
    old: Counts,
    new: Counts,
    pairs: Mapping[tuple[float, float], int],
    scale: Scale,
    effects: tuple[float, float] = (1, 1),
) -> Estimate:
    """The new mean minus the old. `pairs` has the old and new scores of the shared items."""
    before = _pad(scale.positions(old), effect=effects[0])
    after = _pad(scale.positions(new), effect=effects[1])
    correlation = 0.0
    if pairs:
        overlap = (sum(pairs.values()) / max(effects) + 2) / math.sqrt(before.size * after.size)
        correlation = overlap * _padded_correlation(pairs, scale)
    centre = after.centre - before.centre
    shared = 2 * correlation * before.margin * after.margin
    margin = math.sqrt(max(before.margin**2 + after.margin**2 - shared, 0))
    low, high = scale.width * (centre - margin), scale.width * (centre + margin)
    value = float(_exact_mean(new) - _exact_mean(old))
    return _estimate(value, low, high, within=(-scale.width, scale.width))


def share_change(
    answer: T,
    old: Counter[T],
    new: Counter[T],
    pairs: Counter[tuple[T, T]],
    effects: tuple[float, float] = (1, 1),
) -> Estimate:
    """The new share of an answer minus the old, as a change in a mean of 0s and 1s.

    Newcombe's interval is a little narrower, but it often finds a false change when
    a few items are compared with many, and the answer is rare.
    """
    hits: Counter[tuple[float, float]] = Counter()
    for (before, after), count in pairs.items():
        hits[float(before == answer), float(after == answer)] += count
    old_hits = {1.0: old[answer], 0.0: old.total() - old[answer]}
    new_hits = {1.0: new[answer], 0.0: new.total() - new[answer]}
    return mean_change(old_hits, new_hits, hits, ZERO_TO_ONE, effects)


class Stratum(NamedTuple):
    """The `size` items to which the judge gave one `score`, and the `labels` of some of them."""

    score: float
    size: int
    labels: Counts


def corrected_mean(strata: list[Stratum], scale: Scale) -> Estimate:
    """The mean that labels on every item would give, from labels on a random few.

    Each stratum's labels stand for the whole stratum. A share is the mean of 0s and 1s.
    """
    total = sum(stratum.size for stratum in strata)
    # A stratum with no label takes the judge's word.
    means = [_exact_mean(stratum.labels or {stratum.score: 1}) for stratum in strata]
    value = float(sum(s.size * average for s, average in zip(strata, means, strict=True)) / total)

    squares_below = squares_above = unknown_below = unknown_above = 0.0
    for stratum, average in zip(strata, means, strict=True):
        weight, position = stratum.size / total, scale.position(float(average))
        # The strata's sizes are a matter of chance too.
        from_size = _Z**2 * weight * (position - scale.position(value)) ** 2 / total
        squares_below += from_size
        squares_above += from_size
        if stratum.labels:
            low, high = _stratum_limits(scale.positions(stratum.labels), position)
            squares_below += (weight * (position - low)) ** 2
            squares_above += (weight * (high - position)) ** 2
        else:  # Its items could be anything.
            unknown_below += weight * position
            unknown_above += weight * (1 - position)

    low = value - scale.width * (math.sqrt(squares_below) + unknown_below)
    high = value + scale.width * (math.sqrt(squares_above) + unknown_above)
    return _estimate(value, low, high, within=(scale.low, scale.high))


def kappa(pairs: Counter[tuple[T, T]]) -> float | None:
    """Cohen's kappa. There is none if both sides always give one and the same answer."""
    first, second = sides(pairs)
    total = pairs.total()
    agreed = sum(pairs[answer, answer] for answer in first)
    by_chance = sum(first[answer] * second[answer] for answer in first)
    if by_chance == total**2:
        return None
    return (agreed * total - by_chance) / (total**2 - by_chance)


class _Padded(NamedTuple):
    """Padded values: how many, their mean, and their sum of squares about that mean."""

    size: float
    centre: float
    squares: float

    @property
    def margin(self) -> float:
        """Half the width of Student's interval."""
        freedom = self.size - 1
        return _t_quantile(round(freedom)) * math.sqrt(self.squares / (freedom * self.size))


def _pad(counts: Counts, low: float = 0, high: float = 1, effect: float = 1) -> _Padded:
    values = [(value, count / effect) for value, count in counts.items()] + [(low, 1), (high, 1)]
    size = sum(count for _, count in values)
    centre = sum(value * count for value, count in values) / size
    return _Padded(size, centre, sum((value - centre) ** 2 * count for value, count in values))


def _stratum_limits(labels: Counts, average: float) -> tuple[float, float]:
    padded = _pad(labels)
    margin = _Z * math.sqrt(padded.squares) / (padded.size - 1)
    limits = _estimate(average, padded.centre - margin, padded.centre + margin, within=(0, 1))
    return limits.low, limits.high


def _padded_correlation(pairs: Mapping[tuple[float, float], int], scale: Scale) -> float:
    moves: Counter[float] = Counter()
    for (before, after), count in pairs.items():
        moves[scale.position(after) - scale.position(before)] += count
    # Padding at the scale's full width would hide nearly every real change.
    largest = max(scale.smallest_step(), *map(abs, moves))
    moved = _pad(moves, -largest, largest).squares
    old, new = (_pad(scale.positions(side)).squares for side in sides(pairs))
    return (old + new - moved) / (2 * math.sqrt(old * new))


def sides(pairs: Mapping[tuple[T, T], int]) -> tuple[Counter[T], Counter[T]]:
    """The counts of the first and of the second values of some pairs."""
    firsts: Counter[T] = Counter()
    seconds: Counter[T] = Counter()
    for (first, second), count in pairs.items():
        firsts[first] += count
        seconds[second] += count
    return firsts, seconds


def _exact_mean(counts: Counts) -> Fraction:
    """Scores count as the decimals that they were written as, so 0.7 passes a rule of 0.7."""
    total = sum(Fraction(repr(score)) * count for score, count in counts.items())
    return Fraction(total, sum(counts.values()))


def _estimate(value: float, low: float, high: float, within: tuple[float, float]) -> Estimate:
    """Stretch an interval to hold its value, and cut it to what is possible."""
    return Estimate(value, max(min(low, value), within[0]), min(max(high, value), within[1]))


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
