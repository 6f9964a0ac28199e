"""Many operations at once, within a job's or a stream's own ceilings."""

import asyncio
import math
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import anyio
from attrs import define

from ..._blocking import Client, async_side
from ..._calls.call import Call
from ..._calls.link import Link
from ..._calls.operation import Operation, run_and_report
from ..._client import AsyncClient
from ..._errors import DecisionsError, NotFoundError, code_of, misconfigured
from ..._records import Decision
from ..._retry import is_too_long
from ..._throttle.send_queue import SendQueue
from ..._throttle.ticket import Ticket
from ..._wire.limits import check_whole
from ..._wire.requests import PreparedQuestions
from .._tasks import task_group
from .budget import Budget
from .missing import confirm_missing

CONCURRENCY = 400

_MAX_BYTES_IN_HAND = 32 << 20
_QUIET_SECONDS = 1.0
_TIMER_TOLERANCE = 0.02  # How far sends may catch up with `max_rate` after a late timer.


class Work(NamedTuple):
    """What there is to do for one item.

    Attributes:
        run: Does it.
        size: The bytes that it holds until it is done.
        is_retry: Whether the budget may have been charged for it already.
    """

    run: Callable[[], Awaitable[None]]
    size: int
    is_retry: bool = False


class Try(NamedTuple):
    """How one operation ended.

    Attributes:
        last_post: When its last POST went out.
        first_post: When the first went out, of its last POSTs that all met the same error.
        last_fresh_post: When the last went out whose key had no evaluation from this operation.
    """

    result: Decision | DecisionsError
    first_post: float
    last_post: float
    last_fresh_post: float = -math.inf


@define
class _Posts:
    """The last POSTs of an operation that all met the same error."""

    first: float = math.inf
    last: float = math.inf
    last_fresh: float = -math.inf
    outcome: tuple[str, int | None] | None = None

    def note_result(self, error: DecisionsError | None) -> None:
        outcome = (code_of(error), error.status_code) if error else None
        if outcome != self.outcome or outcome is None:
            self.first, self.outcome = self.last, outcome


