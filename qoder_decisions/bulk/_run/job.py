"""Durable jobs: commit the input, send what is due, and keep each outcome."""

import asyncio
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from attrs import evolve

from ..._blocking import Client
from ..._calls.hooks import Attempt, log
from ..._calls.paging import Listing, Paginator
from ..._client import AsyncClient
from ..._errors import ServiceError
from ..._records import Session
from ..._rubric import Questions, named_questions, prepare_questions
from ..._wire.limits import check_whole, checked_line, checked_seconds
from .._input.files import InputFile
from .._items import Sources, iterate
from .._store.background import BackgroundStore
from .._store.roster import InputRow
from .._store.writer import BATCH_BYTES, BATCH_ROWS
from .budget import Budget
from .rounds import Run
from .sender import CONCURRENCY, Sender
from .status import JobStatus, Progress
from .windows import window_of

IGNORED_RUN_ID = (
    "%s was made without this run id, so the id has no effect. "
    "If the file is lost, its items are paid for again. To use the id, name a new job file."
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
        questions: A list of named questions, or a Rubric class.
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
        patience: The seconds to wait with nothing completing, before the run stops.
            The default is the client's timeout.
        sample: Score only a random so many of `items`. A resume keeps the draw, and a
            larger number extends it.
        max_evaluations: This run never causes more evaluations than this.
        run_id: What a new job's keys follow from, in place of random text. A job that
            is made again with the same `run_id` replays the same Decisions. A job that
            was made without it keeps its own keys, and a warning is logged.

    Returns:
        Where the job stands. The service's errors are in here, and are not raised,
        unless they keep `items` from being listed.

    Raises:
        InputError: The input is broken or ambiguous.
        JobError: The job file cannot be used.
    """
    prepared = prepare_questions(questions)
    named_questions(prepared)
    _check_limits(limit, sample, max_evaluations, run_id)
    sender = Sender(client, concurrency, max_rate)
    sender.budget = Budget(max_evaluations)
    if patience is not None:
        sender.patience = checked_seconds(patience, "patience")
    if keep_earlier is None:
        keep_earlier = isinstance(items, Paginator)

    disk, progress = BackgroundStore(Path(job)), Progress(on_progress)
    store = disk.store
    try:
        await disk.in_store_thread(store.open, prepared, client.base_url, run_id)
        if run_id is not None and run_id != store.salt:
            log.warning(IGNORED_RUN_ID, job)
        await _load(disk, await _prepare_input(disk, items, sender, progress), progress)
        if not keep_earlier:
            await disk.in_store_thread(store.roster.drop_earlier)
        await disk.in_store_thread(store.roster.draw_sample, sample, store.salt, keep_earlier)
        progress.counts.update(await disk.in_store_thread(store.counts))
        progress.counts["newly_failed"] = await disk.in_store_thread(
            store.roster.count_newly_failed
        )
        progress.counts["due"] = await disk.in_store_thread(store.select_due, retry_failed, limit)
        if dry_run:
            return progress.status(await _first_request(disk))
        await disk.in_store_thread(store.commit_input)
        await Run(sender, disk, progress, retry_failed).send_all(stop or asyncio.Event())
        return progress.status()
    finally:
        await disk.close()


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


async def _prepare_input(
    disk: BackgroundStore, items: Sources, sender: Sender, progress: Progress
) -> Sources:
    """Note in the job where its input comes from, and return the input as the job reads it."""
    store = disk.store
    if isinstance(items, InputFile):
        file = items._for_job(store.first_format)
        await disk.in_store_thread(store.set_input_file, file._path, file._state_columns)
        return file
    if isinstance(items, Paginator):
        if window := window_of(items._listing):
            await disk.in_store_thread(store.add_window, *window)
        return _with_patience(items._listing, sender.patience, progress)
    return items


def _with_patience(listing: Listing[Any], patience: float, progress: Progress) -> Paginator[Any]:
    """The same listing, which waits out an outage as the rest of the run does."""
    settings = listing.settings

    def on_attempt(attempt: Attempt) -> None:
        progress.stop_waiting()
        if attempt.next == "resend":
            reply = attempt.status_code or "no reply"
            progress.delayed_by = ServiceError(f"The listing of Sessions gets {reply}.")
            progress.seconds_waited = attempt.elapsed
            progress.report()
        if settings.on_attempt:
            settings.on_attempt(attempt)

    retry = evolve(settings.retry, max_resends=sys.maxsize)
    patient = evolve(settings, retry=retry, timeout=patience, on_attempt=on_attempt)
    return Paginator(evolve(listing, settings=patient))


async def _load(disk: BackgroundStore, items: Sources, progress: Progress) -> None:
    """Put the items into the job, a batch at a time."""
    roster = disk.store.roster
    batch: list[InputRow] = []
    busy, size = [], 0
    async for source in iterate(items):
        if isinstance(source, Session) and not source.at_rest:
            busy.append(source.id)
            continue
        batch.append(row := InputRow.of(source))
        size += len(row.subject or b"") + len(row.columns)
        if len(batch) == BATCH_ROWS or size > BATCH_BYTES:
            progress.counts["repeated"] += await disk.in_store_thread(roster.add, batch)
            batch, size = [], 0
    progress.counts["repeated"] += await disk.in_store_thread(roster.add, batch)
    await disk.in_store_thread(roster.set_busy, busy)


async def _first_request(disk: BackgroundStore) -> bytes | None:
    due = await disk.in_store_thread(disk.store.due, 0)
    if not due:
        return None
    return disk.store.questions.body(due[0].subject, validate=False)
