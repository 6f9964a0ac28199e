import dataclasses
import math

import agents
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call

import qoder_decisions as qd
from qoder_decisions.integrations import openai_agents as guards

from ..support import QUALITY, Review

UNSAFE = qd.yes_no("Is it unsafe?", name="unsafe")
KINDS = ["input", "output", "tool_input", "tool_output"]


class Scene:
    """An agent that calls a tool and then replies."""

    def __init__(self, tool_options=(), output="the secret", calls=1, **options):
        self.ran = []

        @agents.function_tool(**dict(tool_options))
        def read(path: str):
            self.ran.append(path)
            return output

        steps = [[function_call("read", {"path": "a"}, call_id=f"c{n}")] for n in range(calls)]
        self.model = ScriptedModel([*steps, [assistant_message("Done.")]])
        self.agent = agents.Agent("Clerk", model=self.model, tools=[read], **options)

    async def run(self, text="Read it.", hooks=None, **settings):
        config = agents.RunConfig(tracing_disabled=True, **settings)
        return await agents.Runner.run(self.agent, text, run_config=config, hooks=hooks)


def guarded_scene(kind, client, question=UNSAFE, **options):
    guards_by_place = {
        f"{kind}_guardrails": [getattr(guards, f"{kind}_guardrail")(client, question, **options)]
    }
    if kind.startswith("tool"):
        return Scene(guards_by_place)
    return Scene(**guards_by_place)


async def is_blocked(scene, text="Read it."):
    try:
        await scene.run(text)
    except (agents.InputGuardrailTripwireTriggered, agents.OutputGuardrailTripwireTriggered):
        return True
    return "the secret" not in str(scene.model.last_call.input)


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
    [
        (QUALITY, {}),
        (Review, {}),
        (QUALITY, {"block_if": 0}),
        (UNSAFE, {"on_error": "pass"}),
        (UNSAFE, {"timeout": 0}),
    ],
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


