"""The part of a report that splits a question by group, with the trend if the groups are days."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date

from attrs import evolve

from ..bulk import Estimate, Group, QuestionSummary, Summary
from ..bulk._analysis import lookup
from ..bulk._analysis.grouping import DAY, WEEK
from ..bulk._analysis.stats import Scale
from ..bulk._columns import normalize_name
from .figures import Measure, gaps, group_name, headline, is_real, is_yes_or_no
from .label_tables import AGREEMENT
from .parts import BAR, INTERVAL, Bar, Cell, Column, Point, Table, Trend, table_of


def is_split(question: QuestionSummary, summary: Summary) -> bool:
    """Whether its groups can say anything. They cannot if it is split by its own answers."""
    if question.name not in (summary.by or "").split(" / "):
        return bool(summary.groups)
    shares = (group.questions[question.name].shares for group in summary.groups)
    return any(sum(share.count > 0 for share in group) > 1 for group in shares)


def group_notes(question: QuestionSummary, summary: Summary) -> Iterator[str]:
    """Name the group to look at first: the one that moved most, or else that differs most."""
    measure = headline(question)
    whole = measure.judged(question)
    moved, apart = [], []
    for group in summary.groups:
        change = lookup.among(lookup.change_in(group, question.name), measure.answer)
        estimate = measure.judged(group.questions[question.name])
        name = _as_conditions(group, summary)
        if change and is_real(change):
            moved.append((_distance(change, 0), name, measure.difference(change)))
        elif not change and whole and estimate and _distance(estimate, whole.value) > 0:
            apart.append((_distance(estimate, whole.value), name, measure.with_interval(estimate)))
    for title, found in ("Moved most", moved), ("Furthest from the rest", apart):
        if found and len(summary.groups) > 1:
            _, name, figure = max(found)
            yield f"{title}: {name}, {figure}."


def _as_conditions(group: Group, summary: Summary) -> str:
    names = str(summary.by).split(" / ", len(group.values) - 1)
    pairs = zip(names, group.values, strict=True)
    return " ".join(f"{name}={value or '(blank)'}" for name, value in pairs)


def _distance(estimate: Estimate, value: float) -> float:
    """How far a value lies outside an interval."""
    low, high = estimate.low, estimate.high
    return max(low - value, value - high)


def group_table(question: QuestionSummary, summary: Summary) -> Table:
    by, measure = str(summary.by), headline(question)
    figure = "Mean" if question.type == "score" else "Share"
    columns = [
        Column(by),
        Column("Answer"),
        BAR,
        Column("True" if is_yes_or_no(question) else figure, "figure"),
        INTERVAL,
        Column("Items" if _has_one_row(question) else "Out of", "count"),
        Column("Change", "range"),
        Column("Corrected", "range"),
        Column("Agreement", "range"),
    ]
    table = table_of("", columns, [row for g in summary.groups for row in _rows(question, g)])
    if normalize_name(by) in (DAY, WEEK):
        table = evolve(table, trend=_trend(question, measure, summary))
    return table


def unanswered_table(summary: Summary) -> Table:
    rows = [
        [group_name(group), reason, f"{items:,}"]
        for group in summary.groups
        for reason, items in gaps(group.coverage)
    ]
    return Table("", [Column(str(summary.by)), Column("Reason"), Column("Items", "count")], rows)


def _has_one_row(question: QuestionSummary) -> bool:
    return question.type == "score" or is_yes_or_no(question)


def _rows(whole: QuestionSummary, group: Group) -> Iterator[list[Cell]]:
    """One row, or for a choice one for each answer that the group got."""
    question, change = group.questions[whole.name], lookup.change_in(group, whole.name)
    has_one_row = _has_one_row(question)
    measures = [Measure(share.label) for share in question.shares if share.count]
    items = sum(share.count for share in question.shares)
    if not items:
        yield [group_name(group), "", "", "-", "", "0", "", "", ""]
    for measure in [headline(whole)] if has_one_row else measures:
        if estimate := measure.judged(question):
            corrected, labels = measure.corrected(question), question.labels
            yield [
                group_name(group),
                "" if has_one_row else str(measure.answer),
                Bar.of(estimate, measure.scale),
                measure.value(estimate.value),
                measure.interval(estimate),
                f"{items:,}",
                measure.change(change) or ("new" if change else ""),
                measure.with_interval(corrected) if corrected else "",
                f"{AGREEMENT.value(labels.agreement.value)} of {labels.count:,}" if labels else "",
            ]


def _trend(question: QuestionSummary, measure: Measure, summary: Summary) -> Trend | None:
    days = {}
    for group in summary.groups:
        if estimate := measure.judged(group.questions[question.name]):
            with suppress(ValueError):  # The group of items that have no day.
                days[date.fromisoformat(group.label)] = estimate
    if len(days) < 2:
        return None

    first, last = min(days), max(days)
    axis = Scale(end for estimate in days.values() for end in (estimate.low, estimate.high))
    points = [
        Point(
            across=(day - first) / (last - first),
            bar=Bar.of(estimate, axis),
            text=f"{day}: {measure.with_interval(estimate)}",
        )
        for day, estimate in sorted(days.items())
    ]
    marks = [measure.value(axis.low + axis.width * part) for part in (0, 0.5, 1)]
    return Trend(f"The {measure.name}, by {summary.by}", points, marks, [str(first), str(last)])
