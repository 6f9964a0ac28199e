import pytest

from qoder_decisions._errors import Kind
from qoder_decisions.bulk import _lifecycle
from qoder_decisions.bulk._lifecycle import Proof, Rule
from qoder_decisions.bulk._run import rounds

from ..job_simulation import check

pytestmark = pytest.mark.no_cover


@pytest.mark.parametrize("seed", [2739, 3721, 3735, 3917, 4220])
def test_an_outage_that_begins_between_two_posts_fails_no_item(seed):
    check(seed)


def test_a_stray_fault_and_then_an_outage_fail_no_item():
    check(8306)


@pytest.mark.parametrize("first", range(0, 300, 100))
def test_the_promises_hold_through_random_nights(first):
    for seed in range(first, first + 100):
        check(seed)


def forget_doubt(monkeypatch):
    def update(*values, **fields):
        return _lifecycle.ItemUpdate(*values, **fields | {"may_have_completed": False})

    monkeypatch.setattr(rounds, "ItemUpdate", update)


def blame_items_for_outages(monkeypatch):
    monkeypatch.setitem(_lifecycle.RULES, Kind.UNAVAILABLE, Rule(Proof.THREE_RUNS, True))
    monkeypatch.setattr(rounds, "RUNS_TO_FAIL", 1)


def never_blame_an_item(monkeypatch):
    monkeypatch.setitem(_lifecycle.RULES, Kind.FAULT, Rule(Proof.NONE, True))


@pytest.mark.parametrize(
    ("break_a_rule", "promise"),
    [
        (forget_doubt, "completed twice"),
        (blame_items_for_outages, "an outage failed an item"),
        (never_blame_an_item, "did not end"),
    ],
)
def test_the_simulation_catches_a_broken_rule(monkeypatch, break_a_rule, promise):
    break_a_rule(monkeypatch)
    with pytest.raises(AssertionError, match=promise):
        list(map(check, range(300)))
