"""A create that is told of a record from an earlier try, as a resumed job's items are."""

import asyncio

import pytest

import qoder_decisions as qd
from qoder_decisions._calls.call import Call
from qoder_decisions._calls.link import Link
from qoder_decisions._calls.operation import Operation
from qoder_decisions._calls.plain_turns import PlainTurns
from qoder_decisions._wire.requests import PreparedQuestions, encode_subject

from ..support import ASK
from ..virtual import Wire, service_of, virtual


def operation_on(wire):
    settings = wire.client()._settings
    call = Call(settings, None)
    call.key = "k"
    questions = PreparedQuestions.of(ASK["questions"])
    body = questions.body(encode_subject(ASK["state"], None))
    turns = PlainTurns(settings.queues.of(settings.credential.identity))
    return Operation(call, turns, questions, body, Link())


@virtual
async def test_a_running_record_is_waited_for_and_not_sent_again():
    wire = Wire(service_of(latency=5))
    first = asyncio.create_task(wire.client().create(**ASK))
    await asyncio.sleep(1)
    [running] = [record async for record in wire.client().list()]
    decision = await operation_on(wire).run(running.id)
    assert (running.status, decision.id) == ("running", (await first).id)
    assert len(wire.posts) == 1


@virtual
async def test_a_record_that_had_failed_is_not_counted_again():
    wire = Wire(service_of(latency=1))
    wire.service.inject("decision_upstream_error")
    once = wire.client(retry=qd.RetryPolicy(max_reevaluations=0))
    with pytest.raises(qd.ServiceError) as failed:
        await once.create(**ASK, idempotency_key="k")
    operation = operation_on(wire)
    operation.counts_replays = True
    decision = await operation.run(failed.value.decision_id)
    assert (decision.status, operation.evaluations) == ("completed", 1)
    assert wire.service.evaluations == 2
