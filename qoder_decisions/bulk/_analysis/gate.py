"""Rules that a summary must meet, such as `completion.mean>=0.7`."""

import re
from collections.abc import Iterable

from attrs import frozen

from ..._errors import invalid
from .summary import QuestionSummary, Summary

_RULE = re.compile(r"\s*(.+?)\s*([<>]=)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(%?)\s*", re.I)


@frozen
class Check:
    """One rule's verdict. A figure that could not be `measured` breaks its rule."""

    rule: str
    measured: float | None
    passed: bool


def check(summary: Summary, rules: Iterable[str]) -> tuple[Check, ...]:
    """Test rules on `NAME.mean`, `NAME.VALUE` (that answer's share) and `coverage`.

    If no rule is about coverage, `coverage>=1` is added, so that missing results
    cannot pass. A rule that names nothing in the job raises `InvalidRequestError`.
    """
    parsed = [_parse(rule) for rule in ([rules] if isinstance(rules, str) else rules)]
    if parsed and all(figure.lower() != "coverage" for _, figure, _, _ in parsed):
        parsed.append(_parse("coverage>=1"))
    checks = []
    for rule, figure, at_least, bound in parsed:
        measured = _measure(summary, figure, rule)
        if not at_least and bound > 1 and not figure.endswith(".mean"):
            raise invalid("The rule", f"{rule!r} could never break. For a percentage, add %")
        passed = measured is not None and (measured >= bound if at_least else measured <= bound)
        checks.append(Check(rule, measured, passed))
    return tuple(checks)


def _parse(rule: str) -> tuple[str, str, bool, float]:
    if not (parts := _RULE.fullmatch(rule)):
        raise invalid(
            "The rule",
            f"{rule!r} must look like completion.mean>=0.7 or resolved.false<=0.2, with >= or <=. "
            "In a shell, put it in quotes",
        )
    figure, sign, number, percent = parts.groups()
    return rule.strip(), figure, sign == ">=", float(number) / (100 if percent else 1)


def _measure(summary: Summary, figure: str, rule: str) -> float | None:
    if figure.lower() == "coverage":
        return summary.coverage.share
    # Names and values may hold dots, so the longest name that fits is meant.
    names = [name for name in summary.questions if figure.startswith(f"{name}.")]
    if not names:
        known = ", ".join(summary.questions)
        raise invalid(
            "The rule", f"{rule!r} names no question's figure. The questions are: {known}"
        )
    question = summary.questions[max(names, key=len)]
    return _figure(question, figure.removeprefix(f"{question.name}."), rule)


def _figure(question: QuestionSummary, wanted: str, rule: str) -> float | None:
    if question.type == "score" and wanted == "mean":
        return question.mean.value if question.mean else None
    matches = [s for s in question.shares if s.label == wanted] or [
        s
        for s in question.shares
        if wanted.casefold() == s.label.casefold()
        or (type(s.value) is float and wanted in (f"{s.value:g}", repr(s.value)))
    ]
    if len(matches) != 1:
        known = ", ".join(
            ["mean"] * (question.type == "score") + [s.label for s in question.shares]
        )
        raise invalid("The rule", f"{rule!r} names no value of {question.name}, which has: {known}")
    return matches[0].estimate.value if matches[0].estimate else None
