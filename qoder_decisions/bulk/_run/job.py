"""Durable jobs: commit the input, send what is due, and keep each outcome."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path

from attrs import evolve

from ..._blocking import Client, async_side
from ..._calls.budget import EvaluationBudget
from ..._calls.hooks import log
from ..._calls.paging import Paginator
from ..._client import AsyncClient
from ..._rubric import Questions, named_questions, prepare_questions
from ..._wire.limits import check_whole, checked_line, checked_seconds
from .._blame import may_be_items_fault
from .._items import Sources
from .._store.background import BackgroundStore
from .loader import Loader
from .pool import CONCURRENCY, Pool
from .rounds import Run
from .sender import Sender
from .status import JobStatus, Progress
from .waiting import Patience, StopSwitch

_ALL_NEW = (
    "No row of this input has an answer in %s, so every row is paid for. "
    "If these are the same rows as before, stop, and read them in the same way as before."
)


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
    patience: float | None = None,
    sample: int | None = None,
    max_evaluations: int | None = None,
    run_id: str | None = None,
) -> JobStatus:
    """Score items into a job file. Calling it again resumes, and pays for nothing twice.

    Args:
        client: The client to send with.
        items: An iterable or async iterable of `Item`s, Sessions, Session ids or states.
        questions: A list of named questions, or a Rubric class. A later run may add
            questions. Items that have their answers are not asked those.
        job: The job file. It is made if it is missing.
        keep_earlier: Add `items` to the job's input, and do not replace that.
            This is the default for a listing of Sessions.
        retry_failed: Send failed items again, and give a new key to those that are stuck.
        limit: Send at most so many items.
        dry_run: Send and save nothing, and fill in `first_request`.
        concurrency: The most items under way at once.
        max_rate: The most new evaluations to ask for in a second.
        stop: Once this is set, requests in flight finish and no others are sent.
        on_progress: Called after each item, and every second while the run waits.
            If it raises, the run stops as with `stop`, and then that error is raised.
        patience: The seconds to wait with nothing completing, before the run stops.
            The default is the client's timeout.
        sample: Score only a random so many of `items`. A resume keeps the draw, and a
            larger number extends it.
        max_evaluations: This run never causes more evaluations than this.
        run_id: What a new job's keys follow from, in place of random text. A job that
            is made again with the same `run_id` replays the same Decisions. A job that
            was made without it is refused.

    Returns:
        Where the job stands. The service's errors are in here, and are not raised,
        unless they keep `items` from being listed.

    Raises:
        InputError: The input is broken, ambiguous or empty, or holds the right answers.
        JobError: The job file cannot be used.
    """
    prepared = prepare_questions(questions)
    named_questions(prepared)
    _check_limits(limit, sample, max_evaluations, run_id)
    api = async_side(client)._api
    seconds = api.settings.timeout if patience is None else checked_seconds(patience, "patience")
    switch, pool = StopSwitch(), Pool(concurrency)
    sender = Sender(
        api,
        max_rate,
        EvaluationBudget(max_evaluations),
        Patience(seconds),
        switch,
        may_be_items_fault,
    )
    if keep_earlier is None:
        keep_earlier = isinstance(items, Paginator)

    watcher = _Watcher(on_progress, switch)
    progress = Progress(watcher.tell if on_progress else None)
    store_thread = BackgroundStore(Path(job), is_dry_run=dry_run)
    store, call = store_thread.store, store_thread.call
    try:
        await call(store.open, prepared, client.base_url, run_id)
        loader = Loader(store_thread, api, prepared, seconds, progress)
        await loader.load(items, keep_earlier=keep_earlier)
        await call(store.roster.draw_sample, sample, store.salt, keep_earlier)
        progress = evolve(progress, **await call(store.counts))
        progress.newly_failed = await call(store.roster.count_newly_failed)
        progress.due = await call(store.select_due, retry_failed, limit)
        if progress.due and not keep_earlier and await call(store.roster.has_lost_all_answers):
            log.warning(_ALL_NEW, job)
        if dry_run:
            progress.first_request = await _first_request(store_thread)
        else:
            await call(store.commit_input)
            run = Run(sender, pool, store_thread, progress, retry_failed)
            await run.send_all(stop or asyncio.Event())
    finally:
        await store_thread.close()
    if watcher.error:
        raise watcher.error
    return progress.status()


class _Watcher:
    """The user's `on_progress`. If it raises, the run stops gently, so nothing paid is lost."""

    def __init__(self, hook: Callable[[JobStatus], object] | None, switch: StopSwitch) -> None:
        self.error: Exception | None = None
        self._hook, self._switch = hook, switch

    def tell(self, status: JobStatus) -> None:
        try:
            if self._hook and not self.error:
                self._hook(status)
        except Exception as error:
            self.error = error
            self._switch.stop()


def _check_limits(
    limit: int | None, sample: int | None, max_evaluations: int | None, run_id: str | None
) -> None:
    if limit is not None:
        check_whole(limit, "limit", 0)
    if sample is not None:
        check_whole(sample, "sample", 1)
    if max_evaluations is not None:
        check_whole(max_evaluations, "max_evaluations", 0)
    if run_id is not None:
        checked_line(run_id, "run_id", 256)


async def _first_request(store_thread: BackgroundStore) -> bytes | None:
    due = await store_thread.call(store_thread.store.due, 0)
    if not due:
        return None
    return store_thread.store.questions_of(due[0].item).body(due[0].subject, validate=False)
