"""The lists of single items in a report: those of a summary, and those read from the job."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from itertools import islice

from attrs import evolve

from .._client import AsyncClient
from .._questions import as_double
from ..bulk import (
    Change,
    Check,
    Conflict,
    Disagreement,
    Flip,
    LowScore,
    QuestionSummary,
    Result,
    Summary,
)
from ..bulk._analysis.rules import Rule, read_rule
from ..bulk._analysis.stats import ZERO_TO_ONE
from ..bulk._columns import as_text
from ..bulk._evidence import read_evidence
from ..bulk._selection import Selection, newest
from ..bulk._selection.conditions import Split
from ..bulk._store.snapshot import Snapshot, Version
from .parts import Column, Listed, Report, Section, Table, table_of
from .words import answer_name, group_name

_Item = LowScore | Flip | Disagreement | Conflict | Result

_MOST_LISTS = 3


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


def _answers(
    title: str, versions: Sequence[Version], total: int, questions: Sequence[QuestionSummary]
) -> Table:
    results = [version.result for version in versions]
    cells = [[answer_name(q, one.answers.get(q.name)) for q in questions] for one in results]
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


def with_items(
    report: Report, summary: Summary, checks: Sequence[Check], selection: Selection, top: int
) -> Report:
    """Add the items on the bad side of each failed rule, and say what each listed item is."""
    tables: list[Table] = []
    for check in checks:
        rule = read_rule(check.rule, summary.questions)
        has_bad_side = rule.question and rule.kind not in ("agreement", "kappa")
        if has_bad_side and top and not check.passed and (check.drops or not check.reason):
            for group, day in islice(_places_of(check, summary), _MOST_LISTS - len(tables)):
                tables.append(_bad_side(rule, group, day, summary, selection, top))
    opening = list(report.opening)
    if tables := [table for table in tables if table.rows]:
        opening.insert(1, Section("Read these first", "", [], tables))

    view = selection.view
    splits = [_split(name, summary, view) for name in summary._history.names]

    def described(section: Section) -> Section:
        return evolve(section, tables=[_with_titles(one, view, splits) for one in section.tables])

    return evolve(
        report,
        opening=list(map(described, opening)),
        sections=list(map(described, report.sections)),
        scope=[*report.scope, *(() if summary.coverage.total else selection.mistyped_values())],
    )


def _split(name: str, summary: Summary, view: Snapshot) -> Split:
    """Return a name of `by`, with the meaning that it had for the summary."""
    return Split(name, view, is_column=name in summary._history.columns)


def _places_of(check: Check, summary: Summary) -> Iterator[tuple[Mapping[str, str], date | None]]:
    """Yield each group in which a rule has failed, and the day from which it has."""
    for drop in check.drops:
        yield drop.group, drop.day
    for group in summary.groups:
        if group.label == check.group:
            yield dict(zip(summary._history.by, group.values, strict=True)), None
    if not check.drops and check.group is None:
        yield {}, None


def _bad_side(
    rule: Rule,
    group: Mapping[str, str],
    first_day: date | None,
    summary: Summary,
    selection: Selection,
    top: int,
) -> Table:
    """List the worst items of a group, and among equals the newest."""
    question = summary.questions[rule.question]
    goodness = rule.goodness(question)
    splits = {_split(name, summary, selection.view): label for name, label in group.items()}

    def badness_of(version: Version) -> float:
        return 1 - goodness.get(as_double(version.result.answers.get(rule.question)), 1)

    def bad_versions() -> Iterator[Version]:
        for version in selection.day_by_day() if first_day else selection:
            is_bad = badness_of(version) > 0 and not version.copy
            if not is_bad or (first_day and date.fromtimestamp(version.time or 0) < first_day):
                continue
            if all(split.label_of(version) == label for split, label in splits.items()):
                yield version

    versions, total = newest(bad_versions(), top, first_by=badness_of)
    words = [group_name(group.values()), f"since {first_day}" if first_day else ""]
    title = ", ".join(filter(None, words)) or "All items"
    return _answers(f"{title}: on the bad side", versions, total, [question])


def _with_titles(table: Table, view: Snapshot, splits: Sequence[Split]) -> Table:
    titles = []
    for item in table.items:
        version = _version_of(item, view)
        title = version and as_text(version.result.columns.get("title"))
        titles.append(title or group_name(s.label_of(version) for s in splits if version))
    if not any(titles):
        return table
    rows = [[row[0], title, *row[1:]] for row, title in zip(table.rows, titles, strict=True)]
    first, *others = table.columns
    return evolve(table, columns=[first, Column("About"), *others], rows=rows)


def with_evidence(
    report: Report,
    summary: Summary,
    selection: Selection,
    top: int,
    client: AsyncClient | None,
    baseline: Snapshot | None = None,
) -> Report:
    """Add what was judged of each listed item, and what the baseline had if that differs."""
    if selection.conditions or not any(report.listed()):  # A choice has no lowest scores to list.
        table = _answers("The newest", *newest(selection, top), [*summary.questions.values()])
        if table.rows:
            report = evolve(report, sections=[*report.sections, Section("Items", "", [], [table])])
    view = selection.view
    listed = {item: version for item in report.listed() if (version := _version_of(item, view))}
    judged = read_evidence(view, list(listed.values()), client)
    evidence = {item: judged[version.number] for item, version in listed.items()}
    if baseline:
        old = {item: version for item in listed if (version := baseline.find(item.id))}
        judged = read_evidence(baseline, list(old.values()), client)
        for item, version in old.items():
            for name, text in judged[version.number].items():
                if text != evidence[item].get(name):
                    evidence[item] = evidence[item] | {f"{name}, in the baseline": text}
    return evolve(report, evidence=evidence)


def _version_of(item: Listed, view: Snapshot) -> Version | None:
    versions = view.versions_of(item.id)
    return next((one for one in versions if one.result.decision_id == item.decision_id), None)
