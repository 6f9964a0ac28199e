"""Keeping plain calls out of a queue that they could not leave before their deadline.

A queue that gives R answers a second answers the Nth call in flight after N / R seconds. So
once answers have become slower, only as many calls may be in flight as R fits into a share of
the deadline. R is the best rate that was seen. A service that is only slow gives answers as
fast as calls arrive, so it stays under that limit.

The constants were fitted on the services of `tests/queues.py`.
"""

import math
import sys

from .permit import Permit

_SMOOTHING = 0.3  # The weight of the latest answer in an average.
_SLOWER = 1.3  # A call is slow if it takes so many times the least average latency,
_SLOW_SHARE = 0.2  # and this share of its timeout.
_SLOW_CALLS = 3  # So many slow calls in a row set the limit.
_PASSED = 0.25  # A call was passed, if one that was sent this share of its latency later is done.
_FAR_BACK = 0.7  # A missed call refutes R, if it was this far toward the place that R allows,
_LONG_STREAK = 6  # or if more than so many were slow before it.
_CUT = 0.8  # The share of R that is then left.
_USUAL_SHARE, _LARGEST_SHARE = 0.75, 0.9  # Of the timeout, for a call at the end of the queue.
_TICK = 1e-6  # A coarse clock may show no time at all.
_MARGIN = 1.2  # On an estimate of a latency.


class DeadlineLimiter:
    """Pure logic: the caller supplies the time.

    Attributes:
        limit: The most calls in flight. It is `math.inf` until answers become slower.
    """

    def __init__(self) -> None:
        self.limit = math.inf
        self._place = self._latency = 0.0  # Averages, of the latest calls.
        self._best_rate, self._least_latency = 0.0, math.inf
        self._slow_in_a_row = 0
        self._latest_answered = -math.inf  # When the newest call with an answer was sent.
        self._cut_at = -math.inf

    def seconds_for(self, in_flight: int) -> float:
        """Return the time to allow for a call behind so many others, or 0 if there is no queue."""
        return 0 if self.limit == math.inf else _MARGIN * in_flight / self._best_rate

    def answered(self, permit: Permit, now: float, timeout: float, *, is_limited: bool) -> None:
        """Learn from an answer. At a service that refuses what is too much, slow ones are luck."""
        latency = now - permit.sent_at + _TICK
        weight = _SMOOTHING if self._latency else 1
        self._place += weight * (permit.in_flight + 1 - self._place)
        self._latency += weight * (latency - self._latency)
        if self._latency < self._least_latency:
            self._least_latency = self._latency
        if self._place > self._best_rate * self._latency:
            self._best_rate = self._place / self._latency
        is_slow = latency > _SLOW_SHARE * timeout and latency > _SLOWER * self._least_latency
        if is_slow and not is_limited and self._has_queued(permit, now):
            self._slow_in_a_row += 1
        else:
            self._slow_in_a_row = 0
        if permit.sent_at > self._latest_answered:
            self._latest_answered = permit.sent_at
        if self._slow_in_a_row >= _SLOW_CALLS or self.limit < math.inf:
            self._set_limit(timeout)

    def missed(self, permit: Permit, now: float, timeout: float) -> None:
        """Learn from a call that its deadline cut off. It may still hold its place in a queue."""
        if not self._has_queued(permit, now):
            self._slow_in_a_row = 0
            return
        self._slow_in_a_row += 1
        place = permit.in_flight + 1
        rate = place / (now - permit.sent_at + _TICK)
        was_far_back = rate > _FAR_BACK * self._best_rate or self._slow_in_a_row > _LONG_STREAK
        # Unlike a queue, an outage answers nothing, so it causes one cut at most.
        is_news = self._latest_answered >= self._cut_at and permit.sent_at > self._cut_at
        if self._slow_in_a_row >= _SLOW_CALLS and was_far_back and is_news:
            self._best_rate = _CUT * min(rate, self._best_rate or rate)
            self._latency, self._cut_at = 0, now
            self._set_limit(timeout)

    def _has_queued(self, permit: Permit, now: float) -> bool:
        """A queue keeps its order. A call that later ones have passed was slow by itself."""
        return self._latest_answered - permit.sent_at < _PASSED * (now - permit.sent_at)

    def _set_limit(self, timeout: float) -> None:
        # An evaluation that is slow by itself needs more of the timeout.
        needed = min(_MARGIN * self._least_latency, _LARGEST_SHARE * timeout)
        fitting = self._best_rate * max(_USUAL_SHARE * timeout, needed)
        self.limit = max(math.floor(min(fitting, sys.maxsize)), 2)
