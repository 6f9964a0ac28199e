"""The words that open a report: what the rules have found, and each question's figure."""

from collections.abc import Iterator, Sequence

from attrs import evolve

from ..bulk import Change, Check, Drop, QuestionSummary, Summary
from ..bulk._analysis.figure import Figure, change_in, is_real, is_yes_or_no, percent
from ..bulk._analysis.rules import Rule
from .label_tables import corrected_for_these
from .parts import Headline, RuleResult
from .words import as_conditions, count, covered, group_name

Tested = Sequence[tuple[Rule, Check]]


def rule_result(rule: Rule, check: Check) -> RuleResult:
    """Return the line for a log."""
    word = "PASS" if check.passed else "FAIL"
    return RuleResult(f"{word}: {_rule_for(check)} ({_facts(rule, check)})", check.passed)


def _rule_for(check: Check) -> str:
    return check.rule if check.group is None else f"{check.rule} for {group_name([check.group])}"


def _facts(rule: Rule, check: Check) -> str:
    return "; ".join(filter(None, [_measured(rule, check), check.reason]))


def _measured(rule: Rule, check: Check) -> str:
    if check.measured is None:
        return "measured nothing"
    if rule.is_alarm:
        found = [
            f"{as_conditions(drop.group.items()) or 'all items'} "
            f"{_movement(rule, drop)} on {drop.day}{_cause(drop)}"
            for drop in check.drops
        ]
        return "; ".join(found) or f"no clear {_bad_way(rule)}"
    text = f"measured {check.measured:.6g}"
    if check.interval:
        text += ", interval {:.3g} to {:.3g}".format(*check.interval)
    if check.interval and check.passed:
        return f"no clear {_bad_way(rule)}: {text}"
    return text


def findings(tested: Tested, summary: Summary) -> Iterator[str]:
    """Yield the sentences that a reader should see first."""
    for rule, check in tested:
        subject = name_of(rule, summary) if rule.is_alarm else ""
        for drop in check.drops:
            when = f"{drop.day.day} {drop.day:%B}"
            yield f"For {_who(drop)}, {subject} {_movement(rule, drop)} on {when}{_cause(drop)}."
        if not rule.is_alarm and not check.passed:
            yield f"The rule {_rule_for(check)} fails: {_facts(rule, check)}."
        elif check.reason and check.drops:
            yield f"The alarm on {subject} stays on: {check.reason}."
        elif check.reason:
            yield f"The alarm on {subject} cannot tell: {check.reason}."
        elif check.passed and rule.is_alarm:
            yield f"There is no clear {_bad_way(rule)} in {subject}, in any group."


def name_of(rule: Rule, summary: Summary) -> str:
    """Return a rule's figure in words."""
    if rule.figure.answer == "true" and is_yes_or_no(summary.questions[rule.question]):
        return f'"{rule.question}"'
    return f'the {rule.figure.name} of "{rule.question}"'


def _who(drop: Drop) -> str:
    """A value that is a plain word needs no name, as in "refunds on support"."""
    parts = []
    for name, value in drop.group.items():
        is_a_word = value[:1].isalpha() and value not in ("true", "false")
        parts.append(value if is_a_word else as_conditions([(name, value)]))
    return " on ".join(reversed(parts)) or "all items"


def _movement(rule: Rule, drop: Drop) -> str:
    before, after = map(rule.figure.rounded, (drop.before, drop.after))
    return f"{'fell' if rule.is_higher_better else 'rose'} from {before} to {after}"


def _cause(drop: Drop) -> str:
    changes = [f"{name.replace('_', ' ')} {value}" for name, value in drop.changed.items()]
    text = f", with {' and '.join(changes)}" if changes else ""
    if drop.is_from_the_mix:
        text += ", mostly as groups that were always worse have grown"
    return text


def _bad_way(rule: Rule) -> str:
    return "fall" if rule.is_higher_better else "rise"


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
