"""What the requests of one create tell the throttle."""

import math

from .._errors import DecisionsError
from .._throttle.permit import Permit, Signal, signal_of
from .._throttle.send_queue import SendQueue
from .call import Call


class ThrottleReporter:
    """Holds a request's permit until its meaning is known, which may take reading its record.

    An input that goes wrong again and again may itself be the cause. So only its first
    failure is told, and its refusals only until it has twice been refused among answers.

    Attributes:
        permit: That of the latest request, until it is given back.
    """

    def __init__(self, call: Call, queue: SendQueue, is_suspect: bool) -> None:
        self._call, self._queue = call, queue
        self.permit: Permit | None = None
        self._has_failed = self._is_singled_out = is_suspect
        self._refused_at = math.inf

    def report(self, signal: Signal, retry_after: float = 0) -> None:
        """Give the permit back with what its request showed, unless that is done."""
        if self.permit:
            permit, self.permit = self.permit, None
            self._queue.learn(
                permit, signal, retry_after, self._call.settings.retry, self._call.timeout
            )

    def report_error(self, error: DecisionsError, *, has_record: bool) -> None:
        """Tell of an error. While other requests are answered, a refusal uses up no resend."""
        if self.permit is None:
            return
        now = self._call.clock()
        signal = signal_of(error, has_record=has_record)
        took_all_its_time = now - self.permit.sent_at >= self._call.settings.retry.attempt_timeout
        if signal is Signal.REFUSED and took_all_its_time:
            signal = Signal.SILENT
        is_news = not self._has_failed
        if signal in (Signal.LIMITED, Signal.REFUSED):
            is_news = True
            if self._queue.throttle.last_success > self._refused_at:
                self._call.reset_counts()
                is_news, self._is_singled_out = not self._is_singled_out, True
            self._refused_at = now
        elif signal is not Signal.NOTHING:
            self._has_failed = True
        self.report(signal if is_news else Signal.NOTHING, error.retry_after or 0)

    def report_timeout(self) -> None:
        """Report that the deadline has cut a request, unless it had too little time."""
        if self.permit and self._call.clock() - self.permit.sent_at > self._call.timeout / 2:
            self.report(Signal.SILENT)
