"""The shapes of requests and replies."""

import json
import pickle
from datetime import UTC, datetime

import pytest
from attrs.exceptions import FrozenInstanceError

import qoder_decisions as qd
from qoder_decisions._records import read_decision
from qoder_decisions._wire.replies import Reply

from ..support import ASK, DONE, NOWHERE, QUALITY, QUICK, TEAM, TOKEN, Team, page, record

URL = f"{NOWHERE}/decisions"
SECOND = "2026-03-01T08:00:01"


@pytest.fixture
async def client(mocked):
    async with qd.AsyncClient(token=TOKEN, retry=QUICK) as client:
        yield client


def sent(mocked):
    return [call.kwargs for calls in mocked.requests.values() for call in calls]


async def test_a_create_carries_the_token_and_the_trimmed_key(mocked, client):
    mocked.post(URL, payload=record())
    await client.with_options(headers={"x-tenant": "a"}).create(**ASK, idempotency_key=" k\n")
    assert sent(mocked)[0]["headers"] == {
        "Authorization": f"Bearer {TOKEN}",
        "Idempotency-Key": "k",
        "User-Agent": f"qoder-decisions/{qd.__version__}",
        "X-Tenant": "a",
    }


def test_every_documented_field_is_typed_and_converts_back():
    context = {"mode": "session", "anchor_event_id": "evt_9", "first_event_id": "evt_2"}
    context |= {"last_event_id": "evt_8", "included_segment_count": 3, "included_event_count": 7}
    data = record(session_id="sess_1", context=context, usage={"tokens": 5})
    decision = read_decision(data)
    assert (decision.id, decision.session_id, decision.source) == ("dec_1", "sess_1", "api")
    assert decision.context == qd.Context("session", "evt_9", "evt_2", "evt_8", 3, 7)
    assert decision.created_at == datetime(2026, 3, 1, 8, tzinfo=UTC)
    assert (decision.questions, decision.error, decision.emulated) == ((DONE,), None, False)
    assert decision.answers == (qd.Answer("choice", "resolved", True),)
    assert decision.to_dict() == data
    assert pickle.loads(pickle.dumps(decision)) == decision
    with pytest.raises(FrozenInstanceError):
        decision.status = "failed"


@pytest.mark.parametrize(
    ("stamp", "microsecond"),
    [(f"{SECOND}Z", 0), (f"{SECOND}.123456Z", 123456), (f"{SECOND}.123456789+00:00", 123456)],
)
def test_timestamps_have_any_number_of_digits(stamp, microsecond):
    expected = datetime(2026, 3, 1, 8, 0, 1, microsecond, UTC)
    assert read_decision(record(completed_at=stamp)).completed_at == expected


def test_a_field_that_drifts_is_missing_rather_than_coerced():
    drifted = {"source": 7, "created_at": SECOND, "context": {"included_event_count": "3"}}
    decision = read_decision(record(**drifted))
    assert (decision.source, decision.created_at, decision.context) == (None, None, None)
    assert decision.raw["source"] == 7


def test_text_and_booleans_stay_distinct():
    question = qd.choice("Which?", ["true", True, "false", False], name="q")
    for value in question.values:
        decision = read_decision(record(answers=[{"type": "choice", "name": "q", "value": value}]))
        assert repr(decision[question]) == repr(decision["q"]) == repr(value)


async def test_a_page_with_new_statuses_and_types_still_reads(mocked, client):
    new = {"type": "refusal", "name": "resolved", "value": {"why": "no"}}
    strange = record(id="dec_2", status="paused", answers=[new], questions=[new])
    mocked.get(f"{URL}?limit=100", payload=page([record(), strange] * 500))
    decisions = [decision async for decision in client.list()]
    assert (decisions[1].status, decisions[1].raw["answers"]) == ("paused", [new])
    assert (decisions[1].answers[0].result, decisions[1].questions[0].type) == (None, "refusal")
    for key in "resolved", DONE, "other", TEAM:
        with pytest.raises(KeyError, match="has no answer"):
            decisions[1][key]


