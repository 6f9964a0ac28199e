"""One run of a job. It sends what is due, with retries in between, and then retries in rounds."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator
from functools import partial
from itertools import takewhile

import anyio

from ..._calls.cost import Listed
from ..._calls.create_types import Cause, CreateRequest, CreateResult, PriorState
from ..._errors import (
    DeadlineExceededError,
    DecisionsError,
    InvalidRequestError,
    Kind,
    code_of,
    kind_of,
)
from ..._retry import is_too_long
from ..._wire.limits import MAX_PAGE_SIZE
from .._errors import JobError
from .._failures import FailedTry, FailureClassifier, is_suspect
from .._items import seconds_of
from .._keys import key_of
from .._store.requests import Due
from .._store.writer import BackgroundStore
from .._tasks import Pool, Work, task_group
from .._tries import JobItem, after_try, is_stuck, key_for_next_try, with_new_key
from .sender import BUSY, Sender
from .status import Progress

# A run sends so many items, and then waits for one to end, in case every answer is unusable.
_FIRST_ITEMS = 32
_FIRST_RESULT_SECONDS = 10.0

_LONGEST_PAUSE = 4  # Between two rounds, as a multiple of the policy's `max_wait`.
_TICK_SECONDS = 1.0
_NOTICE_AFTER_SECONDS = 3.0  # So long with nothing completing counts as waiting.


class WorkQueue:
    """Gives the items of a run in their order. A retry waits here without its state."""

    def __init__(self, store_thread: BackgroundStore) -> None:
        self._call, self._requests = store_thread.call, store_thread.store.requests
        self._batch: deque[Due] = deque()
        self._place = 0
        self._is_scattered = False
        self._retries: deque[tuple[JobItem, float]] = deque()

    async def has_new(self) -> bool:
        """Whether an item has had no try in this run."""
        if not self._batch:
            self._batch.extend(await self._call(self._requests.take_batch, self._place))
        return bool(self._batch)

    def take_new(self) -> Due:
        """The item that `has_new` has found."""
        due = self._batch.popleft()
        self._place = due.place
        return due

    async def scatter(self) -> None:
        """From now on, take new items from all over the input."""
        if not self._is_scattered:
            self._is_scattered = True
            self._batch.clear()
            await self._call(self._requests.scatter, self._place)

    def add_retry(self, item: JobItem, not_before: float = 0) -> None:
        self._retries.append((item, not_before))

    @property
    def retry_count(self) -> int:
        """How many items wait for another try."""
        return len(self._retries)

    @property
    def first_retry_at(self) -> float:
        """When a retry may first be sent, in the event loop's time."""
        return min((not_before for _, not_before in self._retries), default=0)

    async def take_retry(self, now: float) -> Due | None:
        """The next retry, if there is one. If its time has not come, it goes to the back."""
        if not self._retries:
            return None
        item, not_before = self._retries.popleft()
        if not_before > now:
            self.add_retry(item, not_before)
            return None
        return Due(self._place, await self._call(self._requests.payload_of, item.number), item)


