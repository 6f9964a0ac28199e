"""When a create may send, and when it gives up instead."""

import asyncio
from typing import Protocol

from .._errors import DecisionsError
from .._retry import is_too_long
from .._throttle.permit import Permit, Signal
from .._throttle.send_queue import SendQueue
from .call import Call


class StoppedError(Exception):
    """The create may not go on: it got no permit, or its run has stopped."""


class Limiter(Protocol):
    """What a create asks before each POST and each wait."""

    def take_now(self, queue: SendQueue) -> Permit | None:
        """The permission to send one request, if nothing can hold it back."""

    async def take(self, queue: SendQueue, call: Call, *, is_replay: bool) -> Permit | None:
        """Wait for the permission to send one request. Return None if it does not come.

        Args:
            queue: The queue of its token.
            call: Its deadline and its policy.
            is_replay: Whether its key may have completed, so that the answer takes no time.
        """

    async def sleep(self, seconds: float) -> None:
        """Wait between two requests. Raise `StoppedError` if the create must end instead."""

    def may_retry(self, error: DecisionsError) -> bool:
        """Whether the create itself tries again after this error. If not, it ends with it."""


class PlainLimiter:
    """The limiter of a plain call. It waits only while an answer could still come in time."""

    def take_now(self, queue: SendQueue) -> Permit | None:
        if queue.throttle.holds_plain_calls:
            return None
        return queue.throttle.send(queue.clock(), is_bulk=False)

    async def take(self, queue: SendQueue, call: Call, *, is_replay: bool) -> Permit | None:
        throttle, now = queue.throttle, queue.clock()
        deadline, timeout, policy = call.deadline, call.timeout, call.settings.retry
        retry_after = throttle.retry_after(now, is_bulk=False)
        if queue.calls == 1 and not retry_after and not throttle.is_service_down:
            return throttle.send(now, is_bulk=False)
        needed = 0.0
        if not is_replay:
            needed = throttle.time_needed(timeout)
        if is_too_long(retry_after, deadline - now - needed):
            return None
        permit = await queue.wait(policy, deadline - needed, is_bulk=False)
        if permit and not is_replay and throttle.is_too_late(permit, deadline, timeout):
            queue.learn(permit, Signal.NOTHING, 0, policy)
            return None
        return permit

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def may_retry(self, error: DecisionsError) -> bool:
        return True


PLAIN = PlainLimiter()
