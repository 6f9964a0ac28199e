"""Figures in words, and the one figure that stands for a question."""

from collections.abc import Iterator

from attrs import frozen

from .._questions import Value, as_double
from ..bulk import Change, Coverage, Estimate, Group, QuestionSummary
from ..bulk._analysis import lookup
from ..bulk._analysis.stats import ZERO_TO_ONE, Scale


def number(value: float) -> str:
    return f"{value:z.3f}"


def percent(share: float) -> str:
    """Rounding never hides the last few items: only all of them make 100%."""
    if 0.999 < share < 1:
        return ">99.9%"
    if 0 < share < 0.001:
        return "<0.1%"
    return f"{share:.1%}"


@frozen
class Measure:
    """One figure of a question: the share of an `answer`, or else the mean on a `scale`."""

    answer: str | None = None
    scale: Scale = ZERO_TO_ONE

    def judged(self, question: QuestionSummary) -> Estimate | None:
        return lookup.judged(question, self.answer)

    def corrected(self, question: QuestionSummary) -> Estimate | None:
        return lookup.corrected(question, self.answer)

    @property
    def name(self) -> str:
        return "mean" if self.answer is None else f"share of {self.answer}"

    def value(self, value: float) -> str:
        return number(value) if self.answer is None else percent(value)

    def interval(self, estimate: Estimate) -> str:
        return " to ".join(map(self.value, (estimate.low, estimate.high)))

    def with_interval(self, estimate: Estimate) -> str:
        return f"{self.value(estimate.value)} ({self.interval(estimate)})"

    def change(self, change: Change | None) -> str:
        """The change with its interval, and a star if that leaves out zero. It may be blank."""
        estimate = lookup.among(change, self.answer)
        if estimate is None:
            return ""
        return self.difference(estimate) + " *" * is_real(estimate)

    def difference(self, estimate: Estimate) -> str:
        """An end that is just below zero keeps its sign, since it decides what is real."""
        low, high = estimate.low, estimate.high
        if self.answer is None:
            return f"{estimate.value:+z.3f} ({low:+z.3f} to {high:+.3f})"
        return f"{estimate.value * 100:+z.1f} pts ({low * 100:+z.1f} to {high * 100:+.1f})"


def is_real(change: Estimate) -> bool:
    """Whether a change is more than chance."""
    low, high = change.low, change.high
    return low > 0 or high < 0


def is_yes_or_no(question: QuestionSummary) -> bool:
    return question.type == "choice" and {share.value for share in question.shares} == {True, False}


def headline(question: QuestionSummary) -> Measure:
    """What stands for a question: its mean, the share of a yes, or else the largest share."""
    if question.type == "score":
        return Measure(scale=Scale(float(share.value) for share in question.shares))
    if is_yes_or_no(question):
        return Measure("true")
    return Measure(max(question.shares, key=lambda share: share.count).label)


def covered(coverage: Coverage) -> str:
    parts = [f"{coverage.completed:,} of {coverage.total:,} completed"]
    parts += [f"{items:,} {reason}" for reason, items in gaps(coverage)]
    return ", ".join(parts)


def gaps(coverage: Coverage) -> Iterator[tuple[str, int]]:
    """Why some items have no answer, and how many."""
    for code, items in coverage.failed_by_code.items():
        yield f"failed with {code}", items
    if coverage.pending:
        yield "pending", coverage.pending


def group_name(group: Group) -> str:
    return " / ".join(value or "(blank)" for value in group.values)


def answer_name(question: QuestionSummary, answer: Value) -> str:
    return next(share.label for share in question.shares if share.value == as_double(answer))
