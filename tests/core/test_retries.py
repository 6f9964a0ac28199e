"""Each row of the two retry tables, with the default policy on a virtual clock."""

import asyncio
import logging
import math
from itertools import pairwise

import pytest

import qoder_decisions as qd
from qoder_decisions import RetryPolicy
from qoder_decisions._retry import retry_key

from ..support import ASK, DONE, record, replying
from ..virtual import Wire, now, service_of, virtual

KEYED = ASK | {"idempotency_key": "k"}


def wire_with(*faults, latency=0.5, **settings):
    service = service_of(latency=latency, **settings)
    for fault in faults:
        fault, options = fault if isinstance(fault, tuple) else (fault, {})
        service.inject(fault, **options)
    return Wire(service)


@pytest.mark.parametrize(
    ("fault", "story"),
    [
        ("lose_request", "POST lost, POST 200"),
        ("lose_reply", "POST lost, POST 200"),
        ("cut_reply", "POST 200, POST 200"),
        ("error_after_success", "POST 500, POST 200"),
        *[(status, f"POST {status}, POST 200") for status in (408, 429, 499, 500, 502, 503, 504)],
        ("decision_in_progress", "POST 409, POST 200"),
        (("decision_rate_limited", {"stored": False}), "POST 429, POST 200"),
    ],
)
@virtual
async def test_a_reply_that_names_no_record_resends_the_same_key(fault, story):
    wire = wire_with(fault)
    await wire.client().create(**KEYED)
    assert (wire.story, wire.keys, wire.service.evaluations) == (story, ["k", "k"], 1)


@virtual
async def test_a_running_decision_is_polled_with_growing_gaps():
    wire = wire_with("disconnect", latency=20)
    decision = await wire.client().create(**KEYED)
    assert wire.story.startswith("POST lost, POST 409, GET 200, GET 200")
    assert (decision.status, wire.keys, wire.service.evaluations) == ("completed", ["k", "k"], 1)
    gaps = [b.sent - a.sent for a, b in pairwise(wire.log[2:])]
    assert gaps[:8] == sorted(gaps[:8])


@virtual
async def test_a_run_cancelled_by_the_disconnect_moves_to_the_next_key():
    wire = wire_with("disconnect", cancel_on_disconnect=True)
    await wire.client().create(**KEYED)
    assert wire.story == "POST lost, POST 499, GET 200, GET 200, POST 200"
    assert wire.keys == ["k", "k", retry_key("k", 1)]


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (400, qd.InvalidRequestError),
        ("invalid_decision_input", qd.InvalidRequestError),
        (401, qd.AuthenticationError),
        (402, qd.QuotaExhaustedError),
        (403, qd.PermissionDeniedError),
        (404, qd.NotFoundError),
        ("idempotency_key_reused", qd.KeyReusedError),
        (413, qd.InvalidRequestError),
        ("decision_context_too_large", qd.ContextTooLargeError),
        ("decision_context_unavailable", qd.ContextUnavailableError),
    ],
)
@virtual
async def test_a_lasting_refusal_raises_at_once(fault, error):
    wire = wire_with(fault)
    with pytest.raises(error) as raised:
        await wire.client().create(**KEYED)
    assert (type(raised.value), raised.value.idempotency_key, len(wire.log)) == (error, "k", 1)


@pytest.mark.parametrize(
    "code",
    ["decision_context_too_large", "decision_context_unavailable", "decision_quota_exhausted"],
)
@virtual
async def test_a_failure_found_by_polling_raises_as_on_the_post(code):
    errors = []
    for wire in wire_with(code, latency=5), wire_with("disconnect", code, latency=5):
        with pytest.raises(qd.DecisionsError) as raised:
            await wire.client().create(**KEYED)
        errors.append((type(raised.value), raised.value.code, raised.value.status_code))
        assert raised.value.decision_id
        assert set(wire.keys) == {"k"}
    assert errors[0] == errors[1]


@pytest.mark.parametrize("allowed", [0, 1, 2])
@virtual
async def test_reevaluations_are_capped(allowed):
    wire = wire_with(("decision_upstream_error", {"times": math.inf}))
    with pytest.raises(qd.ServiceError) as raised:
        await wire.client(retry=RetryPolicy(max_reevaluations=allowed)).create(**KEYED)
    assert wire.keys == [retry_key("k", number) for number in range(allowed + 1)]
    assert raised.value.idempotency_key == "k"
    assert raised.value.decision_id == wire.posts[-1].json["error"]["decision_id"]
    assert raised.value.request_id == wire.posts[-1].reply.request_id


