"""How many requests may be in flight at a service that queues, and refuses nothing."""

import math
from collections import deque
from statistics import fmean

from .permit import Permit

_FIRST_LIMIT = 12  # With more, a small limit is overshot, and slow queues time out.
_FIRST_STEP, _LARGEST_STEP = 2, 4  # For each answer. It rises with the limit,
_LIMIT_PER_STEP = 16  # by one for so many.
_CUT_TO = 0.3  # Of the number in flight, after an evaluation has timed out in the queue.
_RECENT_ANSWERS = 16
_ROUNDS_FOR_A_STEP = 3  # After a cut, since each return to the queue is paid for.
_SLOW_SECONDS = 10.0  # Answers are slow from here, even if they have never been faster.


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

    def is_full(self, in_flight: int) -> bool:
        return in_flight + 1 > self._limit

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
        step = min(room**2, max(_FIRST_STEP, self._limit / _LIMIT_PER_STEP), _LARGEST_STEP)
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
