"""The alarm on fleets of agents that are drawn at random. Run: python -m tests.fleets 10000 10400

A fleet has templates and topics, each pair with its own true level, for 60 nights. Half of the
fleets have an incident. A night is *plainly* bad, or mended, if someone who knew where to look
would see five standard errors. The alarm was tuned on seeds under 1,000.
"""

import math
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from datetime import date, timedelta
from itertools import product
from random import Random
from typing import NamedTuple

from qoder_decisions.bulk._analysis.alarm import find_falls
from qoder_decisions.bulk._analysis.history import Series

NIGHTS, FIRST_DAY = 60, date(2026, 1, 1)
KINDS = ["share", "mean", "come back", "rare", "two incidents", "shifting mix", "reworded"]
QUIET, BAD, GROUP, DAY, MENDED = FIGURES = (
    "red on a quiet night",
    "red on a plainly bad night",
    "then the right group",
    "then the right day, give or take one",
    "green once plainly mended",
)


class Incident(NamedTuple):
    cells: frozenset
    start: int
    end: int
    size: float


class Fleet:
    def __init__(self, seed):
        random = self.random = Random(seed)
        self.kind = KINDS[seed // 2 % len(KINDS)]
        templates, topics = (
            {str(name): random.gammavariate(3, 1) for name in range(random.randint(*sizes))}
            for sizes in [(1, 5), (2, 6)]
        )
        self.cells = list(product(templates, topics))
        self.mix = self.later_mix = [templates[a] * topics[b] for a, b in self.cells]
        self.volume = 50 * 60 ** random.random()
        self.tolerance, self.day_noise, levels = 0.05, 0.02 * random.random(), (0.55, 0.97)
        if self.kind == "rare":  # Such as a leak, at 1%. The figure is the share with none.
            self.tolerance, self.day_noise, levels = 0.01, 0.001, (0.98, 0.999)
        self.levels = {cell: random.uniform(*levels) for cell in self.cells}
        self.first_night = random.randint(1, 6) if self.kind == "reworded" else 0
        self.shift_night = random.randint(8, 40)
        if self.kind == "shifting mix":
            self._shift_the_mix(topics)
        self.incidents = [self._incident(self.cells)] if seed % 2 else []
        if self.incidents and self.kind == "two incidents":
            second = self._incident(self.cells)
            self.incidents += [] if second.cells & self.incidents[0].cells else [second]

    def _shift_the_mix(self, topics):
        """One topic grows, but not so much that any group's true figure falls by the tolerance."""
        topic, factor = self.random.choice(sorted(topics)), 4.0
        while factor == 4 or self._largest_fall_from_the_mix() > self.tolerance:
            factor = 1 + (factor - 1) * 0.8
            pairs = zip(self.cells, self.mix, strict=True)
            self.later_mix = [
                weight * (factor if cell[1] == topic else 1) for cell, weight in pairs
            ]

    def _largest_fall_from_the_mix(self):
        def level(mix, template):
            pairs = zip(self.cells, mix, strict=True)
            weights = {cell: weight for cell, weight in pairs if template in (None, cell[0])}
            return sum(self.levels[c] * w for c, w in weights.items()) / sum(weights.values())

        templates = {None, *(cell[0] for cell in self.cells)}
        return max(level(self.mix, one) - level(self.later_mix, one) for one in templates)

    def _incident(self, cells):
        random = self.random
        where, start = random.choice(cells), random.randint(8, 24) + self.first_night
        places = random.choices([(0, 1), (0,), (1,), ()], [8, 5, 5, 2])[0]
        hit = frozenset(cell for cell in cells if all(cell[n] == where[n] for n in places))
        size = random.uniform(0.05, 0.2) if self.kind == "rare" else random.uniform(0.15, 0.5)
        return Incident(hit, start, start + random.randint(3, 39), size)

    def nights(self):
        """Yield each night's number, with the series so far."""
        random, series, sessions = self.random, Series(("template", "topic")), []
        for night in range(self.first_night, NIGHTS):
            noise, day = random.gauss(0, self.day_noise), FIRST_DAY + timedelta(night)
            levels = {cell: level + noise for cell, level in self.levels.items()}
            for incident in self.incidents:
                for cell in incident.cells if incident.start <= night < incident.end else ():
                    levels[cell] -= incident.size
            size = round(self.volume * (0.4 if night % 7 < 2 else 1))
            back = 0.7 if self.kind == "come back" else 0
            sessions = [one for one in sessions if back and random.random() < back][:size]
            mix = self.later_mix if night >= self.shift_night else self.mix
            for cell in random.choices(self.cells, mix, k=size - len(sessions)):
                sessions.append((cell, random.random(), []))  # Its luck stays with it.
            for cell, luck, answers in sessions:
                answers.append(float(luck < levels[cell]))
                if self.kind == "mean":  # It has three levels.
                    answers[-1] = (answers[-1] + (random.random() < levels[cell])) / 2
                series.counts[cell][day, answers[-1]] += 1
                if len(answers) == 2:
                    series.clusters[cell].append(answers)
            yield night, series

    def is_plain(self, incident, series, *stretches):
        sizes = Counter({day: size for day, size, *_ in series.days(incident.cells)})
        counts = [sum(sizes[FIRST_DAY + timedelta(n)] for n in one) for one in stretches]
        spread = 0.3 if self.kind == "rare" else 0.5
        spread *= math.sqrt(series.design_effect(incident.cells))
        error = spread * math.sqrt(sum(1 / max(count, 1) for count in counts))
        return (incident.size - self.tolerance) / error >= 5


def watch(seed, every=1):
    """Return how often each of the `FIGURES` held and did not, on every so many nights."""
    fleet, counts = Fleet(seed), Counter()
    for night, series in fleet.nights():
        if night <= fleet.first_night or night % every:
            continue
        falls = list(find_falls(series, fleet.tolerance))
        begun = [one for one in fleet.incidents if one.start <= night]
        mended = []
        for one in begun:
            before, during = range(one.start), range(one.start, one.end)
            if night < one.end and fleet.is_plain(one, series, before, during):
                counts[BAD, bool(falls)] += 1
                if falls:
                    named = falls[: len(begun)]
                    best = max(
                        named, key=lambda f: len(f.cells & one.cells) - len(f.cells ^ one.cells)
                    )
                    counts[GROUP, best.cells == one.cells] += 1
                    counts[DAY, abs((best.day - FIRST_DAY).days - one.start) <= 1] += 1
            after = range(one.end, night + 1)
            mended.append(night >= one.end and fleet.is_plain(one, series, during, after))
        if not begun:
            counts[QUIET, bool(falls)] += 1
        elif all(mended):
            counts[MENDED, not falls] += 1
    return fleet.kind, counts


def shares(counts):
    totals = {name: counts[name, True] + counts[name, False] for name in FIGURES}
    return {name: counts[name, True] / total for name, total in totals.items() if total}


def check(counts):
    found = shares(counts)
    assert found[QUIET] <= 0.01, QUIET
    assert found[BAD] >= 0.95, BAD
    assert min(found[GROUP], found[DAY], found[MENDED]) >= 0.9, found


def smallest_fall_seen(volume, bad_nights, share_of_fleet):
    """The fall from 80% that is found nine times in ten, after 28 good nights, in 12 cells."""
    random, cells = Random(volume), list(product("abc", "abcd"))
    hit = cells[: round(len(cells) * share_of_fleet)]
    for points in range(6, 81):
        found = 0
        for trial in range(100):
            series = Series(("template", "topic"))
            for night in range(28 + bad_nights):
                for cell, size in Counter(random.choices(cells, k=volume)).items():
                    level = 0.8 - points / 100 * (night >= 28 and cell in hit)
                    good = sum(random.random() < level for _ in range(size))
                    day = FIRST_DAY + timedelta(night)
                    series.counts[cell].update({(day, 1): good, (day, 0): size - good})
            found += any(find_falls(series, 0.05))
            if trial - found >= 10:
                break
        if found >= 90:
            return points
    return None


if __name__ == "__main__":
    by_kind = defaultdict(Counter)
    with ProcessPoolExecutor() as pool:
        for kind, counts in pool.map(watch, range(*map(int, sys.argv[1:]))):
            by_kind[kind] += counts
            by_kind["all"] += counts
        for kind, counts in sorted(by_kind.items()):
            print(f"{kind}:", "; ".join(f"{name} {x:.2%}" for name, x in shares(counts).items()))
        cases = list(product([50, 500], [1, 7], [1, 1 / 12]))
        for case, points in zip(
            cases, pool.map(smallest_fall_seen, *zip(*cases, strict=True)), strict=True
        ):
            print("{} a night, {} bad nights, {:.0%} of them hit:".format(*case), points, "points")
    check(by_kind["all"])
