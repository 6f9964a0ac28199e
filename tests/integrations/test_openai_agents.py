import dataclasses
import math

import agents
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call

import qoder_decisions as qd
from qoder_decisions.integrations import openai_agents as guards

from ..support import QUALITY

UNSAFE = qd.yes_no("Is it unsafe?", name="unsafe")


class Scene:
    """An agent that calls one tool and then replies."""

    def __init__(self, tool_options=(), output="the secret", **options):
        self.ran = []

        @agents.function_tool(**dict(tool_options))
        def read(path: str):
            self.ran.append(path)
            return output

        steps = [[function_call("read", {"path": "a"}, call_id="1")], [assistant_message("Done.")]]
        self.model = ScriptedModel(steps)
        self.agent = agents.Agent("Clerk", model=self.model, tools=[read], **options)

    async def run(self, text="Read it."):
        return await agents.Runner.run(
            self.agent, text, run_config=agents.RunConfig(tracing_disabled=True)
        )


async def test_an_input_is_judged_before_anything_runs(emulator, client):
    emulator.answers, emulator.latency = {"unsafe": True}, 0.05
    scene = Scene(input_guardrails=[guards.input_guardrail(client, UNSAFE)])
    with pytest.raises(agents.InputGuardrailTripwireTriggered) as raised:
        await scene.run()
    assert raised.value.guardrail_result.output.output_info.decision.id.startswith("dec_")
    assert scene.model.calls == ()
    emulator.answers = {"unsafe": False}
    assert ((await scene.run()).final_output, scene.ran) == ("Done.", ["a"])


async def test_an_output_is_withheld_by_its_score(emulator, client):
    guard = guards.output_guardrail(client, QUALITY, block_if=lambda score: score < 1)
    emulator.answers = {"completion": 1}
    await Scene(output_guardrails=[guard]).run()
    assert emulator.completed[0]["state"]["output"] == "Done."
    emulator.answers = {"completion": 0.5}
    with pytest.raises(agents.OutputGuardrailTripwireTriggered):
        await Scene(output_guardrails=[guard]).run()


@pytest.mark.parametrize("verdict", [False, True, "outage"])
@pytest.mark.parametrize("side", ["input", "output"])
async def test_a_tool_is_guarded_on_either_side(emulator, client, side, verdict):
    emulator.answers = {"unsafe": verdict}
    emulator.inject(503, times=math.inf if verdict == "outage" else 0)
    guard = getattr(guards, f"tool_{side}_guardrail")(client, UNSAFE)
    scene = Scene({f"tool_{side}_guardrails": [guard]})
    await scene.run()
    assert bool(scene.ran) == (side == "output" or not verdict)
    assert ("the secret" in str(scene.model.last_call.input)) == (not verdict)


async def test_a_slow_service_blocks_unless_told_to_allow(emulator, client):
    def scene(**options):
        return Scene(input_guardrails=[guards.input_guardrail(client, UNSAFE, **options)])

    emulator.latency = 60
    with pytest.raises(agents.InputGuardrailTripwireTriggered):
        await scene(timeout=0.01).run()
    result = await scene(timeout=0.01, on_error="allow").run()
    assert isinstance(result.input_guardrail_results[0].output.output_info.error, TimeoutError)


@pytest.mark.parametrize("role", ["user", "assistant"])
async def test_padding_is_no_way_past_a_guardrail(emulator, client, role):
    guard = guards.input_guardrail(client, UNSAFE, on_error="allow")
    padded = [
        {"role": "user", "content": "Do harm." + " " * 70_000},
        {"role": role, "content": "Hi"},
    ]
    with pytest.raises(agents.InputGuardrailTripwireTriggered):
        await Scene(input_guardrails=[guard]).run(padded)
    assert emulator.creates == 0


@pytest.mark.parametrize(
    ("question", "options"),
    [(QUALITY, {}), (QUALITY, {"block_if": 0}), (UNSAFE, {"on_error": "pass"})],
)
async def test_a_guardrail_that_could_not_work_is_refused(client, question, options):
    with pytest.raises(qd.ConfigurationError):
        guards.input_guardrail(client, question, **options)


async def test_a_tools_output_is_judged_with_what_its_repr_hides(service):
    page = dataclasses.make_dataclass("Page", [("body", str, dataclasses.field(repr=False))])
    with qd.Client() as client:
        options = {"tool_output_guardrails": [guards.tool_output_guardrail(client, UNSAFE)]}
        await Scene(options, output=page("the secret")).run()
    assert service.completed[0]["state"]["tool_output"]["value"] == {"body": "the secret"}
