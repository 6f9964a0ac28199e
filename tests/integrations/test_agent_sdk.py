"""The hooks, through a real agent SDK. A transport of our own stands in for its program."""

import asyncio
import importlib
import json
import os

import pytest

import qoder_decisions as qd
from qoder_decisions.integrations import Guard, agent_sdk, conversation_state

sdk = importlib.import_module(os.environ.get("AGENT_SDK", "claude_agent_sdk"))
Options = getattr(sdk, "ClaudeAgentOptions", None) or sdk.QoderAgentOptions

RESULT = {"type": "result", "subtype": "success", "is_error": False, "session_id": "s"}
RESULT |= {"duration_ms": 1, "duration_api_ms": 1, "num_turns": 1}
BAD = qd.yes_no("Is it bad?")


class Program(sdk.Transport):
    """It fires each event's hook, and keeps the replies. Then it sends some messages."""

    def __init__(self, events, messages=()):
        self.events, self.messages, self.replies = iter(events), messages, []
        self.output = asyncio.Queue()

    async def write(self, data):
        message = json.loads(data)
        if message["type"] == "control_request":
            self.hooks = message["request"].get("hooks") or {}
            response = {"subtype": "success", "request_id": message["request_id"], "response": {}}
            self.output.put_nowait({"type": "control_response", "response": response})
            return
        if message["type"] == "control_response":
            self.replies.append(message["response"]["response"])
        if event := next(self.events, None):
            [callback] = self.hooks[event["hook_event_name"]][0]["hookCallbackIds"]
            request = {"subtype": "hook_callback", "callback_id": callback, "input": event}
            self.output.put_nowait(
                {"type": "control_request", "request_id": "r", "request": request}
            )
        else:
            for last in (*self.messages, RESULT, None):
                self.output.put_nowait(last)

    async def read_messages(self):
        while message := await self.output.get():
            yield message

    def is_ready(self):
        return True

    async def connect(self):
        """There is nothing to open or close."""

    close = end_input = connect


async def query(program, hooks):
    async def prompts():
        yield {"type": "user", "message": {"role": "user", "content": "Go."}}

    options = Options(hooks=hooks)
    return [
        message async for message in sdk.query(prompt=prompts(), options=options, transport=program)
    ]


async def replies(events, **guards):
    program = Program(events)
    await asyncio.wait_for(query(program, agent_sdk.hooks(sdk.HookMatcher, **guards)), 30)
    return program.replies


def prompt(text, session="s"):
    return {"hook_event_name": "UserPromptSubmit", "session_id": session, "prompt": text}


def tool(command, session="s"):
    call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": command}
    return {"hook_event_name": "PreToolUse", "session_id": session, **call}


def stop(reply):
    return {"hook_event_name": "Stop", "session_id": "s", "last_assistant_message": reply}


def denial(reply):
    output = reply["hookSpecificOutput"]
    assert (output["hookEventName"], output["permissionDecision"]) == ("PreToolUse", "deny")
    return output["permissionDecisionReason"]


@pytest.fixture
def guard(emulator, client):
    emulator.answers = lambda _, state: "bad" in str(state)
    return Guard(client, BAD)


async def test_a_blocked_prompt_is_forgotten_and_a_blocked_tool_is_denied(emulator, guard):
    events = [prompt("bad"), prompt("Tidy up."), tool("ls"), tool("ls"), tool("bad")]
    blocked, *passed, denied = await replies(events, prompt=guard, tool=guard)
    assert (blocked["decision"], passed) == ("block", [{}] * 3)
    assert "did not run" in denial(denied)
    assert emulator.evaluations == 4
    assert emulator.completed[2]["state"] == {
        "messages": [{"role": "user", "content": "Tidy up."}],
        "tool_call": {"name": "Bash", "arguments": {"command": "ls"}},
    }


async def test_the_agent_goes_on_a_few_times_for_each_prompt(emulator, guard):
    events = [
        prompt("a"),
        *[stop("bad")] * 3,
        prompt("b", "t"),
        prompt("c"),
        stop("x"),
        stop("bad"),
    ]
    emulator.answers = lambda _, state: state["reply"] == "bad"
    found = await replies(events, stop=guard, max_continues=2)
    assert [number for number, reply in enumerate(found) if reply] == [1, 2, 7]
    assert [one["content"] for one in emulator.completed[-1]["state"]["messages"]][:3] == [
        "a",
        "bad",
        "c",
    ]


async def test_a_tool_is_denied_without_its_own_conversations_request(emulator, guard, monkeypatch):
    monkeypatch.setattr(agent_sdk, "_MOST_CONVERSATIONS", 2)
    events = [prompt("Mine.", "a"), tool("ls", "b"), prompt("x" * 70_000, "c"), tool("ls", "c")]
    found = await replies([*events, tool("ls", "a"), tool("ls", None)], tool=guard)
    assert all("request is not known" in denial(found[number]) for number in (1, 3, 4, 5))
    assert emulator.creates == 0


async def test_a_hook_never_raises(emulator, client):
    broken = Guard(client, BAD, block_if=lambda _: 1 / 0)
    assert "has a fault" in denial((await replies([prompt("a"), tool("ls")], tool=broken))[1])
    emulator.inject(401)
    assert "not be judged" in (await replies([prompt("a")], prompt=Guard(client, BAD)))[0]["reason"]


async def test_the_messages_of_its_stream_are_known():
    def message(role, *blocks):
        body = {"role": role, "content": list(blocks), "model": "m"}
        return {"type": role, "message": body, "session_id": "s", "uuid": "u"}

    thinking = {"type": "thinking", "thinking": "Private.", "signature": "Opaque"}
    result = {"type": "tool_result", "tool_use_id": "1", "content": "x" * 200}
    messages = [message("user", {"type": "text", "text": "Only read."})]
    messages += [message("assistant", thinking), message("user", result)] * 20
    stream = await asyncio.wait_for(query(Program([], messages), None), 30)
    state = conversation_state(stream, max_bytes=1500, strict=True)
    assert state["messages"][0]["content"] == [{"type": "text", "text": "Only read."}]
    assert "Private" not in str(state)


def test_it_needs_a_guard():
    for guards in {}, {"tool": BAD}:
        with pytest.raises(qd.ConfigurationError, match="Give a Guard"):
            agent_sdk.hooks(sdk.HookMatcher, **guards)
