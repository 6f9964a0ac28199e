"""The one reader of messages: who spoke, what the judge may read, and what is media or opaque."""

import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from .._chats import DELEGATOR, Author, Path, author_of, find_media, path_name
from .._errors import invalid
from .._wire.encoding import COLOURS, remove_pattern

_OPAQUE_FIELDS = {
    "encrypted_content",
    "encrypted_index",
    "provider_data",
    "provider_details",
    "reasoning_details",
    "signature",
    "thinking_blocks",
    "thoughtSignature",
    "thought_signature",
}
_THINKING = ("thinking", "redacted_thinking")
_BLOCK_FIELDS = {
    "citations",
    "content",
    "extra_content",
    "extras",
    "google",
    "message",
    "parts",
    "tool_calls",
}
"""The fields that hold more of a message's own structure. Any other holds the program's data."""

_PYDANTIC_FIELDS = ("part_kind", "tool_name", "args", "content")
_LANGCHAIN_FIELDS = ("type", "role", "name", "content", "tool_calls", "invalid_tool_calls")
_SDK_ROLES = {"UserMessage": "user", "AssistantMessage": "assistant"}
_SDK_BLOCKS = {"TextBlock": "text", "ThinkingBlock": "thinking", "ToolResultBlock": "tool_result"}
_HANDOFF = "For context, here is the conversation so far"
_HANDOFF_LINE = re.compile(r"^\d+\. (?:(\{.*)|(\w+)[^:\n]*: (.*))$", re.MULTILINE)
_MEDIA_KIND = re.compile(r"image|screenshot|audio|video")


class Message(NamedTuple):
    """A message as plain JSON values, with no control characters, media or opaque data."""

    author: Author
    value: Any


def read_messages(messages: Iterable[object], *, skip_media: bool) -> list[Message]:
    """Read messages of any format. Media is replaced by a word, or else refused."""
    read: list[Message] = []
    for value in plain_copies(messages):
        author = author_of(value)
        is_unknown = author is Author.UNKNOWN
        visible = _without_opaque(value, is_unknown)
        path = "messages", len(read)
        read.append(Message(author, without_media(visible, path, skip_media, is_unknown)))
    return read


def plain_copies(messages: Iterable[object]) -> list[Any]:
    """Return messages as plain values with no control characters, and all else as it is."""
    copies = (remove_pattern(COLOURS, from_agent_sdk(message)) for message in messages)
    return list(_without_handoffs(copies))


def without_media(value: Any, path: Path, skip_media: bool, is_unknown: bool = False) -> Any:
    """Replace the media in plain JSON values by words such as `[image]`, or else refuse it."""
    for place, media in list(find_media(value, is_unknown=is_unknown)):
        if not skip_media:
            raise invalid(
                path_name((*path, *place)),
                "is an image, sound, video or file, and the judge reads only text. "
                "Replace it with a description, or give a guard skip_media=True",
            )
        if not place:
            return _word_for(media)
        holder = value
        for step in place[:-1]:
            holder = holder[step]
        holder[place[-1]] = _word_for(media)
    return value


def _word_for(media: object) -> str:
    kind = _MEDIA_KIND.search(" ".join(_names_in(media)))
    return f"[{kind[0].replace('screenshot', 'image') if kind else 'file'}]"


def _names_in(media: object) -> Iterator[str]:
    """Yield what may name its kind: its fields, and the starts of its texts."""
    if isinstance(media, str):
        yield media[:20]
    elif isinstance(media, dict):
        for name, value in media.items():
            if value:
                yield str(name)
                yield from _names_in(value)


def from_agent_sdk(message: Any) -> object:
    """The agent SDKs' messages and blocks are dataclasses, which have no role and no type."""
    classes = type(message).__mro__
    if not any(one.__module__.split(".")[0].endswith("_agent_sdk") for one in classes):
        return message
    name = type(message).__name__
    if name == "SessionMessage":
        role, content = message.type, message.message["content"]
    elif name in _SDK_ROLES:
        role, content = _SDK_ROLES[name], message.content
    else:
        return {"role": "system", "content": getattr(message, "result", None) or name}
    if isinstance(content, list):
        content = list(map(_sdk_block, content))
    if role == "user" and getattr(message, "parent_tool_use_id", None):
        role = "agent"  # It is what one agent tells another.
    return {"role": role, "content": content}


def _sdk_block(block: Any) -> object:
    if not dataclasses.is_dataclass(block):
        return block
    return {"type": _SDK_BLOCKS.get(type(block).__name__, "tool_use"), **vars(block)}


def _without_handoffs(messages: Iterable[Any]) -> Iterator[Any]:
    """A handoff in the OpenAI Agents SDK may pack all that came before into one text."""
    has_seen_user = False
    for message in messages:
        match message:
            case {"role": "assistant", "content": str(text)} if text.startswith(_HANDOFF):
                if not has_seen_user and (lines := _HANDOFF_LINE.findall(text)):
                    yield from map(_unpacked, lines)
                    continue
        has_seen_user = has_seen_user or author_of(message) is Author.USER
        yield message


def _unpacked(line: tuple[str, str, str]) -> object:
    as_json, role, text = line
    with suppress(ValueError, RecursionError):
        return remove_pattern(COLOURS, json.loads(as_json))
    return {"role": role or "assistant", "content": as_json or text}


def _without_opaque(value: Any, is_unknown: bool) -> Any:
    """Leave out encrypted reasoning, signatures and a framework's own records."""
    match value:
        case list():
            return [_without_opaque(item, is_unknown) for item in value if not _is_thinking(item)]
        case {"kind": "request" | "response" as kind, "parts": list(parts)}:
            return {"kind": kind, "parts": _without_opaque(parts, is_unknown)}
        case {"part_kind": str()}:
            return {name: value[name] for name in _PYDANTIC_FIELDS if name in value}
        case {"type": str(), "additional_kwargs": dict(more)}:  # A message of LangChain's.
            kept = {name: value[name] for name in _LANGCHAIN_FIELDS if value.get(name)}
            return _without_opaque(with_additional_kwargs(kept, more), is_unknown)
        case dict():
            kept = {k: v for k, v in value.items() if v is not None and k not in _OPAQUE_FIELDS}
            for name in kept if is_unknown else _BLOCK_FIELDS.intersection(kept):
                kept[name] = _without_opaque(kept[name], is_unknown)
            return kept
    return value


def with_additional_kwargs(message: dict[str, Any], more: Mapping[str, Any]) -> dict[str, Any]:
    """Return a message of LangChain's with what its `additional_kwargs` say about it."""
    if more.get("lc_source") == "summarization":  # A model wrote it, in the user's role.
        return {"role": DELEGATOR, "content": message.get("content")}
    if more.get("function_call") and not message.get("tool_calls"):
        return message | {"function_call": more["function_call"]}
    return message


def _is_thinking(block: object) -> bool:
    return isinstance(block, dict) and (block.get("type") or block.get("part_kind")) in _THINKING
