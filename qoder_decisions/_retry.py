"""What to do after each reply, as pure functions.

The service replays a stored failure for ever under its key, so an operation owns
a chain of keys. A link is left only after its record was read as failed; every
process that repeats the operation therefore arrives at the same Decision.
"""

import math
from datetime import datetime, timedelta
from enum import Enum, auto
from hashlib import sha256
from random import SystemRandom
from typing import Any

from attrs import Attribute, field, frozen

from ._errors import IN_PROGRESS, ConfigurationError, DecisionsError, TemporaryError
from ._records import Decision
from ._wire.replies import failure_of, usable_id

_random = SystemRandom()


def _count(_: object, setting: "Attribute[Any]", value: object) -> None:
    if type(value) is not int or value < 0:
        raise ConfigurationError(f"{setting.name} must be a whole number of at least 0.")


def _seconds(_: object, setting: "Attribute[Any]", value: float) -> None:
    checked_seconds(value, setting.name)


def checked_seconds(value: float, name: str) -> float:
    if not isinstance(value, int | float) or not 0 < value < math.inf:
        raise ConfigurationError(f"{name} must be a finite number of seconds above 0.")
    return value


@frozen(kw_only=True)
class RetryPolicy:
    """How hard a call tries. Rate limits and polling are bounded by its deadline alone.

    `max_resends` caps repeats of one key, which cost nothing. `max_reevaluations`
    caps new evaluations after failed ones; with 0, only the caller's key is ever sent.
    Waits double from `initial_wait` to `max_wait`. Times are in seconds.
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
    RESEND = auto()  # Wait, and send the same link.
    REEVALUATE = auto()  # Wait, and send the next link; counted.
    OUTWAIT = auto()  # Wait, and send the next link; not counted.
    SKIP = auto()  # Send the next link at once.


def after_post(result: Decision | DecisionsError) -> Step:
    if isinstance(result, Decision):
        if result.status == "completed":
            return Step.RETURN
        return Step.READ if usable_id(result.id) else Step.RESEND
    passing = isinstance(result, TemporaryError)
    if result.decision_id and (passing or result.status_code == 402):
        return Step.READ
    return Step.RESEND if passing else Step.RAISE


def after_read(
    result: Decision | DecisionsError, *, old: bool, reevaluations: int, policy: RetryPolicy
) -> Step:
    """`old` says that the record ended before this call began."""
    if isinstance(result, DecisionsError):
        if isinstance(result, TemporaryError):
            return Step.POLL
        return Step.RESEND if result.status_code in (403, 404) else Step.RAISE
    if result.status == "completed":
        return Step.RETURN
    if result.status != "failed":
        return Step.POLL
    status = failure_of(result).status_code
    if status in (400, 422) or policy.max_reevaluations == 0:
        return Step.RAISE
    if old:
        return Step.SKIP
    if status == 402:
        return Step.RAISE
    if status == 429:
        return Step.OUTWAIT
    return Step.REEVALUATE if reevaluations < policy.max_reevaluations else Step.RAISE


def counts_as_resend(error: DecisionsError | None) -> bool:
    """Waiting for a rate limit or a running evaluation uses up no resends."""
    return error is not None and error.status_code != 429 and error.code != IN_PROGRESS


def ended_before_call(record: Decision, date: datetime | None, elapsed: float) -> bool:
    """Judge by the service's own clock, less a second for rounding. In doubt, say no."""
    if record.completed_at is None or date is None:
        return False
    if record.created_at and record.completed_at < record.created_at:
        return False
    return date - record.completed_at > timedelta(seconds=elapsed + 1)


def backoff(policy: RetryPolicy, waits: int, retry_after: float, remaining: float) -> float:
    """The seconds to wait after `waits` earlier waits: jittered, and at least `retry_after`."""
    ceiling = min(policy.initial_wait * 2.0 ** min(waits, 64), policy.max_wait)
    if not retry_after:
        return ceiling * _random.uniform(0.5, 1)
    spare = max(remaining - retry_after, 0) / 2  # Jitter alone must not break the deadline.
    return retry_after + min(ceiling, spare) * _random.random()


def poll_gap(policy: RetryPolicy, polls: int, remaining: float) -> float:
    """Gaps grow gently, and close up again so that a look falls near the deadline."""
    gap = min(policy.initial_wait * 1.5 ** min(polls, 64), policy.max_wait)
    return min(gap, max(remaining / 2, policy.initial_wait)) * _random.uniform(0.75, 1)


def link_key(key: str, link: int) -> str:
    """The key of a chain's link. A stored format: it must never change."""
    return key if link == 0 else sha256(f"qoder-decisions/link/{link}/{key}".encode()).hexdigest()
