"""An event loop in a real thread, for code that blocks.

A greenlet's event loop would be seen by all others, and Django refuses queries in a loop.
gevent's locks cannot wake a greenlet from another thread, so only its hub may do that.

The loop runs only our own code. A user's function goes back to the thread that waits for
the call, so that it finds its thread-locals, its database connection and no event loop.
"""

import asyncio
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, ParamSpec, TypeVar

_SLICE_SECONDS = 0.2  # On Windows, Ctrl-C gets through only between two waits.

P = ParamSpec("P")
T = TypeVar("T")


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


class Portal:
    """Starts its thread on first use, and again after a stop or in a forked child."""

    def __init__(self) -> None:
        # Both are by process, since a child inherits no thread, and may inherit a held lock.
        self._threads: dict[int, _Thread] = {}
        self._locks: dict[int, threading.Lock] = {}
        weakref.finalize(self, _stop, self._threads, self._locks)

    def call(self, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a coroutine function to its end. Ctrl-C cancels it."""
        caller, process = _Caller(partial(function, *args, **kwargs)), os.getpid()
        with self._locks.setdefault(process, threading.Lock()):
            if process not in self._threads:
                self._threads[process] = _Thread()
            thread = self._threads[process]
            if thread.ident == threading.get_ident():  # It would wait for itself.
                raise RuntimeError("An async function cannot call the Client that runs it.")
            thread.loop.call_soon_threadsafe(caller.begin, thread.tasks)
        try:
            caller.serve()
        except BaseException:
            if caller.is_waiting:
                thread.loop.call_soon_threadsafe(caller.cancel)
            caller.serve()  # `on_finish` hears of the cancellation.
            raise
        result: T = caller.result()
        return result

    def is_running(self) -> bool:
        """Whether this process has started the thread, and has not stopped it."""
        return os.getpid() in self._threads

    def stop(self) -> None:
        """End the thread, once the calls in it have ended."""
        _stop(self._threads, self._locks)


def run_soon_in_caller(function: Callable[[], object]) -> None:
    """Run a function in the caller's thread before its call returns. In async code, run it now."""
    caller = _caller.get(None)
    if caller and caller.is_waiting:
        caller.post(function)
    else:
        function()


async def run_in_caller(function: Callable[[], T]) -> T:
    """Run a function in the caller's thread, and wait for it. In async code, just run it."""
    caller = _caller.get(None)
    if not (caller and caller.is_waiting):
        return function()
    loop = asyncio.get_running_loop()
    # An error comes back as a value, since the call may have timed out by then.
    outcome: asyncio.Queue[T | Exception] = asyncio.Queue()

    def run() -> None:
        result: T | Exception
        try:
            result = function()
        except Exception as error:
            result = error
        with suppress(RuntimeError):  # The client was closed meanwhile, and its loop has ended.
            loop.call_soon_threadsafe(outcome.put_nowait, result)

    caller.post(run)
    if isinstance(result := await outcome.get(), Exception):
        raise result
    return result


class _Caller:
    """One blocking call: its task in the loop, and the functions that it hands back."""

    def __init__(self, function: Callable[[], Awaitable[Any]]) -> None:
        self.is_waiting = True
        self._function = function
        self._inbox: deque[Callable[[], object]] = deque()
        self._wake_up = ThreadEvent()
        self._task: asyncio.Task[Any]

    def begin(self, tasks: set[asyncio.Task[Any]]) -> None:
        """Start the task. This runs in the loop."""

        async def run() -> Any:
            _caller.set(self)
            return await self._function()

        def end(task: asyncio.Task[Any]) -> None:
            tasks.discard(task)
            self.is_waiting = False
            self._wake_up.set()

        self._task = asyncio.create_task(run())
        self._task.add_done_callback(end)
        tasks.add(self._task)

    def cancel(self) -> None:
        self._task.cancel()

    def post(self, function: Callable[[], object]) -> None:
        self._inbox.append(function)
        self._wake_up.set()

    def serve(self) -> None:
        """Run what is posted, until the task has ended."""
        while self.is_waiting or self._inbox:
            if self._inbox:
                self._inbox.popleft()()
            else:
                self._wake_up.wait()

    def result(self) -> Any:
        return self._task.result()


_caller: ContextVar[_Caller] = ContextVar("caller")


class _Thread:
    """One run of the event loop."""

    def __init__(self) -> None:
        self.tasks: set[asyncio.Task[Any]] = set()
        self._should_stop = asyncio.Event()
        started = ThreadEvent()
        self._join = start_thread(lambda: asyncio.run(self._serve(started)))
        started.wait()

    def stop(self) -> None:
        self.loop.call_soon_threadsafe(self._should_stop.set)
        with suppress(RuntimeError):  # The garbage collector may stop it from inside.
            self._join()

    async def _serve(self, started: ThreadEvent) -> None:
        self.loop, self.ident = asyncio.get_running_loop(), threading.get_ident()
        started.set()
        await self._should_stop.wait()
        if self.tasks:
            await asyncio.wait(self.tasks)


def _stop(threads: dict[int, _Thread], locks: "dict[int, threading.Lock]") -> None:
    with locks.setdefault(os.getpid(), threading.Lock()):
        thread = threads.pop(os.getpid(), None)
    if thread:
        thread.stop()
