"""The vendor's SDK, at its strictest, as a second opinion on the emulator."""

import pytest
import qca

from qoder_decisions import InvalidRequestError, bulk

from ..support import DONE, QUALITY, STATE

QUESTIONS = [DONE.to_dict(), QUALITY.to_dict()]


@pytest.fixture
async def vendor(emulator):
    options = {"base_url": emulator.base_url, "_strict_response_validation": True}
    async with qca.AsyncForward(pat="emulator-token", max_retries=0, **options) as vendor:
        yield vendor


async def test_it_creates_replays_retrieves_and_pages(emulator, vendor, client):
    emulator.answers = {"resolved": False, "completion": 0.5}
    ask = {"questions": QUESTIONS, "state": STATE, "idempotency_key": "k"}
    first = await vendor.decisions.create(**ask)
    assert (first.answers[0].value, first.answers[1].score) == (False, 0.5)
    assert (await vendor.decisions.create(**ask)).id == first.id
    assert (await vendor.decisions.retrieve(first.id)).answers == first.answers
    for _ in range(4):
        await vendor.decisions.create(questions=QUESTIONS, session_id="sess_1")
    theirs = [decision.id async for decision in vendor.decisions.list(limit=2)]
    assert theirs == [decision.id async for decision in client.list()]
    assert len(theirs) == emulator.evaluations == 5


async def test_it_reads_failures_and_sessions(emulator, vendor):
    emulator.inject("decision_timeout")
    with pytest.raises(qca.APIStatusError) as raised:
        await vendor.decisions.create(questions=QUESTIONS, state=STATE)
    assert raised.value.status_code == 504
    assert [d.error.code async for d in vendor.decisions.list()] == ["decision_timeout"]
    emulator.add_session("sess_1")
    assert [session.id async for session in vendor.sessions.list()] == ["sess_1"]


async def test_the_vendors_sessions_are_judged_as_sessions(emulator, vendor, client, tmp_path):
    emulator.add_session("sess_1")
    [session] = (await vendor.sessions.list()).data
    await bulk.run_job(client, [session], questions=[DONE], job=tmp_path / "a.job")
    assert [body.get("session_id") for body in emulator.completed] == ["sess_1"]
    assert b"secret" not in (tmp_path / "a.job").read_bytes()
    with pytest.raises(InvalidRequestError, match="give its id as session_id"):
        await client.create(questions=[DONE], state=session)


async def test_it_retrieves_a_session_and_sends_it_a_message(emulator, vendor, client):
    emulator.add_session("sess_1", [])
    assert (await vendor.sessions.retrieve("sess_1")).status == "idle"
    sent = await vendor.sessions.events.send(
        "sess_1", events=[{"type": "user.message", "content": "Hi."}]
    )
    await client.wait_for_turn("sess_1", after=sent.data[0].id)
    listed = await vendor.sessions.events.list("sess_1")
    assert listed.data[-1].type == "session.status_idle"
