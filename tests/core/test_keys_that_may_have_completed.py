"""What a create keeps in mind about a key that may have cost an evaluation."""

import asyncio

import pytest

import qoder_decisions as qd
from qoder_decisions import bulk
from qoder_decisions._calls.cost import EvaluationBudget
from qoder_decisions._calls.create import create
from qoder_decisions._calls.create_types import NOTHING_KNOWN, Cause, CreateRequest, PriorState
from qoder_decisions._calls.limiter import Limiter
from qoder_decisions._retry import retry_key
from qoder_decisions._wire.requests import PreparedQuestions, encode_payload

from ..support import ASK, DONE, TEAM, items
from ..virtual import Wire, service_of, virtual

KEYED = ASK | {"idempotency_key": "k"}


class NoPermits(Limiter):
    def take_now(self, queue):
        return None

    async def take(self, *_, **__):
        return None


async def try_key(client, key, *, budget=None, limiter=Limiter, prior=NOTHING_KNOWN):
    """One try, as a job makes it."""
    settings, questions = client._api.settings, PreparedQuestions.of(ASK["questions"])
    order = CreateRequest(questions, questions.body(encode_payload(ASK["state"], None)), key)
    return await create(
        settings,
        order,
        limiter=limiter(),
        budget=budget or EvaluationBudget(),
        prior=prior,
    )


@virtual
async def test_a_sent_key_keeps_its_place_under_the_cap_when_its_repeat_gets_no_permit():
    wire, budget = Wire(service_of()), EvaluationBudget(1)
    client = wire.client(retry=qd.RetryPolicy(max_resends=0))
    wire.service.inject("lose_reply")
    await try_key(client, "sent", budget=budget)
    assert (
        await try_key(client, "sent", budget=budget, limiter=NoPermits)
    ).cause is Cause.NOT_ALLOWED
    assert (await try_key(client, "other", budget=budget)).cause is Cause.NOT_ALLOWED
    assert (await try_key(client, "sent", budget=budget)).result.status == "completed"
    assert (wire.service.evaluations, budget.evaluations) == (1, 1)


@virtual
async def test_an_unsent_key_gives_up_its_place_under_the_cap_when_it_gets_no_permit():
    client, budget = Wire(service_of()).client(), EvaluationBudget(1)
    assert (
        await try_key(client, "unsent", budget=budget, limiter=NoPermits)
    ).cause is Cause.NOT_ALLOWED
    assert (await try_key(client, "other", budget=budget)).result.status == "completed"


@pytest.mark.parametrize("refusal", [401, 402, 403])
@pytest.mark.parametrize("was_lost", [False, True])
@virtual
async def test_a_refusal_leaves_a_possible_completion_as_it_is(refusal, was_lost):
    wire = Wire(service_of())
    wire.service.inject("lose_reply", times=was_lost)
    wire.service.inject(refusal)
    ending = await try_key(wire.client(), "k")
    assert (ending.result.status_code, ending.maybe_completed) == (refusal, was_lost)


@virtual
async def test_a_rate_limit_after_a_lost_reply_leads_to_no_new_key():
    wire = Wire(service_of())
    wire.service.inject("lose_reply")
    wire.service.inject("decision_rate_limited", stored=False)
    ending = await try_key(wire.client(), "k", prior=PriorState(may_change_key=True))
    assert ending.cause is not Cause.NEEDS_NEW_KEY
    assert (wire.story, wire.service.evaluations) == ("POST lost, POST 429, POST 200", 1)


@virtual
async def test_an_earlier_record_whose_answers_do_not_fit_may_have_completed():
    wire = Wire(service_of())
    unfit = await wire.client().create(**ASK | {"questions": [TEAM]})
    earlier = PriorState(record=unfit.id, maybe_completed=True)
    ending = await try_key(wire.client(), "k", prior=earlier)
    assert isinstance(ending.result, qd.UnexpectedReplyError)
    assert (ending.maybe_completed, ending.sent_at) == (True, None)


@pytest.mark.parametrize("own_failures", [1, 2])
@virtual
async def test_a_failure_that_another_caller_has_just_paid_for_uses_up_no_reevaluation(
    own_failures,
):
    service = service_of(latency=0.1)
    service.inject("decision_upstream_error", times=own_failures + 1)
    slow, quick = Wire(service, delay=lambda: 1), Wire(service)
    client = slow.client(retry=qd.RetryPolicy(max_reevaluations=own_failures))
    overtaken = asyncio.create_task(client.create(**KEYED))
    while service.evaluations < own_failures:  # noqa: ASYNC110 - there is no event to wait for
        await asyncio.sleep(0.1)
    decision = await quick.client(retry=qd.RetryPolicy(initial_wait=0.01)).create(**KEYED)
    assert (await overtaken).id == decision.id
    assert slow.keys == [retry_key("k", number) for number in range(own_failures + 2)]
    assert service.evaluations == own_failures + 2


@virtual
async def test_a_limited_read_of_a_stored_429_holds_back_other_items_too(tmp_path):
    wire = Wire(service_of())
    wire.service.inject("decision_rate_limited", retry_after=2)
    wire.service.inject(429, on="read", retry_after=10)
    client = wire.client()

    async def run_after(seconds):
        await asyncio.sleep(seconds)
        await bulk.run_job(client, items(1), questions=[DONE], job=tmp_path / f"{seconds}.job")

    await asyncio.gather(run_after(0), run_after(5))
    assert wire.story.startswith("POST 429, GET 429")
    assert wire.log[2].sent >= wire.log[1].received + 10
    assert len(wire.service.completed) == 2


@virtual
async def test_a_stored_429_is_not_read_without_a_turn():
    class OneTurn(NoPermits):
        def take_now(self, queue):
            return None if wire.log else Limiter.take_now(self, queue)

    wire = Wire(service_of())
    wire.service.inject("decision_rate_limited", retry_after=2)
    ending = await try_key(wire.client(), "k", limiter=OneTurn)
    assert isinstance(ending.result, qd.RateLimitError)
    assert (wire.story, (ending.cause is Cause.NOT_ALLOWED), ending.key_number) == (
        "POST 429",
        True,
        0,
    )


@virtual
async def test_polls_wait_out_the_retry_after_of_a_service_that_refuses_every_item(tmp_path):
    wire = Wire(service_of(latency=60))
    wire.service.inject("disconnect")
    client = wire.client()

    async def run_limited():
        await asyncio.sleep(5)
        wire.service.inject(429, retry_after=10, times=3)  # One alone may be noise.
        await bulk.run_job(client, items(1), questions=[DONE], job=tmp_path / "limited.job")

    polling = bulk.run_job(client, items(1), questions=[DONE], job=tmp_path / "polling.job")
    await asyncio.gather(polling, run_limited())
    *_, limited = [post for post in wire.posts if post.reply and post.reply.status == 429]
    reads = [entry.sent - limited.received for entry in wire.log if entry.method == "GET"]
    assert min(seconds for seconds in reads if seconds > 0) >= 10


@virtual
async def test_a_key_that_found_no_free_connection_is_named_in_the_error():
    class Full(Wire):
        async def send(self, *_):
            return qd.DeadlineExceededError("No connection became free")

    with pytest.raises(qd.DeadlineExceededError, match="No connection became free") as raised:
        await Full(service_of()).client().create(**KEYED)
    assert raised.value.idempotency_key == "k"
