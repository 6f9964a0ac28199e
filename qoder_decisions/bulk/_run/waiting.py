"""What ends the waits of a job or a stream: a stop, or the end of its patience."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from ..._errors import DecisionsError


class StopSwitch:
    """After `stop`, requests in flight finish, and no others go."""

    def __init__(self) -> None:
        self.is_stopped = False
        self._waits: set[anyio.CancelScope] = set()

    def stop(self) -> None:
        self.is_stopped = True
        for wait in self._waits:
            wait.cancel()

    @contextmanager
    def until_stopped(self) -> Iterator[None]:
        """A block that a stop ends early."""
        with anyio.CancelScope() as wait:
            if self.is_stopped:
                wait.cancel()
            self._waits.add(wait)
            try:
                yield
            finally:
                self._waits.remove(wait)

    async def sleep(self, seconds: float) -> None:
        """Wait, unless a stop comes first."""
        with self.until_stopped():
            await asyncio.sleep(seconds)


class Patience:
    """How long a run goes on with nothing completing.

    Attributes:
        seconds: How long that is.
        last_error: The latest error since something completed.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._clock = asyncio.get_running_loop().time
        self.renew()

    def renew(self) -> None:
        """Start again, since something has completed."""
        self.last_error: DecisionsError | None = None
        self._since = self._clock()

    def pause(self, seconds: float) -> None:
        """Leave out a wait that is of our own making."""
        self._since += seconds

    @property
    def waited(self) -> float:
        return self._clock() - self._since

    @property
    def left(self) -> float:
        return self.seconds - self.waited
