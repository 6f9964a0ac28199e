"""The part of a report that splits a question by group, with the trend if the groups are days."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date

from attrs import evolve

from ..bulk import Group, QuestionSummary, Summary
from ..bulk._analysis.lookup import change_in
from ..bulk._analysis.selection import DAY
from ..bulk._columns import normalize_name
from .figures import Measure, gaps, group_name, headline
from .parts import BAR, INTERVAL, Bar, Cell, Column, Point, Table, Trend, table_of


def group_tables(question: QuestionSummary, summary: Summary) -> Iterator[Table]:
    by = str(summary.by)
    columns = [
        Column(by),
        Column("Answer"),
        BAR,
        Column("Mean" if question.type == "score" else "Share", "figure"),
        INTERVAL,
        Column("Answered", "range"),
        Column("Change", "range"),
    ]
    rows = [row for group in summary.groups for row in _rows(question, group)]
    table = table_of(f"By {by}", columns, rows)
    if normalize_name(by) == DAY:
        table = evolve(table, trend=_trend(question, summary))
    yield table

    missing = [
        [group_name(group.label), reason, f"{items:,}"]
        for group in summary.groups
        for reason, items in gaps(group.coverage)
    ]
    if missing:
        columns = [Column(by), Column("Reason"), Column("Items", "count")]
        yield Table(f"Not answered, by {by}", columns, missing)


def _rows(whole: QuestionSummary, group: Group) -> Iterator[list[Cell]]:
    """A score's mean, or the share of each answer that the group got."""
    name, question = group_name(group.label), group.questions[whole.name]
    answered = f"{group.coverage.completed:,} of {group.coverage.total:,}"
    if not group.coverage.completed:
        yield [name, "", "", "-", "", answered, ""]
        return
    change = change_in(group, whole.name)
    measures = [Measure(share.label) for share in question.shares if share.count]
    if question.mean:
        measures = [headline(whole)[1]]
    for measure in measures:
        if estimate := measure.judged(question):
            figure = measure.value(estimate.value), measure.interval(estimate)
            bar = Bar.of(estimate, measure.scale)
            yield [name, measure.answer or "", bar, *figure, answered, measure.change(change)]


def _trend(question: QuestionSummary, summary: Summary) -> Trend | None:
    _, measure = headline(question)
    days = {}
    for group in summary.groups:
        if estimate := measure.judged(group.questions[question.name]):
            with suppress(ValueError):  # The group of items that have no day.
                days[date.fromisoformat(group.label)] = estimate
    if len(days) < 2:
        return None

    first, last = min(days), max(days)
    points = [
        Point(
            across=(day - first) / (last - first),
            bar=Bar.of(estimate, measure.scale),
            text=f"{day}: {measure.with_interval(estimate)}",
        )
        for day, estimate in sorted(days.items())
    ]
    scale = measure.scale
    marks = [measure.value(scale.low + scale.width * part) for part in (0, 0.5, 1)]
    return Trend(f"The {measure.name}, by day", points, marks, [str(first), str(last)])
