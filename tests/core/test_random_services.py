"""The throttle's floor, on a small draw of services. `make bench` draws 400 others."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qoder_decisions import RetryPolicy
from qoder_decisions._throttle import Throttle
from qoder_decisions._throttle.breaker import CircuitBreaker
from qoder_decisions._throttle.permit import Signal

from ..random_jobs import share_used_by_job
from ..random_services import BOUNDS, NAMED, distribution, figures_of_seed, figures_on


@pytest.mark.no_cover
def test_the_distribution_keeps_its_bounds():
    figures = distribution([figures_of_seed(seed) for seed in range(120)])
    for name, (lowest, highest) in BOUNDS.items():
        assert lowest <= figures[name] <= highest, name


@pytest.mark.no_cover
@pytest.mark.parametrize("name", NAMED)
def test_a_named_service(name):
    traits, least_used, most_refused = NAMED[name]
    figures = figures_on(traits, Random(0))
    assert figures.used >= least_used
    assert figures.refused <= most_refused


@pytest.mark.no_cover
@pytest.mark.parametrize("seed", range(4))
def test_a_whole_job_finishes(seed):
    assert share_used_by_job(seed) >= 10


STEPS = st.tuples(
    st.sampled_from([0, 0, 0, 1e-9, 0.5, 100]),
    st.one_of(st.booleans(), st.sampled_from(Signal)),
    st.sampled_from([0, 0, 1, 1e9]),
    st.integers(0, 9),
)


@given(st.lists(STEPS, max_size=120))
def test_no_order_of_events_makes_it_raise(steps):
    throttle, policy, now, permits = Throttle(0, "token", CircuitBreaker()), RetryPolicy(), 0, []
    for seconds, event, retry_after, which in steps:
        now += seconds
        if isinstance(event, bool):
            permits += [throttle.send(now, is_bulk=event) for _ in range(which + 1)]
        elif permits:
            throttle.learn(permits.pop(which % len(permits)), event, now, retry_after, policy)
        if not permits:  # With nothing in flight, there is always a next permit.
            assert throttle.next_permit_at(policy, is_bulk=True) < now + 2e9
    assert throttle.in_flight == len(permits)


def test_a_limit_that_drops_every_retry_fails_no_item():
    assert share_used_by_job(40029) > 50
