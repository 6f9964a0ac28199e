"""Rules that a summary must meet, such as `completion.mean>=0.7`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from attrs import frozen

from ..._errors import InvalidRequestError, invalid
from . import lookup
from .stats import Estimate
from .summary import Group, QuestionSummary, Summary

_RULE = re.compile(
    r"(?P<figure>.+?)\s*(?P<sign>[<>]=)\s*"
    r"(?P<digits>[-+]?(\d+\.?\d*|\.\d+))(e(?P<exponent>[-+]?\d{1,9}))?\s*(?P<percent>%?)",
    re.IGNORECASE,
)
_FUNCTION = re.compile(r"(change|corrected|agreement|kappa)\s*\(\s*(.+?)\s*\)", re.IGNORECASE)
_OF_ALL_ITEMS = ("coverage", "completed", "shared", "busy")
_FIGURES = (
    "QUESTION.mean and QUESTION.VALUE, alone or in change(...) or corrected(...); "
    "agreement(QUESTION), alone or in change(...); kappa(QUESTION); "
    "coverage, completed, shared and busy"
)


@frozen
class Check:
    """One rule's verdict.

    Attributes:
        rule: The rule, as it was written.
        measured: The figure. If it is None, there was nothing to measure, and the rule fails.
        passed: Whether the rule is met.
        group: With `per_group`, the label of the group that was tested.
        interval: For a rule on a change, the two ends of the interval that was tested.
    """

    rule: str
    measured: float | None
    passed: bool
    group: str | None = None
    interval: tuple[float, float] | None = None


def check(summary: Summary, rules: Iterable[str], *, per_group: bool = False) -> tuple[Check, ...]:
    """Test rules, each of which is a figure, then `>=` or `<=`, then a number or percentage.

    The figures are `NAME.mean`, `NAME.VALUE` (that answer's share), either of those inside
    `corrected(...)` or `change(...)`, `agreement(NAME)`, `change(agreement(NAME))`,
    `kappa(NAME)`, `coverage`, `completed`, `shared` and `busy`. A rule on a change fails only
    if its whole interval does. The others test the value.

    Args:
        summary: What `summarize` returned.
        rules: The rules. If none is about coverage, `coverage>=1` is added, so that a job
            with missing answers cannot pass.
        per_group: Test each group of the summary. `busy` is still about the whole job.

    Raises:
        InvalidRequestError: A rule is malformed, names nothing in the job, can never fail,
            or needs a baseline or labels that the summary lacks.
    """
    if isinstance(rules, str):
        rules = [rules]
    if per_group and summary.by is None:
        raise invalid("per_group", "needs groups: split the job with by (--by)")
    parsed = [_parse(text.strip(), summary) for text in rules]
    if parsed and all(rule.figure.kind != "coverage" for rule in parsed):
        parsed.append(_parse("coverage>=1", summary))

    checks = []
    for rule in parsed:
        # A job with no items has no groups, and must not pass for that reason.
        if per_group and summary.groups and rule.figure.kind != "busy":
            checks += [_test(rule, group, group.label) for group in summary.groups]
        else:
            checks.append(_test(rule, summary, None))
    return tuple(checks)


def question_of(check: Check, summary: Summary) -> str:
    """The name of the question that a check is about, or "" if it is about all items."""
    return _parse(check.rule, summary).figure.question


class _Figure(NamedTuple):
    """What a rule is about. `answer` is the label of a share, or None for a mean."""

    kind: str  # One of _OF_ALL_ITEMS, or judged, corrected, agreement or kappa.
    question: str = ""
    answer: str | None = None
    is_change: bool = False

    @property
    def is_share(self) -> bool:
        return self.kind in ("coverage", "shared", "agreement", "kappa") or self.answer is not None


class _Rule(NamedTuple):
    text: str
    figure: _Figure
    at_least: bool
    bound: float

    def allows(self, value: float) -> bool:
        if self.at_least:
            return value >= self.bound
        return value <= self.bound


def _test(rule: _Rule, items: Summary | Group, group: str | None) -> Check:
    estimate = _measure(rule.figure, items)
    if estimate is None:
        return Check(rule.text, None, False, group)
    if rule.figure.is_change:
        interval = estimate.low, estimate.high
        return Check(rule.text, estimate.value, any(map(rule.allows, interval)), group, interval)
    return Check(rule.text, estimate.value, rule.allows(estimate.value), group)


def _measure(figure: _Figure, items: Summary | Group) -> Estimate | None:
    if figure.kind == "coverage":
        return _exactly(items.coverage.share)
    if figure.kind == "busy":
        return _exactly(items.coverage.busy)
    if figure.kind == "completed":
        return _exactly(items.coverage.completed)
    if figure.kind == "shared":
        assert items.baseline
        total = items.baseline.coverage.total
        return _exactly((items.baseline.shared or 0) / total) if total else None
    if figure.is_change:
        change = lookup.change_in(items, figure.question)
        if figure.kind == "judged":
            return lookup.among(change, figure.answer)
        return change.agreement.change if change and change.agreement else None
    question = items.questions[figure.question]
    if figure.kind == "judged":
        return lookup.judged(question, figure.answer)
    if figure.kind == "corrected":
        return lookup.corrected(question, figure.answer)
    if question.labels is None:
        return None
    if figure.kind == "agreement":
        return question.labels.agreement
    return None if question.labels.kappa is None else _exactly(question.labels.kappa)


def _exactly(value: float) -> Estimate:
    return Estimate(value, value, value)


def _parse(text: str, summary: Summary) -> _Rule:
    parts = _RULE.fullmatch(text)
    if parts is None:
        raise _bad_rule(
            text,
            "must look like completion.mean>=0.7 or resolved.false<=0.2, with >= or <=. "
            "In a shell, put it in quotes",
        )
    exponent = int(parts["exponent"] or 0)
    if parts["percent"]:
        exponent -= 2  # Dividing would round twice: 7.2 / 100 is not 0.072.
    bound = float(f"{parts['digits']}e{exponent}")
    figure = _find_figure(parts["figure"], summary, text)
    rule = _Rule(text, figure, parts["sign"] == ">=", bound)

    if figure.is_share and bound > 1 and not rule.at_least:
        raise _bad_rule(text, "could never fail. For a percentage, add %")
    if figure.is_share and figure.is_change and bound < -1 and rule.at_least:
        raise _bad_rule(text, "could never fail. For percentage points, add %")
    if figure.kind in ("busy", "completed") and parts["percent"]:
        raise _bad_rule(text, "is about a number of items, so it takes no %")
    _check_needs(figure, summary, text)
    return rule


def _check_needs(figure: _Figure, summary: Summary, rule: str) -> None:
    needs_job = figure.kind == "shared" or (figure.is_change and figure.kind == "agreement")
    if needs_job and (summary.baseline is None or summary.baseline.shared is None):
        raise _bad_rule(rule, "needs another job as its baseline. Give --baseline")
    if figure.is_change and summary.baseline is None:
        raise _bad_rule(rule, "needs a baseline. Give --baseline, --against or --versus")
    needs_labels = figure.kind in ("corrected", "agreement", "kappa")
    if needs_labels and not summary.questions[figure.question].labels:
        raise _bad_rule(rule, f"needs labels for {figure.question}. Give --labels or --label")


def _find_figure(written: str, summary: Summary, rule: str) -> _Figure:
    if written.lower() in _OF_ALL_ITEMS:
        return _Figure(written.lower())
    kind = "judged"
    if call := _FUNCTION.fullmatch(written):
        kind, written = call[1].lower(), call[2]
    known = ", ".join(summary.questions)
    if kind == "change":
        inner = _find_figure(written, summary, rule)
        if inner.kind in ("judged", "agreement") and not inner.is_change:
            return inner._replace(is_change=True)
        raise _bad_rule(rule, f"names no figure. The figures are: {_FIGURES}")
    if kind in ("agreement", "kappa"):
        if written not in summary.questions:
            raise _bad_rule(rule, f"names no question. The questions are: {known}")
        return _Figure(kind, written)

    names = [name for name in summary.questions if written.startswith(f"{name}.")]
    if not names:
        raise _bad_rule(
            rule, f"names no figure. The figures are: {_FIGURES}. The questions are: {known}"
        )
    # Names and values may hold dots, so the longest name that fits is meant.
    name = max(names, key=len)
    answer = _find_answer(summary.questions[name], written.removeprefix(f"{name}."), rule)
    return _Figure(kind, name, answer)


def _find_answer(question: QuestionSummary, wanted: str, rule: str) -> str | None:
    """The label of the share that is meant, or None for the mean."""
    known = [share.label for share in question.shares]
    if question.type == "score":
        if wanted == "mean":
            return None
        known.insert(0, "mean")
    if wanted in known:
        return wanted

    matches = []
    for share in question.shares:
        spellings = [share.label.casefold()]
        if isinstance(share.value, float):
            spellings += [f"{share.value:g}", repr(share.value)]
        if wanted.casefold() in spellings:
            matches.append(share.label)
    if len(matches) != 1:
        raise _bad_rule(rule, f"names no value of {question.name}, which has: {', '.join(known)}")
    return matches[0]


def _bad_rule(rule: str, problem: str) -> InvalidRequestError:
    return invalid("The rule", f"{rule!r} {problem}")
