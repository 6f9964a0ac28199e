"""Reading a rule such as `completion.mean>=0.7`."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..._errors import InvalidRequestError, invalid
from ..._questions import Value
from .._answers import BOOLEAN_WORDS
from .figure import Figure
from .summary import QuestionSummary

_RULE = re.compile(
    r"(?P<figure>.+?)\s*(?P<sign>[<>]=)\s*"
    r"(?P<digits>[-+]?(\d+\.?\d*|\.\d+))(e(?P<exponent>[-+]?\d{1,9}))?\s*(?P<percent>%?)",
    re.IGNORECASE,
)
_FUNCTION = re.compile(
    r"(change|corrected|agreement|kappa|drop|rise)\s*\(\s*(.+?)\s*\)", re.IGNORECASE
)
_OF_ALL_ITEMS = ("coverage", "completed", "shared", "busy")
_FIGURES = (
    "QUESTION.mean and QUESTION.VALUE, alone or in drop(...), rise(...), change(...) or "
    "corrected(...); agreement(QUESTION), alone or in change(...); kappa(QUESTION); "
    "coverage, completed, shared and busy"
)

Questions = Mapping[str, QuestionSummary]


class Rule(NamedTuple):
    """A rule, as it was written and as it is meant.

    Attributes:
        kind: One of `_OF_ALL_ITEMS`, or judged, corrected, agreement, kappa, drop or rise.
        question: The question's name, or "" if it is about all items.
        is_change: Whether it is about the change from a baseline.
    """

    text: str
    at_least: bool
    bound: float
    kind: str = "judged"
    question: str = ""
    figure: Figure = Figure()
    is_change: bool = False

    @property
    def is_alarm(self) -> bool:
        return self.kind in ("drop", "rise")

    @property
    def is_higher_better(self) -> bool:
        return self.kind == "drop" if self.is_alarm else self.at_least

    def goodness(
        self, question: QuestionSummary, given: Iterable[Value] = ()
    ) -> dict[Value, float]:
        """Return how good each answer is, from 0 to 1. `given` may hold choices that are gone."""
        worth = dict.fromkeys(given, 0.0) | self.figure.worth(question)
        return worth if self.is_higher_better else {answer: 1 - w for answer, w in worth.items()}

    def allows(self, value: float) -> bool:
        return value >= self.bound if self.at_least else value <= self.bound

    def refuse_without(self, *, baseline: bool, other_job: bool, labels: bool) -> None:
        """Raise unless the report has what the rule needs."""
        needs_job = self.kind == "shared" or (self.is_change and self.kind == "agreement")
        if needs_job and not other_job:
            raise self.error("needs another job as its baseline. Give --baseline")
        if self.is_change and not baseline:
            raise self.error("needs a baseline. Give --baseline, --against or --versus")
        if self.kind in ("corrected", "agreement", "kappa") and not labels:
            raise self.error(
                f"needs labels for {self.question}, about the content that the items have now. "
                "Give --labels or --label"
            )

    def error(self, problem: str) -> InvalidRequestError:
        return invalid("The rule", f"{self.text!r} {problem}")


def read_rule(text: str, questions: Questions) -> Rule:
    """Raise `InvalidRequestError` if it is malformed, names nothing, or can never fail."""
    rule = Rule(text.strip(), True, 0)
    parts = _RULE.fullmatch(rule.text)
    if parts is None:
        raise rule.error(
            "must look like completion.mean>=0.7 or resolved.false<=0.2, with >= or <=. "
            "In a shell, put it in quotes"
        )
    exponent = int(parts["exponent"] or 0)
    if parts["percent"]:
        exponent -= 2  # Dividing would round twice: 7.2 / 100 is not 0.072.
    bound = float(f"{parts['digits']}e{exponent}")
    rule = rule._replace(at_least=parts["sign"] == ">=", bound=bound)
    rule = _with_figure(rule, parts["figure"], questions)

    low, high = _possible_values(rule)
    if parts["percent"] and rule.kind in ("busy", "completed"):
        raise rule.error("is about a number of items, so it takes no %")
    if rule.is_alarm and (rule.at_least or bound < 0):
        raise rule.error(f"must give the largest {rule.kind} that is allowed, as in <=5%")
    only_loosens = rule.kind in ("coverage", "shared") and rule.at_least
    if rule.allows(low) and rule.allows(high) and not only_loosens:
        advice = ". For a percentage, add %" if abs(bound) > 1 and high == 1 else ""
        raise rule.error(f"could never fail, as that lies from {low:g} to {high:g}{advice}")
    scale = rule.figure.scale
    if parts["percent"] and (scale.low < 0 or scale.high > 1):
        raise rule.error(f"is about scores from {scale.low:g} to {scale.high:g}, so it takes no %")
    return rule


def _possible_values(rule: Rule) -> tuple[float, float]:
    scale = rule.figure.scale
    if rule.kind in ("busy", "completed"):
        return 0, math.inf
    if rule.is_change or rule.kind == "kappa":
        return -scale.width, scale.width
    return (0, scale.width) if rule.is_alarm else (scale.low, scale.high)


def _with_figure(rule: Rule, written: str, questions: Questions) -> Rule:
    if written.lower() in _OF_ALL_ITEMS:
        return rule._replace(kind=written.lower())
    kind, known = "judged", f"The questions are: {', '.join(questions)}"
    if call := _FUNCTION.fullmatch(written):
        kind, written = call[1].lower(), call[2]
    if kind == "change":
        inner = _with_figure(rule, written, questions)
        if inner.kind in ("judged", "agreement") and not inner.is_change:
            return inner._replace(is_change=True)
    elif kind in ("agreement", "kappa"):
        if written not in questions:
            raise rule.error(f"names no question. {known}")
        return rule._replace(kind=kind, question=written)
    elif names := [name for name in questions if written.startswith(f"{name}.")]:
        name = max(names, key=len)  # Names and values may hold dots.
        figure = _figure_named(written.removeprefix(f"{name}."), questions[name], rule)
        return rule._replace(kind=kind, question=name, figure=figure)
    raise rule.error(f"names no figure. The figures are: {_FIGURES}. {known}")


def _figure_named(wanted: str, question: QuestionSummary, rule: Rule) -> Figure:
    known = [share.label for share in question.shares]
    if question.type == "score":
        if wanted == "mean":
            return Figure.mean_of(question)
        known.insert(0, "mean")
    if wanted in known:
        return Figure(wanted)

    matches = []
    for share in question.shares:
        spellings = [share.label.casefold()]
        if isinstance(share.value, bool):
            spellings += BOOLEAN_WORDS[share.value]
        elif isinstance(share.value, float):
            spellings += [f"{share.value:g}", repr(share.value)]
        if wanted.casefold() in spellings:
            matches.append(share.label)
    if len(matches) != 1:
        raise rule.error(f"names no value of {question.name}, which has: {', '.join(known)}")
    return Figure(matches[0])
