"""The tables of an item's keys, and the budget's count."""

import pytest

import qoder_decisions as qd
from qoder_decisions._calls import cost
from qoder_decisions._calls.cost import EvaluationBudget
from qoder_decisions._calls.create_types import Cause, CreateResult
from qoder_decisions.bulk._tries import JobItem, after_try, is_stuck, key_for_next_try

ITEM = JobItem(1, "a", key_number=2, decision_id="dec_1", error_code="c")
FAULT = qd.ServiceError("Failed.", code="c")


@pytest.mark.parametrize(
    ("was_refused", "maybe_completed", "generation", "key_number"),
    [(False, False, 0, 2), (False, True, 0, 2), (True, True, 0, 2), (True, False, 1, 0)],
)
def test_the_key_of_the_next_try(was_refused, maybe_completed, generation, key_number):
    item = key_for_next_try(ITEM._replace(was_refused=was_refused, maybe_completed=maybe_completed))
    assert item.generation == generation
    assert item.key_number == key_number


@pytest.mark.parametrize(
    ("was_refused", "ended", "stuck"),
    [
        (True, CreateResult(FAULT, 0, cause=Cause.REFUSED), True),
        (False, CreateResult(FAULT, 0, cause=Cause.REFUSED), False),
        (True, CreateResult(FAULT, 0, cause=Cause.NOT_ALLOWED), False),
        (False, CreateResult(FAULT, 0, cause=Cause.STORED_ERROR), True),
        (False, CreateResult(FAULT, 0), False),
        (
            False,
            CreateResult(qd.ServiceError("Other.", code="d"), 0, cause=Cause.STORED_ERROR),
            False,
        ),
        (
            False,
            CreateResult(qd.NotFoundError("Gone.", code="c"), 0, cause=Cause.STORED_ERROR),
            False,
        ),
    ],
)
def test_when_a_key_is_stuck(was_refused, ended, stuck):
    assert is_stuck(ITEM._replace(was_refused=was_refused), ended) is stuck


def test_an_error_undoes_neither_a_possible_completion_nor_a_failure_nor_a_retry_key():
    item = after_try(
        ITEM._replace(maybe_completed=True, status="failed"), CreateResult(FAULT, 0), None, 0
    )
    assert item.maybe_completed
    assert item.status == "failed"
    assert item.key_number == 2
    assert item.decision_id == "dec_1"


def test_an_open_key_holds_one_place_until_its_cost_is_known():
    budget = EvaluationBudget(2)
    assert [budget.open(key) for key in "abac"] == [True, True, True, False]
    budget.release("a")
    budget.charge("b", looks_like_replay=True)
    assert [budget.open(key) for key in "cd"] == [True, False]
    assert budget.evaluations == 0


def test_only_a_record_seen_before_its_key_was_opened_is_a_replay(monkeypatch):
    monkeypatch.setattr(cost, "_MOST_RECORDS", 2)
    budget = EvaluationBudget()
    budget.add_known(["forgotten", "before"])
    budget.open("k")
    budget.add_known(["after", "before"])
    budget.open("k")
    assert budget.is_known_replay("before", "k")
    assert not budget.is_known_replay("after", "k")
    assert not budget.is_known_replay("forgotten", "k")