class Sender:
    """Gives operations their turns. After `stop`, requests in flight finish and no others go.

    Attributes:
        settings: The client's settings.
        queue: The client's queue, which its other calls share.
        budget: The evaluations that may still be caused.
        patience: The seconds to wait for a turn while nothing is answered.
        sets_aside_in_outage: Whether an item that has failed gives its turn to a new one
            during an outage. The caller must then try it again later.
        last_error: The latest error that an operation has met.
    """

    def __init__(
        self, client: AsyncClient | Client, concurrency: int, max_rate: float | None
    ) -> None:
        check_whole(concurrency, "concurrency", 1, error=misconfigured)
        if max_rate is not None and not 0 < max_rate < math.inf:
            raise misconfigured("max_rate", "must be a number above 0")
        self.settings = async_side(client)._settings
        self.budget = Budget(None)
        self.patience = self.settings.timeout
        self.sets_aside_in_outage = False
        self.last_error: DecisionsError | None = None
        self.is_stopped = False
        self.clock = asyncio.get_running_loop().time
        self.gap = 1 / (max_rate or math.inf)
        self._began = self._last_ended = self._next_send = self.clock()
        self._concurrency = concurrency
        self._in_hand = self._bytes_in_hand = 0
        self._work_ended = asyncio.Event()
        self._has_more = False
        self._line = asyncio.Lock()  # One operation at a time waits in the client's queue.
        self._waits: set[anyio.CancelScope] = set()
        self._posts: dict[Operation, _Posts] = {}

    @property
    def queue(self) -> SendQueue:
        return self.settings.queues.of(self.settings.credential.identity)

    def stop(self) -> None:
        """End every wait, and send nothing new."""
        self.is_stopped = True
        for wait in self._waits:
            wait.cancel()

    async def run_all(self, source: AsyncIterable[Work]) -> None:
        """Start each piece of work as there is room for it, and wait for them all.

        If the source raises, work under way is paid for, so it finishes first.
        """
        failure = None
        async with task_group() as group:
            self._has_more = True
            try:
                async for work in source:
                    if not await self._wait_for_room(work):
                        break
                    if not self._in_hand and self.clock() - self._last_ended > _QUIET_SECONDS:
                        self._began = self.clock()  # Trouble from before the quiet is over.
                    self._in_hand += 1
                    self._bytes_in_hand += work.size
                    group.start_soon(self._run, work)
                    await asyncio.sleep(0)  # So that it gets in line, and replies are read.
            except Exception as error:
                failure = error
            self._has_more = False
        if failure:
            raise failure

    async def _wait_for_room(self, work: Work) -> bool:
        """Wait until one more item may start. Return False if none ever may."""
        while self._in_hand and self._is_full(work):
            self._work_ended.clear()
            await self._work_ended.wait()
        async with self._line:
            cannot_be_paid = self.budget.is_used_up and not (self._in_hand or work.is_retry)
            return not self.is_stopped and not cannot_be_paid

    def _is_full(self, work: Work) -> bool:
        return (
            self._in_hand >= self._concurrency
            or self._bytes_in_hand > _MAX_BYTES_IN_HAND
            or (self.budget.is_used_up and not work.is_retry)
        )

    async def _run(self, work: Work) -> None:
        try:
            await work.run()
        finally:
            self._last_ended = self.clock()
            self._in_hand -= 1
            self._bytes_in_hand -= work.size
            self._work_ended.set()

    def operation(
        self, questions: PreparedQuestions, body: bytes, key: str, link: Link
    ) -> Operation:
        """Build an operation that takes its turns from this sender."""
        call = Call(self.settings, None)
        call.key = key
        operation = Operation(call, self, questions, body, link)
        operation.counts_replays = True
        call.sleep = partial(self._sleep_or_give_up, operation)
        return operation

    async def send(
        self, operation: Operation, session_id: str | None, earlier_record: str | None = None
    ) -> Try:
        """Run an operation to its end."""
        posts = self._posts[operation] = _Posts()
        result: Decision | DecisionsError
        try:
            if hook := self.settings.on_finish:
                result = await run_and_report(hook, lambda: operation, earlier_record)
            else:
                result = await operation.run(earlier_record)
        except DecisionsError as error:
            result = error.with_traceback(None)  # The traceback would keep the body alive.
        finally:
            del self._posts[operation]
            operation.call.sleep = asyncio.sleep  # Ours refers back to the operation.
            self.budget.settle(operation)
        if isinstance(result, NotFoundError) and session_id:
            result = await confirm_missing(result, session_id, self.settings)
        posts.note_result(result if isinstance(result, DecisionsError) else None)
        return Try(result, posts.first, posts.last, posts.last_fresh)

    async def take(self, operation: Operation) -> Ticket | None:
        """Wait for an operation's turn. Its deadline does not run meanwhile."""
        self.last_error = operation.last_error or self.last_error
        if not self.budget.reserve(operation):
            return None
        began, ticket = self.clock(), None
        with self._until_stopped():
            async with self._line:
                if not self.is_stopped and not self._should_set_aside(operation):
                    ticket = await self._wait_for_turn()
        operation.call.deadline += self.clock() - began
        if ticket:
            self._next_send = max(self._next_send, ticket.sent_at - _TIMER_TOLERANCE) + self.gap
            posts = self._posts[operation]
            posts.note_result(operation.last_error)
            posts.last = ticket.sent_at
            if not operation.link.may_have_completed:
                posts.last_fresh = ticket.sent_at
        return ticket

    def _should_set_aside(self, operation: Operation) -> bool:
        """In an outage, new items make better probes: this one may be bad in itself."""
        pause = self.queue.throttle.pause
        is_outage = pause is not None and not pause.is_limit
        has_failed = operation.last_error is not None
        return self.sets_aside_in_outage and self._has_more and is_outage and has_failed

    async def _wait_for_turn(self) -> Ticket | None:
        if (wait := self._next_send - self.clock()) > 0:
            await asyncio.sleep(wait)
        queue = self.queue
        while True:
            until = self._end_of_patience()
            retry_after = queue.throttle.retry_after(self.clock(), is_bulk=True)
            if retry_after and is_too_long(retry_after, until - self.clock()):
                return None
            if ticket := await queue.wait(self.settings.retry, until, is_bulk=True):
                return ticket
            if self._end_of_patience() <= until:
                return None

    def _end_of_patience(self) -> float:
        trouble_since = self.queue.throttle.trouble_since
        if trouble_since is None:
            return self.clock() + self.patience
        return max(trouble_since, self._began) + self.patience

    async def sleep(self, seconds: float) -> None:
        """Wait, unless the sender is stopped first."""
        with self._until_stopped():
            await asyncio.sleep(seconds)

    async def wait_for(self, event: asyncio.Event, seconds: float) -> None:
        """Wait for an event, for so many seconds at most, unless the sender is stopped first."""
        with self._until_stopped(), anyio.move_on_after(seconds):
            await event.wait()

    async def _sleep_or_give_up(self, operation: Operation, seconds: float) -> None:
        self.last_error = operation.last_error or self.last_error
        await self.sleep(seconds)
        if self.is_stopped:
            raise operation.give_up()

    @contextmanager
    def _until_stopped(self) -> Iterator[None]:
        with anyio.CancelScope() as wait:
            if self.is_stopped:
                wait.cancel()
            self._waits.add(wait)
            try:
                yield
            finally:
                self._waits.remove(wait)
