"""The parts of a laid-out report, which each of its forms knows how to draw."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from attrs import field, frozen

from ..bulk import Estimate
from ..bulk._analysis.stats import Scale

_BAR_WIDTH = 16


@frozen
class Bar:
    """A length and its interval, each from 0 to 1."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, estimate: Estimate, scale: Scale) -> "Bar":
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


class Listed(NamedTuple):
    """An item in a list. Its Decision tells which of its versions is meant."""

    id: str
    decision_id: str | None


@frozen
class Point:
    """One day of a trend. Its place runs from 0 to 1 each way, and `text` says it in words."""

    across: float
    height: float
    text: str
    is_unfinished: bool


@frozen
class Trend:
    """A figure from day to day.

    Attributes:
        figure: What it shows.
        value_marks: The lower and the upper end of its axis.
        day_marks: Its first and its last day.
        events: The days that are marked, each with its place across.
        has_failed: Whether a rule has failed for it.
    """

    label: str
    figure: str
    points: Sequence[Point]
    value_marks: tuple[str, str]
    day_marks: tuple[str, str]
    events: Mapping[str, float]
    has_failed: bool


@frozen
class Table:
    """Rows under a title.

    On a narrow page each row becomes a few lines, unless the table `is_grid`.
    If the rows are a list of `items`, a terminal may show only a few ids, unless it `is_whole`.
    """

    title: str
    columns: Sequence[Column] = ()
    rows: Sequence[Sequence[Cell]] = ()
    is_grid: bool = False
    items: Sequence[Listed] = ()
    is_whole: bool = False


@frozen
class Headline:
    """One of the lines that open a report.

    Attributes:
        name: The question, or what else is measured.
        figure: Its main figure.
        detail: The interval, or other facts about the figure.
        movement: Whether it has moved from the baseline's. It may be blank.
        has_moved: Whether that is more than chance.
        failed: The rules about it that failed.
    """

    name: str
    figure: str
    detail: str
    movement: str = ""
    has_moved: bool = False
    failed: Sequence[str] = ()

    @property
    def remarks(self) -> str:
        """The movement and the failed rules, in words."""
        return "; ".join(filter(None, [self.movement, *(f"FAILS {rule}" for rule in self.failed)]))


@frozen
class Section:
    """All about one question, or about the items in general. Only the page draws `trends`."""

    heading: str
    about: str
    notes: Sequence[str]
    tables: Sequence[Table]
    trends: Sequence[Trend] = ()


@frozen
class RuleResult:
    """One rule's result, in words."""

    text: str
    passed: bool


@frozen
class Report:
    """A whole report.

    Attributes:
        findings: What the rules have found, in sentences.
        opening: What shows those findings. It comes before all else.
        scope: Which items are covered, unless all of the input is.
        evidence: What was judged of the listed items, as text by column. Only the page shows it.
    """

    title: str
    findings: Sequence[str]
    opening: Sequence[Section]
    headlines: Sequence[Headline]
    warning: str | None
    scope: Sequence[str]
    results: Sequence[RuleResult]
    sections: Sequence[Section]
    footnote: str
    evidence: Mapping[Listed, Mapping[str, str]] = field(factory=dict)

    def listed(self) -> Iterator[Listed]:
        for section in (*self.opening, *self.sections):
            for table in section.tables:
                yield from table.items

    @property
    def passed(self) -> bool:
        return all(result.passed for result in self.results)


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
