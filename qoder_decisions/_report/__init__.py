"""A summary laid out as words, tables and bars, for any of the report's forms to draw.

Nothing here needs click or rich.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from ..bulk import Check, QuestionSummary, Summary
from ..bulk._analysis.figure import Figure, change_in, is_yes_or_no
from ..bulk._analysis.rules import read_rule
from .breakdowns import group_notes, group_table, is_split, share_table, trends, unanswered_table
from .findings import Tested, findings, headlines, name_of, rule_result
from .item_lists import item_lists
from .label_tables import confusion_tables, label_notes
from .parts import Report, Section
from .words import EMULATED, count, covered, period

_MOST_FINDINGS = 5  # Every rule has a line at the end too.


def lay_out(name: str, summary: Summary, checks: Sequence[Check] = ()) -> Report:
    tested = [(read_rule(check.rule, summary.questions), check) for check in checks]
    by_failure = sorted(tested, key=lambda pair: pair[1].passed)
    sections = [_section(question, summary, tested) for question in summary.questions.values()]
    if (unanswered := unanswered_table(summary)).rows:
        sections.append(Section("Not answered", "", [], [unanswered]))
    return Report(
        title=f"Report on {name}",
        findings=list(islice(findings(by_failure, summary), _MOST_FINDINGS)),
        opening=list(_alarm_trends(by_failure, summary)),
        headlines=list(headlines(summary, tested)),
        warning=EMULATED if summary.emulated else None,
        scope=list(_scope(summary)),
        results=[rule_result(*pair) for pair in tested],
        sections=[one for one in sections if one.notes or one.tables or one.trends],
        footnote=_footnote(summary),
    )


def _alarm_trends(tested: Tested, summary: Summary) -> Iterator[Section]:
    for rule, check in tested:
        if not rule.is_alarm:
            continue
        if drawn := trends(summary.questions[rule.question], rule.figure, summary, check.drops):
            yield Section(f"Day by day: {name_of(rule, summary)}", "", [], [], drawn)


def _scope(summary: Summary) -> Iterator[str]:
    window = summary.window
    time = period(window.since, window.until) if window else ""
    if selected := _selected(summary.where, time):
        yield f"This report covers the items {selected}."
    if summary.baseline:
        if window and window.baseline_since:
            time = period(window.baseline_since, window.since)
        elif summary.baseline.shared is not None:  # It is another job.
            time = f"of {summary.baseline.job}"
        selected = _selected(summary.baseline_where, time)
        yield f"The baseline is the items {selected}: {covered(summary.baseline.coverage)}."
        if not summary.baseline.has_ids and summary.baseline.shared is not None:
            yield (
                "Its rows have no ids, so each is known by a hash of all its columns, sent or "
                "not. To match rows that differ in any column, score both with --id-column."
            )
    for gap in window.gaps if window else ():
        yield f"Missing, as they were never listed: the Sessions {period(*gap)}."
    if (departed := summary._history.departed) and (window or summary._history.is_by_time):
        rows = count(departed, "row")
        yield f"Counted on their own days, though no longer in the input or its sample: {rows}."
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


def _selected(where: Sequence[str], time: str) -> str:
    return f"{time} with {' and '.join(where)}".strip() if where else time


def _footnote(summary: Summary) -> str:
    text = "Intervals are 95%. They cover chance, not the judge's mistakes"
    if any(q.labels and q.labels.corrected for q in summary.questions.values()):
        text += ", unless corrected"
    if summary.baseline:
        text += ". A change with * is more than chance"
    return f"{text}."


def _section(question: QuestionSummary, summary: Summary, tested: Tested) -> Section:
    change = change_in(summary, question.name)
    notes, completed = list(label_notes(question, change)), summary.coverage.completed
    if question.not_asked:
        asked = f"{completed - question.not_asked:,} of {count(completed, 'item')}"
        note = f"Its figures cover the {asked} that were asked it."
        notes.insert(0, f"This question was added or reworded later. {note}")
    tables, drawn = [], []
    if not is_yes_or_no(question) and any(share.count for share in question.shares):
        tables.append(share_table(question, change))
    if is_split(question, summary):
        notes += group_notes(question, summary)
        tables.append(group_table(question, summary))
    rules = [rule for rule, _ in tested if rule.question == question.name]
    if summary._history.is_by_time and not any(rule.is_alarm for rule in rules):
        drawn = trends(question, Figure.main_of(question), summary)
    tables += [*confusion_tables(question), *item_lists(question, change, rules)]
    return Section(question.name, question.instructions, notes, tables, drawn)
