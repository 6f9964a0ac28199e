"""Real threads, also where gevent has made greenlets of them.

A greenlet's event loop would be seen by all others, and Django refuses queries in a loop.
gevent's locks cannot wake a greenlet from another thread, so only its hub may do that.
"""

import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

_SLICE_SECONDS = 0.2  # On Windows, Ctrl-C gets through only between two waits.


class ThreadEvent:
    """The thread that makes it waits for it, and any other may set it."""

    def __init__(self) -> None:
        self._signals: Any = threading.Semaphore(0)
        self.set: Callable[[], object] = self._signals.release
        if gevent := _patching_gevent():
            self._signals = gevent.lock.Semaphore(0)
            self.set = partial(gevent.get_hub().loop.run_callback_threadsafe, self._signals.release)

    def wait(self) -> None:
        while not self._signals.acquire(timeout=_SLICE_SECONDS):
            pass


def start_thread(function: Callable[[], None]) -> Callable[[], object]:
    """Start a thread, and return the function that waits for its end."""
    if gevent := _patching_gevent():
        gevent.monkey.get_original("_thread", "start_new_thread")(function, ())
        return lambda: None  # It ends by itself. To wait for it would block every greenlet.
    thread = threading.Thread(target=function, name="qoder-portal", daemon=True)
    thread.start()
    return thread.join


def _patching_gevent() -> Any:
    """The gevent package, if it has patched threads."""
    monkey = sys.modules.get("gevent.monkey")
    return monkey and monkey.is_module_patched("threading") and sys.modules["gevent"]
