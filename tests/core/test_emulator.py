"""The emulator, seen through bare HTTP."""

import json

import aiohttp
import pytest

import qoder_decisions as qd

from ..support import ASK, DONE, TEAM, Team

QUESTIONS = json.dumps([DONE.to_dict()])
GOOD = f'{{"state": {{"a": 1}}, "questions": {QUESTIONS}}}'
HEADERS = {"Authorization": "Bearer t", "Content-Type": "application/json"}


@pytest.fixture
async def http(emulator):
    async with aiohttp.ClientSession() as session:

        async def request(path="/decisions", body=None, headers=HEADERS):
            method, url = "POST" if body else "GET", emulator.base_url + path
            async with session.request(method, url, data=body, headers=headers) as reply:
                return reply.status, await reply.json()

        yield request


@pytest.mark.parametrize(
    "body",
    [
        GOOD.replace('"a": 1', replacement)
        for replacement in ('"a": 1, "a": 2', '"a": NaN', '"a": 1e999', r'"a": "\u001b"', "")
    ]
    + [
        GOOD.replace('{"state', '{"model": "x", "state'),
        GOOD.replace('{"state', '{"session_id": null, "state'),
        GOOD.replace("false", "true"),
        GOOD.replace("false", "0"),
        GOOD.replace('"a"', '"session_context"'),
        GOOD[:-1],
        GOOD.encode("utf-16"),
    ],
)
async def test_input_rules_are_checked_on_the_raw_bytes(emulator, http, body):
    status, reply = await http(body=body)
    assert (status, reply["error"]["code"]) == (400, "invalid_decision_input")
    assert emulator.evaluations == 0


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"path": "/decisions?a=1", "body": GOOD}, 400),
        ({"body": GOOD, "headers": {"Authorization": "Bearer t"}}, 400),
        ({"body": GOOD, "headers": HEADERS | {"Idempotency-Key": " "}}, 400),
        ({"body": GOOD, "headers": {}}, 401),
        ({"body": GOOD.ljust((1 << 20) + 1)}, 413),
        *[
            ({"path": f"/decisions?{query}"}, 400)
            for query in ("limit=0", "limit=1&limit=1", "status=a", "after_id=a&before_id=b")
        ],
        ({"path": "/decisions/dec_1?a=1"}, 400),
        ({"path": "/decisions?after_id=dec_1"}, 404),
        ({"path": "/sessions?created_at[gt]=today"}, 400),
        ({"path": "/../serviceToken/exchange", "body": "?"}, 400),
        ({"path": "/other"}, 404),
    ],
)
@pytest.mark.filterwarnings("ignore:Sending a large body")
async def test_refusals(emulator, http, request_, status):
    emulator.add_session("sess_1")
    assert (await http(**request_))[0] == status


async def test_a_key_replays_only_the_same_bytes_and_no_key_replays_nothing(emulator, http):
    keyed = HEADERS | {"Idempotency-Key": "k"}
    assert await http(body=GOOD, headers=keyed) == await http(body=GOOD, headers=keyed)
    status, reply = await http(body=GOOD + " ", headers=keyed)
    assert (status, reply["error"]["code"]) == (409, "idempotency_key_reused")
    assert await http(body=GOOD) != await http(body=GOOD)
    assert emulator.evaluations == 3


@pytest.mark.parametrize(("stored", "status"), [(False, 200), (True, 402)])
async def test_a_refusal_is_stored_or_not(emulator, http, stored, status):
    keyed = HEADERS | {"Idempotency-Key": "k"}
    emulator.quota, emulator.store_refusals = 0, stored
    assert (await http(body=GOOD, headers=keyed))[0] == 402
    emulator.quota = 1
    assert (await http(body=GOOD, headers=keyed))[0] == status


async def test_the_rate_limit_is_a_bucket_with_a_seconds_burst(emulator, http):
    emulator.rate_limit, emulator.clock = 2, lambda: 1e9
    assert [(await http(body=GOOD))[0] for _ in range(3)] == [200, 200, 429]
    emulator.advance(0.5)
    assert [(await http(body=GOOD))[0] for _ in range(2)] == [200, 429]


async def test_sessions_and_context_limits(emulator, client):
    emulator.add_session("full", ["A technical problem."])
    emulator.add_session("empty", [])
    emulator.add_session("archived", archived=True)
    decision = await client.create(questions=[TEAM], session_id="full")
    assert (decision[TEAM], decision.emulated) == (Team.TECHNICAL, True)
    assert decision.context.included_event_count == 1
    emulator.strict_sessions = True
    for subject, error in [
        ({"session_id": "empty"}, qd.ContextUnavailableError),
        ({"session_id": "archived"}, qd.NotFoundError),
        ({"session_id": "unknown"}, qd.NotFoundError),
        ({"state": {"a": "x" * 200_000}}, qd.ContextTooLargeError),
    ]:
        with pytest.raises(error):
            await client.create(questions=[DONE], **subject)


async def test_a_mistake_in_a_script_is_told(emulator, client, caplog):
    with pytest.raises(ValueError, match="lose_reply"):
        emulator.inject("loose_reply")
    emulator.answers = {"resolved": 1}
    with pytest.raises(qd.ServiceError):
        await client.create(**ASK)
    assert "1 is not on offer" in caplog.text
