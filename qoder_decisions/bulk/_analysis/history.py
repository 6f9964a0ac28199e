"""Which group an item is in, and a summary's answers day by day and group by group."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import date, timedelta
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

from attrs import define, field

from ..._errors import invalid
from ..._questions import Value, as_double
from .._answers import answer_names
from .._columns import as_text, normalize_name
from .._selection.conditions import ExtraColumn, question_named
from .._store.snapshot import Snapshot, Version
from . import stats

DAY, WEEK = "day", "week"

CAUSES = ("template_version", "model")
"""The columns of a Session whose change may explain a drop."""


class Split:
    """One name of `by`: a day, a week or a question. An extra column of that name wins.

    Attributes:
        column: The column of that name. It notes whether any item has had it.
        is_time: Whether the items are split by day or by week.
    """

    def __init__(self, name: str, view: Snapshot, *, is_column: bool = False) -> None:
        self.column = ExtraColumn(name)
        self._view, self._unit = view, normalize_name(name)
        self.is_time = not is_column and self._unit in (DAY, WEEK)
        self._question = None if is_column else question_named(name, view)
        self._answers = answer_names(view.questions[self._question]) if self._question else {}

    @property
    def is_mistaken(self) -> bool:
        """Whether a column has turned up, after its name was taken for something else."""
        return self.column.was_found and (self.is_time or self._question is not None)

    def label_of(self, version: Version) -> str:
        """It is "" for an item that has no such value. A week goes by the date of its Monday."""
        cell = self.column.value_in(version.result)
        if self._question:
            return self._answers.get(as_double(version.result.answers.get(self._question)), "")
        if not self.is_time:
            return _group_of(cell)
        if version.time is None:
            return ""
        day = date.fromtimestamp(version.time)
        if self._unit == WEEK:
            day -= timedelta(days=day.weekday())
        return day.isoformat()

    def last_day_of(self, label: str) -> date | None:
        if not (self.is_time and label):
            return None
        return date.fromisoformat(label) + timedelta(days=6 * (self._unit == WEEK))

    def check(self) -> None:
        """Raise if the name means nothing in the job."""
        if not (self.is_time or self._question) and self.column.is_unknown_in(self._view):
            others = ", ".join([DAY, WEEK, *self._view.questions])
            raise invalid("by", f"{self.column.not_found()}. It may also be: {others}")


def _group_of(cell: object) -> str:
    """Equal numbers are one group, and so are lists with the same members."""
    return as_text(_in_one_spelling(cell)).strip()


def _in_one_spelling(cell: object) -> object:
    if isinstance(cell, list):
        return sorted(map(_in_one_spelling, cell), key=as_text)
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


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
        unfinished_from: The first day that is not covered to its end.
        reworded: The day on which a question got its current wording, if it has had another.
    """

    names: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    unfinished_from: date = date.max
    reworded: dict[str, date] = field(factory=dict)
    _answers: defaultdict[tuple[str, Cell, date, Value], int] = field(factory=_new_counts)
    _causes: defaultdict[tuple[Any, ...], int] = field(factory=_new_counts)
    _returning: dict[Cell, dict[str, list[Mapping[str, Value]]]] = field(factory=dict)

    def add(self, version: Version, cell: Cell) -> None:
        result = version.result
        if version.time is None or not result.answers:
            return
        day = date.fromtimestamp(version.time)
        for name, answer in result.answers.items():
            self._answers[name, cell, day, answer] += 1
        if result.session_id:
            template_version, model = map(result.columns.get, CAUSES)
            self._causes[cell, day, str(template_version or ""), str(model or "")] += 1
        if version.may_repeat:
            self._returning.setdefault(cell, {}).setdefault(result.id, []).append(result.answers)

    def series(self, question: str, worth: Mapping[Value, float]) -> "Series":
        """Return one question's answers, with each turned into the number that it is worth."""
        series = Series(self.names)
        for (name, cell, day, answer), count in self._answers.items():
            if name == question:
                series.counts[cell][day, worth.get(answer, 0)] += count
        for cell, items in self._returning.items():
            series.clusters[cell] = stats.clusters_of(items.values(), question, worth)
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
