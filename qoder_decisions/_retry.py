"""What to do after each reply, and how long to wait first. Nothing here does any I/O.

The service replays a stored failure for ever under its key. So a request owns a chain of
keys: number 0 is the caller's key, and retry key n is a fixed hash of it. A key is left only
after its record was read as failed. Every process that repeats the request therefore
arrives at the same Decision.
"""

from enum import Enum, auto
from hashlib import sha256
from random import SystemRandom
from typing import Any

from attrs import Attribute, field, frozen

from ._errors import DecisionsError, Kind, kind_of, misconfigured
from ._records import Decision
from ._wire.limits import check_whole, checked_seconds
from ._wire.replies import usable_id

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


class Step(Enum):
    RETURN = auto()
    RAISE = auto()
    READ = auto()  # Get the record that the reply named.
    POLL = auto()  # Wait, and get it again.
    RESEND = auto()  # Wait, and send the same key.
    FAILED = auto()  # The record has failed. `after_failure` says what follows.
    NEXT_KEY_NOW = auto()
    NEXT_KEY_AFTER_RATE_LIMIT = auto()  # Wait, and send the next key.
    REEVALUATE = auto()  # The same, counted against `max_reevaluations`.


class Age(Enum):
    """Whether a failed record was there before this call sent its key."""

    OLD = auto()  # This is proven by its id.
    LOOKS_OLD = auto()  # Only its times say so.
    UNKNOWN = auto()
    NEW = auto()


def after_post(result: Decision | DecisionsError) -> Step:
    """The step that follows a POST's result."""
    if isinstance(result, Decision):
        if result.status == "completed":
            return Step.RETURN
        if usable_id(result.id):
            return Step.READ
        return Step.RESEND
    kind = kind_of(result)
    if result.decision_id and (kind.is_temporary or kind is Kind.QUOTA):
        return Step.READ
    if kind.is_temporary:
        return Step.RESEND
    return Step.RAISE


def after_read(result: Decision | DecisionsError) -> Step:
    """The step that follows reading a record."""
    if isinstance(result, DecisionsError):
        kind = kind_of(result)
        if kind.is_temporary:
            return Step.POLL
        if kind in (Kind.FORBIDDEN, Kind.NOT_FOUND):
            return Step.RESEND
        return Step.RAISE
    if result.status == "completed":
        return Step.RETURN
    if result.status == "failed":
        return Step.FAILED
    return Step.POLL


def may_leave_key(kind: Kind, policy: RetryPolicy) -> bool:
    """Whether a record that failed in this way can be followed by another."""
    return kind is not Kind.BAD_INPUT and policy.max_reevaluations > 0


def after_failure(kind: Kind, age: Age, reevaluations: int, policy: RetryPolicy) -> Step:
    """The step that follows a failed record, after so many `reevaluations` in this call."""
    if not may_leave_key(kind, policy):
        return Step.RAISE
    if age is Age.OLD:
        return Step.NEXT_KEY_NOW
    if kind is Kind.RATE_LIMIT:
        return Step.NEXT_KEY_AFTER_RATE_LIMIT
    # A 402 of unknown age may be from before a top-up. That is worth one more try.
    if kind is Kind.QUOTA and (age is Age.NEW or reevaluations > 0):
        return Step.RAISE
    if reevaluations < policy.max_reevaluations:
        return Step.REEVALUATE
    return Step.RAISE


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
