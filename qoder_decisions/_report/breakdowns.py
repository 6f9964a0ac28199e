"""A question's figures by answer, by group and by day."""

import math
from collections.abc import Iterator, Sequence

from ..bulk import Drop, Estimate, Group, QuestionSummary, Summary
from ..bulk._analysis.figure import Figure, change_in, is_real, is_yes_or_no
from ..bulk._analysis.stats import Scale, among_many
from ..bulk._analysis.summary import Change
from .label_tables import AGREEMENT, corrected_for_these
from .parts import Bar, Cell, Column, Point, Table, Trend, table_of
from .words import as_conditions, count, group_name, missing

_MOST_TRENDS = 24


def is_split(question: QuestionSummary, summary: Summary) -> bool:
    """Whether its groups can say anything. They cannot if it is split by its own answers."""
    if question.name not in summary._history.questions:
        return bool(summary.groups)
    shares = (group.questions[question.name].shares for group in summary.groups)
    return any(sum(share.count > 0 for share in group) > 1 for group in shares)


def group_notes(question: QuestionSummary, summary: Summary) -> Iterator[str]:
    """Name the group to look at first: the one that moved most, or else that differs most."""
    figure = Figure.main_of(question)
    whole = figure.judged(question)
    moved, apart = [], []
    for group in summary.groups:
        change = figure.among(change_in(group, question.name))
        estimate = figure.judged(group.questions[question.name])
        name = as_conditions(zip(summary._history.by, group.values, strict=True))
        if change and is_real(change):
            moved.append((_distance(change, 0), name, figure.difference(change)))
        elif not change and whole and estimate:
            distance = _distance(among_many(estimate, len(summary.groups), math.inf), whole.value)
            if distance > 0:
                apart.append((distance, name, figure.with_interval(estimate)))
    for title, found in ("Moved most", moved), ("Furthest from the rest", apart):
        if found and len(summary.groups) > 1:
            _, name, text = max(found)
            yield f"{title}: {name}, {text}."


def _distance(estimate: Estimate, value: float) -> float:
    """How far a value lies outside an interval."""
    return max(estimate.low - value, value - estimate.high)


def share_table(question: QuestionSummary, change: Change | None) -> Table:
    rows = [
        [share.label, *_cells(Figure(share.label), question, share.count, change)]
        for share in question.shares
    ]
    return table_of("", [Column("Answer"), *_columns("Share", "Items")], rows)


def group_table(question: QuestionSummary, summary: Summary) -> Table:
    heading = "Mean" if question.type == "score" else "Share"
    items = "Items" if _has_one_row(question) else "Out of"
    figures = _columns("True" if is_yes_or_no(question) else heading, items)
    columns = [Column(str(summary.by)), Column("Answer"), *figures, Column("Agreement", "range")]
    return table_of("", columns, [row for g in summary.groups for row in _rows(question, g)])


def unanswered_table(summary: Summary) -> Table:
    rows = [
        [group_name(group.values), reason, f"{items:,}"]
        for group in summary.groups
        for reason, items in missing(group.coverage)
    ]
    return Table("", [Column(str(summary.by)), Column("Reason"), Column("Items", "count")], rows)


def _has_one_row(question: QuestionSummary) -> bool:
    return question.type == "score" or is_yes_or_no(question)


def _rows(whole: QuestionSummary, group: Group) -> Iterator[list[Cell]]:
    """One row, or for a choice one for each answer that the group got."""
    question, change = group.questions[whole.name], change_in(group, whole.name)
    name = group_name(group.values) + " (unfinished)" * group.is_unfinished
    items, labels = sum(share.count for share in question.shares), question.labels
    agreement = f"{AGREEMENT.text(labels.agreement.value)} of {labels.count:,}" if labels else ""
    figures = {share.label: Figure(share.label) for share in question.shares if share.count}
    if _has_one_row(question) or not items:
        figures = {"": Figure.main_of(whole)}
    for answer, figure in figures.items():
        yield [name, answer, *_cells(figure, question, items, change), agreement]


def _columns(figure: str, items: str) -> list[Column]:
    """The headings for `_cells`."""
    return [
        Column("", "bar"),
        Column(figure, "figure"),
        Column("Interval", "range"),
        Column(items, "count"),
        Column("Change", "range"),
        Column("Corrected", "range"),
    ]


def _cells(
    figure: Figure, question: QuestionSummary, items: int, change: Change | None
) -> list[Cell]:
    estimate, corrected = figure.judged(question), corrected_for_these(question, figure)
    if estimate is None:
        return ["", "-", "", "0", "", ""]
    return [
        Bar.of(estimate, figure.scale),
        figure.text(estimate.value),
        figure.interval(estimate),
        f"{items:,}",
        figure.change(change) or ("new" if change else ""),
        figure.with_interval(corrected) if corrected else "",
    ]


def trends(
    question: QuestionSummary, figure: Figure, summary: Summary, drops: Sequence[Drop] = ()
) -> list[Trend]:
    """Return the groups of the `drops`, then all items, then the other groups by their size."""
    history = summary._history
    series = history.series([question.name], figure.worth(question))
    groups = list(series.groups())
    failed = {group_name(drop.group.values()): drop for drop in drops}
    shown = [one for drop in drops for one in groups if one[0] == drop.group] + groups[:1]
    labels = {cells: group_name(group.values()) for group, cells in shown}
    for cell in sorted(series.counts, key=lambda cell: -series.counts[cell].total())[:_MOST_TRENDS]:
        labels.setdefault(frozenset([cell]), group_name(cell))
    lines = {label: series.days(cells) for cells, label in labels.items()}
    days = sorted({day.day for line in lines.values() for day in line})
    if len(days) < 2:
        return []

    across = Scale(day.toordinal() for day in days)
    axis = Scale(day.total / day.size for line in lines.values() for day in line)

    def text(position: float) -> str:
        return figure.rounded(figure.scale.low + figure.scale.width * position)

    drawn = []
    for label, line in lines.items():
        points = [
            Point(
                across=across.position(day.toordinal()),
                height=axis.position(total / size),
                text=f"{day}: {text(total / size)} of {count(size, 'answer')}",
                is_unfinished=day >= history.unfinished_from,
            )
            for day, size, total, _ in line
        ]
        marked = {"reworded": history.reworded.get(question.name)}
        if drop := failed.get(label):
            marked[f"{drop.day.day} {drop.day:%b}"] = drop.day
        events = {
            name: across.position(day.toordinal())
            for name, day in marked.items()
            if day and days[0] <= day <= days[-1]
        }
        ends = (text(axis.low), text(axis.high)), (str(days[0]), str(days[-1]))
        title = label or "All items"
        drawn.append(Trend(title, figure.name, points, *ends, events, label in failed))
    return drawn