@virtual
async def test_a_stored_failure_that_is_not_named_never_changes_the_key():
    wire = wire_with(("decision_upstream_error", {"named": False}))
    with pytest.raises(qd.ServiceError):
        await wire.client().create(**KEYED)
    assert wire.keys == ["k"] * 6


@pytest.mark.parametrize("stored", [True, False])
@virtual
async def test_rate_limits_use_up_nothing_but_time(stored):
    wire = wire_with(("decision_rate_limited", {"times": 10, "stored": stored, "retry_after": 2}))
    await wire.client().create(**KEYED)
    posts = [entry for entry in wire.log if entry.method == "POST"]
    assert len(set(wire.keys)) == (11 if stored else 1)
    assert min(b.sent - a.received for a, b in pairwise(posts)) > 2


@pytest.mark.parametrize("code", ["decision_quota_exhausted", "decision_upstream_unavailable"])
@virtual
async def test_a_key_works_again_after_an_outage_without_waiting(code):
    wire = wire_with((code, {"times": math.inf, "retry_after": 3}))
    with pytest.raises(qd.DecisionsError) as raised:
        await wire.client().create(**KEYED)
    wire.service.clear_faults()
    await asyncio.sleep(3)
    began = now()
    await wire.client().create(**ASK, idempotency_key=raised.value.idempotency_key)
    assert now() - began < 1


@virtual
async def test_a_failure_of_unknown_age_is_fresh():
    wire = wire_with("decision_quota_exhausted")
    for _ in range(2):
        with pytest.raises(qd.QuotaExhaustedError):
            await wire.client().create(**KEYED)
    assert wire.keys == ["k", "k"]


@virtual
async def test_with_the_chain_off_even_an_old_failure_raises():
    wire = wire_with("decision_timeout")
    for _ in range(2):
        with pytest.raises(qd.ServiceError):
            await wire.client(retry=RetryPolicy(max_reevaluations=0)).create(**KEYED)
        await asyncio.sleep(60)
    assert wire.keys == ["k", "k"]


@pytest.mark.parametrize(
    ("fault", "story"),
    [
        (503, "POST 504, GET 503, GET 200, POST 200"),
        ("lose_reply", "POST 504, GET lost, GET 200, POST 200"),
        (403, "POST 504, GET 403, POST 504, GET 200, POST 200"),
        (404, "POST 504, GET 404, POST 504, GET 200, POST 200"),
    ],
)
@virtual
async def test_the_key_is_kept_until_its_record_has_been_read(fault, story):
    wire = wire_with("decision_timeout", (fault, {"on": "read"}))
    await wire.client().create(**ASK)
    assert wire.story == story
    assert len(set(wire.keys[:-1])) == 1


@virtual
async def test_a_retry_after_on_a_refused_read_delays_the_resend():
    wire = wire_with("decision_timeout", (403, {"on": "read", "retry_after": 9}))
    await wire.client().create(**KEYED)
    assert wire.log[2].sent - wire.log[1].received >= 9


@virtual
async def test_a_token_that_may_not_read_still_gets_its_decision():
    wire = wire_with("disconnect", (403, {"on": "read", "times": math.inf}), latency=40)
    assert (await wire.client().create(**KEYED)).status == "completed"
    assert wire.service.evaluations == 1


@virtual
async def test_a_token_refused_during_the_read_raises():
    wire = wire_with("decision_timeout", (401, {"on": "read"}))
    with pytest.raises(qd.AuthenticationError) as raised:
        await wire.client().create(**KEYED)
    assert raised.value.decision_id


@virtual
async def test_one_deadline_covers_everything_and_the_key_picks_it_up():
    wire = wire_with("disconnect", latency=50)
    with pytest.raises(TimeoutError, match="No result within 7 s") as raised:
        await wire.client().create(**ASK, timeout=7)
    assert now() == pytest.approx(7)
    decision = await wire.client().create(**ASK, idempotency_key=raised.value.idempotency_key)
    assert (decision.id, wire.service.evaluations) == (raised.value.decision_id, 1)


