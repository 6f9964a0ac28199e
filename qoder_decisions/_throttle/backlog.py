"""How many requests may be in flight at a service that queues, and refuses nothing."""

import math
from collections import deque
from statistics import fmean

from .ticket import Ticket

_FIRST_LIMIT = 12
_CUT_TO = 0.3  # Of the number in flight, after an evaluation has timed out in the queue.
_RECENT_ANSWERS = 16
_ROUNDS_FOR_A_STEP = 3  # After a cut. With 1, twice as many plain calls are paid for unseen.
_SLOW_SECONDS = 10.0  # Answers are slow from here, even if they have never been faster.


class Backlog:
    """The limit grows more slowly as answers take longer, and falls when they come too late.

    Attributes:
        has_met_queue: Whether the limit was ever cut.
        durations: The seconds that the latest answers took.
    """

    def __init__(self) -> None:
        self.has_met_queue = False
        self.durations: deque[float] = deque(maxlen=_RECENT_ANSWERS)
        self._limit = float(_FIRST_LIMIT)
        self._least_latency = math.inf
        self._first_sent_at = math.inf
        self._first_new = 0  # Earlier requests were sent before the last cut.

    def next_turn(self, in_flight: int) -> float:
        """When one more request may go. `math.inf` means: not until another one ends."""
        too_many = in_flight + 1 - self._limit
        if too_many <= 0:
            return -math.inf
        if self.durations:
            return math.inf
        return self._first_sent_at + too_many  # Evaluations are slow, so add one each second.

    def is_full(self, in_flight: int) -> bool:
        return in_flight + 1 > self._limit

    def sent(self, ticket: Ticket) -> None:
        if ticket.in_flight == 0:
            self._first_sent_at = ticket.sent_at

    def answered(self, seconds: float, in_flight: int) -> None:
        if not self.durations:
            self._limit = max(self._limit, in_flight)
        self.durations.append(seconds)
        if not self.is_full(in_flight):
            return
        latency = fmean(self.durations)
        if len(self.durations) >= _RECENT_ANSWERS / 2:
            self._least_latency = min(self._least_latency, latency)
        # Up to a second more than the least is no sign of a queue.
        room = (min(self._least_latency, latency) + 1) / max(latency, 1 / 2)
        step = min(room**2, 2)
        if self.has_met_queue:
            step /= _ROUNDS_FOR_A_STEP * self._limit
        self._limit += step

    def timed_out(self, ticket: Ticket, now: float, sent: int) -> None:
        """Learn from a timeout at the service. It shows a queue only if answers are slow too."""
        if self.durations:
            latency = fmean(self.durations)
            is_slow = latency > min(2 * self._least_latency, _SLOW_SECONDS)
            if is_slow and now - ticket.sent_at < 3 * latency:
                self._cut(ticket, sent)

    def came_late(self, ticket: Ticket, now: float, sent: int) -> None:
        """Learn from an answer that came near its caller's deadline, before others miss theirs.

        It shows a queue if the latest answers were all about as slow, and slower than before.
        """
        latest = list(self.durations)[-_RECENT_ANSWERS // 2 :]
        if min(latest) > max((now - ticket.sent_at) / 2, 1.25 * self._least_latency):
            self._cut(ticket, sent)

    def _cut(self, ticket: Ticket, sent: int) -> None:
        if ticket.number >= self._first_new:
            self._limit = max(_CUT_TO * min(ticket.in_flight, self._limit), 2)
            self.has_met_queue, self._first_new = True, sent
