"""`follow` and `on_finish`, on a virtual clock."""

import asyncio
import math
from contextlib import suppress

import pytest

import qoder_decisions as qd
from qoder_decisions import bulk

from ..support import ASK, DONE
from ..virtual import Wire, now, service_of, virtual


async def following(client, *arguments):
    """A task that follows, and the ids that it has seen."""
    seen = []

    async def follow():
        async for decision in client.follow(*arguments):
            assert decision.status != "running"
            seen.append(decision.id)

    task = asyncio.create_task(follow())
    await asyncio.sleep(1)
    return task, seen


async def in_order_of_creation(client):
    return [decision.id async for decision in client.list()][::-1]


@pytest.mark.parametrize("old", [0, 2])
@virtual
async def test_a_burst_with_a_slow_first_record_comes_whole_and_in_order(old):
    wire = Wire(service_of())
    client = wire.client()
    for _ in range(old):
        await client.create(**ASK)
    _, seen = await following(client)
    wire.service.latency = iter([30, *[1] * 249]).__next__
    await asyncio.gather(*(client.create(**ASK) for _ in range(250)))
    await asyncio.sleep(10)
    assert seen == (await in_order_of_creation(client))[old:]


@virtual
async def test_a_restart_from_the_last_id_loses_and_repeats_nothing(caplog):
    wire = Wire(service_of())
    client = wire.client()
    wire.service.inject("decision_timeout")
    for _ in range(4):
        await client.create(**ASK)
    first, *rest = await in_order_of_creation(client)
    wire.service.inject(503, on="read", times=20)
    _, seen = await following(client, first)
    await asyncio.sleep(100)
    assert (seen, "goes on after an error" in caplog.text) == (rest, True)


@virtual
async def test_one_sessions_decisions_and_gentle_polls():
    wire = Wire(service_of())
    client = wire.client()
    _, seen = await following(client, None, "sess_1")
    await client.create(**ASK)
    decision = await client.create(questions=[DONE], session_id="sess_1")
    await asyncio.sleep(600)
    assert (seen, len(wire.log) < 110) == ([decision.id], True)


@virtual
async def test_an_expired_cursor_raises():
    client = Wire(service_of(record_lifetime=100)).client()
    decision = await client.create(**ASK)
    await asyncio.sleep(200)
    with pytest.raises(qd.NotFoundError, match=f"cursor {decision.id} is not"):
        await anext(client.follow(decision.id))
    with pytest.raises(qd.InvalidRequestError, match="since_id"):
        client.follow("a/b")


@virtual
async def test_a_stuck_record_is_named_in_a_warning_and_then_in_an_error(caplog):
    client = Wire(service_of(latency=1e6)).client(timeout=20)
    task, _ = await following(client)
    with suppress(qd.DeadlineExceededError):
        await client.create(**ASK)
    [stuck] = await in_order_of_creation(client)
    with pytest.raises(qd.DeadlineExceededError, match="as since_id") as raised:
        await task
    assert (raised.value.decision_id, caplog.text.count(stuck)) == (stuck, 1)
    assert 100 < now() < 120


@virtual
async def test_on_finish_hears_of_every_create_once_however_it_ends():
    wire, heard = Wire(service_of(latency=1)), []
    client = wire.client(on_finish=heard.append).with_options(timeout=30)
    wire.service.inject("decision_timeout")
    decision = await client.create(**ASK, idempotency_key="k")
    await client.create(**ASK, idempotency_key="k")
    with pytest.raises(qd.InvalidRequestError):
        await client.create(**ASK | {"state": {}})
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(client.create(**ASK), 0.5)
    wire.service.inject(503, times=math.inf)
    with pytest.raises(qd.ServiceError):
        await client.create(**ASK)
    assert [(f.attempts, f.evaluations, f.decision, type(f.error)) for f in heard] == [
        (4, 2, decision, type(None)),
        (1, 0, decision, type(None)),
        (0, 0, None, qd.InvalidRequestError),
        (1, 0, None, asyncio.CancelledError),
        (6, 0, None, qd.ServiceError),
    ]
    assert 2 < heard[0].seconds < 2.5


@virtual
async def test_on_finish_hears_of_bulk_items_and_cannot_break_them(caplog):
    client = Wire(service_of()).client(on_finish=lambda _: 1 / 0)
    async with bulk.stream(client, [{"n": 1}, {"n": 2}], questions=[DONE]) as outcomes:
        assert [outcome.status async for outcome in outcomes] == ["completed"] * 2
    assert caplog.text.count("on_finish raised") == 2


@virtual
async def test_an_outage_of_the_listing_is_not_taken_for_a_stuck_record():
    wire = Wire(service_of(latency=20))
    client = wire.client(timeout=30)
    task, seen = await following(client)
    call = asyncio.create_task(client.create(**ASK))
    await asyncio.sleep(15)
    wire.service.inject(503, on="read", times=200)
    await asyncio.sleep(1000)
    assert (task.done(), seen) == (False, [call.result().id])
