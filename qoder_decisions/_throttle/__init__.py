"""When the next request may go out. This is pure logic: the caller supplies the time.

`RateLimiter` answers refusals, `ConcurrencyLimiter` and `DeadlineLimiter` a queue, and
`CircuitBreaker` failures. A plain call goes at once, until one of them has a reason to hold it.
"""

import math
from collections.abc import Hashable
from statistics import fmean

from .._retry import RetryPolicy
from .breaker import CircuitBreaker
from .concurrency import ConcurrencyLimiter, DeadlineLimiter
from .permit import Permit, Signal
from .rate import PLAIN_LEAD, RateLimiter

_PLAIN_PROBE_GAP = 1.0
_SCORE_SECONDS = 5.0  # Sends and refusals fade over this time.
_LIMITED_SCORE = 3  # So many more than half of the sends must be refused to show a limit.
_FORGET_SECONDS = 90.0
_MOST_OF_TIMEOUT, _MOST_OF_TIMEOUT_IN_A_QUEUE = 0.8, 0.95  # So that some calls always go.


class Throttle:
    """The flow control of one token. Times are in seconds, on any steady clock.

    Attributes:
        in_flight: How many permits are out.
        last_success: When a request was last answered.
    """

    def __init__(self, now: float, token: Hashable, service_breaker: CircuitBreaker) -> None:
        self.in_flight = 0
        self.last_success = -math.inf
        self._token, self._service_breaker = token, service_breaker
        self._sent = 0
        self._forget(now)

    def _forget(self, now: float) -> None:
        """Start afresh, knowing no limit."""
        self._rate = RateLimiter(now, self._sent)
        self._concurrency = ConcurrencyLimiter()
        self._breaker = CircuitBreaker()
        # Until one of these is true, the rate limiter is not in use.
        self._has_bulk = self._is_limited = False
        self._refusal_score, self._refusal_score_at = 0.0, now
        self._deadlines = DeadlineLimiter()
        self._needed_at = now  # When something last went wrong, or a request was paced.
        self._down_at = math.inf  # When the latest trouble came, unless that was a 429.

    @property
    def holds_plain_calls(self) -> bool:
        """Whether a plain call may have to wait. Until it does, asking costs next to nothing."""
        is_down = self._breaker.is_open or self._service_breaker.is_open
        is_full = self._concurrency.has_met_queue or self.in_flight >= self._deadlines.limit
        return is_down or self._is_limited or is_full

    @property
    def is_service_down(self) -> bool:
        """Whether the requests of several tokens have failed, with no answer between them."""
        return self._service_breaker.is_open

    def time_needed(self, timeout: float) -> float:
        """Return the seconds that a plain call must have left, for its answer to come in time."""
        durations = self._concurrency.durations or [0.0]
        slowest = max(durations) + (max(durations) - fmean(durations))  # The next may be slower.
        if in_queue := self._deadlines.seconds_for(self.in_flight):
            return min(max(slowest, in_queue), _MOST_OF_TIMEOUT_IN_A_QUEUE * timeout)
        return min(slowest, _MOST_OF_TIMEOUT * timeout)

    def is_too_late(self, permit: Permit, deadline: float, timeout: float) -> bool:
        """Tell whether a queue has grown while a plain call waited for this permit."""
        if not self._deadlines.seconds_for(permit.in_flight):
            return False
        return permit.sent_at + self.time_needed(timeout) > deadline

    def is_stale(self, now: float) -> bool:
        """Whether what was learnt has not been of use for so long that it may be wrong."""
        long_ago = now - _FORGET_SECONDS
        return self._needed_at < long_ago and self._rate.not_before < long_ago

    def retry_after(self, now: float, *, is_bulk: bool) -> float:
        """The seconds that remain of a `Retry-After` that holds this kind of request back."""
        if is_bulk or self._is_limited:
            return max(self._rate.not_before - now, 0)
        return 0

    def next_permit_at(self, policy: RetryPolicy, *, is_bulk: bool) -> float:
        """When a request may be sent. `math.inf` means: not until another one ends."""
        gap = policy.max_wait / 2 if is_bulk else _PLAIN_PROBE_GAP
        waits = [
            self._breaker.next_permit_at(policy, gap, self._token),
            self._service_breaker.next_permit_at(policy, gap / 2, self._token),
        ]
        if is_bulk or self._concurrency.has_met_queue:
            waits.append(self._concurrency.next_permit_at(self.in_flight))
        if self.in_flight >= self._deadlines.limit:
            return math.inf
        if is_bulk or self._is_limited:
            waits += [self._rate.not_before, self._next_at_rate(is_bulk=is_bulk)]
        return max(waits)

    def _next_at_rate(self, *, is_bulk: bool) -> float:
        rate = self._rate
        if self.in_flight + 1 > rate.cap:
            return math.inf
        if is_bulk:
            return rate.next_send
        if rate.is_blocked:
            return rate.last_event + min(rate.backoff, _PLAIN_PROBE_GAP)
        return rate.next_send - PLAIN_LEAD

    def send(self, now: float, *, is_bulk: bool) -> Permit:
        """Note that a request goes out now. `learn` must follow."""
        if self._needed_at < now - _FORGET_SECONDS and self.is_stale(now):
            self._forget(now)
        if is_bulk and not (self._has_bulk or self._is_limited):
            self._rate = RateLimiter(now, self._sent)
        self._has_bulk |= is_bulk
        is_paced = self._is_limited and now < self._rate.next_send
        is_queued = self._concurrency.is_full_queue(self.in_flight + 1)
        if is_bulk or is_paced or is_queued or self.in_flight + 1 >= self._deadlines.limit:
            self._needed_at = now
        permit = Permit(self._sent, now, self.in_flight, is_bulk)
        self._sent += 1
        self.in_flight += 1
        if self._has_bulk or self._is_limited:
            self._rate.sent(permit)
        if permit.in_flight == 0:
            self._concurrency.first_sent(now)
        if self._breaker.has_failures or self._service_breaker.has_failures:
            self._breaker.sent(now)
            self._service_breaker.sent(now)
        if not is_bulk:
            self._add_to_score(-1 / 2, now)
        return permit

    def learn(
        self,
        permit: Permit,
        signal: Signal,
        now: float,
        retry_after: float,
        policy: RetryPolicy,
        timeout: float = math.inf,
    ) -> None:
        """Take a permit back, with what its request showed, and the timeout of its call."""
        if signal is Signal.WORKING:
            self._learn_answer(permit, now)
            if not permit.is_bulk:
                overtaken = self.in_flight - (self._sent - permit.number)  # At least so many.
                self._deadlines.answered(
                    permit, now, timeout, overtaken, is_limited=self._is_limited
                )
        elif signal is Signal.NOTHING:
            self._rate.ignore(permit)
        else:
            self._needed_at = now
            self._down_at = math.inf if signal is Signal.LIMITED else now
            if signal is not Signal.LIMITED:  # One token's 429s never slow another.
                self._service_breaker.failed(self._token)
            if signal in (Signal.LIMITED, Signal.REFUSED):
                self._learn_refusal(permit, now, retry_after, policy)
            else:
                self._breaker.failed(permit.number)
            if signal is Signal.SILENT and not permit.is_bulk:
                self._deadlines.missed(permit, now, timeout)
            elif signal is Signal.LATE:
                self._concurrency.timed_out(permit, now, self._sent)
        self.in_flight -= 1

    def _learn_answer(self, permit: Permit, now: float) -> None:
        was_down = self._rate.backoff >= _PLAIN_PROBE_GAP and permit.sent_at > self._down_at
        if was_down:  # It was an outage, and not a limit.
            self._is_limited, self._refusal_score, self._down_at = False, 0, math.inf
        self.last_success = now
        self._concurrency.answered(permit, now, self.in_flight)
        if self._has_bulk or self._is_limited:
            self._rate.answered(permit)
        if self._breaker.has_failures or self._service_breaker.has_failures:
            self._breaker.end()
            self._service_breaker.end()

    def _learn_refusal(
        self, permit: Permit, now: float, retry_after: float, policy: RetryPolicy
    ) -> None:
        if self._has_bulk or self._is_limited:
            self._rate.refused(permit, now, retry_after, policy.max_wait)
        if permit.is_bulk or self._is_limited:
            return
        self._add_to_score(1 + retry_after / _SCORE_SECONDS, now)
        self._is_limited = self._refusal_score > _LIMITED_SCORE
        if self._is_limited and not self._has_bulk:
            self._rate = RateLimiter(now, self._sent)
            self._rate.next_send += PLAIN_LEAD

    def _add_to_score(self, change: float, now: float) -> None:
        fading = math.exp((self._refusal_score_at - now) / _SCORE_SECONDS)
        self._refusal_score, self._refusal_score_at = self._refusal_score * fading + change, now
