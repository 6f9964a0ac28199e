"""Testing rules on a summary. A rule passes only on what has been seen."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from functools import partial

from attrs import evolve, frozen

from ..._errors import invalid
from .._columns import normalize_name
from .._selection.conditions import split_condition
from .alarm import Fall, find_falls, find_falls_before_rewording, is_from_the_mix
from .figure import change_in
from .rules import Rule, read_rule
from .stats import Estimate, share
from .summary import Group, Summary

_OLD_SHEET = "the items have become worse since the sheet was drawn. Draw a new one with review"
_NEEDS_TWO_DAYS = (
    "it needs answers to this wording on two days. Score earlier Sessions too, with --since 7d, "
    "or wait for tomorrow's"
)
_FELL_BEFORE_REWORDING = (
    "that fall is of an earlier wording, and newer answers show no recovery. "
    "To test the present wording, score the week before it too, with a longer --since"
)


@frozen
class Drop:
    """What a rule on `drop(...)` or `rise(...)` has found.

    Attributes:
        group: The group that explains it best, as a value for each name. It is empty for all items.
        day: The first bad day.
        before: The figure before that day.
        after: The figure from that day on.
        changed: A Session's `template_version` or `model`, if it changed with the figure.
        is_from_the_mix: Whether it is mostly that groups which were always worse have grown.
    """

    group: Mapping[str, str]
    day: date
    before: float
    after: float
    changed: Mapping[str, str]
    is_from_the_mix: bool


@frozen
class Check:
    """One rule's result.

    Attributes:
        rule: The rule, as it was written.
        measured: The figure. If it is None, there was nothing to measure, and the rule fails.
        passed: Whether the rule is met.
        group: With `per_group`, the label of the group that was tested.
        interval: For a rule on a change, the two ends of the interval that was tested.
        reason: Why it fails, if the figure alone does not show that.
        drops: What a rule on `drop(...)` or `rise(...)` has found, the clearest first.
    """

    rule: str
    measured: float | None
    passed: bool
    group: str | None = None
    interval: tuple[float, float] | None = None
    reason: str | None = None
    drops: tuple[Drop, ...] = ()


def check(summary: Summary, rules: Iterable[str], *, per_group: bool = False) -> tuple[Check, ...]:
    """Test rules, each of which is a figure, then `>=` or `<=`, then a number or percentage.

    The figures are `NAME.mean` and `NAME.VALUE` (that answer's share); either of those inside
    `drop(...)`, `rise(...)`, `change(...)` or `corrected(...)`; `agreement(NAME)`,
    `change(agreement(NAME))`, `kappa(NAME)`, `coverage`, `completed`, `shared` and `busy`.
    A rule on a drop, a rise or a change fails only for more than chance.

    Args:
        summary: What `summarize` returned.
        rules: The rules. Unless they say otherwise, `coverage>=1` and `shared>=1` must hold
            too, on both sides. No rule passes over a time that was never listed.
        per_group: Test each group of the summary. `busy`, `drop` and `rise` stay as they are.

    Raises:
        InvalidRequestError: A rule is malformed, names nothing in the job, can never fail,
            or needs a baseline or labels that the summary lacks.
    """
    if per_group and summary.by is None:
        raise invalid("per_group", "needs groups: split the job with by (--by)")
    parsed = [_read(text, summary) for text in ([rules] if isinstance(rules, str) else rules)]
    if not parsed:
        return ()
    if not _floors(parsed, "coverage"):
        parsed.append(_read("coverage>=1", summary))

    checks: list[Check] = []
    for rule in parsed:
        if rule.is_alarm:
            checks.append(_test_alarm(rule, summary))
        # A job with no items has no groups, and must not pass for that reason.
        elif per_group and summary.groups and rule.kind != "busy":
            checks += [_test(rule, group, group.label) for group in summary.groups]
        else:
            checks.append(_test(rule, summary))
    checks += [one for one in _of_what_is_missing(parsed, summary, per_group) if not one.passed]
    if summary.window and summary.window.gaps:
        reason = "a part of the span was never listed. Score it, or move --since"
        return tuple(evolve(c, passed=False, reason=reason) if c.passed else c for c in checks)
    return tuple(checks)


def _read(text: str, summary: Summary) -> Rule:
    rule, baseline = read_rule(text, summary.questions), summary.baseline
    labels = summary.questions[rule.question].labels if rule.question else None
    has_job = baseline is not None and baseline.shared is not None
    rule.refuse_without(baseline=bool(baseline), other_job=has_job, labels=bool(labels))
    for name, sign, _ in map(split_condition, summary.where):
        is_about_it = normalize_name(name.removeprefix("answer.")) == normalize_name(rule.question)
        if is_about_it and sign == "=" and rule.kind in ("judged", "drop", "rise"):
            raise rule.error(f"could never change, as --where selects one answer of {name}")
    corrected = labels.corrected if labels and rule.kind == "corrected" else None
    if corrected and corrected.only_where:
        raise rule.error(
            f"cannot be tested, as the sheet has only items with {corrected.only_where[0]}. "
            "Give the report that --where too, or draw a sheet from all items"
        )
    if corrected and corrected.reach < 1 / 2:
        raise rule.error(
            "cannot be tested, as most of these items are not among those that the sheet was "
            "drawn from. Draw a new sheet with review"
        )
    return rule


def _floors(rules: list[Rule], kind: str) -> list[Rule]:
    return [rule for rule in rules if rule.kind == kind and rule.at_least]


def _of_what_is_missing(rules: list[Rule], summary: Summary, per_group: bool) -> Iterator[Check]:
    """Yield the checks on items that the rules themselves would not see."""
    baseline = summary.baseline
    for rule in _floors(rules, "coverage"):
        if per_group and summary.groups and summary.coverage.unknown:
            yield _test(rule, summary)
        if rule.allows(summary.coverage.share) and any(one.is_alarm for one in rules):
            yield from _of_the_newest_items(rule, summary)
        if baseline and baseline.coverage.total and any(one.is_change for one in rules):
            covered = baseline.coverage.share
            yield Check(rule.text, covered, rule.allows(covered), reason="in the baseline")
    if baseline and baseline.shared is not None and not _floors(rules, "shared"):
        reason = "items of the baseline have no answer here"
        yield evolve(_test(_read("shared>=1", summary), summary), reason=reason)


def _of_the_newest_items(floor: Rule, summary: Summary) -> Iterator[Check]:
    """An alarm is about the newest items, and a long span would hide that they have no answers."""
    statuses = summary._history.newest_statuses()
    if total := statuses.total() + summary.coverage.unknown:
        covered = share(statuses["completed"], total)
        passed = floor.allows(covered.high)
        yield Check(floor.text, covered.value, passed, reason="in the last two days")


def _test_alarm(rule: Rule, summary: Summary) -> Check:
    history, scale = summary._history, rule.figure.scale
    worth = rule.goodness(summary.questions[rule.question], history.given_answers())
    series_of = partial(history.series, worth=worth)
    series, tolerance = series_of([rule.question]), rule.bound / scale.width
    if len(series.days(list(series.counts))) < 2:
        has_items = summary.coverage.total or not summary.where
        problem = _NEEDS_TWO_DAYS if has_items else "no item matches --where"
        return Check(rule.text, None, False, reason=problem)

    def level(value: float) -> float:
        return scale.low + scale.width * (value if rule.is_higher_better else 1 - value)

    def as_drop(fall: Fall) -> Drop:
        changed = history.changes_on(fall.day, fall.cells)
        # Groups that are the question's own answers always shift with it.
        may_be_mix = not changed and rule.question not in history.questions
        is_mix = may_be_mix and is_from_the_mix(fall, series)
        return Drop(fall.group, fall.day, level(fall.before), level(fall.after), changed, is_mix)

    falls, reason = list(find_falls(series, tolerance)), None
    wordings = [*history.former_wordings(rule.question), rule.question]
    while not falls and len(wordings) > 1:
        wording, *wordings = wordings
        if falls := find_falls_before_rewording(series_of, wording, wordings, tolerance):
            series, reason = series_of([wording]), _FELL_BEFORE_REWORDING
    drops = tuple(map(as_drop, falls))
    size = abs(drops[0].before - drops[0].after) if drops else 0
    return Check(rule.text, size, not drops, reason=reason, drops=drops)


def _test(rule: Rule, items: Summary | Group, group: str | None = None) -> Check:
    measured = _measure(rule, items)
    if isinstance(measured, Estimate):
        if rule.is_change:
            ends = measured.low, measured.high
            return Check(rule.text, measured.value, any(map(rule.allows, ends)), group, ends)
        measured = measured.value
        if rule.kind == "corrected" and _is_worse_since_the_sheet(rule, measured, items):
            return Check(rule.text, measured, False, group, reason=_OLD_SHEET)
    return Check(rule.text, measured, measured is not None and rule.allows(measured), group)


def _is_worse_since_the_sheet(rule: Rule, corrected: float, items: Summary | Group) -> bool:
    """Tell whether the judge's figure has clearly moved since a sheet, enough to break the rule."""
    question = items.questions[rule.question]
    now, labels = rule.figure.judged(question), question.labels
    if not (now and labels and labels.corrected and rule.allows(corrected)):
        return False
    then = rule.figure.judged_when_drawn(question, labels.corrected)
    return not now.low <= then <= now.high and not rule.allows(corrected + now.value - then)


def _measure(rule: Rule, items: Summary | Group) -> Estimate | float | None:
    coverage = items.coverage
    if rule.kind == "shared":
        assert items.baseline
        total = items.baseline.coverage.total
        return min((items.baseline.shared or 0) / total, 1) if total else None
    if not rule.question:
        numbers = {"busy": coverage.busy, "completed": coverage.completed}
        return numbers.get(rule.kind, coverage.share)
    question, change = items.questions[rule.question], change_in(items, rule.question)
    if rule.kind == "judged":
        return rule.figure.among(change) if rule.is_change else rule.figure.judged(question)
    if rule.is_change:
        return change.agreement.change if change and change.agreement else None
    if rule.kind == "corrected":
        return rule.figure.corrected(question)
    if question.labels is None:
        return None
    return question.labels.agreement if rule.kind == "agreement" else question.labels.kappa
