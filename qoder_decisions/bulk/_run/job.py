"""Durable jobs: commit the input, send what is due, and keep each outcome."""

import asyncio
import json
import os
from collections import Counter
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

import anyio
import orjson
from attrs import asdict, field, frozen

from ..._blocking import Client
from ..._client import AsyncClient
from ..._errors import DecisionsError, code_of
from ..._http.paging import Paginator
from ..._records import Session
from ..._rubric import Questions, named_questions, prepare_questions
from ..._wire.limits import check_whole
from .._errors import JobError
from .._input.files import InputFile
from .._items import Sources, as_item, iterate
from .._keys import key_of
from .._lifecycle import Blame, Due, Ending, is_final
from .._store.database import translate_sqlite_errors
from .._store.writer import BATCH_BYTES, BATCH_ROWS, Entry, Store
from .sender import CONCURRENCY, PacedOperation, Sender, Stopped, task_group

T = TypeVar("T")


@frozen(kw_only=True)
class JobStatus:
    """Where a job stands.

    `completed`, `failed` and `pending` count the whole job. This run set out to send
    `due` items and has been through `done`, at the cost of `evaluations`, failed ones
    included. `busy` Sessions had a turn under way, `repeated` rows were copies, and
    `earlier` items are in the file but no longer in the input. `stopped_by` is the
    error that ended the run.
    """

    completed: int
    failed: int
    pending: int
    due: int
    done: int
    evaluations: int
    busy: int
    repeated: int
    earlier: int
    emulated: bool
    stopped_by: DecisionsError | None
    first_request: bytes | None = field(repr=False)


async def run_job(
    client: AsyncClient | Client,
    items: Sources,
    *,
    questions: Questions,
    job: str | os.PathLike[str],
    keep_earlier: bool | None = None,
    retry_failed: bool = False,
    limit: int | None = None,
    dry_run: bool = False,
    concurrency: int = CONCURRENCY,
    max_rate: float | None = None,
    stop: asyncio.Event | None = None,
    on_progress: Callable[[JobStatus], object] | None = None,
) -> JobStatus:
    """Score items into the file `job`. Calling it again resumes, and pays for nothing twice.

    `items` replace the job's input, or with `keep_earlier` add to it; a Session
    listing adds by default. `limit` caps the items sent. Setting `stop` lets requests
    in flight finish. `dry_run` changes nothing, and fills in `first_request`.
    Raises `InputError` or `JobError`; the service's errors are in the result.
    """
    questionnaire = prepare_questions(questions)
    named_questions(questionnaire)
    if limit is not None:
        check_whole(limit, "limit", 0)
    if keep_earlier is None:
        keep_earlier = isinstance(items, Paginator)
    run = _Run(Sender(client, questionnaire, concurrency, max_rate), Path(job), on_progress)
    try:
        await run.disk(run.store.open, questionnaire, client.base_url)
        columns = None
        if isinstance(items, InputFile):
            items = items._for_job(run.store.first_format)
            columns = items._state_columns
        await run.disk(run.store.resume, questionnaire, client.base_url, columns)
        await run.load(items, keep_earlier, retry_failed, limit)
        if dry_run:
            return run.status(await run.first_request())
        await run.disk(run.store.commit_input)
        await run.send_all(retry_failed, stop or asyncio.Event())
        return run.status()
    finally:
        with anyio.CancelScope(shield=True):
            await run.close()


