"""An event loop in a background thread, for code that blocks."""

import os
import threading
import weakref
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal

T = TypeVar("T")


class Portal:
    """Starts its thread on first use, and again in a forked child, which inherits none."""

    def __init__(self) -> None:
        self._threads: dict[int, _Thread] = {}
        weakref.finalize(self, _stop, self._threads)

    def call(self, function: Callable[[], Awaitable[T]]) -> T:
        """Run a coroutine function to its end. Ctrl-C cancels it."""
        thread = self._threads.get(os.getpid()) or self._threads.setdefault(os.getpid(), _Thread())
        future = thread.portal().start_task_soon(function)
        try:
            return future.result()
        finally:
            future.cancel()

    def is_running(self) -> bool:
        """Whether this process has started the thread, and has not stopped it."""
        thread = self._threads.get(os.getpid())
        return thread is not None and thread.is_running()

    def stop(self) -> None:
        """End the thread, once the calls in it have ended."""
        _stop(self._threads)


class _Thread:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stack = ExitStack()
        self._portal: BlockingPortal | None = None

    def portal(self) -> "BlockingPortal":
        # Imported on use: it takes half as long as everything else that we import.
        from anyio.from_thread import start_blocking_portal

        with self._lock:
            if self._portal is None:
                self._portal = self._stack.enter_context(start_blocking_portal())
            return self._portal

    def is_running(self) -> bool:
        return self._portal is not None

    def stop(self) -> None:
        with self._lock:
            self._stack.close()
            self._portal = None


def _stop(threads: dict[int, _Thread]) -> None:
    if thread := threads.get(os.getpid()):
        thread.stop()
