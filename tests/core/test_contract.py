"""What we rely on in the service. With --live it runs against the real one, and is paid for.

Five evaluations at most. What it learns of the undocumented is printed; see it with -s.
"""

import asyncio
import os
from contextlib import AsyncExitStack, suppress

import pytest

import qoder_decisions as qd
from qoder_decisions.testing import Emulator

from ..support import ASK, DONE, QUALITY, STATE

pytestmark = pytest.mark.contract

NO_CHAIN = qd.RetryPolicy(max_reevaluations=0)


@pytest.fixture
def attempts():
    return []


@pytest.fixture
async def client(request, attempts):
    options = {"retry": NO_CHAIN, "on_attempt": attempts.append}
    async with AsyncExitStack() as stack:
        if request.config.option.live:
            yield await stack.enter_async_context(qd.AsyncClient(**options))
        else:
            emulator = await stack.enter_async_context(Emulator(latency=0.3))
            emulator.add_session("sess_1")
            yield await stack.enter_async_context(emulator.client(**options))
    refusals = {(a.status_code, bool(a.decision_id)) for a in attempts}
    for status, named in sorted(r for r in refusals if r[0] in (402, 429, 503)):
        learned(f"A {status} {'named its record, so it is stored' if named else 'named no record'}")


@pytest.fixture
def key():
    return f"contract-{os.urandom(8).hex()}"


def learned(fact):
    print(f"\nLearned: {fact}.")


async def test_a_key_replays_its_decision_and_refuses_another_body(client, attempts, key):
    ask = {"questions": [DONE, QUALITY], "state": STATE, "idempotency_key": key}
    decision = await client.create(**ask)
    learned(f"An evaluation took {attempts[-1].elapsed:.2f} s")
    assert (await client.create(**ask)).id == decision.id
    assert (await client.retrieve(decision.id)).answers == decision.answers
    assert decision.id in [listed.id async for listed in client.list(max_items=100)]
    with pytest.raises(qd.KeyReusedError):
        await client.create(**ask | {"state": {"message": "Another."}})
    documented = {"id", "session_id", "source", "status", "questions", "answers", "context"}
    extra = decision.raw.keys() - documented - {"error", "created_at", "completed_at"}
    learned(f"Undocumented fields: {sorted(extra)}")
    if other := os.environ.get("QODER_SECOND_TOKEN"):
        same = (await client.with_options(token=other).create(**ask)).id == decision.id
        learned(f"A key {'outlives' if same else 'does not outlive'} a change of token")


async def test_callers_racing_on_a_key_get_one_decision(client, attempts, key):
    both = await asyncio.gather(*(client.create(**ASK, idempotency_key=key) for _ in range(2)))
    assert both[0].id == both[1].id
    learned(f"The race met the statuses {sorted({a.status_code for a in attempts})}")


async def test_an_abandoned_evaluation_can_be_found_again(client, key):
    await client.list(max_items=1).pages().__anext__()  # So that a connection is open.
    with suppress(qd.DeadlineExceededError):
        await client.create(**ASK, idempotency_key=key, timeout=0.2)
    try:
        decision_id = (await client.create(**ASK, idempotency_key=key)).id
    except qd.ServiceError as error:
        decision_id = error.decision_id
    record = await client.retrieve(decision_id)
    assert record.status in ("completed", "failed")
    learned(f"After hanging up at 0.2 s, the record is {record.status} ({record.error})")


async def test_the_service_refuses_what_we_refuse(client):
    with pytest.raises(qd.InvalidRequestError) as raised:
        await client.create(questions=[DONE], state={"session_context": 1}, validate=False)
    assert raised.value.status_code == 400
    with pytest.raises(qd.NotFoundError):
        await client.retrieve("dec_0000000000000000")


async def test_listings_read(client):
    sessions = [session async for session in client.list_sessions(max_items=5)]
    assert all(session.updated_at for session in sessions)
    times = [decision.created_at async for decision in client.list(max_items=300)]
    assert times == sorted(times, reverse=True)
    learned(f"Of {len(times)} records read, the oldest is from {min(times, default=None)}")


async def test_a_sessions_events_tell_its_turn(client):
    async for session in client.list_sessions(max_items=5):
        assert (await client.retrieve_session(session.id)).id == session.id
        if not session.at_rest:
            continue
        turn = await client.wait_for_turn(session, timeout=20)
        learned(f"An idle Session's stop reason is {turn.stop_reason}; None means no status events")
        async for decision in client.list(session_id=session.id, max_items=1):
            is_same = decision.context and decision.context.anchor_event_id == turn.id
            learned(f"Its newest Decision's anchor {'is' if is_same else 'is not'} its turn's id")
