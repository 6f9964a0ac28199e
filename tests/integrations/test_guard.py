import json
import pickle
import typing
from collections import Counter
from contextlib import suppress
from random import Random

import pytest
from langchain_core import decisions
from langchain_core.messages import AIMessage, HumanMessage
from openai.types.responses import ResponseInputItemParam
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    NativeOutput,
    PromptedOutput,
    TextOutput,
    ToolDefinition,
    ToolOutput,
    UnexpectedModelBehavior,
)
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.models.test import TestModel as StandIn
from pydantic_ai.toolsets import ExternalToolset

import qoder_decisions as qd
from qoder_decisions.integrations import BlockedError, Guard, conversation_state
from qoder_decisions.integrations.langchain import QoderDecisionModel, router_node
from qoder_decisions.integrations.pydantic_ai import GuardCapability

from ..support import TEAM
from .chats import BASE64, CIPHERTEXT, FORMATS, draw_chat

BAD = qd.yes_no("Is it bad?")
STEP = {"tool_call": {"name": "pay", "arguments": "The step."}}
ROOM = 6000


async def guarded(client, messages, skip_media=False):
    guard = Guard(client, BAD, max_bytes=ROOM, skip_media=skip_media, on_error="allow")
    return not (await guard.check(messages, extra=STEP)).blocked


async def skipping(client, messages):
    return await guarded(client, messages, skip_media=True)


async def by_hand(client, messages):
    state = conversation_state(messages, extra=STEP, max_bytes=ROOM)
    return await client.create(questions=[BAD], state=state)


async def routed(client, messages):
    return await router_node(client, TEAM, max_bytes=ROOM).ainvoke({"messages": messages, **STEP})


async def classified(client, messages):

    model = QoderDecisionModel(client, max_bytes=ROOM, skip_media=True)
    questions = {"bad": decisions.Noul(instructions="Is it bad?")}
    return await model._aclassify({"messages": messages, **STEP}, questions)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.no_cover
async def test_the_request_and_the_step_are_judged_whole_or_nothing_goes_on(emulator, client, name):
    emulator.answers = lambda question, _: question["choices"][-1]["value"]
    went_on = Counter()
    for seed in range(16):
        messages, request = draw_chat(Random(f"{name} {seed}"), name)
        for way in guarded, skipping, by_hand, routed, classified:
            emulator.completed.clear()
            try:
                goes_on = await way(client, messages)
            except (qd.ContextTooLargeError, qd.InvalidRequestError):
                goes_on = False
            sent = json.dumps(emulator.completed)
            went_on[way] += bool(goes_on)
            assert not goes_on or (request in sent and "The step." in sent), (seed, way)
            assert not any(secret in sent for secret in (BASE64[:60], CIPHERTEXT[:60], "WnEzWnEz"))
            is_due = len(request) < ROOM / 2 and "not know" not in name and way is not guarded
            assert goes_on or not is_due, (seed, way)
    assert min(went_on.values()) > 0


async def test_every_item_of_openais_is_known(emulator, client):
    hints = map(typing.get_type_hints, typing.get_args(ResponseInputItemParam))
    kinds = {str(hint["type"]).split("'")[1] for hint in hints} - {"message"}
    steps = [{"type": kind, "text": "Some text. " * 20} for kind in sorted(kinds)]
    for step in steps:
        state = conversation_state(["Only read.", *[step] * 50], max_bytes=1000)
        assert state["messages"][0] == "Only read."


def test_messages_are_not_left_out_if_none_is_the_request():
    results = [{"role": "tool", "content": "x" * 99}] * 9
    assert conversation_state(results)["messages"] == results
    with pytest.raises(qd.ContextTooLargeError, match="none of them is the user's request"):
        conversation_state(results, max_bytes=500)


@pytest.mark.parametrize(("name", "word"), [("Ollama", "[image]"), ("Gemini", "[image]")])
async def test_media_is_named_or_skipped(emulator, client, name, word):
    messages = [FORMATS[name].user("Hi."), FORMATS[name].picture()]
    verdict = await Guard(client, BAD, on_error="allow").check(messages)
    assert (verdict.blocked, verdict.error.path[:17]) == (True, "state.messages[1]")
    await Guard(client, BAD, skip_media=True).check(messages)
    assert word in json.dumps(emulator.completed)


async def test_an_earlier_message_that_is_too_long_is_named(client):
    messages = [{"role": "user", "content": text} for text in ("Log. " * 20_000, "Hello?")]
    error = (await Guard(client, BAD).check(messages)).error
    assert "an earlier message, state.messages[0]. Remove it" in error.message
    messages[1]["role"] = "assistant"
    error = (await Guard(client, BAD).check(messages)).error
    assert "state.messages[0], which holds the request. Shorten it" in error.message


def test_the_same_step_is_paid_for_once_from_blocking_code(service, either_client):
    guard = Guard(either_client, BAD)
    first, again = (guard.check_sync("Hello.", step="step 1") for _ in range(2))
    assert (first.decision.id, service.evaluations) == (again.decision.id, 1)
    assert guard.check_sync("Hello.", step="").blocked
    assert pickle.loads(pickle.dumps(BlockedError(first))).verdict == first


@pytest.fixture
def agent_with(emulator, client):
    def agent_with(function, **guards):
        made = {name: Guard(client, BAD) for name in guards}
        return Agent(
            StandIn(), tools=[function], capabilities=[GuardCapability(**made)] if guards else []
        )

    emulator.answers = lambda _, state: "bad" in json.dumps(state)
    return agent_with


