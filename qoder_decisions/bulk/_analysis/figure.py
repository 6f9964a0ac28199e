"""One figure of a question: where a summary has it, and how it is written."""

from attrs import frozen

from ..._questions import Value
from .stats import ZERO_TO_ONE, Estimate, Scale, worth_of
from .summary import Change, Corrected, Group, QuestionSummary, Summary


@frozen
class Figure:
    """The share of an `answer`, which is a `Share.label`, or else the mean on a `scale`."""

    answer: str | None = None
    scale: Scale = ZERO_TO_ONE

    @classmethod
    def mean_of(cls, question: QuestionSummary) -> "Figure":
        return cls(scale=Scale(share.value for share in question.shares))

    @classmethod
    def main_of(cls, question: QuestionSummary) -> "Figure":
        """What stands for a question: its mean, the share of a yes, or else the largest share."""
        if question.type == "score":
            return cls.mean_of(question)
        if is_yes_or_no(question):
            return cls("true")
        return cls(max(question.shares, key=lambda share: share.count).label)

    def judged(self, question: QuestionSummary) -> Estimate | None:
        if self.answer is None:
            return question.mean
        return next(share.estimate for share in question.shares if share.label == self.answer)

    def corrected(self, question: QuestionSummary) -> Estimate | None:
        return self.among(question.labels.corrected if question.labels else None)

    def judged_when_drawn(self, question: QuestionSummary, corrected: Corrected) -> float:
        """The judge's own figure for the items that the corrected one is about."""
        counts = corrected.judged
        if self.answer is not None:
            return counts.get(self.answer, 0) / sum(counts.values())
        total = sum(float(share.value) * counts.get(share.label, 0) for share in question.shares)
        return total / sum(counts.values())

    def among(self, figures: Change | Corrected | None) -> Estimate | None:
        if figures is None:
            return None
        return figures.mean if self.answer is None else figures.shares.get(self.answer)

    def worth(self, question: QuestionSummary) -> dict[Value, float]:
        """What each answer adds to the figure, from 0 to 1."""
        values = {share.label: share.value for share in question.shares}
        return worth_of(values.values(), None if self.answer is None else values[self.answer])

    @property
    def name(self) -> str:
        return "mean" if self.answer is None else f"share of {self.answer}"

    def text(self, value: float) -> str:
        return f"{value:z.3f}" if self.answer is None else percent(value)

    def rounded(self, value: float) -> str:
        """The same for a sentence."""
        if self.answer is None:
            return f"{value:z.2f}"
        return f"{value:.0%}" if 0.1 <= value <= 0.95 or value in (0, 1) else percent(value)

    def interval(self, estimate: Estimate) -> str:
        return f"{self.text(estimate.low)} to {self.text(estimate.high)}"

    def with_interval(self, estimate: Estimate) -> str:
        return f"{self.text(estimate.value)} ({self.interval(estimate)})"

    def change(self, change: Change | None) -> str:
        """The change with its interval, and a star if that leaves out zero. It may be blank."""
        estimate = self.among(change)
        if estimate is None:
            return ""
        return self.difference(estimate) + " *" * is_real(estimate)

    def difference(self, estimate: Estimate) -> str:
        """An end that is just below zero keeps its sign, since it decides what is real."""
        low, high = estimate.low, estimate.high
        if self.answer is None:
            return f"{estimate.value:+z.3f} ({low:+z.3f} to {high:+.3f})"
        return f"{estimate.value * 100:+z.1f} pts ({low * 100:+z.1f} to {high * 100:+.1f})"


def change_in(items: Summary | Group, name: str) -> Change | None:
    return items.baseline.changes.get(name) if items.baseline else None


def is_real(change: Estimate) -> bool:
    """Whether a change is more than chance."""
    return change.low > 0 or change.high < 0


def is_yes_or_no(question: QuestionSummary) -> bool:
    return question.type == "choice" and {share.value for share in question.shares} == {True, False}


def percent(share: float) -> str:
    """Rounding never hides the last few items: only all of them make 100%."""
    if 0.999 < share < 1:
        return ">99.9%"
    if 0 < share < 0.001:
        return "<0.1%"
    return f"{share:.1%}"
