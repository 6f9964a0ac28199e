"""How many requests may be in flight at a service that queues, and refuses nothing.

A queue that gives R answers a second answers the Nth call in flight after N / R seconds. So
once answers have become slower, only as many calls may be in flight as R fits into a share of
the deadline. R is the best rate that was seen. A service that is only slow gives answers as
fast as calls arrive, so it stays under that limit.

The constants were fitted on the services of `tests/queues.py`.
"""

import math
import sys
from collections import deque
from statistics import fmean

from .permit import Permit

_FIRST_LIMIT = 12  # With more, a small limit is overshot, and slow queues time out.
_FIRST_STEP, _LARGEST_STEP = 2, 6  # For each answer. It rises with the limit,
_LIMIT_PER_STEP = 4  # by one for so many.
_CUT_TO = 0.3  # Of the number in flight, after an evaluation has timed out in the queue.
_RECENT_ANSWERS = 16
_ROUNDS_FOR_A_STEP = 3  # After a cut, since each return to the queue is paid for.
_SLOW_SECONDS = 10.0  # Answers are slow from here, even if they have never been faster.

_SMOOTHING = 0.3  # The weight of the latest answer in an average.
_SLOWER = 1.3  # A call is slow if it takes so many times the least average latency,
_SLOW_SHARE = 0.2  # and this share of its timeout.
_SLOW_CALLS = 3  # So many slow calls in a row set the limit.
_PASSED = 0.25  # A call was passed, if one that was sent this share of its latency later is done.
_OVERTAKEN = 0.2  # A call did not queue, if it ends before this share of those ahead of it,
_UNEXPLAINED = 2.0  # or if it takes so many times as long as R gives for its place.
_FAR_BACK = 0.7  # A missed call refutes R, if it was this far toward the place that R allows,
_LONG_STREAK = 10  # or if more than so many were slow before it.
_CUT = 0.8  # The share of R that is then left.
_USUAL_SHARE, _LARGEST_SHARE = 0.75, 0.9  # Of the timeout, for a call at the end of the queue.
_TICK = 1e-6  # A coarse clock may show no time at all.
_MARGIN = 1.2  # On an estimate of a latency.


class ConcurrencyLimiter:
    """The limit grows more slowly as answers take longer, and falls when evaluations time out.

    Attributes:
        has_met_queue: Whether the limit was cut for a queue.
        durations: The seconds that the latest answers took.
    """

    def __init__(self) -> None:
        self.has_met_queue = False
        self.durations: deque[float] = deque(maxlen=_RECENT_ANSWERS)
        self._limit = float(_FIRST_LIMIT)
        self._least_latency = math.inf
        self._first_sent_at = math.inf
        self._first_new = 0  # Earlier requests were sent before the last cut.

    def next_permit_at(self, in_flight: int) -> float:
        """When one more request may go. `math.inf` means: not until another one ends."""
        too_many = in_flight + 1 - self._limit
        if too_many <= 0:
            return -math.inf
        if self.durations:
            return math.inf
        return self._first_sent_at + too_many  # Evaluations are slow, so add one each second.

    def is_full_queue(self, in_flight: int) -> bool:
        return self.has_met_queue and in_flight + 1 > self._limit

    def first_sent(self, now: float) -> None:
        """Note a request that goes out while no other is in flight."""
        self._first_sent_at = now

    def answered(self, permit: Permit, now: float, in_flight: int) -> None:
        if not self.durations:
            self._limit = max(self._limit, in_flight)
        self.durations.append(now - permit.sent_at)
        if in_flight + 1 > self._limit:
            self._grow()

    def _grow(self) -> None:
        latency = fmean(self.durations)
        if len(self.durations) >= _RECENT_ANSWERS / 2:
            self._least_latency = min(self._least_latency, latency)
        # Up to a second more than the least is no sign of a queue.
        room = (min(self._least_latency, latency) + 1) / max(latency, 1 / 2)
        step = min(room**3, max(_FIRST_STEP, self._limit / _LIMIT_PER_STEP), _LARGEST_STEP)
        if self.has_met_queue:
            step /= _ROUNDS_FOR_A_STEP * self._limit
        self._limit += step

    def timed_out(self, permit: Permit, now: float, sent: int) -> None:
        """Learn from a timeout at the service. It shows a queue only if answers are slow too."""
        if self.durations and permit.number >= self._first_new:
            latency = fmean(self.durations)
            is_slow = latency > min(2 * self._least_latency, _SLOW_SECONDS)
            if is_slow and now - permit.sent_at < 3 * latency:
                self._limit = max(_CUT_TO * min(permit.in_flight, self._limit), 2)
                self.has_met_queue, self._first_new = True, sent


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

    @property
    def _has_cut(self) -> bool:
        """Whether missed calls have ever lowered the rate."""
        return self._cut_at > -math.inf

    def seconds_for(self, in_flight: int) -> float:
        """Return the time to allow for a call behind so many others, or 0 if there is no queue."""
        return 0 if self.limit == math.inf else _MARGIN * in_flight / self._best_rate

    def answered(
        self, permit: Permit, now: float, timeout: float, overtaken: int, *, is_limited: bool
    ) -> None:
        """Learn from an answer, which has come before those of `overtaken` earlier calls.

        At a service that refuses what is too much, slow answers are a matter of chance.
        """
        latency = now - permit.sent_at + _TICK
        weight = _SMOOTHING if self._latency else 1
        self._place += weight * (permit.in_flight + 1 - self._place)
        self._latency += weight * (latency - self._latency)
        if self._latency < self._least_latency:
            self._least_latency = self._latency
        if self._place > self._best_rate * self._latency:
            self._best_rate = self._place / self._latency
        is_slow = latency > _SLOW_SHARE * timeout and latency > _SLOWER * self._least_latency
        if is_slow and not is_limited and self._is_from_a_queue(permit, now, overtaken):
            self._slow_in_a_row += 1
        else:
            self._slow_in_a_row = 0
        if permit.sent_at > self._latest_answered:
            self._latest_answered = permit.sent_at
        if is_limited and not self._has_cut:  # The service refuses, and has shown no queue.
            self.limit = math.inf
        elif self._slow_in_a_row >= _SLOW_CALLS or self.limit < math.inf:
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

    def _is_from_a_queue(self, permit: Permit, now: float, overtaken: int) -> bool:
        """Tell whether the calls ahead of it explain a slow answer."""
        place = permit.in_flight + 1
        if overtaken > _OVERTAKEN * place or not self._has_queued(permit, now):
            return False
        if self._has_cut:  # Calls that we have given up may be ahead of it too.
            return True
        return now - permit.sent_at <= _UNEXPLAINED * place / self._best_rate

    def _has_queued(self, permit: Permit, now: float) -> bool:
        """A queue keeps its order. A call that later ones have passed was slow by itself."""
        return self._latest_answered - permit.sent_at < _PASSED * (now - permit.sent_at)

    def _set_limit(self, timeout: float) -> None:
        # An evaluation that is slow by itself needs more of the timeout.
        needed = min(_MARGIN * self._least_latency, _LARGEST_SHARE * timeout)
        fitting = self._best_rate * max(_USUAL_SHARE * timeout, needed)
        self.limit = max(math.floor(min(fitting, sys.maxsize)), 2)
