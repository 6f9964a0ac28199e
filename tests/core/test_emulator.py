"""The emulator, seen through bare HTTP."""

import json

import aiohttp
import pytest

import qoder_decisions as qd
from qoder_decisions.testing import Emulator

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
        ({"path": "/decisions/%20dec_1"}, 400),
        ({"path": "/decisions/dec_1"}, 404),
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
    with pytest.raises(qd.ServiceError, match="1 is not on offer"):
        await client.create(**ASK)
    assert "1 is not on offer" in caplog.text


async def test_an_answer_that_no_question_takes_is_named(caplog):
    async with Emulator(answers={"resolvde": True, "team": "billing"}) as emulator:
        async with emulator.client() as client:
            await client.create(questions=[DONE, TEAM], state={"a": 1})
        assert caplog.text == ""
    assert "answers for 'resolvde', but was asked only 'resolved', 'team'" in caplog.text


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("identity_ids=idn_a&identity_ids=idn_c", "ca"),
        ("identity_ids=idn_a,idn_b", "ba"),
        ("templat_id=x", "cba"),
        ("search=b", "b"),
    ],
)
async def test_session_filters_as_the_vendors_sources_have_them(emulator, http, query, found):
    for name in "abc":
        emulator.add_session(name, identity_id=f"idn_{name}")
    _, reply = await http(f"/sessions?{query}")
    assert [session["id"] for session in reply["data"]] == list(found)


async def test_a_sessions_events_hold_a_secret_that_list_messages_drops(emulator, http, client):
    emulator.add_session("a", ["Hello.", "Hi."])
    _, reply = await http("/sessions/a/events?order=desc")
    assert [event["id"] for event in reply["data"]] == ["evt_2", "evt_2t", "evt_1"]
    assert "emulated-secret" in str(reply)
    assert [(m.role, m.text) async for m in client.list_messages("a")] == [
        ("user", "Hello."),
        ("agent", "Hi."),
    ]


async def test_a_limit_for_each_minute_and_its_retry_after(emulator):
    emulator.per_minute, emulator.clock = 1, lambda: 6000 + 15
    async with emulator.client(timeout=5) as client:
        await client.create(**ASK)
        with pytest.raises(qd.RateLimitError) as raised:
            await client.create(**ASK)
        assert raised.value.retry_after == 45
        emulator.advance(45)
        await client.create(**ASK)


async def test_keys_and_records_expire(emulator, client):
    emulator.key_lifetime, emulator.record_lifetime = 100, 200
    first = await client.create(**ASK, idempotency_key="k")
    emulator.advance(101)
    assert (await client.create(**ASK, idempotency_key="k")).id != first.id
    assert await client.retrieve(first.id) == first
    emulator.advance(100)
    with pytest.raises(qd.NotFoundError):
        await client.retrieve(first.id)


async def test_records_may_have_a_clock_of_their_own(emulator, client):
    emulator.clock, emulator.clock_offset, emulator.whole_seconds = lambda: 0.5, 3600, True
    assert (await client.create(**ASK)).raw["created_at"] == "1970-01-01T01:00:00Z"


@pytest.mark.parametrize(("fault", "evaluations"), [("decision_timeout", 1 + 3), (502, 1)])
async def test_a_chosen_item_fails(emulator, client, fault, evaluations):
    emulator.fault_for = lambda body: fault if body["state"] == {"n": 1} else None
    await client.create(questions=[DONE], state={"n": 0})
    with pytest.raises(qd.ServiceError):
        await client.create(questions=[DONE], state={"n": 1})
    assert emulator.evaluations == evaluations


async def test_reads_have_a_limit_of_their_own(emulator, client):
    emulator.read_limit, emulator.clock = 2, lambda: 1_800_000_000
    decision = await client.create(**ASK)
    for _ in range(2):
        await client.retrieve(decision.id)
    with pytest.raises(qd.RateLimitError):
        await client.retrieve(decision.id, timeout=0.5)
    await client.create(**ASK)
