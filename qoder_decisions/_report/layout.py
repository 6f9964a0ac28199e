"""A summary laid out as words, tables and bars, for any of the report's formats to draw."""

from collections.abc import Iterator, Sequence

from attrs import frozen

from ..bulk import Change, Check, Coverage, Estimate, Group, QuestionSummary, Share, Summary
from ..bulk._columns import as_text
from .words import EMULATED, count

_BAR_WIDTH = 16


@frozen
class Bar:
    """A length and its interval, each from 0 to 1."""

    value: float
    low: float
    high: float


@frozen
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | Bar]]


@frozen
class Figure:
    """A headline: what is measured, its value, and what to know beside it."""

    label: str
    value: str
    notes: Sequence[str]


@frozen
class Section:
    heading: str
    about: str
    figure: Figure
    tables: Sequence[Table]


@frozen
class Report:
    title: str
    warning: str | None
    coverage: Figure
    passed: bool | None
    gate: Sequence[str]
    sections: Sequence[Section]
    footnote: str


def lay_out(name: str, summary: Summary, checks: Sequence[Check] = ()) -> Report:
    coverage, baseline = summary.coverage, summary.baseline
    notes = [_covered(coverage) if coverage.total else "The job has no items"]
    footnote = "Intervals are 95%. They allow for chance in the items, not for a judge that errs."
    if baseline:
        notes.append(f"Baseline: {_covered(baseline.coverage)}")
        footnote += " A change marked * has an interval that leaves out zero."
    return Report(
        f"Report on {name}",
        EMULATED if summary.emulated else None,
        Figure("Coverage", _percent(coverage.share), notes),
        all(check.passed for check in checks) if checks else None,
        [verdict(check) for check in checks],
        [_section(question, summary) for question in summary.questions.values()],
        footnote,
    )


def verdict(check: Check) -> str:
    measured = "nothing" if check.measured is None else f"{check.measured:.6g}"
    return f"{'Holds' if check.passed else 'BROKEN'}: {check.rule} (measured {measured})"


def _section(question: QuestionSummary, summary: Summary) -> Section:
    change = summary.baseline.changes.get(question.name) if summary.baseline else None
    tables = [_shares(question, change)] if summary.coverage.completed else []
    if summary.groups:
        header = [str(summary.by), *([""] * (question.type == "score") or ["Answer", ""])]
        header += ["Mean" if question.type == "score" else "Share", "Interval", "Answered"]
        tables.append(Table(f"By {summary.by}", header, list(_groups(question, summary))))
    if gaps := [[_label(g), why, n] for g in summary.groups for n, why in _gaps(g.coverage)]:
        header = [str(summary.by), "Reason", "Items"]
        tables.append(Table(f"Not answered, by {summary.by}", header, gaps))
    if question.lowest:
        rows = [
            [i.id, f"{i.score:g}", i.session_id or "", i.decision_id or ""] for i in question.lowest
        ]
        tables.append(_listing("Lowest scores", ["Item", "Score", "Session", "Decision"], rows))
    if change and change.flips:
        labels = {share.value: share.label for share in question.shares}
        rows = [
            [
                f.id,
                *(labels.get(v, as_text(v)) for v in (f.before, f.after)),
                f.session_id or "",
                f.decision_id or "",
            ]
            for f in change.flips
        ]
        title = f"Flipped answers ({len(rows):,} of {change.flipped:,})"
        tables.append(_listing(title, ["Item", "Before", "Now", "Session", "Decision"], rows))
    return Section(question.name, question.instructions, _figure(question, summary, change), tables)


def _figure(question: QuestionSummary, summary: Summary, change: Change | None) -> Figure:
    label, top = _headline(question)
    if question.mean:
        label, value = "Mean", _number(question.mean.value)
        notes = [f"Interval {_interval(question.mean, percent=False)}"]
        moved = change.mean if change else None
    elif top.estimate:
        value = _percent(top.estimate.value)
        notes = [f"Interval {_interval(top.estimate)}"]
        moved = change.shares.get(top.label) if change else None
    else:
        label, value, notes, moved = "No answers", "–", [], None
    notes.append(_covered(summary.coverage))
    if moved:
        notes.append(f"Change {_change(moved, percent=not question.mean)}")
    if change:
        notes.append(f"{change.flipped:,} of {count(change.paired, 'shared item')} flipped")
        notes += ["Worded differently in the baseline"] * change.reworded
    elif summary.baseline:
        notes.append("The baseline has no such question")
    return Figure(label, value, notes)


