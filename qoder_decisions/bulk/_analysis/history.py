"""A summary's answers, day by day and group by group."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import date
from functools import partial
from itertools import combinations, product
from typing import Any, NamedTuple

from attrs import define, field

from ..._questions import Value
from .._store.snapshot import Version
from . import stats

CAUSES = ("template_version", "model")
"""The columns of a Session whose change may explain a drop."""


Cell = tuple[str, ...]
"""The smallest kind of group: one value for each name that the summary is split by."""


# It counts twice as fast as a Counter.
_new_counts: Callable[[], defaultdict[Any, int]] = partial(defaultdict, int)


class Day(NamedTuple):
    """Some answers of one day, as numbers from 0 to 1: how many, their sum, and their squares'."""

    day: date
    size: int
    total: float
    squares: float


@define
class History:
    """Counts of answers.

    Attributes:
        names: What the cells are split by.
        by: What the summary is split by, which may also be a day or a week.
        columns: Those of them that are extra columns.
        questions: The questions among them, as the job spells them.
        unfinished_from: The first day that is not covered to its end.
        departed: How many of its rows have since changed or left the input.
        reworded: The day on which a question got its current wording, if it has had another.
    """

    names: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    questions: tuple[str, ...] = ()
    unfinished_from: date = date.max
    departed: int = 0
    reworded: dict[str, date] = field(factory=dict)
    _answers: defaultdict[tuple[str, Cell, date, Value], int] = field(factory=_new_counts)
    _statuses: defaultdict[tuple[date, str], int] = field(factory=_new_counts)
    _causes: defaultdict[tuple[Any, ...], int] = field(factory=_new_counts)
    _returning: dict[Cell, dict[str, list[Mapping[str, Value]]]] = field(factory=dict)

    @property
    def is_by_time(self) -> bool:
        """Whether the summary is split by day or by week."""
        return self.by != self.names

    def add(self, version: Version, cell: Cell) -> None:
        result, answers = version.result, version.result.answers
        if version.former_answers:  # Each earlier wording counts as a question of its own.
            former = version.former_answers.items()
            answers = {**answers, **{"\n".join(wording): answer for wording, answer in former}}
        if version.time is None:
            if result.status != "completed":  # It was never tried, so it is missing today.
                self._statuses[date.today(), result.status] += 1
            return
        day = date.fromtimestamp(version.time)
        self._statuses[day, result.status] += 1
        if not answers:
            return
        for name, answer in answers.items():
            self._answers[name, cell, day, answer] += 1
        if result.session_id:
            template_version, model = map(result.columns.get, CAUSES)
            self._causes[cell, day, str(template_version or ""), str(model or "")] += 1
        elif result.answers and not version.is_current:
            self.departed += 1
        if version.may_repeat:
            self._returning.setdefault(cell, {}).setdefault(result.id, []).append(answers)

    def given_answers(self) -> set[Value]:
        """Return every answer that was given, to any wording."""
        return {answer for *_, answer in self._answers}

    def newest_statuses(self) -> Counter[str]:
        """Count the items by status, on the last two days that have any. A night has two dates."""
        last_days = sorted({day for day, _ in self._statuses})[-2:]
        counts = Counter[str]()
        for (day, status), count in self._statuses.items():
            if day in last_days:
                counts[status] += count
        return counts

    def former_wordings(self, question: str) -> list[str]:
        """Return the names of a question's earlier wordings for `series`, the oldest first."""
        prefix = f"{question}\n"
        days = {(day, name) for name, _, day, _ in self._answers if name.startswith(prefix)}
        last_days = {name: day for day, name in sorted(days)}
        return sorted(last_days, key=last_days.__getitem__)

    def series(self, wordings: Collection[str], worth: Mapping[Value, float]) -> "Series":
        """Return the answers to some wordings, each turned into the number that it is worth."""
        series = Series(self.names)
        for (name, cell, day, answer), count in self._answers.items():
            if name in wordings:
                series.counts[cell][day, worth.get(answer, 0)] += count
        for (cell, items), name in product(self._returning.items(), wordings):
            series.clusters[cell] += stats.clusters_of(items.values(), name, worth)
        return series

    def changes_on(self, first_day: date, cells: Collection[Cell]) -> dict[str, str]:
        """Return the `CAUSES` of which a new value has taken over in some cells, from a day on."""
        changes = {}
        for place, name in enumerate(CAUSES):
            before, after = Counter[str](), Counter[str]()
            for (cell, day, *values), count in self._causes.items():
                if cell in cells:
                    (before if day < first_day else after)[values[place]] += count
            for value, count in after.items():
                if value and count / after.total() - before[value] / (before.total() or 1) > 1 / 2:
                    changes[name] = value
        return changes


class Series:
    """The history of one figure.

    Attributes:
        counts: For each cell, how many answers each day has of each worth.
        clusters: For each cell, the answers of each item that has several.
    """

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names
        self.counts: defaultdict[Cell, Counter[tuple[date, float]]] = defaultdict(Counter)
        self.clusters: defaultdict[Cell, list[list[float]]] = defaultdict(list)

    def groups(self) -> Iterator[tuple[dict[str, str], frozenset[Cell]]]:
        """Yield all items, each value of each name, and their crosses. None comes twice."""
        seen = set()
        for size in range(len(self._names) + 1):
            for places in combinations(range(len(self._names)), size):
                groups = defaultdict(list)
                for cell in sorted(self.counts):
                    groups[tuple((self._names[n], cell[n]) for n in places)].append(cell)
                for values, cells in groups.items():
                    if frozenset(cells) not in seen:
                        seen.add(frozenset(cells))
                        yield dict(values), frozenset(cells)

    def days(self, cells: Collection[Cell]) -> list[Day]:
        """Return the days on which some cells have answers, the earliest first."""
        sums: defaultdict[date, list[Any]] = defaultdict(lambda: [0, 0.0, 0.0])
        for cell in cells:
            for (day, worth), count in self.counts[cell].items():
                of_day = sums[day]
                of_day[0] += count
                of_day[1] += count * worth
                of_day[2] += count * worth * worth
        return [Day(day, *of_day) for day, of_day in sorted(sums.items())]

    def design_effect(self, cells: Collection[Cell]) -> float:
        clusters = [cluster for cell in cells for cluster in self.clusters[cell]]
        counts = [(worth, n) for cell in cells for (_, worth), n in self.counts[cell].items()]
        return stats.design_effect(counts, clusters)