@pytest.mark.parametrize("status", ["running", "paused"])
async def test_only_a_completed_record_is_returned(mocked, client, status):
    mocked.post(URL, payload=record(status=status))
    mocked.get(f"{URL}/dec_1", payload=record(status=status))
    mocked.get(f"{URL}/dec_1", payload=record())
    assert (await client.create(**ASK)).status == "completed"
    assert len(sent(mocked)) == 3


async def test_a_retry_after_on_a_running_decision_delays_the_read(mocked):
    error = {"error": {"code": "decision_in_progress", "decision_id": "dec_1"}}
    mocked.post(URL, status=409, payload=error, headers={"Retry-After": "0.01"})
    mocked.get(f"{URL}/dec_1", payload=record())
    attempts = []
    async with qd.AsyncClient(token=TOKEN, retry=QUICK, on_attempt=attempts.append) as client:
        await client.create(**ASK)
    assert (attempts[0].next, attempts[0].wait >= 0.01) == ("read", True)


@pytest.mark.parametrize("ended", [None, "0001-01-01T00:00:00Z"])
async def test_a_failure_without_a_sound_time_or_a_known_code_is_fresh(mocked, client, ended):
    date = {"Date": "Sun, 01 Mar 2026 09:00:00 GMT"}
    failed = record(status="failed", completed_at=ended, error={"code": "brand_new"})
    mocked.post(URL, payload=failed, repeat=True)
    mocked.get(f"{URL}/dec_1", payload=failed, headers=date, repeat=True)
    with pytest.raises(qd.ServiceError, match="brand_new"):
        await client.create(**ASK)
    assert len(sent(mocked)) == 6


@pytest.mark.parametrize(
    "answers",
    [
        [],
        [{"type": "score", "name": "resolved", "score": 1}],
        [{"type": "choice", "name": "other", "value": True}],
        [{"type": "choice", "name": "resolved", "value": "true"}],
        [{"type": "choice", "name": "resolved"}],
        [{"type": "refusal", "name": "resolved"}],
    ],
)
async def test_answers_must_fit_the_questions(mocked, client, answers):
    mocked.post(URL, payload=record(answers=answers))
    with pytest.raises(qd.UnexpectedReplyError) as raised:
        await client.create(**ASK, idempotency_key="k")
    assert (raised.value.decision_id, raised.value.idempotency_key) == ("dec_1", "k")


@pytest.mark.parametrize("value", [True, "1", 0.7])
async def test_a_score_is_a_number_on_offer(mocked, client, value):
    answers = [{"type": "score", "name": "completion", "score": value}]
    mocked.post(URL, payload=record(answers=answers), repeat=True)
    with pytest.raises(qd.DecisionsError, match=r"where float belongs|not on offer"):
        await client.create(questions=[QUALITY], state={"a": 1})


async def test_unnamed_answers_are_found_even_if_the_reply_omits_the_questions(mocked, client):
    question = qd.choice("Which team?", Team)
    answers = [{"type": "choice", "value": "technical"}]
    mocked.post(URL, payload={"id": "dec_1", "status": "completed", "answers": answers})
    assert (await client.create(questions=[question], state={"a": 1}))[question] is Team.TECHNICAL


@pytest.mark.parametrize("bad", ["../sessions", "..", "a?b", "a#b", " a", 7])
async def test_an_id_from_a_reply_is_checked_before_it_goes_into_a_url(mocked, client, bad):
    mocked.post(URL, status=502, payload={"error": {"decision_id": bad}})
    mocked.post(URL, payload=record(id=bad, status="running"))
    mocked.post(URL, payload=record())
    await client.create(**ASK)
    assert [method for method, _ in mocked.requests] == ["POST"]


async def test_another_decisions_record_is_not_taken(mocked, client):
    mocked.get(f"{URL}/dec_2", payload=record(), repeat=True)
    with pytest.raises(qd.TransportError, match="another Decision"):
        await client.retrieve("dec_2")


