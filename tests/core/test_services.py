"""What a long-lived service meets."""

import asyncio
from uuid import uuid4

import pytest

import qoder_decisions as qd

from ..support import ASK, DONE, STATE, page, until
from ..virtual import Wire, service_of, virtual


async def test_closing_the_client_under_a_call_is_temporary(emulator):
    emulator.latency = 0.3
    async with emulator.client() as client:
        call = asyncio.create_task(client.create(**ASK))
        await until(lambda: emulator.evaluations)
    with pytest.raises(qd.TemporaryError, match="was closed") as raised:
        await call
    async with emulator.client() as client:
        await client.create(**ASK, idempotency_key=raised.value.idempotency_key)
    assert emulator.evaluations == 1


@pytest.mark.parametrize("pause", [0, 60])
@virtual
async def test_an_evaluation_whose_call_timed_out_is_counted_once(pause):
    finishes, key = [], uuid4()
    client = Wire(service_of(latency=5)).client(on_finish=finishes.append)
    with pytest.raises(qd.DeadlineExceededError):
        await client.create(**ASK, idempotency_key=key, timeout=2)
    await asyncio.sleep(pause)
    await client.create(**ASK, idempotency_key=str(key))
    await client.create(**ASK, idempotency_key=key)
    assert [finish.evaluations for finish in finishes] == [0, 1, 0]


@virtual
async def test_following_goes_on_when_the_last_record_expires():
    client = Wire(service_of(record_lifetime=100)).client()
    await client.create(**ASK)
    next_one = asyncio.ensure_future(anext(client.follow()))
    await asyncio.sleep(500)
    assert await client.create(**ASK) == await next_one


async def test_the_emulator_takes_questions_as_keys(emulator, client, caplog):
    unnamed = qd.yes_no("Has the refund arrived?")
    emulator.answers = {DONE: True, unnamed: False}
    decision = await client.create(questions=[DONE, unnamed], state=STATE)
    assert (decision[DONE], decision[unnamed]) == (True, False)
    emulator._decisions.warn_of_unused_answers()
    assert not caplog.text


async def test_the_first_message_behind_other_events_takes_few_requests(server):
    others = [{"id": f"evt_{n}", "type": "session.error"} for n in range(100)]
    files = {"id": "evt_a", "type": "user.message", "file_attachments": [{"file_id": "a"}]}
    server.replies = [page(others, has_more=True), page([files, files | {"id": "evt_b"}])]
    async with server.client() as client:
        pages = [one async for one in client.list_messages("sess_1", max_items=1).pages()]
    assert [message.text for message in pages[-1].data] == ["[file]"]
    assert (pages[-1].has_more, pages[-1].last_id) == (True, "evt_a")
    assert [request.query["limit"] for request in server.requests] == ["100", "100"]
