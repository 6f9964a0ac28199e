"""The lists of single items in a report."""

import operator
from collections.abc import Callable, Iterator, Sequence

from attrs import evolve

from ..bulk import Change, Conflict, Disagreement, Flip, LowScore, QuestionSummary, Result
from ..bulk._analysis.rules import Rule
from ..bulk._analysis.stats import ZERO_TO_ONE
from .parts import Column, Listed, Table, table_of
from .words import answer_name

_Item = LowScore | Flip | Disagreement | Conflict | Result


def item_lists(
    question: QuestionSummary, change: Change | None, rules: Sequence[Rule]
) -> Iterator[Table]:
    """A rule on the mean says which end of the scale is bad. With none, both are listed."""
    on_mean = [rule for rule in rules if rule.figure.scale is not ZERO_TO_ONE]
    tables = []
    if question.lowest and (not on_mean or any(rule.is_higher_better for rule in on_mean)):
        tables.append(_extremes("Lowest", question.lowest, question, operator.le))
    if question.highest and not (on_mean and all(rule.is_higher_better for rule in on_mean)):
        tables.append(_extremes("Highest", question.highest, question, operator.ge))
    if change and change.agreement:  # These two say more than the changed answers do.
        both = change.agreement
        tables.append(_flips("Fixed", question, both.fixed, both.fixed_count))
        tables.append(_flips("Broken", question, both.broken, both.broken_count))
    elif change:
        tables.append(_flips("Changed answers", question, change.flips, change.flipped))
    if labels := question.labels:
        items = labels.disagreements
        cells = [[answer_name(question, i.answer), answer_name(question, i.label)] for i in items]
        title = _counted("Disagreements", len(items), labels.disagreement_count)
        tables.append(_list(title, items, ["Judge", "Label"], cells))
        cells = [[", ".join(answer_name(question, x) for x in i.labels)] for i in labels.conflicts]
        title = f"People differ, and the first sheet counts ({len(cells):,})"
        # Every conflict is listed in full, so no form may shorten this one.
        tables.append(evolve(_list(title, labels.conflicts, ["Labels"], cells), is_whole=True))
    return (table for table in tables if table.rows)


def newest(
    title: str, results: Sequence[Result], total: int, questions: Sequence[QuestionSummary]
) -> Table:
    cells = [
        [
            answer_name(q, result.answers[q.name]) if q.name in result.answers else ""
            for q in questions
        ]
        for result in results
    ]
    title = _counted(title, len(results), total)
    return _list(title, results, [question.name for question in questions], cells)


def _extremes(
    title: str,
    items: Sequence[LowScore],
    question: QuestionSummary,
    is_as_far: Callable[[float, float], bool],
) -> Table:
    """The title counts all items that are as far toward that end as the listed ones."""
    last = items[-1].score
    total = sum(share.count for share in question.shares if is_as_far(float(share.value), last))
    cells = [[answer_name(question, item.score)] for item in items]
    return _list(_counted(f"{title} scores", len(items), total), items, ["Score"], cells)


def _flips(title: str, question: QuestionSummary, flips: Sequence[Flip], total: int) -> Table:
    cells = [[answer_name(question, f.before), answer_name(question, f.after)] for f in flips]
    return _list(_counted(title, len(flips), total), flips, ["Before", "Now"], cells)


def _counted(title: str, shown: int, total: int) -> str:
    return f"{title} ({shown:,} of {total:,})" if shown < total else f"{title} ({total:,})"


def _list(title: str, items: Sequence[_Item], names: list[str], cells: list[list[str]]) -> Table:
    """A Session's id is left out where it is the item's own."""
    columns = [Column("Item"), *map(Column, names), Column("Session", "id")]
    rows = []
    for item, row in zip(items, cells, strict=True):
        session_id = None if item.session_id == item.id else item.session_id
        rows.append([item.id, *row, session_id or ""])
    listed = [Listed(item.id, item.decision_id) for item in items]
    return evolve(table_of(title, columns, rows), items=listed)