@virtual
async def test_an_attempt_has_a_limit_of_its_own():
    wire = wire_with(latency=70)
    await wire.client().create(**KEYED)
    assert wire.story.startswith("POST lost, POST 409")
    assert 60 < wire.log[1].sent < 61


@virtual
async def test_a_retry_after_past_the_deadline_raises_at_once():
    wire = wire_with((429, {"retry_after": 3e7}))
    with pytest.raises(qd.RateLimitError) as raised:
        await wire.client().create(**KEYED)
    assert (raised.value.retry_after, now() < 1) == (3e7, True)


@virtual
async def test_workers_refused_together_do_not_return_together():
    wire = wire_with((429, {"times": 64, "retry_after": 1}))
    client = wire.client()
    await asyncio.gather(*(client.create(**ASK) for _ in range(64)))
    returns = {entry.sent for entry in wire.log[64:]}
    assert len(returns) == 64
    assert min(returns) > 1


@virtual
async def test_the_bytes_are_fixed_before_the_first_attempt():
    wire, state = wire_with(503), {"n": 1}
    client = wire.client(on_attempt=lambda _: state.update(n=2))
    await client.create(questions=[DONE], state=state)
    assert wire.service.completed[0]["state"] == {"n": 1}


@pytest.mark.parametrize("after", [0.005, 0.1, 3], ids=["send", "wait", "poll"])
@virtual
async def test_cancellation_propagates_and_nothing_more_is_sent(after):
    wire = wire_with("disconnect", latency=30)
    call = asyncio.create_task(wire.client().create(**KEYED))
    await asyncio.sleep(after)
    call.cancel()
    sent = len(wire.log)
    await asyncio.sleep(100)
    assert (call.cancelled(), len(wire.log)) == (True, sent)


@virtual
async def test_wait_polls_one_record_and_retrieve_shows_it_as_it_is():
    wire = wire_with("disconnect", "decision_timeout", latency=9)
    client = wire.client()
    with pytest.raises(qd.DeadlineExceededError) as raised:
        await client.create(**KEYED, timeout=2)
    decision_id = raised.value.decision_id
    wire.service.inject(503, on="read")
    assert (await client.retrieve(decision_id)).status == "running"
    wire.service.inject(429, on="read", retry_after=2)
    with pytest.raises(qd.ServiceError, match="decision_timeout"):
        await client.wait(decision_id)
    assert (await client.retrieve(decision_id)).error.code == "decision_timeout"
    completed = await client.create(**ASK)
    assert await client.wait(completed.id) == completed
    for verb in client.wait, client.retrieve:
        with pytest.raises(qd.NotFoundError):
            await verb("dec_missing")


@virtual
async def test_the_hook_and_the_log_tell_each_step(caplog):
    wire, attempts = wire_with("disconnect", latency=0.4), []
    with caplog.at_level(logging.DEBUG, "qoder_decisions"):
        await wire.client(on_attempt=attempts.append).create(**KEYED)
    assert [(a.number, a.method, a.status_code, a.next) for a in attempts] == [
        (1, "POST", None, "resend"),
        (2, "POST", 409, "read"),
        (3, "GET", 200, "poll"),
        (4, "GET", 200, "return"),
    ]
    assert "POST /decisions: 409 decision_in_progress; read" in caplog.messages
    assert "refund" not in caplog.text + repr(attempts)


@virtual
async def test_a_broken_hook_does_not_cost_the_decision(caplog):
    decision = await wire_with().client(on_attempt=lambda _: 1 / 0).create(**ASK)
    assert decision.status == "completed"
    assert "on_attempt raised" in caplog.text


@pytest.mark.parametrize(
    "setting", [{"max_resends": -1}, {"max_reevaluations": True}, {"max_wait": math.nan}]
)
def test_a_policy_is_checked(setting):
    with pytest.raises(qd.ConfigurationError, match=next(iter(setting))):
        RetryPolicy(**setting)


async def test_eight_racers_across_a_stored_failure_share_one_decision(emulator, client):
    emulator.latency = 0.03
    emulator.inject("decision_upstream_error")
    decisions = await asyncio.gather(*(client.create(**KEYED) for _ in range(8)))
    assert len({decision.id for decision in decisions}) == 1
    assert (emulator.evaluations, len(emulator.completed)) == (2, 1)


