"""A summary laid out as words, tables and bars, for any of the report's forms to draw."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from ..bulk import Change, Check, QuestionSummary, Summary
from ..bulk._analysis.lookup import change_in
from ..bulk._selection.span import in_zone
from .figures import Measure, covered, is_yes_or_no, percent
from .group_tables import group_notes, group_table, is_split, unanswered_table
from .item_lists import item_lists
from .label_tables import confusion_tables, label_notes
from .leads import leads
from .parts import BAR, INTERVAL, Bar, Cell, Column, Report, Section, Table, Verdict, table_of
from .words import EMULATED, count


def lay_out(name: str, summary: Summary, checks: Sequence[Check] = ()) -> Report:
    sections = [_section(question, summary) for question in summary.questions.values()]
    if (unanswered := unanswered_table(summary)).rows:
        sections.append(Section("Not answered", "", [], [unanswered]))
    return Report(
        title=f"Report on {name}",
        leads=list(leads(summary, checks)),
        warning=EMULATED if summary.emulated else None,
        scope=list(_scope(summary)),
        verdicts=[_verdict(check) for check in checks],
        sections=[section for section in sections if section.notes or section.tables],
        footnote=_footnote(summary),
    )


def _scope(summary: Summary) -> Iterator[str]:
    window = summary.window
    since, until = (window.since, window.until) if window else (None, None)
    if selected := _selected(summary.where, since, until):
        yield f"This report covers the items {selected}."
    if summary.baseline:
        if window and window.baseline_since:
            since, until = window.baseline_since, since
        elif summary.baseline.shared is not None:  # It is another job.
            since = until = None
        selected = _selected(summary.baseline_where, since, until)
        items = f"the items {selected}" if selected else "another job"
        yield f"The baseline is {items}: {covered(summary.baseline.coverage)}."
        if not summary.baseline.has_ids and summary.baseline.shared is not None:
            yield (
                "Its rows have no ids, so each is known by a hash of all its columns, sent or "
                "not. To match rows that differ in any column, score both with --id-column."
            )
    if summary.coverage.busy:
        yield f"Latest turns not judged yet: {count(summary.coverage.busy, 'busy Session')}."
    if summary.outside_sample:
        yield (
            "This report covers a random sample of the input, "
            f"which leaves out {count(summary.outside_sample, 'row')}."
        )
    if summary.copies:
        yield (
            f"Left out, as they repeat an earlier row's id: {count(summary.copies, 'row')}. "
            "To count each, give each an id of its own."
        )
    if window and window.undated:
        yield f"Left out, as the job has no time for them: {count(window.undated, 'item')}."


def _selected(where: Sequence[str], since: datetime | None, until: datetime | None) -> str:
    words = [f"with {' and '.join(where)}"] if where else []
    for word, moment in ("from", since), ("until", until):
        if moment:
            words.append(f"{word} {in_zone(moment, None):%Y-%m-%d %H:%M %Z}")
    return " ".join(words)


def _verdict(check: Check) -> Verdict:
    rule = check.rule
    if check.group is not None:
        rule += f" for {check.group or '(blank)'}"
    measured = "nothing"
    if check.measured is not None:
        measured = f"{check.measured:.6g}"
    if check.interval:
        low, high = check.interval
        measured += f", interval {low:.3g} to {high:.3g}"
    word = "PASS" if check.passed else "FAIL"
    return Verdict(f"{word}: {rule} (measured {measured})", check.passed)


def _footnote(summary: Summary) -> str:
    text = "Intervals are 95%. They cover chance, not the judge's mistakes"
    if any(q.labels and q.labels.corrected for q in summary.questions.values()):
        text += ", unless corrected"
    if summary.baseline:
        text += ". A change with * is more than chance"
    return f"{text}."


def _section(question: QuestionSummary, summary: Summary) -> Section:
    change = change_in(summary, question.name)
    notes = [*_notes(question, summary, change), *label_notes(question, change)]
    tables = []
    if not is_yes_or_no(question) and any(share.count for share in question.shares):
        tables.append(_shares(question, change))
    if is_split(question, summary):
        notes += group_notes(question, summary)
        tables.append(group_table(question, summary))
    tables += [*confusion_tables(question), *item_lists(question, change)]
    return Section(question.name, question.instructions, notes, tables)


def _notes(question: QuestionSummary, summary: Summary, change: Change | None) -> Iterator[str]:
    if question.not_asked:
        completed = summary.coverage.completed
        yield (
            f"This question was added or reworded later. Its figures cover the "
            f"{completed - question.not_asked:,} of {count(completed, 'item')} that were asked it."
        )
    if change and change.reworded:
        yield "Worded differently in the baseline."


def _shares(question: QuestionSummary, change: Change | None) -> Table:
    rows: list[list[Cell]] = []
    for share in question.shares:
        if estimate := share.estimate:
            measure = Measure(share.label)
            corrected = measure.corrected(question)
            rows.append(
                [
                    share.label,
                    Bar.of(estimate),
                    percent(estimate.value),
                    measure.interval(estimate),
                    f"{share.count:,}",
                    measure.change(change),
                    measure.with_interval(corrected) if corrected else "",
                ]
            )
    columns = [
        Column("Answer"),
        BAR,
        Column("Share", "figure"),
        INTERVAL,
        Column("Items", "count"),
        Column("Change", "range"),
        Column("Corrected", "range"),
    ]
    return table_of("", columns, rows)
