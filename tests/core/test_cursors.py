"""The last record that you handled is a safe cursor, and an error names its real cause."""

import asyncio
from contextlib import aclosing
from random import Random

import pytest

import qoder_decisions as qd

from ..support import ASK
from ..virtual import Wire, service_of, virtual


@pytest.mark.parametrize("way", ["before_id", "after_id", "follow"])
@pytest.mark.parametrize("seed", range(15))
@virtual
async def test_stopping_anywhere_and_going_on_loses_and_repeats_nothing(seed, way):
    random, client = Random(seed), Wire(service_of()).client()
    made = [(await client.create(**ASK)).id for _ in range(random.choice([1, 9, 130]))]
    cursor = {"before_id": made[0], "after_id": made[-1], "follow": None}[way]
    wanted = {"before_id": made[1:], "after_id": made[-2::-1], "follow": made[:]}[way]
    handled = []
    while len(handled) < len(wanted):
        if way == "follow":
            records = client.follow(cursor, from_start=True)
        else:
            records = aiter(client.list(**{way: cursor}, page_size=random.randint(1, 12)))
        async with aclosing(records):
            async for record in records:
                handled.append(cursor := record.id)
                if random.random() < 0.2:
                    new = await client.create(**ASK)
                    wanted += [] if way == "after_id" else [new.id]
                if random.random() < 0.15 or len(handled) == len(wanted):
                    break
    assert handled == wanted


@virtual
async def test_following_from_the_start_of_an_empty_account():
    client = Wire(service_of()).client()
    first_page = await client.list()
    made = await client.create(**ASK)
    assert await anext(client.follow(first_page.first_id, from_start=True)) == made
    assert (await client.list(page_size=1)).data == (made,)
    assert (await client.list(max_items=0)).data == ()


@virtual
async def test_an_expired_cursor_is_named():
    client = Wire(service_of(record_lifetime=10)).client()
    old = await client.create(**ASK)
    await asyncio.sleep(20)
    with pytest.raises(qd.NotFoundError, match=f"cursor {old.id} .* has expired"):
        await client.list(before_id=old.id)


@pytest.mark.parametrize("timeout", [0, -0.001])
@virtual
async def test_a_timeout_that_has_just_passed_is_a_deadline(timeout):
    wire = Wire(service_of())
    client = wire.client()
    for call in (
        client.create(**ASK, timeout=timeout),
        client.with_options(timeout=timeout).create(**ASK),
        client.retrieve("dec_1", timeout=timeout),
        client.wait("dec_1", timeout=timeout),
        client.list(timeout=timeout),
        client.wait_for_turn("sess_1", timeout=timeout),
    ):
        with pytest.raises(qd.DeadlineExceededError):
            await call
    assert not wire.log


@virtual
async def test_the_errors_about_keys_name_their_causes():
    wire = Wire(service_of())
    client = wire.client(retry=qd.RetryPolicy(max_reevaluations=0))
    with pytest.raises(qd.InvalidRequestError, match="text or a UUID, not int"):
        await client.create(**ASK, idempotency_key=41)
    wire.service.inject("decision_timeout")
    with pytest.raises(qd.ServiceError, match="failed for good"):
        await client.create(**ASK, idempotency_key="k")
    with pytest.raises(qd.KeyReusedError, match="order of a state's keys"):
        await client.create(**ASK | {"state": {"a": 1}}, idempotency_key="k")
