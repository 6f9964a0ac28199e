"""One timer for the time limits of many requests."""

import asyncio
import math
from typing import Any

Task = asyncio.Task[Any]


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
