"""What LangChain and LangGraph hand over, as a state and as the name of a step."""

import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .._chats import DELEGATOR
from .._errors import ContextTooLargeError, invalid, needs_extra
from ._conversation import as_state
from ._judge import Step
from ._messages import from_agent_sdk, with_additional_kwargs

with needs_extra("langchain"):
    from langchain_core.messages import (
        AIMessage,
        BaseMessage,
        HumanMessage,
        ToolMessage,
        convert_to_openai_messages,
        is_data_content_block,
    )
    from langchain_core.runnables import ensure_config
    from pydantic import BaseModel, TypeAdapter
    from pydantic.dataclasses import is_pydantic_dataclass

_GUARD_WINDOW = 30
"""How many of the newest messages `AutoModeMiddleware` passes to its classifier."""


def current_step() -> Step:
    """The graph's step that is running, if any.

    `checkpoint_ns` holds the id of the step's task. A retry or a resume keeps that id,
    and every other step or run has a new one, with or without a thread.

    A subgraph gets new ids whenever its parent's node is retried, and a count of its calls.
    So there the step is the outermost task, with the place in the subgraph.
    """
    config = ensure_config()
    settings, metadata = config["configurable"], config["metadata"]
    thread, task = settings.get("thread_id"), settings.get("checkpoint_ns")
    if thread is None and not task:
        return None
    outermost, *inner = str(task).split("|")
    if not inner:
        return "langgraph", str(thread), str(task)
    names = [part.partition(":")[0] for part in inner if ":" in part]
    if ":" not in outermost:  # It has a checkpointer of its own, so even its steps move on.
        parent = settings.get("checkpoint_map", {}).get("", task)
        return "langgraph", str(thread), str(parent), outermost, *names
    place = metadata.get("langgraph_step"), metadata.get("langgraph_path")
    return "langgraph", str(thread), outermost, *names, *map(str, place)


def may_be_a_node(name: object) -> bool:
    """Tell whether the graph that is running has this node, or no graph is running."""
    read = ensure_config()["configurable"].get("__pregel_read")
    try:
        if read:
            read(f"branch:to:{name}")
    except KeyError:
        return False
    return True


def with_request(state: object) -> object:
    """Bring back the user's request, if it is older than what `AutoModeMiddleware` passes."""
    if not isinstance(state, Mapping) or "tool_call" not in state:
        return state
    recent = state.get("messages")
    if not isinstance(recent, list) or len(recent) != _GUARD_WINDOW:
        return state
    if any(isinstance(message, HumanMessage) for message in recent):
        return state
    return {**state, "messages": _since_request() or recent}


def _since_request() -> list[object]:
    """The graph's messages from the user's last one on, or none if the user wrote none."""
    # LangGraph has no public way to read the state from here. Without this one, refuse.
    read = ensure_config()["configurable"].get("__pregel_read")
    if read is None:
        raise ContextTooLargeError(
            f"The user's request is not among the last {_GUARD_WINDOW} messages, "
            "so the tool call cannot be judged.",
            code="decision_context_too_large",
        )
    messages: list[object] = read("messages")
    for index in reversed(range(len(messages))):
        if isinstance(messages[index], HumanMessage):
            return messages[index:]
    return []


def state_from(value: object, max_bytes: int, *, skip_media: bool) -> dict[str, Any]:
    """Shape a graph's state, a list of messages or one message."""
    if isinstance(value, BaseMessage):
        value = [value]
    if isinstance(value, list | tuple) and all(isinstance(item, BaseMessage) for item in value):
        value = {"messages": value}
    try:
        plain = _plain(value)
    except RecursionError:
        raise invalid("state", "is nested too deeply, or contains itself") from None
    return as_state(plain, "messages", max_bytes, skip_media=skip_media)


def _plain(value: object) -> object:
    """Replace messages, at any depth, by their role, content and tool calls."""
    value = from_agent_sdk(value)
    if isinstance(value, BaseMessage):
        return _chat_message(value)
    if isinstance(value, BaseModel):
        return _with_messages(value.model_dump(warnings=False), value)
    if is_pydantic_dataclass(type(value)):
        return _with_messages(TypeAdapter(type(value)).dump_python(value, warnings=False), value)
    if isinstance(value, Mapping) or dataclasses.is_dataclass(value):
        return {key: _plain(item) for key, item in _fields(value).items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value


def _with_messages(dumped: object, original: object) -> object:
    """Put the chat format of each message into what Pydantic dumped.

    Pydantic decides what is sent, so that excluded fields stay out. But its dump of a
    message has ids and metadata, and may lack the tool calls.
    """
    match dumped, original:
        case {"content": content}, BaseMessage() as message if content == message.content:
            return _chat_message(message)
        case dict(members), _:
            fields = _fields(original)
            return {key: _with_messages(item, fields.get(key)) for key, item in members.items()}
        case [*items], [*originals] if len(items) == len(originals):
            return list(map(_with_messages, items, originals))
    return dumped


def _fields(value: object) -> dict[Any, object]:
    if isinstance(value, Mapping | BaseModel):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {}


def _chat_message(message: BaseMessage) -> dict[str, Any]:
    """A message in OpenAI's chat format, and what that format has no place for."""
    chat = with_additional_kwargs(_openai_format(message), message.additional_kwargs)
    if isinstance(message, HumanMessage) and _is_inside_a_tool():
        chat["role"] = DELEGATOR
    if isinstance(message, ToolMessage) and message.status == "error":
        chat["status"] = "error"
    if isinstance(message, AIMessage) and message.invalid_tool_calls:
        chat["invalid_tool_calls"] = message.invalid_tool_calls
    return chat


def _is_inside_a_tool() -> bool:
    """Whether this graph was started by an agent's tool, so that no person wrote its input."""
    *outer, _ = str(ensure_config()["configurable"].get("checkpoint_ns")).split("|")
    return any(task.partition(":")[0] == "tools" for task in outer)


def _openai_format(message: BaseMessage) -> dict[str, Any]:
    """Content stays as it is if it has media, an unknown block, or several tool results."""
    if not _has_data_block(message.content):
        with suppress(KeyError, ValueError):
            [chat] = convert_to_openai_messages([message])
            return chat
    [chat] = convert_to_openai_messages([message.model_copy(update={"content": ""})])
    return chat | {"content": message.content}


def _has_data_block(content: str | list[Any]) -> bool:
    if isinstance(content, str):
        return False
    return any(isinstance(block, dict) and is_data_content_block(block) for block in content)