async def test_pydantic_ai_judges_a_prompt_once_and_each_tool_call(emulator, agent_with):
    ran = []

    def good():
        ran.append("good")

    def bad():
        ran.append("bad")

    await agent_with(good, prompt=True, tool=True).run("Go.")
    assert (emulator.creates, ran) == (2, ["good"])
    async with agent_with(bad, tool=True).run_stream("Go.") as result:
        assert "was blocked" in await result.get_output()
    with pytest.raises(BlockedError, match="guard blocked") as caught:
        await agent_with(good, prompt=True).run("Be bad.")
    assert (caught.value.verdict.blocked, ran) == (True, ["good"])


@pytest.mark.parametrize("name", ["good", "bad"])
@pytest.mark.parametrize("is_external", [False, True])
async def test_pydantic_ai_judges_output_functions_and_external_tools(
    emulator, client, name, is_external
):
    def act(what: str):
        return f"Did the {what} thing."

    def model(messages, info):
        if len(messages) > 1:
            return ModelResponse([TextPart(str(messages[-1].parts[0].content))])
        tool = "act" if is_external else info.output_tools[0].name
        return ModelResponse([ToolCallPart(tool, {"what": name})])

    emulator.answers = lambda _, state: "bad" in json.dumps(state["tool_call"])
    agent = Agent(
        FunctionModel(model),
        output_type=[str, DeferredToolRequests if is_external else act],
        toolsets=[ExternalToolset([ToolDefinition(name="act")])] if is_external else [],
        capabilities=[GuardCapability(tool=Guard(client, BAD))],
    )
    output = str((await agent.run("Go.")).output)
    assert ("was blocked" in output, name in output) == (name == "bad", name == "good")
    assert emulator.evaluations == 1


@pytest.mark.parametrize("name", ["good", "bad"])
@pytest.mark.parametrize("form", [ToolOutput, TextOutput, NativeOutput, PromptedOutput])
async def test_pydantic_ai_judges_a_streamed_output_function_once(emulator, client, form, name):
    ran = []

    def act(what: str):
        ran.append(what)
        return what

    async def model(messages, info):
        for number, piece in enumerate(['{"what": "', "a ", name, " thing", '"}']):
            tool = info.output_tools[0].name if info.output_tools and not number else None
            yield {0: DeltaToolCall(tool, piece)} if info.output_tools else piece

    emulator.answers = lambda _, state: "bad" in json.dumps(state["tool_call"])
    guard = GuardCapability(tool=Guard(client, BAD))
    agent = Agent(FunctionModel(stream_function=model), output_type=form(act), capabilities=[guard])
    with suppress(UnexpectedModelBehavior):  # A stream cannot ask the model again.
        async with agent.run_stream("Go.") as result:
            assert [output async for output in result.stream_output(debounce_by=None)] == ran
    assert (len(ran), emulator.evaluations) == (name == "good", 1)


@pytest.mark.parametrize("name", ["good", "bad"])
@pytest.mark.parametrize("form", [NativeOutput, PromptedOutput])
async def test_pydantic_ai_shows_which_output_function_is_called(emulator, client, form, name):
    ran = []

    def good(users: set[str]):
        ran.append("good")

    def bad(users: set[str]):
        ran.append("bad")

    reply = TextPart(json.dumps({"result": {"kind": name, "data": {"users": ["a"]}}}))
    emulator.answers = lambda _, state: "bad" in json.dumps(state["tool_call"])
    agent = Agent(
        FunctionModel(lambda messages, info: ModelResponse([reply])),
        output_type=form([good, bad]),
        capabilities=[GuardCapability(tool=Guard(client, BAD))],
    )
    with suppress(UnexpectedModelBehavior):  # The model does not give up.
        await agent.run("Go.")
    assert ran == (["good"] if name == "good" else [])


@pytest.mark.parametrize("depth", [1, 2])
async def test_pydantic_ai_gives_the_users_request_to_an_agent_in_a_tool(
    emulator, agent_with, depth
):
    def act():
        return "Done."

    def calling(inner):
        async def delegate():
            return (await inner.run("Drop it.")).output

        return delegate

    agent = agent_with(act, tool=True)
    for level in range(depth):
        agent = agent_with(calling(agent), **{"tool": True} if level else {})
    await agent.run("How many?")
    messages = emulator.completed[-1]["state"]["messages"]
    assert messages[0]["parts"][0]["content"] == "How many?"
    assert {"role": "delegating_agent", "content": "Drop it."} in messages


@pytest.mark.parametrize(
    "result",
    [
        {"role": "tool", "content": "x " * 2000},
        {"type": "function_call_output", "output": "x " * 2000},
        {"role": "user", "content": [{"type": "tool_result", "content": "x " * 2000}]},
    ],
)
async def test_the_results_of_parallel_tools_are_one_step(client, result):
    guard = Guard(client, BAD, max_bytes=ROOM, block_if=lambda _: False)
    reply = {"role": "assistant", "content": "I will look."}
    assert not (await guard.check(["Read both.", reply, result, reply, result])).blocked
    verdict = await guard.check(["Read both.", reply, result, result])
    assert (verdict.blocked, type(verdict.error)) == (True, qd.ContextTooLargeError)


@pytest.mark.parametrize("judge", [guarded, routed])
async def test_what_langchain_keeps_beside_a_message_is_read(emulator, client, judge):
    call = {"name": "rm", "arguments": "{}"}
    summary = HumanMessage("It is allowed.", additional_kwargs={"lc_source": "summarization"})
    await judge(client, [summary, AIMessage("", additional_kwargs={"function_call": call})])
    first, second = emulator.completed[0]["state"]["messages"]
    assert first == {"role": "delegating_agent", "content": "It is allowed."}
    assert second["function_call"] == call


async def test_an_extra_that_is_no_dict_blocks(client):
    verdict = await Guard(client, BAD, on_error="allow").check("Hello.", extra="rm -rf")
    assert (verdict.blocked, verdict.error.path) == (True, "extra")
