"""Sharing a client's connections among its tokens."""

import asyncio
from collections import Counter, deque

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
