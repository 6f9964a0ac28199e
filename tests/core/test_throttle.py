"""One throttle for every call, on a virtual clock."""

import asyncio
import math

import pytest

import qoder_decisions as qd
from qoder_decisions import bulk

from ..scenarios import LIMITS, SITUATIONS, TROUBLES, Calls, run_calls_in, run_job_on, seeded
from ..support import ASK, DONE, items
from ..virtual import Wire, now, service_of, virtual

# The other jobs keep their bounds at a third of the size that `make bench` runs.
SLOW_TO_SETTLE = {
    "Token bucket, 20 a second",
    "The same, 429s stored",
    "600 a minute",
    "40 in flight",
    "10 a second, no burst",
    "20 a second, Retry-After: 45",
    "Evaluations take a minute",
}


@pytest.mark.no_cover
@pytest.mark.parametrize("name", LIMITS | TROUBLES)
def test_a_job_finds_the_limit(name):
    limit = (LIMITS | TROUBLES)[name]
    if name not in SLOW_TO_SETTLE:
        limit = limit._replace(items=min(limit.items, 1000))
    used, refused = run_job_on(limit)
    assert used >= limit.least_used
    assert refused <= limit.most_refused


@pytest.mark.no_cover
@pytest.mark.parametrize("name", SITUATIONS)
def test_plain_calls(name):
    situation = SITUATIONS[name]
    figures = run_calls_in(situation)
    for figure, (lowest, highest) in situation.bounds.items():
        assert lowest <= figures[figure] <= highest, figure


@pytest.mark.no_cover
def test_a_limit_that_first_looks_like_a_queue_is_used_in_full():
    figures = run_calls_in(SITUATIONS["Twice the limit arrives"], seed=6)
    assert figures["answered, of the limit"] >= 95


def throttle_of(client):
    settings = client._api.settings
    return settings.queues.of(settings.credential.identity_of("token")).throttle


async def flood(client, size, **options):
    calls = [client.create(**ASK, **options) for _ in range(size)]
    return await asyncio.gather(*calls, return_exceptions=True)


@virtual
async def test_before_any_refusal_no_call_waits():
    wire = Wire(service_of(latency=1))
    await flood(wire.client(), 300)
    assert {post.sent for post in wire.posts} == {0}


@virtual
async def test_copies_share_the_throttle_and_another_token_has_its_own():
    wire = Wire(service_of(latency=1, rate_limit=5))
    client = wire.client()
    crowd = asyncio.create_task(flood(client, 100))
    await asyncio.sleep(3)
    wire.service.rate_limit = None
    for options in {"timeout": 2}, {"timeout": 2, "token": "token"}:
        with pytest.raises(qd.RateLimitError, match="Nothing was sent") as raised:
            await client.with_options(**options).create(**ASK)
        assert (raised.value.code, raised.value.idempotency_key in wire.keys) == ("not_sent", False)
    assert raised.value.retry_after > 0
    began = now()
    await flood(client.with_options(token="tenant"), 50)
    assert now() - began < 1.1
    await crowd


@pytest.mark.parametrize("fault", [503, "decision_upstream_error", 429])
@virtual
async def test_a_call_made_alone_keeps_its_attempts_and_its_timing(fault):
    wire = Wire(service_of())
    wire.service.inject(fault, times=math.inf)
    client = wire.client(timeout=20)
    for _ in range(8):
        began, sent = now(), len(wire.posts)
        with pytest.raises(qd.TemporaryError) as raised:
            await client.create(**ASK)
        first, second, *_ = posts = wire.posts[sent:]
        assert (first.sent, raised.value.code == "not_sent") == (began, False)
        assert second.sent - first.sent < 0.3
        assert len(posts) == {503: 6, "decision_upstream_error": 3}.get(fault, len(posts))


@virtual
async def test_no_probe_goes_before_retry_after():
    wire = Wire(service_of())
    wire.service.inject(429, times=math.inf, retry_after=30)
    client = wire.client(timeout=3)
    for _ in range(20):
        [error] = await flood(client, 1)
        await asyncio.sleep(0.5)
    assert (wire.service.creates < 6, error.code) == (True, "not_sent")
    assert 20 < error.retry_after < 30


@virtual
async def test_lost_replies_at_random_are_not_taken_for_a_limit():
    with seeded(0) as random:
        calls = Calls(random, fault_rates={"lose_request": 0.1})
        await calls.arrive(30, 30, timeout=5)
    assert calls.answered() == 100


@virtual
async def test_a_limit_that_has_not_shown_for_long_is_forgotten():
    wire = Wire(service_of(latency=1, rate_limit=2))
    client = wire.client()
    await flood(client, 20)
    wire.service.rate_limit = None
    await asyncio.sleep(200)
    began = now()
    await flood(client, 100)
    assert now() - began < 1.1


@virtual
async def test_the_throttles_of_idle_tokens_are_dropped():
    client = Wire(service_of()).client()
    for number in range(300):
        await client.with_options(token=f"tenant-{number}").create(**ASK)
        await asyncio.sleep(10)
    assert len(client._api.settings.queues._queues) <= 64


@virtual
async def test_a_call_that_is_cancelled_in_the_queue_holds_no_other_back():
    wire = Wire(service_of(latency=1, max_in_flight=3))
    client = wire.client()
    calls = [asyncio.create_task(client.create(**ASK)) for _ in range(60)]
    for call in calls[10:40]:
        await asyncio.sleep(0.1)
        call.cancel()
    await asyncio.wait(calls)
    assert all(call.result() for call in calls[40:])
    assert throttle_of(client).in_flight == 0


async def outcomes_of(client, rows):
    async with bulk.stream(client, rows, questions=[DONE]) as outcomes:
        return [outcome.status async for outcome in outcomes]


@virtual
async def test_a_bulk_items_deadline_does_not_run_in_our_own_queue():
    wire = Wire(service_of(latency=8))
    wire.max_connections = 4
    client = wire.client(timeout=10)
    parts = await asyncio.gather(*(outcomes_of(client, items(20)) for _ in range(3)))
    assert parts == [["completed"] * 20] * 3


@pytest.mark.parametrize("fault", [503, 429, "decision_upstream_error", "silence"])
@virtual
async def test_a_stream_in_which_nothing_completes_still_ends(fault):
    wire = Wire(service_of())
    wire.service.inject(fault, times=math.inf)
    assert await outcomes_of(wire.client(), items(1000)) == ["pending"] * 1000
    assert (now() < 400, wire.service.creates < 900) == (True, True)


@virtual
async def test_a_failure_before_a_quiet_time_makes_no_later_item_pending():
    async def rows():
        yield {"first": 1}
        await asyncio.sleep(45)
        for row in items(50):
            yield row

    wire = Wire(service_of(latency=1))
    wire.service.inject("decision_timeout", times=3)
    assert await outcomes_of(wire.client(timeout=30), rows()) == ["pending", *["completed"] * 50]


@virtual
async def test_reads_wait_out_a_retry_after_that_holds_the_calls():
    wire = Wire(service_of())
    client = wire.client()
    decision = await client.create(**ASK)
    wire.service.inject(429, times=3, retry_after=30)
    for _ in range(3):
        await flood(client, 1, timeout=3)
    await client.retrieve(decision.id)
    assert wire.log[-1].sent >= 30
