"""Running tasks side by side."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import NamedTuple, TypeVar

import anyio
from anyio.abc import TaskGroup

from .._errors import misconfigured
from .._wire.limits import check_whole

T = TypeVar("T")

CONCURRENCY = 400

_MAX_BYTES_IN_FLIGHT = 32 << 20


@asynccontextmanager
async def task_group() -> AsyncGenerator[TaskGroup, None]:
    """A task group that raises its first error as it is, not in an ExceptionGroup."""
    try:
        async with anyio.create_task_group() as group:
            yield group
    except BaseExceptionGroup as errors:
        first = errors.exceptions[0]
    else:
        return
    raise first


async def for_each(
    values: Iterable[T], function: Callable[[T], Awaitable[None]], *, at_once: int
) -> None:
    """Call a function with each value, a few at a time."""
    remaining = iter(values)

    async def work() -> None:
        for value in remaining:
            await function(value)

    async with task_group() as group:
        for _ in range(at_once):
            group.start_soon(work)


class Work(NamedTuple):
    """What there is to do for one item, and the bytes that it holds until it is done."""

    run: Callable[[], Awaitable[None]]
    size: int


class Pool:
    """Runs work side by side.

    Attributes:
        in_flight: How many pieces of work are under way.
    """

    def __init__(self, concurrency: int) -> None:
        check_whole(concurrency, "concurrency", 1, error=misconfigured)
        self.in_flight = 0
        self._concurrency = concurrency
        self._bytes_in_flight = 0
        self._work_ended = asyncio.Event()

    async def run_all(self, source: AsyncIterable[Work]) -> None:
        """Start each piece of work as there is room for it, and wait for them all.

        If the source raises, work under way is paid for, so it finishes first.
        """
        failure = None
        async with task_group() as group:
            try:
                async for work in source:
                    await self.wait_while(self._is_full)
                    self.in_flight += 1
                    self._bytes_in_flight += work.size
                    group.start_soon(self._run, work)
                    await asyncio.sleep(0)  # So that it gets in line, and replies are read.
            except Exception as error:
                failure = error
        if failure:
            raise failure

    async def wait_while(self, condition: Callable[[], bool]) -> None:
        """Wait until a condition ends, or no work is left that could end it."""
        while self.in_flight and condition():
            self._work_ended.clear()
            await self._work_ended.wait()

    def _is_full(self) -> bool:
        return self.in_flight >= self._concurrency or self._bytes_in_flight > _MAX_BYTES_IN_FLIGHT

    async def _run(self, work: Work) -> None:
        try:
            await work.run()
        finally:
            self.in_flight -= 1
            self._bytes_in_flight -= work.size
            self._work_ended.set()
