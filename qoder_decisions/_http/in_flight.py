"""The limits on requests in flight: how many each token may have, and how long each may take."""

import asyncio
import math
from collections import Counter, deque
from typing import Any

Task = asyncio.Task[Any]

_SHARE = 4  # A token may hold so many times the connections that are still free.


class Slots:
    """A limit on requests in flight. Where there are tenants, none of them can take all."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._held: Counter[int] = Counter()
        self._waiting: dict[int, deque[asyncio.Future[None]]] = {}

    def take_now(self, tenant: int) -> bool:
        """Take a slot if one is free for this tenant. Tenant 0 is a client's only token."""
        if not self._free:
            return False
        if tenant:
            if self._held[tenant] > _SHARE * (self._free - 1):
                return False
            self._held[tenant] += 1
        self._free -= 1
        return True

    async def take(self, tenant: int, deadline: float) -> bool:
        """Wait for a slot. Return False if none comes before the deadline."""
        slot = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(tenant, deque()).append(slot)
        try:
            async with asyncio.timeout_at(deadline):
                await slot
        except BaseException as error:
            if not slot.cancel() and not slot.cancelled():  # The slot came in the same moment.
                self.release(tenant)
            if isinstance(error, TimeoutError):
                return False
            raise
        return True

    def release(self, tenant: int) -> None:
        self._free += 1
        if tenant:
            self._held[tenant] -= 1
            if not self._held[tenant]:
                del self._held[tenant]
        if self._waiting:
            self._pass_on()

    def _pass_on(self) -> None:
        """Give free slots to those who wait, first to the tenant that holds the fewest."""
        for waiter in sorted(self._waiting, key=self._held.__getitem__):
            waiters = self._waiting[waiter]
            while waiters and (waiters[0].cancelled() or self.take_now(waiter)):
                if not (slot := waiters.popleft()).cancelled():
                    slot.set_result(None)
            if not waiters:
                del self._waiting[waiter]


class SharedTimer:
    """Cancels tasks when their time is up, as `asyncio.timeout` does, without a timer for each.

    Nearly every request ends long before its limit. A timeout of its own would add 5% to
    the CPU of a create.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._ends: dict[Task, float] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._next_check = math.inf

    def watch(self, task: Task, until: float) -> None:
        """Cancel a task at some time, unless `release` comes first."""
        self._ends[task] = until
        if until < self._next_check:
            self._check_at(until)

    def release(self, task: Task) -> bool:
        """Stop watching a task. If its time was up, take the cancellation back and return True."""
        if self._ends.pop(task, None) is not None:
            return False
        task.uncancel()
        return True

    def _check_at(self, when: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._next_check = when
        self._timer = self._loop.call_at(when, self._expire_due)

    def _expire_due(self) -> None:
        now = max(self._loop.time(), self._next_check)  # A timer may run a little early.
        self._next_check = math.inf
        for task, until in list(self._ends.items()):
            if until <= now:
                del self._ends[task]
                task.cancel()
        if self._ends:
            self._check_at(min(self._ends.values()))
