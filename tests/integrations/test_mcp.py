import os
import re
import sys

import mcp
import pytest

import qoder_decisions as qd
from qoder_decisions.integrations.mcp import create_server

from ..support import DONE, STATE, Review

ASK = {"questions": [DONE.to_dict()], "state": STATE}


async def test_the_tools(emulator, client):
    async with mcp.Client(create_server(client)) as session:
        for answer in True, False:
            emulator.answers = {"resolved": answer}
            arguments = ASK | {"idempotency_key": f"key-{answer}"}
            decision = (await session.call_tool("decide", arguments)).structured_content
            assert decision["answers"][0]["value"] is answer
        found = await session.call_tool("retrieve", {"decision_id": decision["id"]})
        assert found.structured_content == decision
        listed = await session.call_tool("list", {"limit": 1})
        assert "questions" not in listed.content[0].text
        assert decision["questions"] == ASK["questions"]
        assert listed.structured_content == {
            "data": [decision],
            "has_more": True,
            "last_id": decision["id"],
        }


async def test_a_failure_gives_the_model_its_reason(emulator, client):
    emulator.quota = 0
    async with mcp.Client(create_server(client)) as session:
        for arguments, said in (ASK, "account's quota"), (ASK | {"state": {}}, "state must be"):
            result = await session.call_tool("decide", arguments)
            assert (result.is_error, said in result.content[0].text) == (True, True)


async def test_the_command_serves_on_stdio(service):
    command = mcp.StdioServerParameters(
        command=sys.executable, args=["-m", "qoder_decisions", "mcp"], env=dict(os.environ)
    )
    async with mcp.Client(command) as session:
        assert [t.name for t in (await session.list_tools()).tools] == [
            "decide",
            "retrieve",
            "list",
        ]
        assert (await session.call_tool("decide", ASK)).structured_content["emulated"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_host_that_times_out_and_repeats_the_call_pays_once(emulator, client, mode):
    emulator.latency = 0.5
    server = create_server(client)
    first = ASK | {"state": {"a": 1, "b": {"c": 2, "d": 3}}}
    reordered = ASK | {"state": {"b": {"d": 3, "c": 2}, "a": 1}}
    async with mcp.Client(server, mode=mode) as session:
        with pytest.raises(mcp.MCPError, match=r"(?i)timed out"):
            await session.call_tool("decide", first, read_timeout_seconds=0.2)
        emulator.latency = 0
        assert not (await session.call_tool("decide", reordered)).is_error
        assert emulator.evaluations == 1
        assert not (await session.call_tool("decide", ASK)).is_error
    async with mcp.Client(server, mode=mode) as session:
        await session.call_tool("decide", ASK)
    assert emulator.evaluations == 3


async def test_the_key_in_an_error_continues_the_call_on_a_new_connection(service, impatient):
    arguments = ASK | {"state": {"b": 1, "a": 2}}
    service.inject("error_after_success")
    async with mcp.Client(create_server(impatient)) as session:
        failed = await session.call_tool("decide", arguments)
    [key] = re.findall(r"idempotency_key=([\w-]+)", failed.content[0].text)
    async with mcp.Client(create_server(impatient)) as session:
        result = await session.call_tool("decide", arguments | {"idempotency_key": key})
    assert (result.is_error, service.evaluations) == (False, 1)


async def test_the_callers_own_key_goes_with_the_state_as_it_was_given(emulator, client):
    arguments = ASK | {"state": {"b": 1, "a": 2}, "idempotency_key": "mine"}
    decision = await client.create(**arguments)
    async with mcp.Client(create_server(client)) as session:
        assert (await session.call_tool("decide", arguments)).structured_content == decision.raw


async def test_a_call_with_no_connection_is_judged_anew(emulator, client):
    server = create_server(client)
    for _ in range(2):
        await server.call_tool("decide", ASK)
    assert emulator.evaluations == 2


async def test_a_session_is_paid_for_once_for_each_finished_turn(emulator, client):
    emulator.add_session("sess_1", ["Hello.", "Hi."])
    arguments = {"questions": ASK["questions"], "session_id": "sess_1"}
    async with mcp.Client(create_server(client)) as session:
        for change, paid in [
            (lambda: None, 1),
            (lambda: emulator.start_turn("sess_1", "More."), 3),  # It is judged as it is.
            (lambda: emulator.end_turn("sess_1", "Done."), 4),
        ]:
            change()
            for _ in range(2):
                assert not (await session.call_tool("decide", arguments)).is_error
            assert emulator.evaluations == paid


async def test_an_unknown_argument_is_refused(emulator, client):
    async with mcp.Client(create_server(client, rubric=Review)) as session:
        for tool in (await session.list_tools()).tools:
            assert tool.input_schema["additionalProperties"] is False
        result = await session.call_tool("decide", ASK | {"idempotencyKey": "a"})
    assert (result.is_error, emulator.creates) == (True, 0)
    assert "idempotencyKey" in result.content[0].text


async def test_terminal_output_is_judged_without_its_codes(emulator, client):
    async with mcp.Client(create_server(client)) as session:
        await session.call_tool("decide", ASK | {"state": {"log": "\x1b[31mFAILED\x1b[0m\x07"}})
    assert emulator.completed[0]["state"] == {"log": "FAILED"}


async def test_the_command_serves_a_rubric_as_a_tool(service, tmp_path):
    Review.to_file(tmp_path / "rubric.toml")
    service.answers = {"resolved": True, "completion": 0.5}
    arguments = ["-m", "qoder_decisions", "mcp", "--rubric", str(tmp_path / "rubric.toml")]
    command = mcp.StdioServerParameters(
        command=sys.executable, args=arguments, env=dict(os.environ)
    )
    async with mcp.Client(command) as session:
        tool = (await session.list_tools()).tools[-1]
        assert (tool.name, DONE.instructions in tool.description) == ("judge", True)
        for _ in range(2):
            record = (await session.call_tool("judge", {"state": STATE})).structured_content
    assert Review(qd.Decision.from_dict(record)).to_dict() == service.answers
    assert service.evaluations == 1


async def test_a_path_is_not_a_rubric(client):
    with pytest.raises(qd.ConfigurationError, match="from_file"):
        create_server(client, rubric="rubric.toml")
