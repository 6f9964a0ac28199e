"""The parts of a report that a summary does not hold, and that are read from the job."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from itertools import islice

from attrs import evolve

from .._client import AsyncClient
from .._questions import as_double
from ..bulk import Check, Summary
from ..bulk._analysis.grouping import Split
from ..bulk._analysis.rules import Rule, read_rule
from ..bulk._columns import as_text
from ..bulk._evidence import read_evidence
from ..bulk._selection.selection import Selection, newest
from ..bulk._store.snapshot import Snapshot, Version
from . import item_lists
from .parts import Column, Listed, Report, Section, Table
from .words import group_name

_MOST_LISTS = 3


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
    splits = [Split(name, view) for name in summary._history.names]

    def described(section: Section) -> Section:
        return evolve(section, tables=[_with_titles(one, view, splits) for one in section.tables])

    return evolve(
        report,
        opening=list(map(described, opening)),
        sections=list(map(described, report.sections)),
        scope=[*report.scope, *(() if summary.coverage.total else selection.mistyped_values())],
    )


def _places_of(check: Check, summary: Summary) -> Iterator[tuple[Mapping[str, str], date | None]]:
    """Yield each group in which a rule has failed, and the day from which it has."""
    for drop in check.drops:
        yield drop.group, drop.day
    for group in summary.groups:
        if group.label == check.group:
            names = str(summary.by).split(" / ", len(group.values) - 1)
            yield dict(zip(names, group.values, strict=True)), None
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
    worth = rule.figure.worth(summary.questions[rule.question])
    badness = {
        answer: 1 - value if rule.is_higher_better else value for answer, value in worth.items()
    }
    splits = {Split(name, selection.view): label for name, label in group.items()}

    def badness_of(version: Version) -> float:
        return badness.get(as_double(version.result.answers.get(rule.question)), 0)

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
    results = [version.result for version in versions]
    questions = [summary.questions[rule.question]]
    return item_lists.newest(f"{title}: on the bad side", results, total, questions)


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


def with_state(
    report: Report,
    summary: Summary,
    selection: Selection,
    top: int,
    client: AsyncClient | None,
    baseline: Snapshot | None = None,
) -> Report:
    """Add what was judged of each listed item, and what the baseline had if that differs."""
    if selection.conditions or not any(report.listed()):  # A choice has no lowest scores to list.
        versions, total = newest(selection, top)
        if results := [version.result for version in versions]:
            table = item_lists.newest("The newest", results, total, [*summary.questions.values()])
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
