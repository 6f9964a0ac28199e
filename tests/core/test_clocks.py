"""The chain of keys, whatever the service's clocks say."""

import asyncio
import math
from contextlib import suppress
from random import Random

import pytest

import qoder_decisions as qd
from qoder_decisions._calls import recent_keys
from qoder_decisions.testing._messages import Refusal

from ..support import ASK, DONE
from ..virtual import Wire, now, service_of, virtual

KEYED = ASK | {"idempotency_key": "k"}
CLOCKS = {
    "in step": {},
    "7 s behind": {"clock_offset": -7},
    "8 h behind": {"clock_offset": -8 * 3600},
    "8 h ahead": {"clock_offset": 8 * 3600},
    "whole seconds": {"whole_seconds": True},
    "no Date": {"date_header": False},
    "stepping back": {"clock_offset": lambda: -60 * (now() // 0.2)},
    "other servers": {"clock_offset": lambda: Random(now()).choice([-60, 0, 0.5, 60])},
}


@pytest.fixture(params=CLOCKS)
def wire(request):
    return Wire(service_of(latency=0.1, store_refusals=True, **CLOCKS[request.param]))


async def fail(client, error=qd.ServiceError, **options):
    with pytest.raises(error):
        await client.create(**KEYED | options)


@pytest.mark.parametrize("may_list", [True, False])
@pytest.mark.parametrize("key", ["k", None])
@virtual
async def test_one_call_keeps_to_its_cap(wire, monkeypatch, may_list, key):
    def forbidden(*_):
        raise Refusal(403, "No listing.")

    if not may_list:
        monkeypatch.setattr(wire.service._decisions, "list", forbidden)
    wire.service.inject("decision_upstream_error", times=math.inf)
    await fail(wire.client(), idempotency_key=key)
    assert wire.service.evaluations == 3


@pytest.mark.parametrize("retry", [None, qd.RetryPolicy(initial_wait=0.001)])
@virtual
async def test_a_new_process_gets_its_answer_after_an_outage(wire, retry):
    wire.delay, wire.service.latency = lambda: 0.001, 0
    wire.service.inject("decision_upstream_error", times=math.inf)
    for _ in range(3):
        before = wire.service.evaluations
        await fail(wire.client(retry=retry))
        assert 0 < wire.service.evaluations - before <= 3
    wire.service.clear_faults()
    await wire.client().create(**KEYED)
    assert len(wire.service.completed) == 1


@virtual
async def test_a_new_process_gets_its_answer_after_a_top_up(wire):
    wire.service.quota = 0
    for _ in range(3):
        await fail(wire.client(), qd.QuotaExhaustedError)
        await asyncio.sleep(30)
    assert wire.service.creates < 15
    wire.service.quota = 1
    assert (await wire.client().create(**KEYED)).status == "completed"


@pytest.mark.no_cover
@virtual
async def test_after_15_minutes_of_failures(wire):
    wire.service.inject("decision_upstream_error", times=math.inf)
    client = wire.client()
    while now() < 900:
        await fail(client)
        await asyncio.sleep(5)
    wire.service.clear_faults()
    sent = len(wire.log)
    decision = await client.create(**KEYED)
    assert len(wire.log) - sent == 1

    newcomer, found, calls = wire.client(timeout=3), None, 0
    while found is None:
        calls += 1
        assert calls < 12
        with suppress(qd.TemporaryError):
            found = await newcomer.create(**KEYED)
    assert (found.id, calls > 1) == (decision.id, True)


@virtual
async def test_stored_429s_that_look_old_are_still_waited_out():
    wire = Wire(service_of(clock_offset=-3600))
    wire.service.inject("decision_rate_limited", times=5, retry_after=2)
    await wire.client().create(**KEYED)
    assert now() > 4 * 2


@pytest.mark.parametrize("others", [0, 250])
@virtual
async def test_old_failures_are_passed_with_one_wait_however_many_records_lie_between(others):
    wire = Wire(service_of(date_header=False))
    for _ in range(3):
        wire.service.fault_for = lambda body: body["state"] == ASK["state"] and "decision_timeout"
        await fail(wire.client())
        client = wire.client()
        for number in range(others):
            await client.create(questions=[DONE], state={"n": number})
    wire.service.clear_faults()
    attempts = []
    await wire.client(on_attempt=attempts.append).create(**KEYED)
    assert sum(attempt.wait > 0 for attempt in attempts) == 1


@pytest.mark.parametrize("clock", [{}, {"date_header": False, "latency": 5}])
@virtual
async def test_another_clients_answer_is_known_as_a_replay_by_its_times(clock):
    wire, heard = Wire(service_of(**clock)), []
    await wire.client().create(**KEYED)
    await asyncio.sleep(60)
    await wire.client(on_finish=heard.append).create(**KEYED)
    assert heard[0].evaluations == 0


@virtual
async def test_an_evaluation_that_we_waited_for_counts_however_old_it_looks():
    heard = []
    wire = Wire(service_of(latency=1, clock_offset=-3600))
    await wire.client(on_finish=heard.append).create(**KEYED)
    assert heard[0].evaluations == 1


@virtual
async def test_what_a_client_remembers_is_for_one_body_and_token_and_is_bounded(monkeypatch):
    monkeypatch.setattr(recent_keys, "_MOST_KEYS", 2)
    wire = Wire(service_of())
    client = wire.client()
    wire.service.inject("decision_timeout", times=9)
    await fail(client)
    await fail(client, qd.KeyReusedError, state={"other": 1})
    await fail(client.with_options(token="tenant"))
    assert wire.keys[-3] == "k"
    await fail(client, idempotency_key="third")
    sent = len(wire.posts)
    await client.create(questions=[DONE], state=ASK["state"], idempotency_key="k")
    assert wire.keys[sent] == "k"


@virtual
async def test_once_a_key_has_expired_every_client_starts_at_its_head():
    wire = Wire(service_of(key_lifetime=24 * 3600))
    client = wire.client()
    wire.service.inject("decision_timeout", times=3)
    await fail(client)
    await asyncio.sleep(25 * 3600)
    assert await client.create(**KEYED) == await wire.client().create(**KEYED)


@virtual
async def test_a_listing_that_hangs_is_asked_for_once_and_briefly():
    class NoListing(Wire):
        async def _deliver(self, incoming, arrived):
            if incoming.query:
                await asyncio.Event().wait()
            return await super()._deliver(incoming, arrived)

    wire = NoListing(service_of())
    wire.service.inject("decision_timeout", times=2)
    await wire.client().create(**KEYED)
    assert (wire.story.count("GET lost"), now() < 7) == (1, True)
