"""Start the MCP server as a host would, and call its `decide` tool."""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters

from qoder_decisions import yes_no


async def main() -> None:
    server = StdioServerParameters(
        command=sys.executable,
        args=["-m", "qoder_decisions", "mcp"],
        env={name: value for name, value in os.environ.items() if name.startswith("QODER_")},
    )
    question = yes_no("Is the matter resolved?", name="resolved").to_dict()
    async with Client(server) as client:
        result = await client.call_tool(
            "decide", {"questions": [question], "state": {"message": "It is resolved."}}
        )
    if result.is_error:
        print(result.content)
    else:
        print(result.structured_content["answers"])


if __name__ == "__main__":
    asyncio.run(main())