class _Run:
    def __init__(
        self, sender: Sender, path: Path, on_progress: Callable[[JobStatus], object] | None
    ) -> None:
        self.store = Store(path)
        self._sender = sender
        self._on_progress = on_progress
        self._thread = ThreadPoolExecutor(1, "qoder-job")  # One thread keeps the calls in order.
        self._blame = Blame(sender.settings.timeout)
        self._counts: Counter[str] = Counter()
        self._unsaved: list[Ending] = []
        self._saving = asyncio.Lock()
        self._disk_error: JobError | None = None

    async def disk(self, function: Callable[..., T], *args: object) -> T:
        with translate_sqlite_errors(self.store.path):
            return await asyncio.wrap_future(self._thread.submit(function, *args))

    async def close(self) -> None:
        closed = self._thread.submit(self.store.close)
        self._thread.shutdown(wait=False)
        await asyncio.shield(asyncio.wrap_future(closed))

    def status(self, first_request: bytes | None = None) -> JobStatus:
        names = "completed", "failed", "pending", "due", "done", "busy", "repeated", "earlier"
        return JobStatus(
            **{name: self._counts[name] for name in names},
            evaluations=self._sender.evaluations,
            emulated=self._counts["emulated"] > 0,
            stopped_by=self._blame.reason_to_stop,
            first_request=first_request,
        )

    async def load(
        self, items: Sources, keep_earlier: bool, retry_failed: bool, limit: int | None
    ) -> None:
        batch: list[Entry] = []
        busy, size = [], 0
        async for source in iterate(items):
            if isinstance(source, Session) and not source.at_rest:
                busy.append(source.id)
                continue
            batch.append(entry := Entry.of(as_item(source)))
            size += len(entry.subject or b"") + len(entry.columns)
            if len(batch) == BATCH_ROWS or size > BATCH_BYTES:
                self._counts["repeated"] += await self.disk(self.store.add, batch)
                batch, size = [], 0
        self._counts["repeated"] += await self.disk(self.store.add, batch)
        path = items._path if isinstance(items, InputFile) else None
        await self.disk(self.store.end_input, keep_earlier, path)
        self._counts += await self.disk(self.store.counts)
        due = await self.disk(self.store.select, retry_failed, busy)
        self._counts.update(busy=len(busy), due=due if limit is None else min(due, limit))
        self._sender.questionnaire = self.store.questionnaire

    async def first_request(self) -> bytes | None:
        async for due in self._due():
            return self._sender.questionnaire.body(due.subject, validate=False)
        return None

    async def send_all(self, retry_failed: bool, stop: asyncio.Event) -> None:
        async def relay_stop() -> None:
            await stop.wait()
            self._sender.stop.set()

        self._report()
        async with task_group() as group:
            group.start_soon(relay_stop)
            await self._sender.each(self._due(), partial(self._score, retry_failed))
            group.cancel_scope.cancel()
        for ending in () if self._sender.stop.is_set() else self._blame.leftovers():
            await self._save(ending, was="pending")
        if self._disk_error:
            raise self._disk_error
        await self.disk(self.store.finish)

    async def _due(self) -> AsyncGenerator[Due, None]:
        position, left = 0, self._counts["due"]
        while left > 0 and (batch := await self.disk(self.store.due, position)):
            for due in batch[:left]:
                yield due
            position, left = batch[-1].position, left - len(batch)

    async def _score(self, retry_failed: bool, due: Due) -> None:
        self._blame.last_sent = due.position
        ending, error = await self._send(due)
        fails_again = due.status == "failed" and error and is_final(error, due, ending)
        if retry_failed and (fails_again or (due.turned_away and ending.turned_away)):
            await self.disk(self.store.renew, due.number)
            self._counts[due.status] -= 1
            self._counts["pending"] += 1
            due = due._replace(generation=due.generation + 1, status="pending")
            await self._sender.turn()
            ending, error = await self._send(due)
        ending = self._blame.failed(due, error, ending) if error else ending
        if self._blame.reason_to_stop:
            self._sender.stop.set()
        self._counts.update(done=1, emulated=ending.emulated)
        await self._save(ending, was=due.status)
        for earlier in () if error else self._blame.completed(due):
            await self._save(earlier, was="pending")

    async def _send(self, due: Due) -> tuple[Ending, DecisionsError | None]:
        body = self._sender.questionnaire.body(due.subject, validate=False)
        key = key_of(self.store.salt, due.id, due.revision, due.generation, body)
        operation = PacedOperation(self._sender, body, key, due.decision_id)
        try:
            self._sender.questionnaire.check_size(body)
            decision = await operation.run()
        except Stopped:
            await self.disk(self.store.note, due.number, operation.turned_away, operation.in_doubt)
            raise
        except DecisionsError as error:
            return Ending(
                due.number,
                "pending",
                error.decision_id,
                error_code=code_of(error),
                error_message=error.message,
                turned_away=operation.turned_away,
                in_doubt=operation.in_doubt,
            ), error
        answers = orjson.dumps({a.name: a.result for a in decision.answers}).decode()
        ending = Ending(due.number, "completed", decision.id, answers, decision.emulated)
        judged_at = (decision.completed_at or datetime.now(UTC)).timestamp()
        context = json.dumps(asdict(decision.context)) if decision.context else None
        return ending._replace(judged_at=judged_at, context=context), None

    async def _save(self, ending: Ending, was: str) -> None:
        """Commit an ending, together with all that gathered during the last write."""
        batch = self._unsaved
        batch.append(ending)
        async with self._saving:
            if batch is self._unsaved:
                self._unsaved = []
                try:
                    await self.disk(self.store.record, batch)
                except JobError as error:
                    self._disk_error = error
                    self._sender.stop.set()
        self._counts[was] -= 1
        self._counts[ending.status] += 1
        self._report()

    def _report(self) -> None:
        if self._on_progress:
            self._on_progress(self.status())
