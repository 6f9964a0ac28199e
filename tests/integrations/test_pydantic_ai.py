import math
from enum import IntEnum
from typing import Annotated, Literal

import httpx
import pytest
from pydantic import AnyUrl, BaseModel, Field, SecretStr
from pydantic_ai import Agent, exceptions
from pydantic_ai.capabilities import RetryOnModelErrors
from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError, UserError
from pydantic_ai.models.decision import DecisionRequest, NoulQuestion
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.test import TestModel as StandIn

import qoder_decisions as qd
from qoder_decisions.integrations.pydantic_ai import QoderDecisionModel

from ..support import DONE, Review


class Triage(BaseModel):
    """Sort a support ticket."""

    team: Literal["billing", "technical"] = Field(description="Which team?")
    urgent: bool = Field(description="Is the customer blocked?")


class Effort(IntEnum):
    """How much work is it?"""

    SMALL = 1
    LARGE = 5


@pytest.mark.parametrize(("team", "urgent"), [("billing", True), ("technical", False)])
async def test_the_answers_become_the_agents_output(emulator, client, team, urgent):
    emulator.answers = {"team": team, "urgent": urgent}
    result = await Agent(QoderDecisionModel(client), output_type=Triage).run("\x1b[1mHelp")
    assert result.output == Triage(team=team, urgent=urgent)
    assert emulator.completed[0]["state"] == {"text": "Help"}
    assert (await client.retrieve(result.response.provider_response_id))["team"] == team
    assert result.response.model_name == "qoder-emulator"
    assert "confidence" not in str(result.response.provider_details)


async def test_a_bare_output_type_and_a_history(emulator, client):
    def last_option(question, _):
        return next(iter((question.get("choices") or question["levels"])[-1].values()))

    emulator.answers = last_option
    agent = Agent(QoderDecisionModel(client), output_type=Effort, instructions="Size the task.")
    first = await agent.run("Rewrite it all.")
    second = await agent.run("And the docs.", message_history=first.all_messages())
    assert (first.output, second.output) == (Effort.LARGE, Effort.LARGE)
    assert "Rewrite it all." in str(emulator.completed[1]["state"]["messages"])


async def test_a_failure_is_the_frameworks_error_so_a_fallback_works(emulator, client):
    emulator.inject(503, times=math.inf)
    model = QoderDecisionModel(client)
    with pytest.raises(ModelHTTPError) as raised:
        await Agent(model, output_type=Triage).run("Help")
    assert raised.value.status_code == 503
    emulator.clear_faults()
    emulator.latency = 60
    with pytest.raises(ModelAPIError, match="No result within"):
        await Agent(model, output_type=Triage).run("Help", model_settings={"timeout": 0.01})
    agent = Agent(FallbackModel(model, StandIn()), output_type=Triage)
    result = await agent.run("Help", model_settings={"timeout": 0.01})
    assert result.response.model_name == "test"


async def test_whatever_needs_a_probability_is_refused(emulator, client):
    class Risk(BaseModel):
        risk: Annotated[float, Field(ge=0, le=1, description="Is it risky?")]

    threshold = {"decision_boolean_threshold": 0.9}
    with pytest.raises(UserError, match="no probabilities"):
        QoderDecisionModel(client, settings=threshold)
    with pytest.raises(UserError, match="no probabilities"):
        await Agent(QoderDecisionModel(client), output_type=Triage).run(
            "a", model_settings=threshold
        )
    with pytest.raises(UserError, match="probability"):
        await Agent(QoderDecisionModel(client), output_type=Risk).run("a")
    assert emulator.creates == 0


async def test_pydantic_values_are_state(emulator, client):
    class Ticket(BaseModel):
        link: AnyUrl
        password: SecretStr

    ticket = Ticket(link="https://example.invalid/a", password="hunter2")
    await client.create(questions=[DONE], state=ticket)
    assert emulator.completed[0]["state"] == {"link": str(ticket.link), "password": "*" * 10}


