import os
import sys

import mcp

from qoder_decisions.integrations.mcp import create_server

from ..support import DONE, STATE

ASK = {"questions": [DONE.to_dict()], "state": STATE}


async def test_the_tools(emulator, client):
    async with mcp.Client(create_server(client)) as session:
        for answer in True, False:
            emulator.answers = {"resolved": answer}
            decision = (await session.call_tool("decide", ASK)).structured_content
            assert decision["answers"][0]["value"] is answer
        found = await session.call_tool("retrieve", {"decision_id": decision["id"]})
        assert found.structured_content == decision
        listed = (await session.call_tool("list", {"limit": 1})).structured_content
        assert listed == {"data": [decision], "has_more": True, "last_id": decision["id"]}


async def test_a_failure_gives_the_model_its_reason(emulator, client):
    emulator.quota = 0
    async with mcp.Client(create_server(client)) as session:
        for arguments, said in (ASK, "Top up the quota"), (ASK | {"state": {}}, "state must be"):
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
