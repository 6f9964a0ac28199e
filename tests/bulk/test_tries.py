"""The tables of an item's keys, and the ledger's count."""

import pytest

import qoder_decisions as qd
from qoder_decisions._calls import ledger as ledger_module
from qoder_decisions._calls.facts import Ending
from qoder_decisions._calls.ledger import Ledger
from qoder_decisions.bulk._tries import JobItem, after_try, is_stuck, key_for_next_try

ITEM = JobItem(1, "a", key_number=2, decision_id="dec_1", error_code="c")
FAULT = qd.ServiceError("Failed.", code="c")


@pytest.mark.parametrize(
    ("was_refused", "in_doubt", "generation", "key_number"),
    [(False, False, 0, 2), (False, True, 0, 2), (True, True, 0, 2), (True, False, 1, 0)],
)
def test_the_key_of_the_next_try(was_refused, in_doubt, generation, key_number):
    item = key_for_next_try(ITEM._replace(was_refused=was_refused, in_doubt=in_doubt))
    assert item.generation == generation
    assert item.key_number == key_number


@pytest.mark.parametrize(
    ("was_refused", "ending", "stuck"),
    [
        (True, Ending(FAULT, 0, was_refused=True), True),
        (False, Ending(FAULT, 0, was_refused=True), False),
        (True, Ending(FAULT, 0, was_refused=True, gave_up=True), False),
        (False, Ending(FAULT, 0, may_repeat_for_ever=True), True),
        (False, Ending(FAULT, 0), False),
        (False, Ending(qd.ServiceError("Other.", code="d"), 0, may_repeat_for_ever=True), False),
        (False, Ending(qd.NotFoundError("Gone.", code="c"), 0, may_repeat_for_ever=True), False),
    ],
)
def test_when_a_key_is_stuck(was_refused, ending, stuck):
    assert is_stuck(ITEM._replace(was_refused=was_refused), ending) is stuck


def test_an_error_undoes_neither_a_doubt_nor_a_failure_nor_a_retry_key():
    item = after_try(ITEM._replace(in_doubt=True, status="failed"), Ending(FAULT, 0), 0)
    assert item.in_doubt
    assert item.status == "failed"
    assert item.key_number == 2
    assert item.decision_id == "dec_1"


def test_an_open_key_holds_one_place_until_its_cost_is_known():
    ledger = Ledger(2)
    assert [ledger.open(key) for key in "abac"] == [True, True, True, False]
    ledger.release("a")
    ledger.charge("b", looks_like_replay=True)
    assert [ledger.open(key) for key in "cd"] == [True, False]
    assert ledger.evaluations == 0


def test_only_a_record_seen_before_its_key_was_opened_is_a_replay(monkeypatch):
    monkeypatch.setattr(ledger_module, "_MOST_RECORDS", 2)
    ledger = Ledger()
    ledger.see(["forgotten", "before"])
    ledger.open("k")
    ledger.see(["after", "before"])
    ledger.open("k")
    assert ledger.existed_before("before", "k")
    assert not ledger.existed_before("after", "k")
    assert not ledger.existed_before("forgotten", "k")
