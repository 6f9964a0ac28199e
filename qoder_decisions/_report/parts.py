"""The parts of a laid-out report, which each of its forms knows how to draw."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from attrs import field, frozen

from ..bulk import Estimate
from ..bulk._analysis.stats import ZERO_TO_ONE, Scale

_BAR_WIDTH = 16


@frozen
class Bar:
    """A length and its interval, each from 0 to 1."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, estimate: Estimate, scale: Scale = ZERO_TO_ONE) -> "Bar":
        return cls(*map(scale.position, (estimate.value, estimate.low, estimate.high)))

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


class Listed(NamedTuple):
    """An item in a list. Its Decision tells which of its versions is meant."""

    id: str
    decision_id: str | None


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
    """Rows under a title. Only the HTML page draws a `trend`.

    On a narrow page each row becomes a few lines, unless the table `is_grid`.
    If the rows are a list of `items`, a terminal may show only a few ids, unless it `is_whole`.
    """

    title: str
    columns: Sequence[Column] = ()
    rows: Sequence[Sequence[Cell]] = ()
    trend: Trend | None = None
    is_grid: bool = False
    items: Sequence[Listed] = ()
    is_whole: bool = False


@frozen
class Lead:
    """One of the lines that open a report.

    Attributes:
        name: The question, or what else is measured.
        figure: Its main figure.
        detail: The interval, or other facts about the figure.
        movement: Whether it has moved from the baseline's. It may be blank.
        direction: Which way, if the change is more than chance.
        failed: The rules about it that failed.
    """

    name: str
    figure: str
    detail: str
    movement: str = ""
    direction: Literal["fell", "rose", ""] = ""
    failed: Sequence[str] = ()

    @property
    def remarks(self) -> str:
        """The movement and the failed rules, in words."""
        return "; ".join(filter(None, [self.movement, *(f"FAILS {rule}" for rule in self.failed)]))


@frozen
class Section:
    """All about one question, or about the items in general."""

    heading: str
    about: str
    notes: Sequence[str]
    tables: Sequence[Table]


@frozen
class Verdict:
    """One rule's result, in words."""

    text: str
    passed: bool


@frozen
class Report:
    """A whole report.

    Attributes:
        scope: Which items are covered, unless all of the input is.
        evidence: What was judged of the listed items, as text by column. Only the page shows it.
    """

    title: str
    leads: Sequence[Lead]
    warning: str | None
    scope: Sequence[str]
    verdicts: Sequence[Verdict]
    sections: Sequence[Section]
    footnote: str
    evidence: Mapping[Listed, Mapping[str, str]] = field(factory=dict)

    def listed(self) -> Iterator[Listed]:
        for section in self.sections:
            for table in section.tables:
                yield from table.items

    @property
    def passed(self) -> bool:
        return all(verdict.passed for verdict in self.verdicts)


def table_of(title: str, columns: Sequence[Column], rows: Sequence[Sequence[Cell]]) -> Table:
    """A table without the columns that no row fills."""
    used = [index for index in range(len(columns)) if any(row[index] for row in rows)]
    kept = [[row[index] for index in used] for row in rows]
    return Table(title, [columns[index] for index in used], kept)


def can_encode(text: str, encoding: str) -> bool:
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        return False
    return True
