"""An MCP server with tools to decide, retrieve and list."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from .._blocking import Client, async_side
from .._client import AsyncClient
from .._errors import DecisionsError
from .._extras import needs_extra
from .._version import __version__

with needs_extra("mcp"):
    from mcp.server.mcpserver import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.types import ToolAnnotations
    from pydantic import BaseModel, ConfigDict, Field

__all__ = ["create_server"]

_INSTRUCTIONS = (
    "Ask Qoder's Decisions API choice and score questions about a state or an agent Session. "
    "Answers come with no reasons or probabilities. A record marked `emulated` was made by a "
    "word-counting emulator, not by a model; say so when you report it."
)


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Choice(_Strict):
    value: str | bool
    description: str | None = None


class _Level(_Strict):
    label: str
    score: int | float
    description: str | None = None


class _Question(_Strict):
    """A choice has 2 to 32 `choices`, and a score 2 to 32 `levels`."""

    type: Literal["choice", "score"]
    name: str | None = None
    instructions: str
    choices: list[_Choice] | None = None
    levels: list[_Level] | None = None


def create_server(client: AsyncClient | Client) -> MCPServer[None]:
    """Build the server around a client, which stays the caller's to close."""
    client = async_side(client)
    server: MCPServer[None] = MCPServer(
        "qoder-decisions", instructions=_INSTRUCTIONS, version=__version__, log_level="WARNING"
    )
    read_only = ToolAnnotations(read_only_hint=True)

    @server.tool(annotations=ToolAnnotations(read_only_hint=False, destructive_hint=False))
    async def decide(
        questions: list[_Question],
        state: dict[str, Any] | None = None,
        session_id: str | None = None,
        idempotency_key: str | None = None,
    ) -> dict[str, Any]:
        """Answer up to 32 questions about either a state or a Session. Each call is paid for.

        If an error gives an idempotency_key, repeat the call with it so as not to pay twice.
        """
        with _explained():
            decision = await client.create(
                questions=[question.model_dump(exclude_none=True) for question in questions],
                state=state,
                session_id=session_id,
                idempotency_key=idempotency_key,
            )
        return decision.to_dict()

    @server.tool(annotations=read_only)
    async def retrieve(decision_id: str) -> dict[str, Any]:
        """Get one Decision as it stands: running, completed or failed."""
        with _explained():
            return (await client.retrieve(decision_id)).to_dict()

    @server.tool(name="list", annotations=read_only)
    async def list_decisions(
        session_id: str | None = None,
        after_id: str | None = None,
        limit: Annotated[int, Field(ge=1, le=100)] = 20,
    ) -> dict[str, Any]:
        """List Decisions, newest first. If has_more is true, pass last_id as after_id."""
        with _explained():
            listing = client.list(session_id=session_id, after_id=after_id, max_items=limit)
            page = await anext(listing.pages())
        records = [decision.to_dict() for decision in page.data]
        return {"data": records, "has_more": page.has_more, "last_id": page.last_id}

    return server


@contextmanager
def _explained() -> Iterator[None]:
    """Only a ToolError's message reaches the model."""
    try:
        yield
    except DecisionsError as error:
        raise ToolError(str(error)) from error
