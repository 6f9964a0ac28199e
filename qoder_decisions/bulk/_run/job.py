"""Durable jobs: commit the input, send what is due, and keep each outcome."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..._blocking import Client, async_side
from ..._calls.cost import EvaluationBudget
from ..._calls.paging import Paginator
from ..._client import AsyncClient
from ..._errors import invalid
from ..._rubric import Questions, named_questions, prepare_questions
from ..._wire.limits import check_optional, checked_line, checked_seconds
from .._errors import JobError
from .._failures import may_be_items_fault
from .._items import Sources, unknown_among
from .._store.writer import BackgroundStore, Store
from .._tasks import CONCURRENCY, Pool
from .loader import Loader
from .runner import Runner
from .sender import Patience, Sender, StopSwitch
from .status import JobStatus, Progress


async def run_job(
    client: AsyncClient | Client,
    items: Sources | None = None,
    *,
    questions: Questions | None = None,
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
    catch_up: bool | None = None,
) -> JobStatus:
    """Score items into a job file. Calling it again resumes, and pays for nothing twice.

    Args:
        client: The client to send with.
        items: An iterable or async iterable of `Item`s, Sessions, Session ids or states.
            With None, the job sends what is pending.
        questions: A list of named questions, or a Rubric class. A job that exists keeps its
            own by default. An item of the input is asked only the questions that it lacks.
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
        sample: Score only a random so many of `items`. A resume keeps the sample, and a
            larger number extends it.
        max_evaluations: This run never causes more evaluations than this.
        run_id: What a new job's keys follow from, in place of random text. A job that
            is made again with the same `run_id` replays the same Decisions. A job that
            was made without it is refused.
        catch_up: For a listing of Sessions: with True, also list the time between earlier
            listings that none has covered. With False, skip that time for good.

    Returns:
        Where the job stands. The service's errors are in here, and are not raised,
        unless they keep `items` from being listed.

    Raises:
        InputError: The input is broken, ambiguous or empty, or holds the right answers.
        JobError: The job file cannot be used.
    """
    prepared = None if questions is None else prepare_questions(questions)
    if prepared:
        named_questions(prepared)
    if items is None and not Path(job).is_file():  # noqa: ASYNC240 - it is one quick look
        raise JobError(f"There is no job file at {job}. Give an input, to make one.")
    if items is None and sample is not None:
        raise invalid("sample", "(--sample) is drawn from an input, and none is given")
    if catch_up is not None and not isinstance(items, Paginator):
        raise invalid("catch_up", "applies only to a listing of Sessions")
    check_optional(limit, "limit", 0)
    check_optional(sample, "sample", 1)
    check_optional(max_evaluations, "max_evaluations", 0)
    if run_id is not None:
        checked_line(run_id, "run_id", 256)
    api = async_side(client)._api
    seconds = api.settings.timeout if patience is None else checked_seconds(patience, "patience")
    switch, pool = StopSwitch(), Pool(concurrency)
    budget = EvaluationBudget(max_evaluations)
    sender = Sender(api, max_rate, budget, Patience(seconds), switch, may_be_items_fault)
    if keep_earlier is None:
        keep_earlier = isinstance(items, Paginator)

    progress = Progress(on_progress, switch.stop)
    store_thread = BackgroundStore(Path(job), is_dry_run=dry_run)
    store, call = store_thread.store, store_thread.call
    try:
        await call(store.open, prepared, client.base_url, run_id)
        if items is not None:
            loader = Loader(store_thread, api, seconds, progress)
            await loader.load(items, keep_earlier=keep_earlier, sample=sample, catch_up=catch_up)
        progress.figures |= await call(_plan, store, items is not None, retry_failed, limit)
        if dry_run:
            progress.figures["first_request"] = await call(_first_request, store)
        else:
            await call(store.commit_input)
            runner = Runner(sender, pool, store_thread, progress, retry_failed, items is not None)
            await runner.send_all(stop or asyncio.Event())
    finally:
        await store_thread.close()
    if progress.hook_error:
        raise progress.hook_error
    return progress.status()


def _plan(store: Store, has_input: bool, retry_failed: bool, limit: int | None) -> dict[str, Any]:
    """Decide what is sent, and return the figures with which the run begins."""
    membership, view = store.membership, store.view()
    first = membership.first_position
    if not has_input and not view.listings():
        first = 0  # A job of rows still has its input. Sessions are asked anew only when listed.
    asked_again = store.requests.plan(first, membership.last_old_item)
    return store.counts() | {
        "asked_again": asked_again,
        "due": store.requests.select_due(first, retry_failed, limit),
        "repeated": membership.repeated,
        "forgotten": membership.forgotten,
        "unknown_statuses": tuple(sorted(set(unknown_among(view.busy.values())))),
    }


def _first_request(store: Store) -> bytes | None:
    for _, payload, item in store.requests.take_batch(0):
        return store.wordings.prepared(item.asked).body(payload, validate=False)
    return None