@virtual
async def test_each_key_has_its_own_resends():
    wire = wire_with((502, {"times": 4}), "decision_timeout", (502, {"times": 4}))
    await wire.client().create(**KEYED)
    assert wire.keys == ["k"] * 5 + [retry_key("k", 1)] * 5


async def test_a_record_that_failed_on_its_input_is_not_evaluated_again(server):
    failed = record(status="failed", answers=[], error={"code": "invalid_decision_input"})
    server.replies = [record(status="running"), failed]
    async with server.client(timeout=5) as client:
        with pytest.raises(qd.InvalidRequestError):
            await client.create(**KEYED)
    assert [request.method for request in server.requests] == ["POST", "GET"]


@virtual
async def test_an_error_keeps_the_last_known_decision_id():
    wire = wire_with("decision_timeout", (404, {"on": "read"}), 401)
    with pytest.raises(qd.AuthenticationError) as raised:
        await wire.client().create(**KEYED)
    assert raised.value.decision_id == wire.log[0].json["error"]["decision_id"]


@virtual
async def test_polls_get_closer_near_the_deadline():
    wire = wire_with("disconnect", latency=59)
    assert (await wire.client().create(**KEYED, timeout=60)).status == "completed"
    assert wire.log[-1].sent - wire.log[-2].sent < 2


@pytest.mark.parametrize("fault", ["silence", "disconnect"])
@virtual
async def test_every_request_is_reported_once_even_if_the_deadline_cuts_it(fault):
    wire, attempts = wire_with(fault, latency=50), []
    with pytest.raises(qd.DeadlineExceededError):
        await wire.client(on_attempt=attempts.append).create(**ASK, timeout=3)
    assert [attempt.number for attempt in attempts] == list(range(1, len(wire.log) + 1))
    assert (attempts[0].next == "raise") == (fault == "silence")


@virtual
async def test_the_deadlines_error_names_the_last_failure():
    wire = wire_with((503, {"on": "read", "times": math.inf}))
    with pytest.raises(qd.DeadlineExceededError, match=r"last error was: .*status_code=503"):
        await wire.client().wait("dec_1", timeout=5)


@virtual
async def test_silence_is_resent_until_the_deadline():
    attempts = []

    async def silence(request, headers, seconds, deadline):
        attempts.append(headers["Idempotency-Key"])
        await asyncio.sleep(min(seconds, deadline - now()))

    wire = Wire(service_of())
    wire.send = silence
    client = wire.client(timeout=15, retry=qd.RetryPolicy(attempt_timeout=10))
    with pytest.raises(qd.DeadlineExceededError, match="The last error was"):
        await client.create(**ASK, idempotency_key="k")
    assert (attempts, now()) == (["k", "k"], pytest.approx(15))


@pytest.mark.parametrize("timeout", [math.nan, "5"])
@virtual
async def test_a_calls_timeout_must_be_a_number(timeout):
    with pytest.raises(qd.ConfigurationError, match="finite number"):
        await wire_with().client().create(**ASK, timeout=timeout)


async def test_a_running_record_that_may_not_be_read_is_sent_again(server):
    server.replies = [record(status="running"), replying(403), record()]
    async with server.client() as client:
        assert (await client.create(**ASK)).status == "completed"
    assert [request.method for request in server.requests] == ["POST", "GET", "POST"]


async def test_an_answer_to_a_question_of_a_new_type_fits(server):
    server.replies = [record(answers=[{"type": "rank", "name": "order", "value": "b"}])]
    question = {"type": "rank", "name": "order", "instructions": "?"}
    async with server.client() as client:
        decision = await client.create(questions=[question], state={"a": 1}, validate=False)
    assert decision.answers[0].type == "rank"


@virtual
async def test_a_paced_read_ends_at_its_deadline():
    wire = wire_with()
    reads = wire.client(timeout=0.5)._api.for_many_reads()
    calls = (reads.retrieve_session("sess_1") for _ in range(500))
    ended = await asyncio.gather(*calls, return_exceptions=True)
    assert {type(one) for one in ended} == {qd.Session, qd.DeadlineExceededError}
    assert len(wire.log) < 500
