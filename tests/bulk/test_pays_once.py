"""Stories in which one wrong step would pay twice. They use only the public API."""

import asyncio
import math

import pytest

from qoder_decisions import bulk

from ..support import ASK, DONE, items
from ..virtual import Wire, service_of, virtual


class Story:
    """One item in one job. Each run has a new client, as a new process would."""

    def __init__(self, job):
        self.job = job
        self.service = service_of(latency=1)
        self.wire = Wire(self.service)

    async def run(self, on_attempt=None, **options):
        client = self.wire.client(on_attempt=on_attempt)
        return await bulk.run_job(client, items(1), questions=[DONE], job=self.job, **options)

    async def stop_at(self, status_code, **options):
        """Run until a POST gets this status. None is a lost reply."""
        stop = asyncio.Event()

        def watch(attempt):
            if attempt.method == "POST" and attempt.status_code == status_code:
                stop.set()

        return await self.run(watch, stop=stop, **options)

    async def kill_in_flight(self, **options):
        """Run until an evaluation starts, and let that evaluation end unseen."""
        before = self.service.evaluations
        run = asyncio.create_task(self.run(**options))
        while self.service.evaluations == before:  # noqa: ASYNC110 - the clock is virtual
            await asyncio.sleep(0.1)
        run.cancel()
        await asyncio.sleep(5)


@pytest.fixture
def story(job):
    return Story(job)


@virtual
async def test_a_402_after_a_lost_reply_keeps_the_key(story):
    story.service.inject("lose_reply")
    await story.stop_at(None)
    story.service.inject(402)
    await story.run(retry_failed=True)
    assert (await story.run()).completed == 1
    assert story.service.evaluations == 1


@virtual
async def test_long_429s_after_a_lost_reply_keep_the_key(story):
    story.service.inject("lose_reply")
    story.service.inject(429, times=math.inf, retry_after=130)
    asyncio.get_running_loop().call_later(200, story.service.clear_faults)
    assert (await story.run(retry_failed=True, patience=600)).completed == 1
    assert story.service.evaluations == 1


@virtual
async def test_a_retry_that_is_stopped_at_a_429_keeps_the_key(story):
    story.service.inject("lose_reply")
    story.service.inject(429, times=2)
    await story.stop_at(429)
    await story.stop_at(429, retry_failed=True)
    assert (await story.run()).completed == 1
    assert story.service.evaluations == 1


@virtual
async def test_a_new_key_that_is_killed_in_flight_is_found_again(story):
    story.service.inject("decision_upstream_error")
    story.service.inject("decision_context_too_large")
    assert (await story.run()).failed == 1
    await story.kill_in_flight(retry_failed=True)
    assert (await story.run(retry_failed=True)).completed == 1
    assert story.service.evaluations == 3


@virtual
async def test_a_failed_item_that_is_killed_in_flight_keeps_its_key_through_a_402(story):
    story.service.inject("decision_context_too_large")
    await story.run()
    await story.kill_in_flight(retry_failed=True)
    story.service.inject(402)
    await story.run(retry_failed=True)
    assert (await story.run(retry_failed=True)).completed == 1
    assert story.service.evaluations == 2


@virtual
async def test_a_resume_starts_at_the_first_retry_key_that_has_not_failed(story):
    story.service.inject("decision_upstream_error", times=3)
    assert (await story.run()).pending == 1
    assert (await story.run()).completed == 1
    assert story.service.creates == 3 + 1


@virtual
async def test_a_caller_who_joins_a_running_key_has_started_no_evaluation():
    wire, heard = Wire(service_of(latency=5)), []
    first = asyncio.create_task(wire.client().create(**ASK, idempotency_key="k"))
    await asyncio.sleep(0.5)
    joined = await wire.client(on_finish=heard.append).create(**ASK, idempotency_key="k")
    assert joined == await first
    assert [finish.evaluations for finish in heard] == [0]
