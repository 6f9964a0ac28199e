"""A figure from day to day, for all items and for each group."""

from collections.abc import Sequence

from ..bulk import Drop, QuestionSummary, Summary
from ..bulk._analysis.figure import Figure
from ..bulk._analysis.stats import Scale
from .parts import Point, Trend
from .words import count, group_name

_MOST_TRENDS = 24


def trends(
    question: QuestionSummary, figure: Figure, summary: Summary, drops: Sequence[Drop] = ()
) -> list[Trend]:
    """Return the groups of the `drops`, then all items, then the other groups by their size."""
    history = summary._history
    series = history.series(question.name, figure.worth(question))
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
