"""The part of a report that splits a question by group."""

import math
from collections.abc import Iterator

from ..bulk import Estimate, Group, QuestionSummary, Summary
from ..bulk._analysis.figure import Figure, change_in, is_real, is_yes_or_no
from ..bulk._analysis.stats import among_many
from .label_tables import AGREEMENT, corrected_for_these
from .parts import BAR, INTERVAL, Bar, Cell, Column, Table, table_of
from .words import as_conditions, group_name, missing


def is_split(question: QuestionSummary, summary: Summary) -> bool:
    """Whether its groups can say anything. They cannot if it is split by its own answers."""
    if question.name not in (summary.by or "").split(" / "):
        return bool(summary.groups)
    shares = (group.questions[question.name].shares for group in summary.groups)
    return any(sum(share.count > 0 for share in group) > 1 for group in shares)


def group_notes(question: QuestionSummary, summary: Summary) -> Iterator[str]:
    """Name the group to look at first: the one that moved most, or else that differs most."""
    figure = Figure.main_of(question)
    whole = figure.judged(question)
    names = str(summary.by).split(" / ", len(summary.groups[0].values) - 1)
    moved, apart = [], []
    for group in summary.groups:
        change = figure.among(change_in(group, question.name))
        estimate = figure.judged(group.questions[question.name])
        name = as_conditions(zip(names, group.values, strict=True))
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
    low, high = estimate.low, estimate.high
    return max(low - value, value - high)


def group_table(question: QuestionSummary, summary: Summary) -> Table:
    heading = "Mean" if question.type == "score" else "Share"
    columns = [
        Column(str(summary.by)),
        Column("Answer"),
        BAR,
        Column("True" if is_yes_or_no(question) else heading, "figure"),
        INTERVAL,
        Column("Items" if _has_one_row(question) else "Out of", "count"),
        Column("Change", "range"),
        Column("Corrected", "range"),
        Column("Agreement", "range"),
    ]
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
    has_one_row = _has_one_row(question)
    figures = [Figure(share.label) for share in question.shares if share.count]
    items = sum(share.count for share in question.shares)
    name = group_name(group.values) + " (unfinished)" * group.is_unfinished
    if not items:
        yield [name, "", "", "-", "", "0", "", "", ""]
    for figure in [Figure.main_of(whole)] if has_one_row else figures:
        if estimate := figure.judged(question):
            corrected, labels = corrected_for_these(question, figure), question.labels
            yield [
                name,
                "" if has_one_row else str(figure.answer),
                Bar.of(estimate, figure.scale),
                figure.text(estimate.value),
                figure.interval(estimate),
                f"{items:,}",
                figure.change(change) or ("new" if change else ""),
                figure.with_interval(corrected) if corrected else "",
                f"{AGREEMENT.text(labels.agreement.value)} of {labels.count:,}" if labels else "",
            ]
