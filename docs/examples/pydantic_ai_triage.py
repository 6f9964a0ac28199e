"""A Pydantic AI agent whose structured output comes from one Decision."""

import asyncio
from typing import Literal

from pydantic import BaseModel, Field
from pydantic_ai import Agent

from qoder_decisions import AsyncClient
from qoder_decisions.integrations.pydantic_ai import QoderDecisionModel


class Triage(BaseModel):
    """Sort a support ticket."""

    team: Literal["billing", "technical"] = Field(description="Which team should take this?")
    urgent: bool = Field(description="Is the customer blocked?")


async def main() -> None:
    async with AsyncClient() as client:
        agent = Agent(QoderDecisionModel(client), output_type=Triage)
        result = await agent.run("A technical fault has blocked my exports.")
    print(result.output, result.response.provider_response_id)


if __name__ == "__main__":
    asyncio.run(main())
