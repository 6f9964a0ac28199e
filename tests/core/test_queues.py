"""A plain call into a queue is answered or not sent, and a slow service loses none to that."""

import pytest

from ..queues import into_a_queue, into_a_slow_service, summary

pytestmark = pytest.mark.no_cover


def test_calls_into_random_queues():
    answered, least_answered, unseen, most_unseen = summary(
        [into_a_queue(seed, most_rate=4) for seed in range(12)]
    )
    assert (answered >= 90, least_answered >= 30) == (True, True)
    assert (unseen <= 5, most_unseen <= 20) == (True, True)


def test_a_service_that_is_only_slow_loses_no_call():
    assert {into_a_slow_service(seed, most_rate=4).answered for seed in range(12)} == {100}


@pytest.mark.parametrize("seed", [50040, 50223, 50291])
def test_a_long_tail_is_not_taken_for_a_queue(seed):
    assert into_a_slow_service(seed).answered == 100
