"""One timer for the time limits of many requests."""

import asyncio
import math


class SharedTimer:
    """Makes timeouts expire on time, without a timer for each.

    Nearly every request ends long before its limit. Setting and cancelling a timer of its
    own would add 3% to the CPU of a create.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._ends: dict[asyncio.Timeout, float] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._next_check = math.inf

    def timeout_at(self, when: float) -> asyncio.Timeout:
        """Like `asyncio.timeout_at`. Enter the result at once, and `forget` it afterwards."""
        timeout = asyncio.Timeout(None)
        self._ends[timeout] = when
        if when < self._next_check:
            self._check_at(when)
        return timeout

    def forget(self, timeout: asyncio.Timeout) -> None:
        """Stop watching a timeout whose block has ended."""
        self._ends.pop(timeout, None)

    def _check_at(self, when: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._next_check = when
        self._timer = self._loop.call_at(when, self._expire_due)

    def _expire_due(self) -> None:
        now = max(self._loop.time(), self._next_check)  # A timer may run a little early.
        self._next_check = math.inf
        for timeout, when in list(self._ends.items()):
            if when <= now:
                self.forget(timeout)
                timeout.reschedule(when)
        if self._ends:
            self._check_at(min(self._ends.values()))