@pytest.mark.parametrize(
    ("body", "code", "said", "decision_id"),
    [
        ({"error": {"code": "c", "message": "Bad.", "decision_id": "dec_1"}}, "c", "Bad", "dec_1"),
        ({"error": {"code": "c", "message": "Bad."}, "decision_id": "dec_1"}, "c", "Bad", "dec_1"),
        ({"code": "TOKEN_EXPIRE", "message": "Old."}, "TOKEN_EXPIRE", "Old", None),
        ({"error": "plain\x1b[0m"}, None, "plain [0m", None),
        ({"message": f"{TOKEN} is wrong"}, None, "[token] is wrong", None),
        ("<html>Denied</html>", None, "The service replied with status 401", None),
        ("", None, "The service replied with status 401", None),
        ([1], None, "The service replied with status 401", None),
    ],
)
async def test_error_bodies_of_every_shape(mocked, client, body, code, said, decision_id):
    text = body if isinstance(body, str) else json.dumps(body)
    mocked.post(URL, status=401, body=text, headers={"Request-Id": "req_1"})
    with pytest.raises(qd.AuthenticationError) as raised:
        await client.create(**ASK)
    error = raised.value
    assert (error.code, error.decision_id, error.request_id) == (code, decision_id, "req_1")
    assert error.message.startswith(f"{said}. Check that the token")


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "9", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "Sun, 01 Mar 2026 08:00:30 GMT"}, 30),
        ({"retry-after": "Sun Mar  1 08:00:30 2026"}, 30),
        ({"retry-after": "Sun, 01 Mar 2026 07:00:00 GMT"}, None),
        *[({"retry-after": text}, None) for text in ("-1", "nan", "inf", "soon", "")],
    ],
)
def test_retry_after(headers, seconds):
    reply = Reply(429, {"date": "Sun, 01 Mar 2026 08:00:00 GMT", **headers}, b"")
    assert reply.retry_after == seconds


ERRORS = [value for name, value in vars(qd).items() if name.endswith("Error")]


@pytest.mark.parametrize("kind", ERRORS)
def test_every_error_has_the_details_and_survives_pickling(kind):
    details = {"code": "c", "status_code": 500, "request_id": "r", "decision_id": "d"}
    details |= {"idempotency_key": "k", "retry_after": 1.5}
    copy = pickle.loads(pickle.dumps(kind("Broken.", **details)))
    assert isinstance(copy, qd.DecisionsError)
    assert (type(copy), {name: getattr(copy, name) for name in details}) == (kind, details)
    assert str(copy).startswith("Broken. (code=c, status_code=500")


async def test_a_reply_nested_past_the_limit_is_unreadable(mocked, client):
    mocked.post(URL, body="[" * 1025 + "]" * 1025, repeat=True)
    with pytest.raises(qd.TransportError, match=r"depth|recursion"):
        await client.create(**ASK)


async def test_an_extra_field_of_an_answer_is_ignored(mocked, client):
    answer = {"type": "choice", "name": "resolved", "value": True, "score": {"true": 0.9}}
    mocked.post(URL, payload=record(answers=[answer]))
    assert (await client.create(**ASK))[DONE] is True


async def test_a_failed_record_that_echoes_the_token_is_scrubbed(mocked, client):
    failed = record(status="failed", error={"code": "c", "message": f"Bad {TOKEN}."})
    mocked.get(f"{URL}/dec_1", payload=failed)
    mocked.get(f"{URL}?limit=100", payload=page([failed]))
    with pytest.raises(qd.ServiceError, match=r"Bad \[token\]"):
        await client.wait("dec_1")
    assert [decision.error.message async for decision in client.list()] == ["Bad [token]."]


async def test_a_token_that_the_json_escapes_is_scrubbed_too(mocked, client):
    failed = record(status="failed", error={"code": "c", "message": f"Bad {TOKEN}."})
    escaped = f"\\u{ord(TOKEN[0]):04x}{TOKEN[1:]}"
    mocked.get(f"{URL}?limit=100", body=json.dumps(page([failed])).replace(TOKEN, escaped))
    assert [decision.error.message async for decision in client.list()] == ["Bad [token]."]


def test_from_dict_undoes_to_dict_and_shares_nothing():
    data = record()
    decision = qd.Decision.from_dict(data)
    data["answers"].clear()
    assert (decision[DONE], qd.Decision.from_dict(decision.to_dict())) == (True, decision)


@pytest.mark.parametrize("data", [None, "text", {}, record(id=7), record(answers=[{}])])
def test_from_dict_refuses_bad_data(data):
    with pytest.raises(qd.InvalidRequestError, match="is not a Decision"):
        qd.Decision.from_dict(data)