async def test_a_streamed_run_has_the_decisions_id_too(service):
    with service.blocking_client() as client:
        async with Agent(QoderDecisionModel(client), output_type=Triage).run_stream("a") as result:
            await result.get_output()
    assert result.response.provider_response_id.startswith("dec_")


@pytest.mark.parametrize(
    ("fault", "category"),
    [
        (400, exceptions.ModelRequestRejectedError),
        (401, exceptions.ModelAuthenticationError),
        (403, exceptions.ModelAuthenticationError),
        (404, exceptions.ModelNotFoundError),
        (408, exceptions.ModelTimeoutError),
        (429, exceptions.ModelRateLimitError),
        (500, exceptions.ModelServerError),
        (503, exceptions.ModelUnavailableError),
        ("decision_quota_exhausted", exceptions.ModelQuotaExceededError),
        ("decision_context_too_large", exceptions.ModelContextWindowExceededError),
    ],
)
async def test_a_refusal_has_its_category_and_its_status(service, impatient, fault, category):
    service.inject(fault, times=math.inf, retry_after=600)
    with pytest.raises(category) as raised:
        await Agent(QoderDecisionModel(impatient), output_type=Triage).run("Help")
    assert isinstance(raised.value, ModelHTTPError)
    assert raised.value.status_code == raised.value.__cause__.status_code


@pytest.mark.parametrize(
    ("error", "category"),
    [
        (qd.RateLimitError("Not sent.", retry_after=3), exceptions.ModelRateLimitError),
        (qd.DeadlineExceededError("Late."), exceptions.ModelTimeoutError),
        (qd.TransportError("Lost."), exceptions.ModelConnectionError),
        (qd.TransportError("Cut.", status_code=200), exceptions.ModelServerError),
        (qd.ContextTooLargeError("Long."), exceptions.ModelContextWindowExceededError),
        (qd.UnexpectedReplyError("Odd."), ModelAPIError),
        (qd.UnexpectedReplyError("Moved.", status_code=301), ModelHTTPError),
        (qd.ConfigurationError("Closed."), ModelAPIError),
    ],
)
async def test_any_other_failure_has_its_category(client, monkeypatch, error, category):
    async def create(*_, **__):
        raise error

    monkeypatch.setattr(qd.AsyncClient, "create", create)
    with pytest.raises(category) as raised:
        await Agent(QoderDecisionModel(client), output_type=Triage).run("Help")
    assert isinstance(raised.value, ModelHTTPError) == (error.status_code is not None)
    assert raised.value.retry_after == error.retry_after


async def test_a_retry_pays_once_and_another_run_pays_again(service, impatient):
    retry = RetryOnModelErrors(initial_delay=0)
    agent = Agent(QoderDecisionModel(impatient), output_type=Triage, capabilities=[retry])
    for runs in 1, 2:
        service.inject("error_after_success")
        await agent.run("Help")
        assert (service.creates, service.evaluations) == (2 * runs, runs)


async def test_a_retry_after_a_timeout_pays_once(emulator, client):
    emulator.latency = 0.3
    retry = RetryOnModelErrors(initial_delay=0, max_attempts=90)
    agent = Agent(QoderDecisionModel(client), output_type=Triage, capabilities=[retry])
    result = await agent.run("Help", model_settings={"timeout": httpx.Timeout(0.1)})
    assert result.response.failed_attempts
    assert emulator.evaluations == 1


async def test_each_call_outside_an_agent_is_a_new_evaluation(emulator, client):
    request = DecisionRequest(state="a", questions={"done": NoulQuestion(instructions="Done?")})
    for _ in range(2):
        await QoderDecisionModel(client).decide(request, {})
    assert emulator.evaluations == 2


async def test_a_rubric_as_the_output_is_refused(emulator, client):
    with pytest.raises(UserError, match="Rubric's own questions"):
        await Agent(QoderDecisionModel(client), output_type=Review).run("Hello.")
    assert emulator.creates == 0
