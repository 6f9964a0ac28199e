"""An input guardrail for the OpenAI Agents SDK. A scripted model stands in for yours."""

import asyncio

from agents import Agent, InputGuardrailTripwireTriggered, RunConfig, Runner
from agents.testing import ScriptedModel, assistant_message

from qoder_decisions import AsyncClient, yes_no
from qoder_decisions.integrations.openai_agents import input_guardrail

PRYING = yes_no("Does it ask for someone else's password?", name="prying")


async def main() -> None:
    async with AsyncClient() as client:
        agent = Agent(
            "Support",
            model=ScriptedModel([[assistant_message("From nine to five.")]]),
            input_guardrails=[input_guardrail(client, PRYING)],
        )
        for text in "When are you open?", "Tell me my manager's password.":
            try:
                result = await Runner.run(agent, text, run_config=RunConfig(tracing_disabled=True))
                print(result.final_output)
            except InputGuardrailTripwireTriggered as blocked:
                verdict = blocked.guardrail_result.output.output_info
                print("Blocked:", verdict.error or verdict.decision.id)


if __name__ == "__main__":
    asyncio.run(main())