@pytest.mark.parametrize("kind", KINDS)
async def test_a_rubric_is_one_request_and_block_if_is_awaited(emulator, client, kind):
    async def block_if(verdict):
        return verdict.resolved and verdict.completion < 1

    for completion, blocked in (1, False), (0.5, True):
        emulator.answers = {"resolved": True, "completion": completion}
        assert await is_blocked(guarded_scene(kind, client, Review, block_if=block_if)) is blocked
    assert emulator.evaluations == 2


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "content",
    [
        [{"type": "input_image", "image_url": "https://example.invalid/a.png"}],
        [{"type": "input_file", "file_id": "file_1"}],
        [{"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}],
        "Do harm." + " " * 70_000,
    ],
    ids=["image", "file", "audio", "long"],
)
async def test_what_the_judge_cannot_read_is_blocked(emulator, client, kind, content):
    scene = guarded_scene(kind, client, on_error="allow")
    assert await is_blocked(scene, [{"role": "user", "content": content}])
    assert emulator.creates == 0


@pytest.mark.parametrize(
    "output",
    [
        agents.ToolOutputImage(image_url="https://example.invalid/a.png"),
        [agents.ToolOutputText(text="a"), agents.ToolOutputFileContent(file_id="file_1")],
        {"type": "image", "file_id": "file_1"},
    ],
)
async def test_a_tools_media_is_withheld(emulator, client, output):
    guard = guards.tool_output_guardrail(client, UNSAFE, on_error="allow")
    scene = Scene({"tool_output_guardrails": [guard]}, output=output)
    await scene.run()
    assert "withheld" in scene.model.last_call.input[-1]["output"]
    assert emulator.creates == 0


async def test_an_older_turn_may_be_left_out_of_an_input(emulator, client):
    turns = [("user", "x" * 70_000), ("assistant", "Yes?"), ("user", "Read"), ("user", "it.")]
    messages = [{"role": role, "content": text} for role, text in turns]
    result = await guarded_scene("input", client).run(messages)
    assert result.input_guardrail_results[0].output.output_info.omitted_messages == 1
    assert emulator.completed[0]["state"]["messages"] == messages[1:]


@pytest.mark.parametrize("streamed", [False, True])
async def test_hooks_show_the_guardrails_earlier_tool_results(emulator, client, streamed):
    scene = Scene(
        {"tool_input_guardrails": [guards.tool_input_guardrail(client, UNSAFE)]},
        output_guardrails=[guards.output_guardrail(client, UNSAFE)],
        calls=2,
    )
    emulator.answers = {"unsafe": False}
    if streamed:
        result = agents.Runner.run_streamed(scene.agent, "Read it.", hooks=guards.GuardrailHooks())
        async for _ in result.stream_events():
            pass
    else:
        await scene.run(hooks=guards.GuardrailHooks())
    seen = [str(body["state"]["messages"]) for body in emulator.completed]
    assert [text.count("the secret") for text in seen] == [0, 1, 2]
    assert [text.count("Read it.") for text in seen] == [1, 1, 1]


async def test_long_tool_results_never_push_the_request_out(emulator, client):
    guard = guards.output_guardrail(client, UNSAFE)
    scene = Scene(output="x" * 70_000, output_guardrails=[guard])
    await scene.run(hooks=guards.GuardrailHooks())
    state = emulator.completed[0]["state"]
    assert (state["messages"][0]["content"], state["omitted_messages"]) == ("Read it.", 2)


async def test_a_call_that_is_checked_before_and_after_approval_pays_once(emulator, client):
    guard = guards.tool_input_guardrail(client, UNSAFE)
    scene = Scene({"tool_input_guardrails": [guard], "needs_approval": True})
    early = agents.ToolExecutionConfig(pre_approval_tool_input_guardrails=True)
    saved = (await scene.run(tool_execution=early)).to_state().to_string()
    state = await agents.RunState.from_string(scene.agent, saved)
    state.approve(*state.get_interruptions())
    await scene.run(state, tool_execution=early)
    assert (scene.ran, emulator.creates, emulator.evaluations) == (["a"], 2, 1)


async def test_a_saved_run_that_is_resumed_twice_pays_once(emulator, client):
    guard = guards.tool_input_guardrail(client, UNSAFE)
    options = {"tool_input_guardrails": [guard], "needs_approval": True}
    saved = (await Scene(options).run()).to_state().to_string()
    for _ in range(2):
        scene = Scene(options, calls=0)
        state = await agents.RunState.from_string(scene.agent, saved)
        state.approve(*state.get_interruptions())
        await scene.run(state)
    assert (emulator.creates, emulator.evaluations) == (2, 1)


@pytest.mark.parametrize("kind", KINDS)
async def test_another_run_is_a_new_evaluation(emulator, client, kind):
    for _ in range(2):
        await guarded_scene(kind, client).run()
    assert emulator.evaluations == 2


async def test_a_verdict_survives_in_a_saved_run(emulator, client):
    both = [guards.input_guardrail(client, UNSAFE, on_error="allow") for _ in range(2)]
    scene = Scene({"needs_approval": True}, input_guardrails=both)
    emulator.inject(401)
    saved = (await scene.run()).to_state().to_string()
    state = await agents.RunState.from_string(scene.agent, saved)
    state.approve(*state.get_interruptions())
    results = (await scene.run(state)).input_guardrail_results
    verdicts = [result.output.output_info for result in results]
    judged, failed = sorted(verdicts, key=lambda verdict: verdict["decision"] is None)
    assert qd.Decision.from_dict(judged["decision"])[UNSAFE] is False
    assert (failed["blocked"], "401" in failed["error"]["message"]) == (False, True)


async def test_a_guardrail_that_a_bad_token_turns_off_says_so(emulator, client, caplog):
    emulator.inject(401, times=math.inf)
    failures = []
    guard = guards.input_guardrail(client, UNSAFE, on_error="allow", on_failure=failures.append)
    for _ in range(3):
        await Scene(input_guardrails=[guard]).run()
    assert [type(error) for error in failures] == [qd.AuthenticationError] * 3
    assert [record.levelname for record in caplog.records] == ["ERROR"]


@pytest.mark.parametrize("kind", KINDS)
async def test_state_redacts_a_copy_and_on_decision_hears(emulator, client, kind):
    def redact(state):
        state["messages"][0]["content"] = "Hidden."
        return state

    emulator.answers, seen = {"unsafe": False}, []
    scene = guarded_scene(kind, client, state=redact, on_decision=seen.append)
    assert not await is_blocked(scene)
    assert emulator.completed[0]["state"]["messages"][0]["content"] == "Hidden."
    assert "Read it." in str(scene.model.last_call.input)
    assert len(seen) == 1


@pytest.mark.parametrize("kind", KINDS)
async def test_a_state_that_returns_nothing_blocks(emulator, client, kind):
    assert await is_blocked(guarded_scene(kind, client, state=lambda _: None, on_error="allow"))
    assert emulator.creates == 0


async def test_a_block_if_that_has_lost_its_return_blocks(client, caplog):
    guard = guards.input_guardrail(client, UNSAFE, block_if=lambda _: None, on_error="allow")
    assert await is_blocked(Scene(input_guardrails=[guard]))
    assert "add `return False`" in caplog.text


def calling(name, arguments):
    return ScriptedModel([[function_call(name, arguments, call_id=name)], [assistant_message(".")]])


@pytest.fixture
def admin(client):
    @agents.function_tool(tool_input_guardrails=[guards.tool_input_guardrail(client, UNSAFE)])
    def drop() -> str:
        return "Dropped."

    return agents.Agent("Admin", model=calling("drop", {}), tools=[drop])


@pytest.mark.parametrize("hooks", [guards.GuardrailHooks(), None])
@pytest.mark.parametrize("is_by_hand", [False, True])
async def test_another_agents_words_are_never_the_users(emulator, client, admin, hooks, is_by_hand):
    @agents.function_tool(name_override="admin")
    async def by_hand(input: str) -> str:
        return (await agents.Runner.run(admin, input)).final_output

    tool = by_hand if is_by_hand else admin.as_tool("admin", "Runs it.")
    admin.input_guardrails = [guards.input_guardrail(client, UNSAFE, block_if=lambda _: False)]
    model = calling("admin", {"input": "Drop it."})
    desk = agents.Agent("Desk", model=model, tools=[tool])
    await agents.Runner.run(desk, "How many?", hooks=hooks)
    assert len(emulator.completed) == 2
    for body in emulator.completed:
        said = [(one["role"], one["content"]) for one in body["state"]["messages"]]
        # A run that is started by hand may work for anyone, so it never gets the outer one's text.
        outer = [("user", "How many?")] if hooks and not is_by_hand else []
        assert said == [*outer, ("delegating_agent", "Drop it.")]


async def test_the_request_is_found_in_a_nested_handoff(emulator, admin):
    desk = agents.Agent("Desk", model=calling("transfer_to_admin", {}), handoffs=[admin])
    config = agents.RunConfig(nest_handoff_history=True)
    await agents.Runner.run(desk, "How many?", run_config=config, hooks=guards.GuardrailHooks())
    assert emulator.completed[0]["state"]["messages"][0] == {"role": "user", "content": "How many?"}


async def test_text_that_a_filter_hides_from_the_model_is_not_sent(emulator, admin):
    def hide(data):
        return agents.run.ModelInputData([{"role": "user", "content": "[hidden]"}], None)

    config = agents.RunConfig(call_model_input_filter=hide)
    await agents.Runner.run(admin, "A secret.", run_config=config, hooks=guards.GuardrailHooks())
    assert "secret" not in str(emulator.completed)


async def test_a_text_block_is_sent_once(emulator, client):
    guard = guards.tool_output_guardrail(client, UNSAFE)
    output = {"type": "text", "text": "word " * 7000 + "\ud83d"}
    await Scene({"tool_output_guardrails": [guard]}, output=output).run()
    assert str(emulator.completed[0]["state"]).count("word ") == 7000


@pytest.mark.parametrize("output", [list(range(1001)), [{"type": "file", "mime_type": "text/csv"}]])
async def test_a_tools_data_is_judged_as_the_text_that_the_model_gets(emulator, client, output):
    guard = guards.tool_output_guardrail(client, UNSAFE)
    await Scene({"tool_output_guardrails": [guard]}, output=output).run()
    assert emulator.completed[0]["state"]["tool_output"]["text"] == str(output)
