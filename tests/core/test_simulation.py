import os

import pytest

from qoder_decisions import TransportError, _retry
from qoder_decisions._calls import call, operation
from qoder_decisions._retry import Age

from ..simulation import check

pytestmark = pytest.mark.no_cover


@pytest.mark.parametrize("first", range(0, 800, 200))
def test_the_promise_holds_through_random_faults(first):
    for seed in range(first, first + 200):
        check(seed)


async def new_key_after_a_lost_reply(self, send=operation._Operation._send):
    step, result = await send(self)
    if isinstance(result, TransportError):
        self._leave_key()
    return step, result


def complaints(seeds):
    for seed in seeds:
        try:
            check(seed)
        except AssertionError as error:
            yield str(error)


def random_links(key, link):
    return os.urandom(8).hex() if link else key


def deaf_to_retry_after(policy, waits, retry_after, remaining):
    return _retry.backoff(policy, waits, 0, remaining)


def stuck_on_a_failed_link(key, link):
    return key


def with_a_late_deadline(self, settings, timeout, start=call.Call.__init__, **options):
    start(self, settings, timeout, **options)
    self.deadline += 5


def trusting_the_clock(kind, age, reevaluations, policy):
    return _retry.after_failure(kind, Age.OLD if age is Age.LOOKS_OLD else age, 0, policy)


@pytest.mark.parametrize(
    ("owner", "name", "broken", "promise"),
    [
        (operation._Operation, "_send", new_key_after_a_lost_reply, "two Decisions completed"),
        (operation, "retry_key", random_links, "two Decisions completed"),
        (operation, "retry_key", stuck_on_a_failed_link, "did not complete"),
        (call, "backoff", deaf_to_retry_after, "Retry-After was undercut"),
        (call.Call, "__init__", with_a_late_deadline, "outlived its deadline"),
        (operation, "after_failure", trusting_the_clock, "too many evaluations"),
    ],
)
def test_the_simulation_catches_a_broken_rule(monkeypatch, owner, name, broken, promise):
    monkeypatch.setattr(owner, name, broken)
    assert any(promise in complaint for complaint in complaints(range(200)))
