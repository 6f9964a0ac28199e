"""The lists of single items in a report."""

from collections.abc import Iterator, Sequence

from attrs import evolve

from ..bulk import Change, Conflict, Disagreement, Flip, LowScore, QuestionSummary, Result
from ..bulk._columns import as_text
from .figures import answer_name
from .parts import Column, Listed, Table, table_of

_Item = LowScore | Flip | Disagreement | Conflict | Result


def item_lists(question: QuestionSummary, change: Change | None) -> Iterator[Table]:
    tables = []
    if question.lowest:
        tables.append(_lowest(question))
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


def newest(results: Sequence[Result], total: int, questions: Sequence[QuestionSummary]) -> Table:
    cells = [
        [
            answer_name(q, result.answers[q.name]) if q.name in result.answers else ""
            for q in questions
        ]
        for result in results
    ]
    title = _counted("The newest", len(results), total)
    return _list(title, results, [question.name for question in questions], cells)


def _lowest(question: QuestionSummary) -> Table:
    """The title counts all items that scored as low as the listed ones."""
    items, highest = question.lowest, question.lowest[-1].score
    as_low = sum(share.count for share in question.shares if float(share.value) <= highest)
    level = answer_name(question, highest)
    if items[0].score < highest:
        level += " or lower"
    shown = f"the newest {len(items):,} of " if len(items) < as_low else ""
    cells = [[answer_name(question, item.score)] for item in items]
    return _list(f"Lowest scores ({shown}{as_low:,} {level})", items, ["Score"], cells)


def _flips(title: str, question: QuestionSummary, flips: Sequence[Flip], total: int) -> Table:
    cells = [[answer_name(question, f.before), answer_name(question, f.after)] for f in flips]
    return _list(_counted(title, len(flips), total), flips, ["Before", "Now"], cells)


def _counted(title: str, shown: int, total: int) -> str:
    return f"{title} ({shown:,} of {total:,})" if shown < total else f"{title} ({total:,})"


def _list(title: str, items: Sequence[_Item], names: list[str], cells: list[list[str]]) -> Table:
    """A Session's id is left out where it is the item's own."""
    columns = [
        Column("Item"),
        *map(Column, names),
        Column("Session", "id"),
        Column("Decision", "id"),
    ]
    rows = []
    for item, row in zip(items, cells, strict=True):
        session_id = None if item.session_id == item.id else item.session_id
        rows.append([item.id, *row, as_text(session_id), as_text(item.decision_id)])
    listed = [Listed(item.id, item.decision_id) for item in items]
    return evolve(table_of(title, columns, rows), items=listed)
