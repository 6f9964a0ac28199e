"""Which group an item is in."""

from datetime import date, timedelta

from ..._errors import invalid
from ..._questions import as_double
from .._answers import answer_names
from .._columns import as_text, normalize_name
from .._selection.conditions import ExtraColumn, question_named
from .._store.snapshot import Snapshot, Version

DAY, WEEK = "day", "week"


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
