"""When a create may send, and when it gives up instead."""

import asyncio
from typing import Protocol

from .._errors import DecisionsError
from .._retry import is_too_long
from .._throttle.send_queue import SendQueue
from .._throttle.ticket import Ticket
from .call import Settings

_MOST_OF_TIMEOUT = 0.8  # A call needs as long as the slowest recent one, up to this share.


class StoppedError(Exception):
    """The create may not go on: it got no turn, or its run has stopped."""


class Turns(Protocol):
    """What a create asks before each POST and each wait."""

    def take_now(self, queue: SendQueue) -> Ticket | None:
        """The permission to send one request, if nothing can hold it back."""

    async def take(
        self, queue: SendQueue, deadline: float, timeout: float, *, is_replay: bool
    ) -> Ticket | None:
        """Wait for the permission to send one request. Return None if it does not come.

        Args:
            queue: The queue of its token.
            deadline: When the create must end, in the event loop's time.
            timeout: The seconds that it had in all.
            is_replay: Whether its key may have completed, so that the answer takes no time.
        """

    async def sleep(self, seconds: float) -> None:
        """Wait between two requests. Raise `StoppedError` if the create must end instead."""

    def may_retry(self, error: DecisionsError) -> bool:
        """Whether the create itself tries again after this error. If not, it ends with it."""


class PlainTurns:
    """The turns of a plain call. It waits only while an answer could still come in time."""

    def __init__(self, settings: Settings) -> None:
        self._policy = settings.retry

    def take_now(self, queue: SendQueue) -> Ticket | None:
        if queue.throttle.holds_plain_calls:
            return None
        return queue.throttle.send(queue.clock(), is_bulk=False)

    async def take(
        self, queue: SendQueue, deadline: float, timeout: float, *, is_replay: bool
    ) -> Ticket | None:
        throttle, now = queue.throttle, queue.clock()
        retry_after = throttle.retry_after(now, is_bulk=False)
        if queue.calls == 1 and not retry_after and not throttle.is_service_down:
            return throttle.send(now, is_bulk=False)
        needed = 0.0
        if not is_replay:
            needed = min(throttle.slowest, _MOST_OF_TIMEOUT * timeout)
        if is_too_long(retry_after, deadline - now - needed):
            return None
        return await queue.wait(self._policy, deadline - needed, is_bulk=False)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def may_retry(self, error: DecisionsError) -> bool:
        return True
