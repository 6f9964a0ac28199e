"""What the rules have found, in words."""

from collections.abc import Iterator, Sequence

from ..bulk import Check, Drop, Summary
from ..bulk._analysis.figure import is_yes_or_no
from ..bulk._analysis.rules import Rule
from .parts import RuleResult
from .words import as_conditions, group_name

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
