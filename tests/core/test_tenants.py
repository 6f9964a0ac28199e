"""One tenant's trouble holds no other back, and an outage is found once for all."""

import asyncio
import math
from contextvars import ContextVar

import pytest

import qoder_decisions as qd
from qoder_decisions._http.in_flight import Slots

from ..support import ASK, hanging, record, replying, until
from ..virtual import Wire, now, service_of, virtual

TENANT = ContextVar("tenant")


class TenantsTokens:
    def __init__(self):
        self.asked = 0

    def get_token(self):
        self.asked += 1
        return TENANT.get()


async def call_as(tenant, client, after=0, **options):
    TENANT.set(tenant)
    await asyncio.sleep(after)
    try:
        return await client.create(**ASK, **options)
    except qd.TemporaryError as error:
        return error


def answered(results):
    return sum(isinstance(result, qd.Decision) for result in results)


@virtual
async def test_a_limit_belongs_to_the_token_that_a_provider_returns():
    wire = Wire(service_of(latency=1, rate_limit=5, limit_each_token=True))
    client = wire.client(token=TenantsTokens(), timeout=3)
    loud = asyncio.gather(*(call_as("loud", client, n / 50) for n in range(1000)))
    quiet = await asyncio.gather(*(call_as("quiet", client, n / 2) for n in range(40)))
    assert answered(quiet) == 40
    assert answered(await loud) < 150


@virtual
async def test_a_provider_is_asked_once_for_a_request():
    provider = TenantsTokens()
    await call_as("a", Wire(service_of()).client(token=provider))
    assert provider.asked == 1


@pytest.mark.parametrize("fault", [503, "decision_upstream_error"])
@virtual
async def test_all_tokens_share_the_probes_of_an_outage(fault):
    wire = Wire(service_of(latency=0.5))
    client = wire.client(token=TenantsTokens(), timeout=3)
    wire.service.inject(fault, times=math.inf)
    await asyncio.gather(*(call_as(f"t{n % 200}", client, n / 10) for n in range(600)))
    assert wire.service.creates < 150
    wire.service.clear_faults()
    later = await asyncio.gather(*(call_as(f"t{n}", client, n / 10) for n in range(200)))
    assert answered(later[20:]) == 180


@virtual
async def test_a_healthy_tenant_gets_past_several_whose_calls_fail():
    wire = Wire(service_of(latency=1))
    client = wire.client(token=TenantsTokens(), timeout=3)
    wire.service.inject(502, times=math.inf)
    failing = asyncio.gather(*(call_as(f"t{n % 8}", client, n / 10) for n in range(100)))
    await asyncio.sleep(6)
    began, sent = now(), len(wire.posts)
    await call_as("healthy", client, idempotency_key="healthy")
    first = next(post for post in wire.posts[sent:] if post.key == "healthy")
    assert first.sent - began <= 0.5
    await failing


async def test_no_tenant_holds_every_connection(server):
    async def hangs_for_one(request):
        stuck = request.headers["Authorization"] == "Bearer stuck"
        return await (hanging if stuck else replying(200, record()))(request)

    server.replies = [hangs_for_one]
    async with server.client(max_connections=10) as client:
        stuck = client.with_options(token="stuck")
        calls = [asyncio.create_task(stuck.create(**ASK)) for _ in range(30)]
        await until(lambda: len(server.requests) == 8)
        others = [client.with_options(token=name).create(**ASK, timeout=5) for name in "abcde"]
        assert answered(await asyncio.gather(*others)) == 5
        with pytest.raises(qd.DeadlineExceededError, match="no connection became free"):
            await stuck.create(**ASK, timeout=0.05)
        for call in calls:
            call.cancel()
        await asyncio.wait(calls)


@virtual
async def test_a_slot_that_comes_as_its_waiter_is_cancelled_is_given_back():
    slots = Slots(1)
    assert slots.take_now(0)
    waiter = asyncio.create_task(slots.take(0, math.inf))
    await asyncio.sleep(0)
    slots.release(0)
    waiter.cancel()
    await asyncio.wait([waiter])
    assert slots.take_now(0)
    assert not slots.take_now(0)
