"""The lines that open a report: each figure, whether it moved, and the rules that it failed."""

from collections.abc import Iterator

from attrs import evolve

from ..bulk import Change, QuestionSummary, Summary
from ..bulk._analysis.figure import Figure, change_in, is_real, is_yes_or_no, percent
from .findings import Tested
from .label_tables import corrected_for_these
from .parts import Headline
from .words import count, covered, group_name


def headlines(summary: Summary, tested: Tested) -> Iterator[Headline]:
    failed: dict[str, dict[str, list[str]]] = {}  # The groups, by question and rule.
    for rule, check in tested:
        if not check.passed:
            groups = failed.setdefault(rule.question, {}).setdefault(rule.text, [])
            groups += [] if check.group is None else [group_name([check.group])]

    def with_rules(line: Headline, question: str) -> Headline:
        rules = [
            f"{rule} for {', '.join(groups)}" if groups else rule
            for rule, groups in failed.get(question, {}).items()
        ]
        return evolve(line, failed=rules)

    for name, question in summary.questions.items():
        yield with_rules(_of_question(question, summary), name)
    yield with_rules(_of_coverage(summary), "")


def _of_question(question: QuestionSummary, summary: Summary) -> Headline:
    figure = Figure.main_of(question)
    estimate = figure.judged(question)
    if estimate is None:
        return Headline(question.name, "-", "no answers")
    detail = figure.interval(estimate)
    if corrected := corrected_for_these(question, figure):
        detail += f"; corrected {figure.text(corrected.value)}"
    line = Headline(
        question.name, f"{figure.text(estimate.value)} {figure.answer or 'mean'}", detail
    )
    if summary.baseline is None:
        return line
    change = change_in(summary, question.name)
    if change is None:
        return evolve(line, movement="the baseline has no such question")
    is_named = question.type == "choice" and not is_yes_or_no(question)
    line = _with_change(line, (is_named and _moved_most(change)) or figure, change, is_named)
    remarks = [line.movement]
    if change.reworded:
        remarks.append("worded differently in the baseline")
    if summary.baseline.other_columns:
        remarks.append("the baseline's judge was sent other columns")
    return evolve(line, movement="; ".join(remarks))


def _moved_most(change: Change) -> Figure | None:
    """Of the answers whose share has really moved, the one that moved furthest."""
    moves = {answer: abs(moved.value) for answer, moved in change.shares.items() if is_real(moved)}
    return Figure(max(moves, key=moves.__getitem__)) if moves else None


def _with_change(line: Headline, figure: Figure, change: Change, is_named: bool) -> Headline:
    moved = figure.among(change)
    if moved is None:
        return evolve(line, movement="the baseline has no answers")
    if not is_real(moved):
        return evolve(line, movement=f"no clear change: {figure.difference(moved)}")
    words = [figure.answer] if is_named and figure.answer else []
    words += ["FELL" if moved.value < 0 else "ROSE", figure.difference(moved)]
    return evolve(line, movement=" ".join(words), has_moved=True)


def _of_coverage(summary: Summary) -> Headline:
    coverage, baseline = summary.coverage, summary.baseline
    detail = covered(coverage)
    if not coverage.total:
        detail = "no items in the selection" if summary.window or summary.where else "no items"
    movement = ""
    if baseline and baseline.shared is not None and baseline.shared < baseline.coverage.total:
        missing = baseline.coverage.total - baseline.shared
        movement = f"MISSING {missing:,} of the baseline's {count(baseline.coverage.total, 'item')}"
    return Headline("Coverage", percent(coverage.share), detail, movement, bool(movement))
