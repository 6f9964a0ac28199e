import os

import pytest

from qoder_decisions import TransportError, _retry
from qoder_decisions._calls import call, cost, create

from ..simulation import check

pytestmark = pytest.mark.no_cover


@pytest.mark.parametrize("first", range(0, 800, 200))
def test_the_promise_holds_through_random_faults(first):
    for seed in range(first, first + 200):
        check(seed)


async def new_key_after_a_lost_reply(self, key, post=create._Create._post):
    reply = await post(self, key)
    if isinstance(reply, TransportError):
        key.text = os.urandom(8).hex()
    return reply


def complaints(seeds):
    for seed in seeds:
        try:
            check(seed)
        except AssertionError as error:
            yield str(error)


def random_retry_keys(key, number):
    return os.urandom(8).hex() if number else key


def deaf_to_retry_after(policy, waits, retry_after, remaining):
    return _retry.backoff(policy, waits, 0, remaining)


def stuck_on_a_failed_key(key, number):
    return key


def with_a_late_deadline(self, settings, *arguments, start=call.Call.__init__):
    start(self, settings, *arguments)
    self.deadline += 5


def trusting_the_clock(self, *arguments, settle=cost.Cost.settle, **options):
    origin = settle(self, *arguments, **options)
    return cost.Origin.KNOWN_REPLAY if origin is cost.Origin.LIKELY_REPLAY else origin


@pytest.mark.parametrize(
    ("owner", "name", "broken", "promise"),
    [
        (create._Create, "_post", new_key_after_a_lost_reply, "two Decisions completed"),
        (create, "retry_key", random_retry_keys, "two Decisions completed"),
        (create, "retry_key", stuck_on_a_failed_key, "did not complete"),
        (call, "backoff", deaf_to_retry_after, "Retry-After was undercut"),
        (call.Call, "__init__", with_a_late_deadline, "outlived its deadline"),
        (cost.Cost, "settle", trusting_the_clock, "too many evaluations"),
    ],
)
def test_the_simulation_catches_a_broken_rule(monkeypatch, owner, name, broken, promise):
    monkeypatch.setattr(owner, name, broken)
    assert any(promise in complaint for complaint in complaints(range(200)))
