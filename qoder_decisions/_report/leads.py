"""The lines that open a report: each figure, whether it moved, and the rules that it failed."""

from collections.abc import Iterator, Sequence

from attrs import evolve

from ..bulk import Change, Check, QuestionSummary, Summary
from ..bulk._analysis import lookup
from ..bulk._analysis.gate import question_of
from .figures import Measure, covered, headline, is_real, is_yes_or_no, percent
from .parts import Lead
from .words import count


def leads(summary: Summary, checks: Sequence[Check]) -> Iterator[Lead]:
    failed = {check.rule: question_of(check, summary) for check in checks if not check.passed}

    def with_rules(lead: Lead, question: str) -> Lead:
        return evolve(lead, failed=[rule for rule in failed if failed[rule] == question])

    for name, question in summary.questions.items():
        yield with_rules(_of_question(question, summary), name)
    yield with_rules(_of_coverage(summary), "")


def _of_question(question: QuestionSummary, summary: Summary) -> Lead:
    measure = headline(question)
    estimate = measure.judged(question)
    if estimate is None:
        return Lead(question.name, "-", "no answers")
    figure = f"{measure.value(estimate.value)} {measure.answer or 'mean'}"
    detail = measure.interval(estimate)
    if corrected := measure.corrected(question):
        detail += f"; corrected {measure.value(corrected.value)}"
    lead = Lead(question.name, figure, detail)
    if summary.baseline is None:
        return lead
    change = lookup.change_in(summary, question.name)
    if change is None:
        return evolve(lead, movement="the baseline has no such question")
    if question.type == "choice" and not is_yes_or_no(question):
        return _with_change(lead, _moved_most(change) or measure, change, is_named=True)
    return _with_change(lead, measure, change, is_named=False)


def _moved_most(change: Change) -> Measure | None:
    """Of the answers whose share has really moved, the one that moved furthest."""
    moves = {answer: abs(moved.value) for answer, moved in change.shares.items() if is_real(moved)}
    return Measure(max(moves, key=moves.__getitem__)) if moves else None


def _with_change(lead: Lead, measure: Measure, change: Change, *, is_named: bool) -> Lead:
    moved = lookup.among(change, measure.answer)
    if moved is None:
        return evolve(lead, movement="the baseline has no answers")
    if not is_real(moved):
        return evolve(lead, movement=f"no clear change: {measure.difference(moved)}")
    lead = evolve(lead, direction="fell" if moved.value < 0 else "rose")
    words = [measure.answer] if is_named and measure.answer else []
    return evolve(
        lead, movement=" ".join([*words, lead.direction.upper(), measure.difference(moved)])
    )


def _of_coverage(summary: Summary) -> Lead:
    coverage, baseline = summary.coverage, summary.baseline
    detail = covered(coverage)
    if not coverage.total:
        detail = "no items in the selection" if summary.window or summary.where else "no items"
    movement = ""
    if baseline and baseline.shared is not None and baseline.shared < baseline.coverage.total:
        missing = baseline.coverage.total - baseline.shared
        movement = f"MISSING {missing:,} of the baseline's {count(baseline.coverage.total, 'item')}"
    return Lead("Coverage", percent(coverage.share), detail, movement, "fell" if movement else "")
