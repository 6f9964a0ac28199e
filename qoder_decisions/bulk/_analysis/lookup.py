"""Finding one figure in a summary. An `answer` names a share by its label; None is the mean."""

from .stats import Estimate
from .summary import Change, Corrected, Group, QuestionSummary, Summary


def judged(question: QuestionSummary, answer: str | None) -> Estimate | None:
    if answer is None:
        return question.mean
    return next(share.estimate for share in question.shares if share.label == answer)


def corrected(question: QuestionSummary, answer: str | None) -> Estimate | None:
    if question.labels is None:
        return None
    return among(question.labels.corrected, answer)


def change_in(items: Summary | Group, name: str) -> Change | None:
    if items.baseline is None:
        return None
    return items.baseline.changes.get(name)


def among(figures: Change | Corrected | None, answer: str | None) -> Estimate | None:
    if figures is None:
        return None
    if answer is None:
        return figures.mean
    return figures.shares.get(answer)
