"""A create that is told of a record from an earlier try, as a resumed job's items are."""

import asyncio

import pytest

import qoder_decisions as qd
from qoder_decisions._calls.cost import EvaluationBudget
from qoder_decisions._calls.create import create
from qoder_decisions._calls.create_types import CreateRequest, PriorState
from qoder_decisions._calls.limiter import Limiter
from qoder_decisions._wire.requests import PreparedQuestions, encode_payload

from ..support import ASK
from ..virtual import Wire, service_of, virtual


async def create_after(wire, record):
    settings = wire.client()._api.settings
    questions = PreparedQuestions.of(ASK["questions"])
    order = CreateRequest(questions, questions.body(encode_payload(ASK["state"], None)), "k")
    earlier = PriorState(record=record, maybe_completed=True)
    return await create(
        settings, order, limiter=Limiter(), budget=EvaluationBudget(), prior=earlier
    )


@virtual
async def test_a_running_record_is_waited_for_and_not_sent_again():
    wire = Wire(service_of(latency=5))
    first = asyncio.create_task(wire.client().create(**ASK))
    await asyncio.sleep(1)
    [running] = [record async for record in wire.client().list()]
    decision = (await create_after(wire, running.id)).result
    assert (running.status, decision.id) == ("running", (await first).id)
    assert len(wire.posts) == 1


@virtual
async def test_a_record_that_had_failed_is_not_counted_again():
    wire = Wire(service_of(latency=1))
    wire.service.inject("decision_upstream_error")
    once = wire.client(retry=qd.RetryPolicy(max_reevaluations=0))
    with pytest.raises(qd.ServiceError) as failed:
        await once.create(**ASK, idempotency_key="k")
    ending = await create_after(wire, failed.value.decision_id)
    assert ending.result.status == "completed"
    assert ending.evaluations == 1
    assert wire.service.evaluations == 2
