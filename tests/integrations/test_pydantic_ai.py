import math
from enum import IntEnum
from typing import Annotated, Literal

import pytest
from pydantic import AnyUrl, BaseModel, Field, SecretStr
from pydantic_ai import Agent
from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError, UserError
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.test import TestModel as StandIn

from qoder_decisions.integrations.pydantic_ai import QoderDecisionModel

from ..support import DONE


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
