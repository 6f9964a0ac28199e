from collections import Counter

import pytest

from qoder_decisions._calls.cost import EvaluationBudget
from qoder_decisions.bulk import _failures, _tries
from qoder_decisions.bulk._run import runner

from ..job_simulation import check, check_failures

pytestmark = pytest.mark.no_cover


def play(seeds):
    check_failures(sum(map(check, seeds), Counter()))


@pytest.mark.parametrize("first", range(0, 100, 25))
def test_the_promises_hold_through_random_nights(first):
    play(range(first, first + 25))


def forget_what_may_have_completed(monkeypatch):
    def after_try(*arguments):
        return _tries.after_try(*arguments)._replace(maybe_completed=False)

    monkeypatch.setattr(runner, "after_try", after_try)


def take_every_record_for_a_replay(monkeypatch):
    monkeypatch.setattr(EvaluationBudget, "is_known_replay", lambda *_: True)


def fail_items_for_outages(monkeypatch):
    monkeypatch.setattr(_failures.FailureClassifier, "_share_of_failures", lambda *_: 0.02)


def never_fail_an_item(monkeypatch):
    monkeypatch.setattr(_failures, "_LEAST_CHANCE", 0)
    monkeypatch.setattr(_failures, "_LEAST_CHANCE_AMONG_MANY", 0)


@pytest.mark.parametrize(
    ("break_a_rule", "promise", "seeds"),
    [
        (forget_what_may_have_completed, "completed twice", [95, *range(300)]),
        (take_every_record_for_a_replay, "more than it was allowed", [8, *range(300)]),
        (fail_items_for_outages, "too many good items", range(15)),
        (never_fail_an_item, "did not end", range(300)),
    ],
)
def test_the_simulation_catches_a_broken_rule(monkeypatch, break_a_rule, promise, seeds):
    break_a_rule(monkeypatch)
    with pytest.raises(AssertionError, match=promise):
        play(seeds)
