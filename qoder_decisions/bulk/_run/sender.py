"""Many operations at once, at one shared pace."""

import asyncio
import math
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup

from ..._blocking import Client, async_side
from ..._client import AsyncClient
from ..._errors import ConfigurationError, DecisionsError
from ..._http.operation import Operation
from ..._http.throttle import Pacer
from ..._records import Decision
from ..._retry import Step
from ..._wire.replies import failure_of
from ..._wire.requests import PreparedQuestions

T = TypeVar("T")

CONCURRENCY = 400


class Stopped(Exception):
    """Ends an operation that was waiting to send when the sender was told to stop."""


class Sender:
    """Once `stop` is set, requests in flight finish and no others go out."""

    def __init__(
        self,
        client: AsyncClient | Client,
        questionnaire: PreparedQuestions,
        concurrency: int,
        max_rate: float | None,
    ) -> None:
        if type(concurrency) is not int or concurrency < 1:
            raise ConfigurationError("concurrency must be a whole number of at least 1.")
        if max_rate is not None and not 0 < max_rate < math.inf:
            raise ConfigurationError("max_rate must be a number above 0.")
        self.settings, self.questionnaire = async_side(client)._settings, questionnaire
        self.clock = asyncio.get_running_loop().time
        self.pacer = Pacer(self.clock(), max_rate)
        self.stop = asyncio.Event()
        self.evaluations = 0
        self._slots = asyncio.Semaphore(concurrency)
        self._queue = asyncio.Lock()

    async def each(self, source: AsyncIterable[T], work: Callable[[T], Awaitable[None]]) -> None:
        """Start `work` on each value as a slot and a turn come free, and wait for them all.

        If the source raises, work under way is paid for, so it finishes first.
        """

        async def in_slot(value: T) -> None:
            try:
                with suppress(Stopped):
                    await work(value)
            finally:
                self._slots.release()

        failure = None
        async with task_group() as group:
            try:
                async for value in source:
                    await self._slots.acquire()
                    await self.turn()
                    group.start_soon(in_slot, value)
                    await asyncio.sleep(0)  # Replies are read even when every turn is due.
            except Stopped:
                pass
            except Exception as error:
                failure = error
        if failure:
            raise failure

    async def turn(self) -> None:
        async with self._queue:
            while (wait := self.pacer.next_send - self.clock()) > 1e-6:
                await self.pause(wait)
            if self.stop.is_set():
                raise Stopped
            self.pacer.sent(self.clock())

    async def pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.stop.wait()
            raise Stopped


class PacedOperation(Operation):
    """An operation whose first turn has been taken. It tells the sender what it learns.

    `known_failure` is a record that an earlier run saw fail, however recently.
    It is `in_doubt` while something that it sent may have run, and was not read as failed.
    """

    in_doubt = False
    _sent_at: float | None = None

    def __init__(
        self, sender: Sender, body: bytes, key: str, known_failure: str | None = None
    ) -> None:
        super().__init__(sender.settings, None, sender.questionnaire, body, key)
        self._sender, self._known_failure = sender, known_failure

    @property
    def turned_away(self) -> bool:
        """Whether the last reply was a 402 or 429 that names no record."""
        return self._refused_with(402, 429) and not self.decision_id

    async def send(self) -> tuple[Step, Decision | DecisionsError]:
        if self._sent_at is not None:
            await self.in_time(self._sender.turn())
        self._sent_at = self._clock()
        earlier_doubt, self.in_doubt = self.in_doubt, True
        step, result = await super().send()
        if step is Step.RAISE or self.turned_away:
            self.in_doubt = earlier_doubt
        if step is Step.RESEND and self._refused_with(429):
            self._slow_down()
        self._sender.evaluations += step is Step.RETURN
        return step, result

    async def read(self) -> tuple[Step, Decision | DecisionsError]:
        step, result = await super().read()
        if isinstance(result, Decision) and result.status == "failed":
            self.in_doubt = False
            status, fresh = failure_of(result).status_code, not self.is_old(result)
            self._sender.evaluations += fresh and status not in (402, 429)
            if fresh and status == 429:
                self._slow_down()
        elif step is Step.RESEND and self._refused_with(429):
            self._slow_down()
        self._sender.evaluations += step is Step.RETURN
        return step, result

    def is_old(self, record: Decision) -> bool:
        return record.id == self._known_failure or super().is_old(record)

    async def pause(self, seconds: float) -> None:
        await self._sender.pause(seconds)

    def _refused_with(self, *statuses: int) -> bool:
        return self._refusal is not None and self._refusal.status_code in statuses

    def _slow_down(self) -> None:
        assert self._sent_at is not None
        wait = (self._refusal and self._refusal.retry_after) or 0
        # A wait past the deadline ends this operation, and must not hang the others.
        bearable = wait if wait < self.settings.timeout else 0
        self._sender.pacer.refused(self._sent_at, self._clock(), bearable)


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
