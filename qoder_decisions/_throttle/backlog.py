"""How many requests may be in flight at a service that queues, and refuses nothing."""

import math
from collections import deque
from statistics import fmean

from .ticket import Ticket

_FIRST_LIMIT = 12
_CUT_TO = 0.3  # Of the number in flight, after an evaluation has timed out in the queue.
_RECENT_ANSWERS = 16
_ROUNDS_FOR_A_STEP = 3  # After a cut, since each return to the queue is paid for.
_SLOW_SECONDS = 10.0  # Answers are slow from here, even if they have never been faster.


class Backlog:
    """The limit grows more slowly as answers take longer, and falls when they come too late.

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
        self._answers_since_cut = self._late_in_a_row = 0
        self._latency_before_cut = self._latency_after_cut = 0.0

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

    def first_sent(self, now: float) -> None:
        """Note a request that goes out while no other is in flight."""
        self._first_sent_at = now

    def answered(self, ticket: Ticket, now: float, in_flight: int, *, is_late: bool) -> None:
        """Learn from an answer. It `is_late` if it came near its caller's deadline."""
        if not self.durations:
            self._limit = max(self._limit, in_flight)
        self.durations.append(now - ticket.sent_at)
        if not is_late:
            self._late_in_a_row = 0
        if self._latency_before_cut and ticket.number >= self._first_new:
            self._try_the_cut()
        if self.is_full(in_flight):
            self._grow()

    def _try_the_cut(self) -> None:
        """If a cut for late requests has not made them quicker, the service is only slow."""
        self._answers_since_cut += 1
        if self._answers_since_cut == _RECENT_ANSWERS:
            self._latency_after_cut = fmean(self._latest())
            self.has_met_queue = self._shows_queue(self._latency_before_cut)
            self._latency_before_cut = 0

    def _grow(self) -> None:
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
        if self.durations and ticket.number >= self._first_new:
            latency = fmean(self.durations)
            is_slow = latency > min(2 * self._least_latency, _SLOW_SECONDS)
            if is_slow and now - ticket.sent_at < 3 * latency:
                self._cut(ticket, sent)

    def came_late(self, ticket: Ticket, now: float, sent: int) -> None:
        """Learn from a request that came near its caller's deadline, or missed it.

        A queue makes every request late, and unlike an outage it still answers.
        """
        self._late_in_a_row += ticket.number >= self._first_new
        if self._late_in_a_row < _RECENT_ANSWERS or self._latency_before_cut:
            return
        latest = self._latest()
        if min(latest, default=0) > (now - ticket.sent_at) / 2 and self._shows_queue(fmean(latest)):
            self._cut(ticket, sent)
            self._latency_before_cut, self._answers_since_cut = fmean(latest), 0

    def _latest(self) -> list[float]:
        return list(self.durations)[-_RECENT_ANSWERS // 2 :]

    def _shows_queue(self, latency: float) -> bool:
        return latency > 1.25 * self._latency_after_cut

    def _cut(self, ticket: Ticket, sent: int) -> None:
        self._limit = max(_CUT_TO * min(ticket.in_flight, self._limit), 2)
        self.has_met_queue, self._first_new, self._late_in_a_row = True, sent, 0
