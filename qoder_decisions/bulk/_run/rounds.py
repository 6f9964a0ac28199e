"""One run of a job. It sends what is due, then tries again what is worth it, round by round."""

import asyncio
import json
import math
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import orjson
from attrs import asdict

from ..._calls.call import Call
from ..._calls.feedback import TELLING_REFUSALS
from ..._calls.link import Link
from ..._calls.marker import Marker
from ..._calls.operation import Operation
from ..._errors import (
    DeadlineExceededError,
    DecisionsError,
    InvalidRequestError,
    Kind,
    code_of,
    kind_of,
)
from ..._records import Context, Decision
from ..._retry import is_too_long, longest_wait
from .._errors import JobError
from .._keys import key_of
from .._lifecycle import (
    FEW_ITEMS,
    RULES,
    RUNS_TO_FAIL,
    FailedTry,
    ItemToSend,
    ItemUpdate,
    OutageDetector,
    counts_as_failed_run,
    needs_new_key,
    proof_for,
    status_after,
    to_try_again,
    with_new_key,
)
from .._store.background import BackgroundStore
from .._tasks import task_group
from .sender import Sender, Try, Work
from .status import Progress

# So many items go out before the first try has ended, in case all answers are unusable.
_TRIAL_ITEMS = 32
_TRIAL_SECONDS = 10.0

_TICK = 1.0
_NOTICE_AFTER = 3.0  # The seconds with nothing completing that count as waiting.


