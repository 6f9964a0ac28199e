"""When the next request may go out. This is pure logic: the caller supplies the time.

`Pace` answers refusals, `Backlog` a queue, and `Outage` failures. Bulk items obey them all.
A plain call goes at once, until one of them has a reason to hold it.
"""

import math
from collections.abc import Hashable
from statistics import fmean

from .._retry import RetryPolicy
from .backlog import Backlog
from .outage import Outage
from .pace import PLAIN_LEAD, Pace
from .ticket import Signal, Ticket

_PLAIN_PROBE_GAP = 1.0
_CROWD_SECONDS = 5.0  # Sends and refusals fade over this time.
_CROWD_MARGIN = 3  # So many more than half of the sends must be refused to show a limit.
_FORGET_SECONDS = 90.0


class Throttle:
    """The flow control of one token. Times are in seconds, on any steady clock.

    Attributes:
        in_flight: How many tickets are out.
        last_success: When a request was last answered.
    """

    def __init__(self, now: float, token: Hashable, service_outage: Outage) -> None:
        self.in_flight = 0
        self.last_success = -math.inf
        self._token, self._service_outage = token, service_outage
        self._sent = 0
        self._forget(now)

    def _forget(self, now: float) -> None:
        """Start afresh, knowing no limit."""
        self._pace, self._backlog, self._outage = Pace(now, self._sent), Backlog(), Outage()
        self._has_bulk = self._is_crowded = False  # Until one of these, the pace is not in use.
        self._crowding, self._crowding_at = 0.0, now
        self._needed_at = now  # When something last went wrong, or a request was paced.
        self._down_at = math.inf  # When the latest trouble came, unless that was a 429.

    @property
    def holds_plain_calls(self) -> bool:
        """Whether a plain call may have to wait. Until it does, asking costs next to nothing."""
        is_down = self._outage.is_on or self._service_outage.is_on
        return is_down or self._is_crowded or self._backlog.has_met_queue

    @property
    def is_service_down(self) -> bool:
        """Whether the requests of several tokens have failed, with no answer between them."""
        return self._service_outage.is_on

    @property
    def slowest(self) -> float:
        """The seconds to allow for an evaluation: the next may be slower than all recent ones."""
        durations = self._backlog.durations or [0.0]
        return max(durations) + (max(durations) - fmean(durations))

    def is_stale(self, now: float) -> bool:
        """Whether what was learnt has not been of use for so long that it may be wrong."""
        long_ago = now - _FORGET_SECONDS
        return self._needed_at < long_ago and self._pace.not_before < long_ago

    def retry_after(self, now: float, *, is_bulk: bool) -> float:
        """The seconds that remain of a `Retry-After` that holds this kind of request back."""
        if is_bulk or self._is_crowded:
            return max(self._pace.not_before - now, 0)
        return 0

    def next_turn(self, policy: RetryPolicy, *, is_bulk: bool) -> float:
        """When a request may be sent. `math.inf` means: not until another one ends."""
        gap = policy.max_wait / 2 if is_bulk else _PLAIN_PROBE_GAP
        turns = [
            self._outage.next_turn(policy, gap, self._token),
            self._service_outage.next_turn(policy, gap / 2, self._token),
        ]
        if is_bulk or self._backlog.has_met_queue:
            turns.append(self._backlog.next_turn(self.in_flight))
        if is_bulk or self._is_crowded:
            turns += [self._pace.not_before, self._next_in_pace(is_bulk=is_bulk)]
        return max(turns)

    def _next_in_pace(self, *, is_bulk: bool) -> float:
        pace = self._pace
        if self.in_flight + 1 > pace.cap:
            return math.inf
        if is_bulk:
            return pace.next_send
        if pace.is_closed:
            return pace.last_event + min(pace.rest, _PLAIN_PROBE_GAP)
        return pace.next_send - PLAIN_LEAD

    def send(self, now: float, *, is_bulk: bool) -> Ticket:
        """Note that a request goes out now. `learn` must follow."""
        if self.is_stale(now):
            self._forget(now)
        if is_bulk and not (self._has_bulk or self._is_crowded):
            self._pace = Pace(now, self._sent)
        self._has_bulk |= is_bulk
        is_paced = self._is_crowded and now < self._pace.next_send
        is_queued = self._backlog.has_met_queue and self._backlog.is_full(self.in_flight + 1)
        if is_bulk or is_paced or is_queued:
            self._needed_at = now
        ticket = Ticket(self._sent, now, self.in_flight, is_bulk)
        self._sent += 1
        self.in_flight += 1
        if self._has_bulk or self._is_crowded:
            self._pace.sent(ticket)
        if ticket.in_flight == 0:
            self._backlog.first_sent(now)
        if self._outage.has_failures or self._service_outage.has_failures:
            self._outage.sent(now)
            self._service_outage.sent(now)
        if not is_bulk:
            self._add_to_crowding(-1 / 2, now)
        return ticket

    def learn(
        self, ticket: Ticket, signal: Signal, now: float, retry_after: float, policy: RetryPolicy
    ) -> None:
        """Take a ticket back, with what its request showed."""
        if signal is Signal.WORKING:
            self._learn_answer(ticket, now, is_late=False)
        elif signal is Signal.SLOW:
            self._learn_answer(ticket, now, is_late=True)
            self._backlog.came_late(ticket, now, self._sent)
        elif signal is Signal.NOTHING:
            self._pace.ignore(ticket)
        else:
            self._needed_at = now
            self._down_at = math.inf if signal is Signal.LIMITED else now
            if signal is not Signal.LIMITED:  # One token's 429s never slow another.
                self._service_outage.failed(self._token)
            if signal in (Signal.LIMITED, Signal.REFUSED):
                self._learn_refusal(ticket, now, retry_after, policy)
            else:
                self._outage.failed(ticket.number)
            if signal is Signal.SILENT:
                self._backlog.came_late(ticket, now, self._sent)
            elif signal is Signal.LATE:
                self._backlog.timed_out(ticket, now, self._sent)
        self.in_flight -= 1

    def _learn_answer(self, ticket: Ticket, now: float, *, is_late: bool) -> None:
        was_down = self._pace.rest >= _PLAIN_PROBE_GAP and ticket.sent_at > self._down_at
        if was_down:  # It was an outage, and not a limit.
            self._is_crowded, self._crowding, self._down_at = False, 0, math.inf
        self.last_success = now
        self._backlog.answered(ticket, now, self.in_flight, is_late=is_late)
        if self._has_bulk or self._is_crowded:
            self._pace.answered(ticket)
        if self._outage.has_failures or self._service_outage.has_failures:
            self._outage.end()
            self._service_outage.end()

    def _learn_refusal(
        self, ticket: Ticket, now: float, retry_after: float, policy: RetryPolicy
    ) -> None:
        if self._has_bulk or self._is_crowded:
            self._pace.refused(ticket, now, retry_after, policy.max_wait)
        if ticket.is_bulk or self._is_crowded:
            return
        self._add_to_crowding(1 + retry_after / _CROWD_SECONDS, now)
        self._is_crowded = self._crowding > _CROWD_MARGIN
        if self._is_crowded and not self._has_bulk:
            self._pace = Pace(now, self._sent)
            self._pace.next_send += PLAIN_LEAD

    def _add_to_crowding(self, change: float, now: float) -> None:
        fading = math.exp((self._crowding_at - now) / _CROWD_SECONDS)
        self._crowding, self._crowding_at = self._crowding * fading + change, now
