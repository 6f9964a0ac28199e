"""What an operation's POSTs tell the throttle."""

import math

from .._errors import DecisionsError, Kind, kind_of
from .._throttle.send_queue import SendQueue
from .._throttle.ticket import Signal, Ticket
from .call import Call

TELLING_REFUSALS = 2
"""After so many bare 503s or resets, the input itself may be their cause."""


class Feedback:
    """Holds a POST's ticket until its meaning is known, which may take reading its record.

    Attributes:
        ticket: The ticket of the last POST, until the throttle has been told about it.
        has_gone_wrong: Whether an earlier POST of this input went wrong.
        refusals: How many bare 503s and resets it has met.
    """

    def __init__(self, call: Call, queue: SendQueue, *, is_suspect: bool) -> None:
        self.ticket: Ticket | None = None
        self.has_gone_wrong = is_suspect
        self.refusals = TELLING_REFUSALS if is_suspect else 0
        self._refused_at = math.inf
        self._call, self._queue = call, queue

    def tell(self, signal: Signal, retry_after: float = 0) -> None:
        """Tell the throttle what the last POST showed, unless it knows."""
        if self.ticket:
            self._queue.learn(self.ticket, signal, retry_after)
            self.ticket = None

    def tell_error(self, error: DecisionsError, *, has_record: bool) -> None:
        """Tell it of an error. If that is throttling, the call gets its resends back."""
        if self.ticket is None:
            return
        now = self._call.clock()
        signal = _signal_of(kind_of(error), has_record)
        if now - self.ticket.sent_at >= self._call.settings.retry.attempt_timeout:
            signal = Signal.FAILED  # Silence is no refusal.
        if signal is Signal.REFUSED:
            if self._queue.throttle.last_success > self._refused_at:
                self._call.reset_counts()
            self._refused_at = now
            self.refusals += 1
        if self._is_about_this_input(signal, self.ticket):
            signal = Signal.NOTHING
        self.has_gone_wrong = True
        self.tell(signal, error.retry_after or 0)

    def _is_about_this_input(self, signal: Signal, ticket: Ticket) -> bool:
        """An input that fails again shows nothing about other inputs, nor does a lone call."""
        if signal is Signal.REFUSED and self.refusals > TELLING_REFUSALS:
            return True
        is_alone = self._queue.calls == 1 and not ticket.is_bulk
        return self.has_gone_wrong and (signal is Signal.FAILED or is_alone)

    def tell_timeout(self) -> None:
        """A POST that the deadline cut shows silence, unless it had too little time."""
        if self.ticket is None:
            return
        throttle = self._queue.throttle
        had_time = self._call.clock() - self.ticket.sent_at > throttle.usual
        if had_time and throttle.last_success < self.ticket.sent_at + throttle.usual * 2:
            self.tell(Signal.FAILED)


def _signal_of(kind: Kind, has_record: bool) -> Signal:
    if kind is Kind.RATE_LIMIT:
        return Signal.LIMITED
    if kind in (Kind.IN_PROGRESS, Kind.QUOTA, Kind.BAD_INPUT):
        return Signal.NOTHING
    if kind is Kind.FAULT or has_record:
        return Signal.FAILED
    return Signal.REFUSED
