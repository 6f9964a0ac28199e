"""How much one failed try counts against its item, given the first tries around it."""

from itertools import count

import pytest

import qoder_decisions as qd
from qoder_decisions._calls.create_types import CreateResult
from qoder_decisions._records import read_decision
from qoder_decisions.bulk._failures import FailedTry, FailureClassifier
from qoder_decisions.bulk._tries import JobItem

from ..support import record

ANSWER = read_decision(record())
FAULT = qd.ServiceError("Failed.", status_code=500)
UNAVAILABLE = qd.ServiceError("Unavailable.", status_code=503)
LIMITED = qd.RateLimitError("Too many.", status_code=429)
FORBIDDEN = qd.PermissionDeniedError("Forbidden.", status_code=403)
REJECTED = qd.InvalidRequestError("Rejected.", status_code=400)


class Tries:
    """The tries of a run, one a second."""

    def __init__(self):
        self.failures, self.now, self._numbers = FailureClassifier(), 0, count()

    def first(self, result, evaluations=1):
        item, try_index = JobItem(next(self._numbers), "id"), self.failures.next_index
        self.failures.begin_first_try(item)
        return self._end(item, try_index, result, evaluations)

    def repeat(self, failure, result):
        return self._end(failure.item, self.failures.next_index, result, 1)

    def answers(self, number, evaluations=1):
        for _ in range(number):
            self.first(ANSWER, evaluations)

    def chance_of(self, failure, read_error=None):
        """The chance that a try was bad luck. It is 1 if the try counts for nothing."""
        return self.failures.classify(failure, read_error).item.p_value

    def _end(self, item, try_index, result, evaluations):
        self.now += 1
        ended = CreateResult(result, 0, evaluations, sent_at=self.now)
        self.failures.end_try(item, try_index, ended)
        return FailedTry(item, try_index, result, ended)


@pytest.fixture
def tries():
    return Tries()


@pytest.mark.parametrize(("failed", "chance"), [(4, 5 / 12), (6, 1)])
def test_a_try_counts_for_nothing_if_most_neighbours_failed_though_they_have_recovered(
    tries, failed, chance
):
    failure = tries.first(FAULT)
    neighbours = [tries.first(FAULT) for _ in range(failed)]
    tries.answers(10 - failed)
    for neighbour in neighbours:
        tries.repeat(neighbour, ANSWER)
    assert tries.chance_of(failure) == chance


def test_each_failure_of_an_item_makes_its_next_one_count_for_less(tries):
    failure = tries.first(FAULT)
    tries.answers(4)
    chances = [tries.chance_of(tries.repeat(failure, FAULT)) for _ in range(5)]
    assert chances == pytest.approx([1 / 6, 2 / 7, 3 / 8, 4 / 9, 1 / 2])


@pytest.mark.parametrize(("evaluations", "works"), [(1, True), (0, False)])
def test_only_a_new_evaluation_shows_that_the_service_works(tries, evaluations, works):
    failure, _ = tries.first(FAULT), tries.first(FAULT)
    tries.answers(20, evaluations)
    assert tries.failures.may_be_bad(failure.item) is works
    assert (tries.chance_of(failure) < 1) is works


@pytest.mark.parametrize(("minutes", "counts"), [(4, True), (6, False)])
def test_answers_from_long_before_a_try_say_nothing_about_it(tries, minutes, counts):
    failure, _ = tries.first(FAULT), tries.first(FAULT)
    tries.answers(20)
    tries.now += 60 * minutes
    assert (tries.chance_of(tries.repeat(failure, FAULT)) < 1) is counts


@pytest.mark.parametrize(("minutes", "counts"), [(4, True), (6, False)])
def test_answers_from_long_after_a_try_say_nothing_about_it(tries, minutes, counts):
    failure, _ = tries.first(FAULT), tries.first(FAULT)
    tries.now += 60 * minutes
    tries.answers(20)
    assert (tries.chance_of(failure) < 1) is counts


@pytest.mark.parametrize(
    ("error", "read_error", "is_excused"),
    [
        (FORBIDDEN, FORBIDDEN, True),
        (REJECTED, REJECTED, True),
        (FAULT, FAULT, True),
        (FAULT, UNAVAILABLE, True),
        (FAULT, None, False),
        (FAULT, LIMITED, False),
        (FAULT, FORBIDDEN, False),
        (REJECTED, FORBIDDEN, False),
    ],
)
def test_a_try_is_excused_by_a_read_that_meets_the_same_error_or_an_outage(
    tries, error, read_error, is_excused
):
    failure = tries.first(error)
    tries.answers(20)
    assert (tries.chance_of(failure, read_error) == 1) is is_excused


@pytest.mark.parametrize(("others", "status"), [(98, "failed"), (99, "pending")])
def test_among_many_items_it_takes_rarer_luck_to_fail_one(tries, others, status):
    failure = tries.first(FAULT)
    tries.answers(others)
    failure = failure._replace(item=failure.item._replace(p_value=1 / 400))
    assert tries.failures.classify(failure, None).item.status == status
