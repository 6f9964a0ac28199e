"""An MCP server with tools to decide, retrieve and list."""

import json
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Annotated, Any, Literal

from .._blocking import Client, async_side
from .._calls.turns import read_turn
from .._client import AsyncClient
from .._errors import ConfigurationError, DecisionsError, needs_extra
from .._records import Decision
from .._rubric import Questions, Rubric, prepare_questions
from .._version import __version__
from .._wire.encoding import encode, strip_control
from ._judge import KEY_PREFIX, Step, key_for

with needs_extra("mcp"):
    from mcp.server.mcpserver import Context, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.server.mcpserver.tools import Tool
    from mcp.types import CallToolResult, TextContent, ToolAnnotations
    from pydantic import BaseModel, ConfigDict, Field

__all__ = ["create_server"]

_INSTRUCTIONS = (
    "Ask Qoder's Decisions API choice and score questions about a state or an agent Session. "
    "Answers come with no reasons or probabilities. A record marked `emulated` was made by a "
    "word-counting emulator, not by a model; say so when you report it."
)
_HOW_TO_PAY_ONCE = (
    "Give either a state or a session_id. Each new request is paid for. Repeating a call with "
    "the same state or turn gives the same Decision for free; to judge it again, pass a new "
    "idempotency_key. If an error gives an idempotency_key, repeat the call with it."
)

_PAID = ToolAnnotations(read_only_hint=False, destructive_hint=False)
_READ_ONLY = ToolAnnotations(read_only_hint=True)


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


def create_server(
    client: AsyncClient | Client, *, rubric: type[Rubric] | None = None
) -> MCPServer[Any]:
    """Build a server with the tools `decide`, `retrieve` and `list`.

    Args:
        client: Either client. It stays the caller's to close.
        rubric: Adds the tool `judge`, which asks this rubric's questions.
    """
    client = async_side(client)

    async def decide(
        context: Context[Any, Any],
        questions: list[_Question],
        state: dict[str, Any] | None = None,
        session_id: str | None = None,
        idempotency_key: str | None = None,
    ) -> dict[str, Any]:
        dicts = [question.model_dump(exclude_none=True) for question in questions]
        asked = strip_control(dicts)
        decision = await _create(client, context, asked, state, session_id, idempotency_key)
        return decision.to_dict()

    async def retrieve(decision_id: str) -> dict[str, Any]:
        """Get one Decision, with its questions, as it stands: running, completed or failed."""
        with _as_tool_error():
            return (await client.retrieve(decision_id)).to_dict()

    async def list_decisions(
        session_id: str | None = None,
        after_id: str | None = None,
        limit: Annotated[int, Field(ge=1, le=100)] = 20,
    ) -> Annotated[CallToolResult, dict[str, Any]]:
        """List Decisions, newest first. The text leaves out their questions; retrieve gives those.

        If has_more is true, pass last_id as after_id.
        """
        with _as_tool_error():
            listing = client.list(session_id=session_id, after_id=after_id, max_items=limit)
            page = await anext(listing.pages())
        cursor = {"has_more": page.has_more, "last_id": page.last_id}
        short = {"data": [_without_questions(decision) for decision in page.data], **cursor}
        return CallToolResult(
            content=[TextContent(text=json.dumps(short, ensure_ascii=False))],
            structured_content={"data": [decision.to_dict() for decision in page.data], **cursor},
        )

    tools = [
        _tool("decide", decide, _PAID, f"Answer up to 32 questions. {_HOW_TO_PAY_ONCE}"),
        _tool("retrieve", retrieve, _READ_ONLY),
        _tool("list", list_decisions, _READ_ONLY),
    ]
    if rubric is not None:
        tools.append(_rubric_tool(client, rubric))
    return MCPServer(
        "qoder-decisions",
        instructions=_INSTRUCTIONS,
        version=__version__,
        tools=tools,
        lifespan=_new_connection_id,
        log_level="WARNING",
    )


def _rubric_tool(client: AsyncClient, rubric: type[Rubric]) -> Tool:
    if not (isinstance(rubric, type) and issubclass(rubric, Rubric)):
        raise ConfigurationError("rubric must be a Rubric class; Rubric.from_file reads a file.")
    questions = prepare_questions(rubric).encoded.decode()

    async def judge(
        context: Context[Any, Any],
        state: dict[str, Any] | None = None,
        session_id: str | None = None,
        idempotency_key: str | None = None,
    ) -> dict[str, Any]:
        decision = await _create(client, context, rubric, state, session_id, idempotency_key)
        return _without_questions(decision)

    description = f"Answer a fixed rubric. {_HOW_TO_PAY_ONCE} The questions are: {questions}"
    return _tool("judge", judge, _PAID, description)


def _tool(
    name: str,
    function: Callable[..., Any],
    annotations: ToolAnnotations,
    description: str | None = None,
) -> Tool:
    """A tool that refuses unknown arguments. The SDK would ignore a misspelt key."""
    tool = Tool.from_function(function, name, description=description, annotations=annotations)
    tool.parameters["additionalProperties"] = False
    arguments = tool.fn_metadata.arg_model
    arguments.model_config["extra"] = "forbid"
    arguments.model_rebuild(force=True)
    return tool


async def _create(
    client: AsyncClient,
    context: Context[Any, Any],
    questions: Questions,
    state: dict[str, Any] | None,
    session_id: str | None,
    key: str | None,
) -> Decision:
    """Get a Decision. With no key, a state or a finished turn is paid for once."""
    with _as_tool_error():
        if session_id and state is None and key is None:
            turn, _ = await read_turn(client._api, await client.retrieve_session(session_id))
            if turn and turn.is_finished and turn.id:
                return await client.create(questions=questions, turn=turn)
        state = strip_control(state)
        # A model may repeat a state with its fields in another order. A key of ours, which
        # an error may have given it, therefore always goes with sorted fields.
        if state is not None and (key is None or key.startswith(KEY_PREFIX)):
            state = json.loads(encode(state, "state", sort_keys=True))
            key = key or key_for(_connection(context), questions, state)
        return await client.create(
            questions=questions, state=state, session_id=session_id, idempotency_key=key
        )


@asynccontextmanager
async def _new_connection_id(_: object) -> AsyncIterator[str]:
    """The SDK enters this for each connection, but over HTTP only once for all of them."""
    yield os.urandom(16).hex()


def _connection(context: Context[Any, Any]) -> Step:
    try:
        connection_id = context.request_context.lifespan_context
    except ValueError:  # The server's own `call_tool` was used, with no connection.
        return None
    headers = context.headers or {}
    return "mcp", connection_id, headers.get("mcp-session-id", "")


def _without_questions(decision: Decision) -> dict[str, Any]:
    """Questions are most of a record's size, and would fill the model's context."""
    record = decision.to_dict()
    record.pop("questions", None)
    return record


@contextmanager
def _as_tool_error() -> Iterator[None]:
    """Only a ToolError's message reaches the model."""
    try:
        yield
    except DecisionsError as error:
        raise ToolError(str(error)) from error