class Run:
    """Sends the items that the store has lined up, and applies their life-cycle."""

    def __init__(
        self, sender: Sender, disk: BackgroundStore, progress: Progress, retry_failed: bool
    ) -> None:
        self._sender, self._disk, self._progress = sender, disk, progress
        self._store = disk.store
        self._retry_failed = retry_failed
        self._detector = OutageDetector()
        self._marker: Marker | None = None
        self._round = 0
        self._last_progress = sender.clock()
        self._trial_is_over = asyncio.Event()
        self._should_scatter = False
        self._open: dict[int, FailedTry] = {}  # By the item's number.
        self._disk_error: JobError | None = None
        sender.sets_aside_in_outage = True

    async def send_all(self, stop: asyncio.Event) -> None:
        """Go on until nothing is left to try, or something stops the run."""
        self._progress.report()
        async with task_group() as group:
            group.start_soon(self._relay, stop)
            group.start_soon(self._watch_patience)
            await self._fetch_marker()
            await self._run_rounds()
            group.cancel_scope.cancel()
        if self._disk_error:
            raise self._disk_error
        await self._count_failed_runs()
        await self._disk.in_store_thread(self._store.finish)
        self._progress.stop_waiting()

    async def _relay(self, stop: asyncio.Event) -> None:
        await stop.wait()
        self._sender.stop()

    def _stop_for(self, error: DecisionsError) -> None:
        self._progress.stopped_by = self._progress.stopped_by or error
        self._sender.stop()

    @property
    def _patience_left(self) -> float:
        waited = self._sender.clock() - self._last_progress
        return self._sender.patience + self._sender.gap - waited

    async def _watch_patience(self) -> None:
        sender, progress = self._sender, self._progress
        while (left := self._patience_left) > 0:
            await asyncio.sleep(min(left + 0.001, _TICK))
            waited = sender.clock() - self._last_progress
            if sender.last_error and waited >= _NOTICE_AFTER:
                progress.delayed_by, progress.seconds_waited = sender.last_error, waited
                progress.report()
        if not sender.is_stopped:
            silence = DeadlineExceededError(f"Nothing completed for {sender.patience:g} s.")
            self._stop_for(sender.last_error or silence)

    async def _fetch_marker(self) -> None:
        """With the newest record from before the run, replays can be told from evaluations."""
        if not await self._disk.in_store_thread(self._store.any_due_was_sent):
            self._marker = Marker(None)  # None of these keys has a record from before the run.
            return
        call = Call(self._sender.settings, None)
        with suppress(DeadlineExceededError):
            self._marker = await Marker.fetch(call)
            call.report("return")

    async def _run_rounds(self) -> None:
        idle_rounds = 0
        while True:
            completed = self._progress.counts["completed"]
            await self._sender.run_all(self._work())
            if self._disk_error:
                return
            is_idle = self._progress.counts["completed"] == completed
            idle_rounds = idle_rounds + 1 if is_idle else 0
            is_retry = self._round > 0
            is_small = self._progress.counts["due"] < FEW_ITEMS
            is_stalled = is_idle and (is_retry or is_small)
            again = to_try_again(await self._settle(), is_stalled=is_stalled)
            again = [f for f in again if not is_too_long(f.error.retry_after, self._patience_left)]
            if not again or self._sender.is_stopped:
                return
            retry_after = max(failure.error.retry_after or 0 for failure in again)
            wait = longest_wait(self._sender.settings.retry, idle_rounds)
            await self._sender.sleep(max(wait, retry_after))
            positions = [failure.item.position for failure in again]
            await self._disk.in_store_thread(self._store.select_again, positions)
            self._round += 1

    async def _work(self) -> AsyncGenerator[Work, None]:
        """The items in line. If the first ones all fail, the others are taken from all over."""
        turn, started, is_scattered = 0, 0, False
        while batch := await self._disk.in_store_thread(self._store.due, turn):
            for item in batch:
                if self._should_scatter and not is_scattered:
                    await self._disk.in_store_thread(self._store.scatter, turn)
                    is_scattered = True
                    break
                if started == _TRIAL_ITEMS and self._round == 0:
                    await self._sender.wait_for(self._trial_is_over, _TRIAL_SECONDS)
                turn, started = item.turn, started + 1
                yield Work(partial(self._score, item), len(item.subject), is_retry=self._round > 0)

    async def _score(self, item: ItemToSend) -> None:
        order = self._detector.start()
        operation, tried = await self._send(item)
        if self._is_stuck(item, operation, tried):
            await self._disk.in_store_thread(self._store.assign_new_key, item.number)
            item = with_new_key(item)
            operation, tried = await self._send(item)
        self._progress.counts["evaluations"] = self._sender.budget.evaluations
        if operation.gave_up and not operation.call.attempts:
            self._detector.skip(order)
            return
        if isinstance(tried.result, Decision):
            update = self._note_answer(item, order, operation, tried, tried.result)
        else:
            update = self._note_error(item, order, operation, tried, tried.result)
        try:
            await self._disk.save(update)
        except JobError as error:
            self._disk_error = error
            self._sender.stop()
        self._progress.move(item.status, update.status)
        if self._round == 0:
            self._progress.counts["done"] += 1
        self._progress.report()

    async def _send(self, item: ItemToSend) -> tuple[Operation, Try]:
        questions = self._store.questions
        body = questions.body(item.subject, validate=False)
        key = key_of(self._store.salt, item.id, item.revision, item.generation, body)
        link = Link(item.link, is_unused=not (item.tried or item.may_have_completed))
        operation = self._sender.operation(questions, body, key, link)
        operation.marker = self._marker
        operation.feedback.has_gone_wrong = self._detector.is_suspect(item)
        if self._detector.has_failed_alone(item):
            operation.feedback.refusals = TELLING_REFUSALS
        try:
            questions.check_size(body)
        except InvalidRequestError as error:
            return operation, Try(error, math.inf, math.inf)
        if item.may_have_completed:
            return operation, await self._sender.send(operation, item.session_id, item.decision_id)
        operation.known_failure = item.decision_id
        return operation, await self._sender.send(operation, item.session_id)

    def _is_stuck(self, item: ItemToSend, operation: Operation, tried: Try) -> bool:
        """Whether `retry_failed` gives an item a new key, after this replay of its old one."""
        if not self._retry_failed or self._round > 0 or operation.gave_up:
            return False
        error = tried.result
        return isinstance(error, DecisionsError) and needs_new_key(item, error, operation.link)

    def _note_answer(
        self, item: ItemToSend, order: int, operation: Operation, tried: Try, decision: Decision
    ) -> ItemUpdate:
        if not operation.evaluations:  # A replay does not show that the judge works.
            self._detector.skip(order)
        elif (self._round and item.may_have_completed) or not (
            operation.link.is_unused or self._marker
        ):
            # An earlier try may have started the evaluation.
            self._detector.answered(order, -math.inf, tried.last_post)
        else:
            self._detector.answered(order, tried.last_fresh_post, tried.last_post)
        self._open.pop(item.number, None)
        self._trial_is_over.set()
        self._note_progress()
        if decision.emulated:
            self._progress.counts["emulated"] += 1
        if not operation.evaluations:
            self._progress.counts["replays"] += 1
        return ItemUpdate(
            item.number,
            "completed",
            operation.link.number,
            judged_at=(decision.completed_at or datetime.now(UTC)).timestamp(),
            decision_id=decision.id,
            answers=orjson.dumps({a.name: a.result for a in decision.answers}).decode(),
            context=json.dumps(asdict(decision.context or Context())),
            emulated=decision.emulated,
        )

    def _note_error(
        self, item: ItemToSend, order: int, operation: Operation, tried: Try, error: DecisionsError
    ) -> ItemUpdate:
        kind, link = kind_of(error), operation.link
        if kind is not Kind.UNUSABLE:
            self._trial_is_over.set()
        if kind is Kind.BAD_INPUT:
            self._detector.skip(order)
            self._open.pop(item.number, None)
            self._note_progress()
            self._progress.counts["newly_failed"] += 1
        else:
            self._sender.last_error = error
            failure = FailedTry(
                item._replace(subject=b""),
                order,
                error,
                proof_for(error, item.session_id),
                tried.first_post,
                tried.last_post,
                was_cut_short=operation.gave_up,
                is_stuck=link.has_failed,
                is_suspect=self._detector.is_suspect(item),
            )
            self._react_to(failure, is_one_of_many=self._detector.failed(failure))
        return ItemUpdate(
            item.number,
            status_after(item, error),
            link.number,
            judged_at=time.time(),
            decision_id=link.decision_id or error.decision_id,
            error_code=code_of(error),
            error_message=error.message,
            refused_without_record=link.refused_without_record,
            may_have_completed=link.may_have_completed or kind is Kind.UNUSABLE,
        )

    def _react_to(self, failure: FailedTry, *, is_one_of_many: bool) -> None:
        error, kind = failure.error, failure.kind
        if failure.item.failed_runs and failure.item.error_code == code_of(error):
            return  # It is a suspect, and its failing again says nothing about the others.
        cannot_be_waited_out = is_one_of_many and not RULES[kind].waits_it_out
        asks_too_much = is_too_long(error.retry_after, self._sender.patience)
        if kind.stops_the_run or cannot_be_waited_out or asks_too_much:
            self._stop_for(error)
        elif kind is Kind.FAULT and (is_one_of_many or self._sender.queue.throttle.pause):
            self._should_scatter = True

    def _note_progress(self) -> None:
        self._last_progress = self._sender.clock()
        self._sender.last_error = None
        self._progress.stop_waiting()

    async def _settle(self) -> list[FailedTry]:
        """Fail the items that this round has shown to be at fault, and return the others."""
        failures = self._detector.settle()
        self._open.update((failure.item.number, failure) for failure in failures)
        await self._record_failures([failure for failure in failures if failure.is_own], counted=[])
        return [failure for failure in failures if not failure.is_own]

    async def _count_failed_runs(self) -> None:
        due = self._progress.counts["due"]
        counted = [f for f in self._open.values() if counts_as_failed_run(f, due)]
        failed = [f for f in counted if f.item.failed_runs + 1 >= RUNS_TO_FAIL]
        await self._record_failures(failed, counted)

    async def _record_failures(self, failed: list[FailedTry], counted: list[FailedTry]) -> None:
        if not failed and not counted:
            return
        numbers = [failure.item.number for failure in failed]
        await self._disk.in_store_thread(
            self._store.save_failures, numbers, [failure.item.number for failure in counted]
        )
        for failure in failed:
            del self._open[failure.item.number]
            self._progress.move(failure.item.status, "failed")
            self._progress.counts["newly_failed"] += 1
        self._progress.report()