class Runner:
    """Sends the items that the store has put in order, and saves what each try shows.

    Args:
        sender: Makes each try, and has the switch that stops the run.
        pool: Runs the tries side by side.
        store_thread: The job file.
        progress: Is told of each try.
        retry_failed: Whether an item whose key only repeats an error gets a new key.
        has_input: Whether this run has read an input, and so has checked its listed Sessions.
    """

    def __init__(
        self,
        sender: Sender,
        pool: Pool,
        store_thread: BackgroundStore,
        progress: Progress,
        retry_failed: bool,
        has_input: bool,
    ) -> None:
        self._sender, self._pool, self._progress = sender, pool, progress
        self._switch, self._patience = sender.switch, sender.patience
        self._store_thread, self._store = store_thread, store_thread.store
        self._retry_failed, self._has_input = retry_failed, has_input
        self._queue, self._failures = WorkQueue(store_thread), FailureClassifier()
        self._unclassified: deque[FailedTry] = deque()
        self._unsent: set[int] = set()  # The numbers of items whose first POST is still to come.
        self._has_first_result = asyncio.Event()
        self._knows_all_records = self._has_answers = self._should_scatter = False
        # Whether this round has sent anything, and has settled an item or weighed a failure.
        self._has_sent = self._has_learnt = False
        self._disk_error: JobError | None = None

    async def send_all(self, stop: asyncio.Event) -> None:
        """Go on until nothing is left to try, or something stops the run."""
        self._patience.renew()
        self._progress.report()
        async with task_group() as group:
            group.start_soon(self._stop_when_asked, stop)
            group.start_soon(self._watch_patience)
            await self._list_earlier_records()
            await self._run_rounds()
            group.cancel_scope.cancel()
        if self._disk_error:
            raise self._disk_error
        await self._store_thread.call(self._store.requests.finish)
        self._progress.stop_waiting()

    async def _stop_when_asked(self, stop: asyncio.Event) -> None:
        await stop.wait()
        self._switch.stop()

    def _stop_for(self, error: DecisionsError) -> None:
        figures = self._progress.figures
        figures["stopped_by"] = figures["stopped_by"] or error
        self._switch.stop()

    async def _watch_patience(self) -> None:
        patience, progress = self._patience, self._progress
        while patience.left > 0:
            await asyncio.sleep(min(patience.left + 0.001, _TICK_SECONDS))
            if patience.last_error and patience.waited >= _NOTICE_AFTER_SECONDS:
                progress.wait_for(patience.last_error, patience.waited)
        if not self._switch.is_stopped:
            silence = DeadlineExceededError(f"Nothing completed for {patience.seconds:g} s.")
            self._stop_for(patience.last_error or silence)

    async def _list_earlier_records(self) -> None:
        """A record that is listed before the run is a known replay."""
        if sent := await self._store_thread.call(self._store.requests.count_due_and_sent):
            pages = sent // MAX_PAGE_SIZE + 2  # With room for the records of other callers.
            listed = await self._sender.api.list_known_records(self._sender.budget, pages)
            self._knows_all_records = listed is Listed.COMPLETE

    async def _run_rounds(self) -> None:
        policy = self._sender.api.settings.retry
        pause = policy.initial_wait
        while True:
            self._has_sent = self._has_learnt = False
            await self._pool.run_all(self._work())
            await self._classify_failures(len(self._unclassified))
            now, retry_at = self._sender.clock(), self._queue.first_retry_at
            has_more = self._queue.retry_count or await self._wait_for_new_item()
            # At the cap, a round goes on only for keys that are open, and so cost nothing more.
            is_held_by_cap = self._sender.budget.is_used_up and not self._has_sent
            if self._switch.is_stopped or not has_more or (is_held_by_cap and retry_at <= now):
                return
            if self._has_learnt:
                pause = policy.initial_wait
            await self._switch.sleep(max(pause, retry_at - now))
            pause = min(2 * pause, _LONGEST_PAUSE * policy.max_wait)

    async def _work(self) -> AsyncGenerator[Work, None]:
        """New items, each followed by a retry if there is one. Then the other retries."""
        while await self._wait_for_new_item():
            yield self._as_work(self._queue.take_new(), is_new=True)
            await self._classify_failures(self._count_ready_failures())
            if due := await self._queue.take_retry(self._sender.clock()):
                yield self._as_work(due, is_new=False)
        for _ in range(self._queue.retry_count):
            await self._sender.wait_until_free()
            if self._switch.is_stopped:
                return
            if due := await self._queue.take_retry(self._sender.clock()):
                yield self._as_work(due, is_new=False)

    async def _wait_for_new_item(self) -> bool:
        """Wait until there is room for another item. Return False if none is left or allowed."""
        budget = self._sender.budget
        if self._failures.next_index == _FIRST_ITEMS:
            with self._switch.until_stopped(), anyio.move_on_after(_FIRST_RESULT_SECONDS):
                await self._has_first_result.wait()
        await self._sender.wait_until_free()
        await self._pool.wait_while(lambda: budget.is_used_up)
        if self._should_scatter:  # Bad rows often lie together, and then look like an outage.
            await self._queue.scatter()
        if self._switch.is_stopped or budget.is_used_up:
            return False
        return await self._queue.has_new()

    def _as_work(self, due: Due, *, is_new: bool) -> Work:
        try_index = self._failures.next_index
        if is_new:
            self._failures.begin_first_try(due.item)
            self._unsent.add(due.item.number)
        return Work(partial(self._try, due.item, due.payload, try_index), len(due.payload))

    async def _try(self, item: JobItem, payload: bytes, try_index: int) -> None:
        is_first = item.number in self._unsent
        try:
            if unready := await self._check_session(item):
                self._leave_unsent(item, try_index, unready, is_first=is_first)
                return
            # `_tries` says when an item may get a new key, and why.
            item = await self._change_key(item, key_for_next_try(item))
            ended = await self._send(item, payload)
            if self._retry_failed and is_first and is_stuck(item, ended):
                item = await self._change_key(item, with_new_key(item))
                ended = await self._send(item, payload)
            while ended.cause is Cause.NEEDS_NEW_KEY:
                item = await self._change_key(item, with_new_key(item))
                ended = await self._send(item, payload)
            self._failures.end_try(item, try_index, ended)
            if ended.cause is Cause.NOT_ALLOWED and ended.sent_at is None:
                self._queue.add_retry(item)
                return
            updated = after_try(item, ended, self._store.wordings, time.time())
            self._react_to(ended, item, updated, try_index)
            await self._store_thread.save(updated)
            if updated.decision and updated.asked:  # The rubric has gained questions since.
                self._queue.add_retry(updated._replace(decision=None))
        except JobError as error:
            self._disk_error = error
            self._switch.stop()
            return
        self._unsent.discard(item.number)
        self._progress.count_try(item, updated, ended, is_first=is_first)
        self._progress.figures["evaluations"] = self._sender.budget.evaluations
        self._progress.report()

    async def _check_session(self, item: JobItem) -> DecisionsError | None:
        """Return why a Session is not sent now. This run's listing has checked its own."""
        if item.session_id is None or (item.revision and self._has_input):
            return None
        found = await self._sender.look_at(item.session_id)
        if not isinstance(found, tuple):
            return found
        session, turn = found
        if item.revision not in ("", turn.id):  # The judge will read a later turn.
            time_of_turn = seconds_of(session.updated_at)
            await self._store_thread.call(self._store.requests.set_time, item.number, time_of_turn)
        return None

    def _leave_unsent(
        self, item: JobItem, try_index: int, error: DecisionsError, *, is_first: bool
    ) -> None:
        self._failures.end_try(item, try_index, CreateResult(error, 0, cause=Cause.NOT_ALLOWED))
        if error.code == BUSY:
            self._progress.figures["busy"] += 1
            self._progress.figures["done"] += is_first
            self._has_first_result.set()
            self._note_progress()
        elif kind_of(error).is_temporary:
            self._patience.last_error = error
            self._queue.add_retry(item)
        else:
            self._stop_for(error)

    async def _change_key(self, old: JobItem, new: JobItem) -> JobItem:
        """A new key is saved before it is sent, so that a crash cannot lose it."""
        if new is not old:
            await self._store_thread.save(new)
        return new

    async def _send(self, item: JobItem, payload: bytes) -> CreateResult:
        questions = self._store.wordings.prepared(item.asked)
        try:
            body = questions.body(payload)
        except InvalidRequestError as error:
            return CreateResult(error, item.key_number, cause=Cause.STORED_ERROR)
        key = key_of(self._store.salt, item.key_id, item.revision, item.generation, body)
        prior = PriorState(
            key_number=item.key_number,
            knows_all_records=item.is_new or self._knows_all_records,
            record=item.decision_id,
            maybe_completed=item.maybe_completed and not item.has_failed_record,
            is_suspect=self._failures.may_be_bad(item),
            may_change_key=not item.maybe_completed,
        )
        return await self._sender.send(CreateRequest(questions, body, key), prior, item.session_id)

    def _react_to(
        self, ended: CreateResult, before: JobItem, after: JobItem, try_index: int
    ) -> None:
        """Note progress, or keep a failure to be classified. Stop if no item could do better."""
        self._has_sent = True
        error = ended.result
        if not isinstance(error, DecisionsError) or kind_of(error) is Kind.BAD_INPUT:
            self._has_answers |= after.decision is not None
            self._has_first_result.set()
            self._note_progress()
            return
        kind = kind_of(error)
        self._patience.last_error = error
        self._unclassified.append(FailedTry(after, try_index, error, ended))
        if kind is not Kind.UNUSABLE:
            self._has_first_result.set()
        is_one_of_many = self._failures.is_in_a_streak(try_index) and not is_suspect(before)
        self._should_scatter |= is_one_of_many
        # Others were answered, or this item has had this error before.
        may_be_one_row = self._has_answers or before.error_code == code_of(error)
        if _stops_the_run(error, may_be_one_row, is_one_of_many, self._patience.seconds):
            self._stop_for(error)

    def _note_progress(self) -> None:
        self._has_learnt = True
        self._patience.renew()
        self._progress.stop_waiting()

    def _count_ready_failures(self) -> int:
        return len(list(takewhile(self._failures.can_classify, self._unclassified)))

    async def _classify_failures(self, count: int) -> None:
        """Classify the oldest failed tries: fail their items, or queue them again."""
        if not count or self._switch.is_stopped:
            return
        failures = [self._unclassified.popleft() for _ in range(count)]
        read_error = None
        if not all(failure.ended.has_failed_record for failure in failures):
            # If a free read fails too, the service is at fault.
            read_error = await self._sender.api.try_listing(retry=False)
        changed = []
        for failure in failures:
            item, try_again = self._failures.classify(failure, read_error)
            if try_again:
                wait = failure.error.retry_after or 0
                self._queue.add_retry(item, self._sender.clock() + wait)
            if item != failure.item:
                changed.append(item)
                self._has_learnt = True
            if item.status != failure.item.status:
                self._progress.move(failure.item, item)
                self._progress.figures["newly_failed"] += item.rows
                self._note_progress()
        if changed:
            await self._store_thread.call(self._store.save_items, changed)
            self._progress.report()


def _stops_the_run(
    error: DecisionsError, may_be_one_row: bool, is_one_of_many: bool, patience: float
) -> bool:
    """Tell whether no item could do better than the one that met this error."""
    kind = kind_of(error)
    if kind is Kind.FORBIDDEN and may_be_one_row:  # A firewall may forbid one row.
        return is_one_of_many
    if kind.stops_the_run or (is_one_of_many and not kind.is_temporary):
        return True
    return is_too_long(error.retry_after, patience)
