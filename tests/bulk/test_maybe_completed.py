"""An item whose evaluation may have completed unseen never gets a new key by itself."""

import asyncio
import math
from functools import partial

import pytest

from qoder_decisions import RetryPolicy, bulk

from ..support import DONE, Review, items, until
from ..virtual import Wire, service_of, virtual

pytestmark = pytest.mark.usefixtures("unpaced")


async def reply_lost_then_refused(emulator, run, job):
    emulator.inject("lose_reply")
    emulator.inject(402)
    await run(items(1))


async def rate_limited_then_out_of_time(emulator, run, job):
    emulator.inject(429)
    emulator.latency = 0.5
    async with emulator.client(timeout=0.45, retry=RetryPolicy(initial_wait=0.001)) as client:
        await bulk.run_job(client, items(1), questions=Review, job=job)


async def stopped_before_the_resend(emulator, run, job):
    emulator.inject("lose_reply")
    stop = asyncio.Event()
    async with emulator.client(on_attempt=lambda _: stop.set()) as client:
        await bulk.run_job(client, items(1), questions=Review, job=job, stop=stop)


async def killed_in_flight(emulator, run, job):
    emulator.latency = 0.2
    task = asyncio.create_task(run(items(1)))
    await until(lambda: emulator.evaluations)
    task.cancel()
    await asyncio.wait([task])


@pytest.mark.parametrize(
    "mishap",
    [
        reply_lost_then_refused,
        rate_limited_then_out_of_time,
        stopped_before_the_resend,
        killed_in_flight,
    ],
)
async def test_a_possible_completion_outlasts_a_run_that_is_refused(emulator, run, job, mishap):
    await mishap(emulator, run, job)
    emulator.inject(402)
    assert (await run(items(1))).pending == 1
    assert (await run(items(1), retry_failed=True)).completed == 1
    assert emulator.evaluations == 1


async def test_retry_failed_frees_an_item_that_may_have_completed_from_a_stored_refusal(
    emulator, run
):
    emulator.inject("lose_request")
    emulator.inject("decision_quota_exhausted", named=False)
    assert [(await run(items(1))).pending for _ in range(3)] == [1, 1, 1]
    assert (await run(items(1), retry_failed=True)).completed == 1


@virtual
async def test_a_record_that_could_not_be_read_has_not_failed(job):
    latencies = [0, 0, 1]
    service = service_of(latency=latencies.pop)
    run = partial(bulk.run_job, Wire(service).client(), items(3), questions=Review, job=job)
    service.inject("disconnect")
    service.inject(503, on="read", times=math.inf, retry_after=119.999)
    status = await run(concurrency=1)
    assert (status.completed, status.failed, status.pending) == (2, 0, 1)
    service.clear_faults()
    assert ((await run(retry_failed=True)).completed, service.evaluations) == (3, 3)


async def test_an_item_stopped_on_a_stored_429_that_is_unpaid_gets_a_new_key(emulator, run, job):
    emulator.inject("decision_rate_limited", named=False)
    stop = asyncio.Event()
    async with emulator.client(on_attempt=lambda _: stop.set()) as client:
        await bulk.run_job(client, items(1), questions=Review, job=job, stop=stop)
    assert ((await run(items(1))).completed, emulator.creates) == (1, 2)


async def run_until_the_first_reply(emulator, job, **options):
    stop = asyncio.Event()
    async with emulator.client(on_attempt=lambda _: stop.set()) as client:
        options = {"questions": Review, "job": job, "stop": stop} | options
        await bulk.run_job(client, items(1), **options)


async def test_a_possible_completion_outlasts_a_second_stop(emulator, run, job):
    for fault in "lose_reply", 429:
        emulator.inject(fault)
        await run_until_the_first_reply(emulator, job)
    assert ((await run(items(1))).completed, emulator.evaluations) == (1, 1)


async def test_a_resume_sends_the_questions_as_they_were_first_spelt(emulator, run, job):
    question = DONE.to_dict()
    emulator.inject("lose_reply")
    await run_until_the_first_reply(emulator, job, questions=[question])
    status = await run(items(1), questions=[dict(reversed(question.items()))])
    assert (status.completed, emulator.evaluations) == (1, 1)


async def test_a_new_key_is_free_of_the_old_keys_past(emulator, run):
    emulator.inject("lose_request")
    emulator.inject("decision_quota_exhausted", named=False, times=2)
    assert (await run(items(1))).pending == 1
    assert (await run(items(1), retry_failed=True)).pending == 1
    assert (await run(items(1))).completed == 1


async def test_a_402_that_names_its_record_keeps_the_items_key(emulator, job):
    emulator.inject("decision_quota_exhausted")
    attempts = []
    async with emulator.client(on_attempt=attempts.append) as client:
        for completed in 0, 1:
            status = await bulk.run_job(client, items(1), questions=Review, job=job)
            assert status.completed == completed
    assert len({attempt.idempotency_key for attempt in attempts if attempt.method == "POST"}) == 1
