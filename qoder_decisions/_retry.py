"""The retry policy, its waits, and the retry keys. Nothing here does any I/O.

The service replays a stored failure for ever under its key. So a request owns a chain of
keys: number 0 is the caller's key, and retry key n is a fixed hash of it. A key is left only
after its record was read as failed. Every process that repeats the request therefore
arrives at the same Decision.
"""

from hashlib import sha256
from random import SystemRandom
from typing import Any

from attrs import Attribute, field, frozen

from ._errors import misconfigured
from ._wire.limits import check_whole, checked_seconds

_random = SystemRandom()


def _count(_: object, setting: "Attribute[Any]", value: object) -> None:
    check_whole(value, setting.name, 0, error=misconfigured)


def _seconds(_: object, setting: "Attribute[Any]", value: float) -> None:
    checked_seconds(value, setting.name)


@frozen(kw_only=True)
class RetryPolicy:
    """How hard a call tries. Only its deadline ends the waits for a rate limit or a record.

    Attributes:
        max_resends: How often one key is sent again. That costs nothing.
        max_reevaluations: How many new evaluations may follow failed ones, in one call.
            With 0, only the caller's own key is ever sent.
        initial_wait: The seconds before the first retry. Waits double from there.
        max_wait: The seconds at which waits stop doubling.
        attempt_timeout: The seconds that one HTTP request may take.
    """

    max_resends: int = field(default=5, validator=_count)
    max_reevaluations: int = field(default=2, validator=_count)
    initial_wait: float = field(default=0.25, validator=_seconds)
    max_wait: float = field(default=8.0, validator=_seconds)
    attempt_timeout: float = field(default=60.0, validator=_seconds)


def is_too_long(retry_after: float | None, seconds: float) -> bool:
    """Whether a `Retry-After` cannot be waited out within so many seconds."""
    return (retry_after or 0) >= seconds


def longest_wait(policy: RetryPolicy, waits: int) -> float:
    """The seconds to wait after `waits` earlier waits, before any jitter."""
    return min(policy.initial_wait * 2.0 ** min(waits, 64), policy.max_wait)


def backoff(policy: RetryPolicy, waits: int, retry_after: float, remaining: float) -> float:
    """The seconds to wait after `waits` earlier waits: jittered, and at least `retry_after`."""
    longest = longest_wait(policy, waits)
    if not retry_after:
        return longest * _random.uniform(0.5, 1)
    spare = max(remaining - retry_after, 0) / 2  # Jitter alone must not break the deadline.
    return retry_after + min(longest, spare) * _random.random()


def poll_gap(policy: RetryPolicy, polls: int, remaining: float) -> float:
    """Gaps grow gently, and close up again so that a look falls near the deadline."""
    gap = min(policy.initial_wait * 1.5 ** min(polls, 64), policy.max_wait)
    return min(gap, max(remaining / 2, policy.initial_wait)) * _random.uniform(0.75, 1)


def retry_key(key: str, number: int) -> str:
    """One key of a chain. A stored format: it must never change."""
    if number == 0:
        return key
    return sha256(f"qoder-decisions/link/{number}/{key}".encode()).hexdigest()
