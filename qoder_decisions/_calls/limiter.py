"""A create and the throttle: when it may send, and what its requests tell in return."""

import asyncio
import math

from .._errors import DecisionsError
from .._retry import is_too_long
from .._throttle.permit import Permit, Signal, signal_of
from .._throttle.send_queue import SendQueue
from .call import Call


class StoppedError(Exception):
    """The create may not go on: it got no permit, or its run has stopped."""


class Limiter:
    """What a create asks before each POST and each wait. Jobs and streams override all of it.

    A plain call waits only while an answer could still come in time.
    """

    def take_now(self, queue: SendQueue) -> Permit | None:
        """Return the permission to send one request, if nothing can hold it back."""
        if queue.throttle.holds_plain_calls:
            return None
        return queue.throttle.send(queue.clock(), is_bulk=False)

    async def take(self, queue: SendQueue, call: Call, *, is_replay: bool) -> Permit | None:
        """Wait for the permission to send one request. Return None if it does not come.

        Args:
            queue: The queue of its token.
            call: Its deadline and its policy.
            is_replay: Whether its key may have completed, so that the answer takes no time.
        """
        throttle, now = queue.throttle, queue.clock()
        deadline, timeout, policy = call.deadline, call.timeout, call.settings.retry
        retry_after = throttle.retry_after(now, is_bulk=False)
        if queue.calls == 1 and not retry_after and not throttle.is_service_down:
            return throttle.send(now, is_bulk=False)
        needed = 0.0 if is_replay else throttle.time_needed(timeout)
        if is_too_long(retry_after, deadline - now - needed):
            return None
        permit = await queue.wait(policy, deadline - needed, is_bulk=False)
        if permit and not is_replay and throttle.is_too_late(permit, deadline, timeout):
            queue.learn(permit, Signal.NOTHING, 0, policy)
            return None
        return permit

    async def sleep(self, seconds: float) -> None:
        """Wait between two requests. Raise `StoppedError` if the create must end instead."""
        await asyncio.sleep(seconds)

    def may_retry(self, error: DecisionsError) -> bool:
        """Tell whether the create itself tries again after this error, or ends with it."""
        return True


PLAIN = Limiter()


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
            call = self._call
            self._queue.learn(permit, signal, retry_after, call.settings.retry, call.timeout)

    def release(self) -> None:
        """Give the permit back, if its request has shown nothing about the service."""
        self.report(Signal.NOTHING)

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
