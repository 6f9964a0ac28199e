"""A send rate that finds the service's limit by itself.

Until the first 429 the rate grows exponentially. A 429 shows that the service's
allowance is used up, so what it admitted since the last one measures the limit.
The rate settles just under that, and then creeps up in case the limit has risen.
"""

import math
from collections import deque

_FIRST_RATE = 10.0
_GROWTH = 4.0  # Added to the rate by each send, until the first 429.
_MIN_RATE = 0.5
_HEADROOM = 0.96
_BURST = 1.0  # The seconds' worth of requests that the service is assumed to save up.
_REST = 0.2  # The least pause after a 429, which gives the next measurement some length.
_SLACK = 0.02  # How far sends may catch up after a late timer.
_MIN_PATIENCE, _MAX_PATIENCE = 3.0, 18.0


class Pacer:
    """Says when to send. Rates are per second, and the caller supplies the time."""

    def __init__(self, now: float, max_rate: float | None) -> None:
        self.next_send = now
        self._max_rate = max_rate or math.inf
        self._limit: float | None = None
        self._cut_at = now - _BURST
        self._patience = _MIN_PATIENCE  # The seconds that probing takes to double the rate.
        self._count = 0
        self._recent: deque[float] = deque(maxlen=8192)

    def rate(self, now: float) -> float:
        if self._limit is None:
            rate = _FIRST_RATE + _GROWTH * self._count
        else:
            rate = self._limit * (_HEADROOM + ((now - self._cut_at) / self._patience) ** 4)
        return min(rate, self._max_rate)

    def sent(self, now: float) -> None:
        self._count += 1
        self._recent.append(now)
        self.next_send = max(self.next_send, now - _SLACK) + 1 / self.rate(now)

    def refused(self, sent_at: float, now: float, retry_after: float) -> None:
        """Learn from a 429 to a request sent at `sent_at`."""
        if sent_at < self._cut_at + _REST / 2:
            return  # It had its turn before the last cut, and belongs to that burst.
        floor = max((self._limit or 0) / 2, _MIN_RATE)
        self._limit = max(self._measure(sent_at), floor)
        # A short measurement is a rough one, and is soon tested.
        self._patience = min(max(4 * (sent_at - self._cut_at), _MIN_PATIENCE), _MAX_PATIENCE)
        self._cut_at, self._count = now, 0
        self._recent.clear()
        # Retry-After is rounded up to a second. The refused request itself waits all of it.
        self.next_send = now + max(retry_after - 1, _REST)

    def _measure(self, until: float) -> float:
        """The least limit that explains what was admitted before `until`."""
        admitted = [moment for moment in reversed(self._recent) if moment < until]
        overall = (self._count - len(self._recent) + len(admitted)) / (until - self._cut_at)
        lately = (count / (until - moment + _BURST) for count, moment in enumerate(admitted, 1))
        return max(overall, max(lately, default=0))
