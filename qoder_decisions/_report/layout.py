"""A summary laid out as words, tables and bars, for any of the report's forms to draw."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from ..bulk import Change, Check, QuestionSummary, Summary
from ..bulk._analysis.lookup import change_in
from .figures import Measure, answer_name, covered, group_name, headline, percent, record_cells
from .group_tables import group_tables
from .label_tables import label_notes, label_tables, labels_by_group
from .parts import (
    BAR,
    INTERVAL,
    RECORDS,
    Bar,
    Cell,
    Column,
    Figure,
    Report,
    Section,
    Table,
    Verdict,
    table_of,
)
from .words import EMULATED, count


def lay_out(name: str, summary: Summary, checks: Sequence[Check] = ()) -> Report:
    return Report(
        title=f"Report on {name}",
        warning=EMULATED if summary.emulated else None,
        scope=list(_scope(summary)),
        coverage=_coverage(summary),
        verdicts=[_verdict(check) for check in checks],
        sections=[_section(question, summary) for question in summary.questions.values()],
        footnote=_footnote(summary),
    )


def _scope(summary: Summary) -> Iterator[str]:
    if summary.outside_sample:
        yield (
            "This report covers a random sample of the input, "
            f"which leaves out {count(summary.outside_sample, 'row')}."
        )
    window = summary.window
    if window is None:
        return
    yield f"This report covers the items {_span(window.since, window.until)}."
    if window.baseline_since:
        yield f"The baseline is the items {_span(window.baseline_since, window.since)}."
    if window.undated:
        yield f"Left out, as release 0.1 kept no time for them: {count(window.undated, 'item')}."


def _span(since: datetime | None, until: datetime | None) -> str:
    ends = {"from": since, "until": until}
    return " ".join(
        f"{word} {moment.astimezone():%Y-%m-%d %H:%M %Z}" for word, moment in ends.items() if moment
    )


def _coverage(summary: Summary) -> Figure:
    coverage = summary.coverage
    if coverage.total:
        notes = [covered(coverage)]
    elif summary.window:
        notes = ["The job has no items in this span of time"]
    else:
        notes = ["The job has no items"]
    if coverage.busy:
        notes.append(f"Latest turns not judged yet: {count(coverage.busy, 'busy Session')}")
    if summary.baseline:
        notes.append(f"Baseline: {covered(summary.baseline.coverage)}")
    return Figure("Coverage", percent(coverage.share), notes)


def _verdict(check: Check) -> Verdict:
    rule = check.rule
    if check.group is not None:
        rule += f" for {group_name(check.group)}"
    measured = "nothing"
    if check.measured is not None:
        measured = f"{check.measured:.6g}"
    if check.interval:
        low, high = check.interval
        measured += f", interval {low:.3g} to {high:.3g}"
    word = "PASS" if check.passed else "FAIL"
    return Verdict(f"{word}: {rule} (measured {measured})", check.passed)


def _footnote(summary: Summary) -> str:
    text = "Intervals are 95%. They cover sampling error only, not the model's mistakes."
    if any(q.labels and q.labels.corrected for q in summary.questions.values()):
        text += " A corrected figure allows for those too, and takes the labels as right."
    if summary.baseline:
        text += " A change marked * has an interval that leaves out zero."
    return text


def _section(question: QuestionSummary, summary: Summary) -> Section:
    change = change_in(summary, question.name)
    tables = []
    if summary.coverage.completed:
        tables.append(_shares(question, change))
    if question.labels:
        tables += label_tables(question, question.labels)
    if summary.groups:
        tables += group_tables(question, summary)
    if summary.groups and question.labels:
        tables.append(labels_by_group(question, summary))
    if question.lowest:
        tables.append(_lowest(question))
    if change and change.flips:
        tables.append(_flips(question, change))
    return Section(question.name, question.instructions, _figure(question, summary, change), tables)


def _figure(question: QuestionSummary, summary: Summary, change: Change | None) -> Figure:
    title, measure = headline(question)
    estimate = measure.judged(question)
    if estimate is None:
        return Figure("No answers", "-", [covered(summary.coverage)])
    notes = [f"Interval {measure.interval(estimate)}", covered(summary.coverage)]
    if question.labels:
        notes += label_notes(question, question.labels)
    if change:
        notes += _change_notes(measure, change)
    elif summary.baseline:
        notes.append("The baseline has no such question")
    return Figure(title, measure.value(estimate.value), notes)


def _change_notes(measure: Measure, change: Change) -> Iterator[str]:
    if moved := measure.change(change):
        yield f"Change {moved}"
    else:
        yield "The baseline has no answers"
    if change.paired:
        yield f"{change.flipped:,} of {count(change.paired, 'shared item')} changed"
    if change.reworded:
        yield "Worded differently in the baseline"


def _shares(question: QuestionSummary, change: Change | None) -> Table:
    rows: list[list[Cell]] = []
    for share in question.shares:
        if estimate := share.estimate:
            measure = Measure(share.label)
            figure = Bar.of(estimate), percent(estimate.value), measure.interval(estimate)
            rows.append([share.label, *figure, f"{share.count:,}", measure.change(change)])
    columns = [
        Column("Answer"),
        BAR,
        Column("Share", "figure"),
        INTERVAL,
        Column("Items", "count"),
        Column("Change", "range"),
    ]
    return table_of("", columns, rows)


def _lowest(question: QuestionSummary) -> Table:
    rows = [[item.id, f"{item.score:g}", *record_cells(item)] for item in question.lowest]
    return table_of("Lowest scores", [Column("Item"), Column("Score", "count"), *RECORDS], rows)


def _flips(question: QuestionSummary, change: Change) -> Table:
    rows = [
        [
            flip.id,
            answer_name(question, flip.before),
            answer_name(question, flip.after),
            *record_cells(flip),
        ]
        for flip in change.flips
    ]
    columns = [Column("Item"), Column("Before"), Column("Now"), *RECORDS]
    return table_of(f"Changed answers ({len(rows):,} of {change.flipped:,})", columns, rows)
