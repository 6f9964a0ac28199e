"""Where requests wait for the throttle. Plain calls go before bulk items."""

import asyncio
import math
from collections import deque
from collections.abc import Hashable
from weakref import WeakKeyDictionary

from attrs import frozen

from .._retry import RetryPolicy
from .outage import Outage
from .throttle import Throttle
from .ticket import Signal, Ticket

_FIRST_SWEEP = 64


@frozen(eq=False)
class _Waiter:
    turn: "asyncio.Future[Ticket]"
    policy: RetryPolicy


class SendQueue:
    """The waiting requests of one token, in one event loop.

    Attributes:
        throttle: What decides when they go.
        calls: How many creates are under way, whether they send, wait or poll.
    """

    def __init__(
        self, loop: asyncio.AbstractEventLoop, throttle: Throttle, max_connections: int
    ) -> None:
        self.throttle = throttle
        self.calls = 0
        self.clock = loop.time
        self._loop = loop
        self._max_connections = max_connections
        self._plain: deque[_Waiter] = deque()
        self._bulk: deque[_Waiter] = deque()
        self._timer: asyncio.TimerHandle | None = None

    def is_idle(self) -> bool:
        """Whether it can be dropped, with nothing of value lost."""
        return self._loop.is_closed() or (
            self.calls == 0 and self.throttle.is_stale(self._loop.time())
        )

    async def wait(
        self, policy: RetryPolicy, until: float | None, *, is_bulk: bool
    ) -> Ticket | None:
        """Wait for a turn. Return None if none comes by the time `until`."""
        waiter = _Waiter(self._loop.create_future(), policy)
        (self._bulk if is_bulk else self._plain).append(waiter)
        self._give_turns()
        try:
            async with asyncio.timeout_at(until):
                return await waiter.turn
        except BaseException as error:
            waiter.turn.cancel()
            if not waiter.turn.cancelled():  # The turn came in the same moment.
                self.learn(waiter.turn.result(), Signal.NOTHING, 0, policy)
            self._give_turns()
            if isinstance(error, TimeoutError):
                return None
            raise

    def learn(
        self, ticket: Ticket, signal: Signal, retry_after: float, policy: RetryPolicy
    ) -> None:
        """Give a ticket back, with what its request showed."""
        self.throttle.learn(ticket, signal, self._loop.time(), retry_after, policy)
        if self._plain or self._bulk:
            self._give_turns()

    def _give_turns(self) -> None:
        if self._timer:
            self._timer.cancel()
        next_turn = self._serve(self._plain, is_bulk=False)
        if not self._plain:
            next_turn = self._serve(self._bulk, is_bulk=True)
        if next_turn < math.inf:
            self._timer = self._loop.call_at(next_turn, self._give_turns)

    def _serve(self, waiters: deque[_Waiter], *, is_bulk: bool) -> float:
        """Let waiters go while the throttle allows it, and return when it next will."""
        while waiters:
            if waiters[0].turn.cancelled():
                waiters.popleft()
                continue
            if is_bulk and self.throttle.in_flight >= self._max_connections:
                break  # Here a bulk item's deadline does not run. In the transport it would.
            now = self._loop.time()
            next_turn = self.throttle.next_turn(waiters[0].policy, is_bulk=is_bulk)
            if next_turn > now + 1e-6:
                return next_turn
            waiters.popleft().turn.set_result(self.throttle.send(now, is_bulk=is_bulk))
        return math.inf


class SendQueues:
    """A client's queues: one for each token and event loop. Idle ones are dropped."""

    def __init__(self, max_connections: int) -> None:
        self._max_connections = max_connections
        self._queues: dict[Hashable, SendQueue] = {}
        self._outages: WeakKeyDictionary[asyncio.AbstractEventLoop, Outage] = WeakKeyDictionary()
        self._sweep_at = _FIRST_SWEEP

    def __len__(self) -> int:
        return len(self._queues)

    def of(self, token: Hashable) -> SendQueue:
        """The queue of a token's identity, in the running event loop."""
        loop = asyncio.get_running_loop()
        queue = self._queues.get((loop, token))
        if queue is None:
            if len(self._queues) >= self._sweep_at:
                self._drop_idle()
            throttle = Throttle(loop.time(), token, self._outages.setdefault(loop, Outage()))
            queue = self._queues[loop, token] = SendQueue(loop, throttle, self._max_connections)
        return queue

    def _drop_idle(self) -> None:
        for key, queue in list(self._queues.items()):
            if queue.is_idle():
                self._queues.pop(key, None)
        self._sweep_at = max(_FIRST_SWEEP, 2 * len(self._queues))
