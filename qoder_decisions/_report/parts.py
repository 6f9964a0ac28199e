"""The parts of a laid-out report, which each of its forms knows how to draw."""

from collections.abc import Sequence
from typing import Literal

from attrs import frozen

from ..bulk import Estimate
from ..bulk._analysis.stats import ZERO_TO_ONE, Scale, ends

_BAR_WIDTH = 16


@frozen
class Bar:
    """A length and its interval, each from 0 to 1."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, estimate: Estimate, scale: Scale = ZERO_TO_ONE) -> "Bar":
        return cls(*map(scale.position, (estimate.value, *ends(estimate))))

    def as_text(self, encoding: str) -> str:
        full, empty = "#", "."
        if can_encode("█░", encoding):
            full, empty = "█", "░"
        return (full * round(self.value * _BAR_WIDTH)).ljust(_BAR_WIDTH, empty)


Cell = str | Bar


@frozen
class Column:
    """A column's heading and what it holds. A `figure` is the number that a row is about."""

    name: str
    kind: Literal["text", "id", "bar", "figure", "count", "range"] = "text"

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("figure", "count")


BAR = Column("", "bar")
INTERVAL = Column("Interval", "range")
RECORDS = Column("Session", "id"), Column("Decision", "id")


@frozen
class Point:
    """One day of a trend. `across` is its place from 0 to 1, and `text` says it in words."""

    across: float
    bar: Bar
    text: str


@frozen
class Trend:
    """A figure from day to day. The marks on its axes go upward, and from left to right."""

    label: str
    points: Sequence[Point]
    value_marks: Sequence[str]
    day_marks: Sequence[str]


@frozen
class Table:
    """Rows under a title and some notes. Only the HTML page draws a `trend`.

    On a narrow page each row becomes a few lines, unless the table `is_grid`.
    """

    title: str
    columns: Sequence[Column] = ()
    rows: Sequence[Sequence[Cell]] = ()
    notes: Sequence[str] = ()
    trend: Trend | None = None
    is_grid: bool = False


@frozen
class Figure:
    """A headline: what is measured, its value, and what to know beside it."""

    label: str
    value: str
    notes: Sequence[str]


@frozen
class Section:
    """All about one question."""

    heading: str
    about: str
    figure: Figure
    tables: Sequence[Table]


@frozen
class Verdict:
    """One rule's result, in words."""

    text: str
    passed: bool


@frozen
class Report:
    """`scope` says which items are covered, unless all of the input is."""

    title: str
    warning: str | None
    scope: Sequence[str]
    coverage: Figure
    verdicts: Sequence[Verdict]
    sections: Sequence[Section]
    footnote: str

    @property
    def passed(self) -> bool:
        return all(verdict.passed for verdict in self.verdicts)


def table_of(
    title: str, columns: Sequence[Column], rows: Sequence[Sequence[Cell]], notes: Sequence[str] = ()
) -> Table:
    """A table without the columns that no row fills."""
    used = [index for index in range(len(columns)) if any(row[index] for row in rows)]
    kept = [[row[index] for index in used] for row in rows]
    return Table(title, [columns[index] for index in used], kept, notes)


def can_encode(text: str, encoding: str) -> bool:
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        return False
    return True