def _headline(question: QuestionSummary) -> tuple[str, Share]:
    """The share that stands for a choice: that of a yes, or else the largest."""
    if all(isinstance(share.value, bool) for share in question.shares):
        return "Answered true", next(share for share in question.shares if share.value)
    top = max(question.shares, key=lambda share: share.count)
    tied = sum(share.count == top.count for share in question.shares) > 1
    return f"Most often {top.label}{' (tied)' * tied}", top


def _shares(question: QuestionSummary, change: Change | None) -> Table:
    changes = change.shares if change else {}
    rows = [
        [
            share.label,
            *_share_cells(share.estimate),
            f"{share.count:,}",
            *([_change(changes[share.label])] if changes else []),
        ]
        for share in question.shares
        if share.estimate
    ]
    header = ["Answer", "", "Share", "Interval", "Items", *(["Change"] if changes else [])]
    return Table("", header, rows)


def _groups(whole: QuestionSummary, summary: Summary) -> Iterator[list[str | Bar]]:
    for group in summary.groups:
        question, coverage = group.questions[whole.name], group.coverage
        label, answered = _label(group), f"{coverage.completed:,} of {coverage.total:,}"
        if mean := question.mean:
            scale = [float(share.value) for share in question.shares]
            bar = _bar(mean, min(scale), max(scale))
            yield [label, bar, _number(mean.value), _interval(mean, percent=False), answered]
        elif not coverage.completed:
            yield [label, *[""] * (1 if question.type == "score" else 2), "–", "", answered]
        else:
            for share in question.shares:
                if share.count and share.estimate:
                    yield [label, share.label, *_share_cells(share.estimate), answered]


def _label(group: Group) -> str:
    return group.label or "(blank)"


def _listing(title: str, header: list[str], rows: list[list[str]]) -> Table:
    """A table without its empty columns."""
    used = [index for index in range(len(header)) if any(row[index] for row in rows)]
    return Table(title, [header[i] for i in used], [[row[i] for i in used] for row in rows])


def _share_cells(estimate: Estimate) -> list[str | Bar]:
    return [_bar(estimate, 0, 1), _percent(estimate.value), _interval(estimate)]


def _bar(estimate: Estimate, start: float, end: float) -> Bar:
    points = estimate.value, estimate.low, estimate.high
    known = (estimate.value if point is None else point for point in points)
    return Bar(*((point - start) / (end - start or 1) for point in known))


def _covered(coverage: Coverage) -> str:
    rest = "".join(f", {number} {reason}" for number, reason in _gaps(coverage))
    return f"{coverage.completed:,} of {coverage.total:,} completed{rest}"


def _gaps(coverage: Coverage) -> Iterator[tuple[str, str]]:
    """How many items have no answer, and why."""
    for code, number in coverage.failed_by_code.items():
        yield f"{number:,}", f"failed with {code}"
    if coverage.pending:
        yield f"{coverage.pending:,}", "pending"


def _interval(estimate: Estimate, *, percent: bool = True) -> str:
    if estimate.low is None or estimate.high is None:
        return "unknown"
    spell = _percent if percent else _number
    return f"{spell(estimate.low)} to {spell(estimate.high)}"


def _change(estimate: Estimate, *, percent: bool = True) -> str:
    def spell(value: float) -> str:
        return f"{value * 100:+z.1f}" if percent else f"{value:+z.3f}"

    text = spell(estimate.value) + " pts" * percent
    if estimate.low is None or estimate.high is None:
        return text
    mark = " *" if estimate.low > 0 or estimate.high < 0 else ""
    return f"{text} ({spell(estimate.low)} to {spell(estimate.high)}){mark}"


def _number(value: float) -> str:
    return f"{value:z.3f}"


def _percent(share: float) -> str:
    """Rounding never hides the last few items: only all of them make 100%."""
    if 0.999 < share < 1:
        return ">99.9%"
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def bar_as_text(bar: Bar) -> str:
    return ("█" * round(bar.value * _BAR_WIDTH)).ljust(_BAR_WIDTH, "░")
