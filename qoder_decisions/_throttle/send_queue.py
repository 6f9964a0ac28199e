"""Where requests wait for the throttle. Plain calls go before bulk items."""

import asyncio
import math
from collections import deque
from collections.abc import Hashable
from weakref import WeakKeyDictionary

from attrs import frozen

from .._retry import RetryPolicy
from . import Throttle
from .breaker import CircuitBreaker
from .permit import Permit, Signal

_FIRST_SWEEP = 64


@frozen(eq=False)
class _Waiter:
    permit: "asyncio.Future[Permit]"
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
    ) -> Permit | None:
        """Wait for a permit. Return None if none comes by the time `until`."""
        waiter = _Waiter(self._loop.create_future(), policy)
        (self._bulk if is_bulk else self._plain).append(waiter)
        self._give_permits()
        try:
            async with asyncio.timeout_at(until):
                return await waiter.permit
        except BaseException as error:
            waiter.permit.cancel()
            if not waiter.permit.cancelled():  # The permit came in the same moment.
                self.learn(waiter.permit.result(), Signal.NOTHING, 0, policy)
            self._give_permits()
            if isinstance(error, TimeoutError):
                return None
            raise

    def learn(
        self,
        permit: Permit,
        signal: Signal,
        retry_after: float,
        policy: RetryPolicy,
        timeout: float = math.inf,
    ) -> None:
        """Give a permit back, with what its request showed."""
        self.throttle.learn(permit, signal, self._loop.time(), retry_after, policy, timeout)
        if self._plain or self._bulk:
            self._give_permits()

    def _give_permits(self) -> None:
        if self._timer:
            self._timer.cancel()
        next_permit_at = self._serve(self._plain, is_bulk=False)
        if not self._plain:
            next_permit_at = self._serve(self._bulk, is_bulk=True)
        if next_permit_at < math.inf:
            self._timer = self._loop.call_at(next_permit_at, self._give_permits)

    def _serve(self, waiters: deque[_Waiter], *, is_bulk: bool) -> float:
        """Let waiters go while the throttle allows it, and return when it next will."""
        while waiters:
            if waiters[0].permit.cancelled():
                waiters.popleft()
                continue
            if is_bulk and self.throttle.in_flight >= self._max_connections:
                break  # Here a bulk item's deadline does not run. In the transport it would.
            now = self._loop.time()
            next_permit_at = self.throttle.next_permit_at(waiters[0].policy, is_bulk=is_bulk)
            if next_permit_at > now + 1e-6:
                return next_permit_at
            waiters.popleft().permit.set_result(self.throttle.send(now, is_bulk=is_bulk))
        return math.inf


class SendQueues:
    """A client's queues: one for each token and event loop. Idle ones are dropped."""

    def __init__(self, max_connections: int) -> None:
        self._max_connections = max_connections
        self._queues: dict[Hashable, SendQueue] = {}
        self._breakers = WeakKeyDictionary[asyncio.AbstractEventLoop, CircuitBreaker]()
        self._sweep_at = _FIRST_SWEEP

    def of(self, token: Hashable) -> SendQueue:
        """The queue of a token's identity, in the running event loop."""
        loop = asyncio.get_running_loop()
        queue = self._queues.get((loop, token))
        if queue is None:
            if len(self._queues) >= self._sweep_at:
                self._drop_idle()
            breaker = self._breakers.setdefault(loop, CircuitBreaker())
            throttle = Throttle(loop.time(), token, breaker)
            queue = self._queues[loop, token] = SendQueue(loop, throttle, self._max_connections)
        return queue

    def _drop_idle(self) -> None:
        for key, queue in list(self._queues.items()):
            if queue.is_idle():
                self._queues.pop(key, None)
        self._sweep_at = max(_FIRST_SWEEP, 2 * len(self._queues))
