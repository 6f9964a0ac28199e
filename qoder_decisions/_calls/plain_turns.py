"""When a plain call may send, and when it gives up instead."""

from .._retry import is_too_long
from .._throttle.send_queue import SendQueue
from .._throttle.ticket import Ticket
from .operation import Operation

_MARGIN = 1.1  # A call needs so many times the slowest recent evaluation,
_MOST_OF_TIMEOUT = 0.8  # but no more than this share of its timeout.


class PlainTurns:
    """The turns of a plain call. It waits only while an answer could still come in time."""

    def __init__(self, queue: SendQueue) -> None:
        self.queue = queue

    async def take(self, operation: Operation) -> Ticket | None:
        call, throttle = operation.call, self.queue.throttle
        if not throttle.holds_plain_calls:
            return throttle.send(call.clock(), is_bulk=False)
        retry_after = throttle.retry_after(call.clock(), is_bulk=False)
        if self.queue.calls == 1 and not retry_after:
            return throttle.send(call.clock(), is_bulk=False)
        # A key that may have completed is only replayed, which takes no time.
        needed = 0.0
        if not operation.link.may_have_completed:
            needed = min(_MARGIN * throttle.slowest, _MOST_OF_TIMEOUT * call.timeout)
        if is_too_long(retry_after, call.remaining - needed):
            error = operation.give_up()
            error.retry_after = retry_after or error.retry_after
            raise error
        return await self.queue.wait(call.settings.retry, call.deadline - needed, is_bulk=False)
