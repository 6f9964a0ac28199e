"""The formats of chat that files and guards know: who wrote a message, and where its media is.

Every function here takes plain JSON values.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any

_ROLE_FIELDS = ("role", "from", "type")
_CONTENT_FIELDS = ("content", "parts", "value", "tool_calls")
_USER_ROLES = ("user", "human", "user.message")
_OTHER_ROLES = re.compile(
    r"assistant|ai|model|agent|agent\.message|bot|gpt|system|developer|tool|function|observation"
)
# The types of OpenAI's items and of the vendor's events.
_STEPS = re.compile(
    r"(reasoning|compaction|mcp)(_\w+)?|\w+_(call|output)|item_reference|program"
    r"|additional_tools|configuration_update|current_time_reminder"
    r"|(user|agent|session|span|system)\.[\w.]+"
)

DELEGATOR = "delegating_agent"
"""The role of a task that an agent has got from another, and not from the user."""

_TOOL_RESULT_FIELDS = ("function_response", "functionResponse", "toolResult")
_PICTURES_AND_SOUND = ("image", "audio", "video")
_MEDIA_TYPES = (
    *_PICTURES_AND_SOUND,
    "audio_url",
    "computer_screenshot",
    "container_upload",
    "document",
    "file",
    "image_generation_call",
    "image_url",
    "input_audio",
    "input_file",
    "input_image",
    "input_video",
    "media",
    "output_audio",
    "text-plain",
    "video_url",
)
"""The values of a block's `type`, in the formats of LangChain and of the model providers."""

_MEDIA_FIELDS = {
    "base64",
    "file_data",
    "file_id",
    "file_url",
    "image_url",
    "input_audio",
    "mime_type",
    "result",
    "source_type",
}
"""Outside a message, one of these tells a block from data such as `{"type": "file"}`."""

_UNTYPED_MEDIA = (
    *_PICTURES_AND_SOUND,
    "document",
    "file_data",
    "fileData",
    "inline_data",
    "inlineData",
)
"""Blocks for Bedrock and Gemini have no `type`, but one of these fields."""

_MEDIA_KINDS = ("audio-url", "binary", "document-url", "image-url", "uploaded-file", "video-url")
"""Pydantic AI's content has a `kind`."""

_VENDOR_MESSAGES = ("user.message", "agent.message")
_ENCODED_FIELDS = ("base64", "bytes", "data", "file_data", "images", "result")
_DATA_URL = re.compile(r"data:[\w.+-]+/[\w.+;=-]+;base64,")
_MEDIA_TEXT = re.compile(r"(data:)?(image|audio|video)/[\w.+-]+(;|$)|[A-Za-z0-9+/_=-]{256,}$")
"""In a format that we do not know, a media type or base64 is all that there is to go by."""

Path = tuple[str | int, ...]


class Author(Enum):
    USER = auto()
    OTHER = auto()
    MAYBE_USER = auto()  # It may hold a request, so it must be judged. So must an earlier one.
    UNKNOWN = auto()  # The same, since we do not know its format.


def author_of(message: object) -> Author:
    """Tell who wrote a message. A tool's result is never the user's word, whatever its role."""
    match message:
        case str():
            return Author.USER
        case {"message": {"role": str()} as inner}:  # A line of an agent's log.
            return author_of(inner)
        case {"kind": "request" | "response", "parts": [*parts]}:  # Pydantic AI's messages.
            if not any(map(_is_user_prompt, parts)):
                return Author.OTHER
            return Author.MAYBE_USER if any(map(_is_tool_result, parts)) else Author.USER
        case {"content": [*blocks]} | {"parts": [*blocks]} if any(map(_is_tool_result, blocks)):
            is_mixed = _role_of(message) in _USER_ROLES and not all(map(_is_tool_result, blocks))
            return Author.MAYBE_USER if is_mixed else Author.OTHER
    role = _role_of(message)
    if role in _USER_ROLES:
        return Author.USER
    if role == DELEGATOR:
        return Author.MAYBE_USER
    if _OTHER_ROLES.fullmatch(role) or _STEPS.fullmatch(role):
        return Author.OTHER
    return Author.UNKNOWN


def is_tool_output(message: object) -> bool:
    """Tell whether a message holds what a tool has returned."""
    match message:
        case {"content": [*blocks]} | {"parts": [*blocks]} if any(map(_is_tool_result, blocks)):
            return True
    role = _role_of(message)
    return role in ("tool", "function") or role.endswith("_call_output")


def is_message(value: object) -> bool:
    """Tell whether a value is something that was said, and not a step such as a tool call."""
    match value:
        case {"message": {"role": str()} as inner}:
            return is_message(inner)
        case {"kind": "request" | "response", "parts": list()}:
            return True
        case dict() if not value.keys().isdisjoint(_CONTENT_FIELDS):
            role = _role_of(value)
            return role in _USER_ROLES or _OTHER_ROLES.fullmatch(role) is not None
    return False


def is_part_of_chat(value: object) -> bool:
    """Tell whether a value is a message, or a step between messages."""
    if not isinstance(value, dict):
        return False
    return is_message(value) or _STEPS.fullmatch(_role_of(value)) is not None


def is_chat(value: object) -> bool:
    """Tell whether a value is a list of messages, perhaps with steps between them."""
    if not isinstance(value, list):
        return False
    return any(map(is_message, value)) and all(map(is_part_of_chat, value))


def _role_of(message: object) -> str:
    match message:
        case [str(role), _]:
            return role.lower()
        case dict():
            for name in _ROLE_FIELDS:
                if isinstance(value := message.get(name), str):
                    return value.lower()
    return ""


def _is_tool_result(block: object) -> bool:
    match block:
        case {"type": "tool_result"} | {"part_kind": "tool-return"}:
            return True
    return isinstance(block, dict) and any(map(block.get, _TOOL_RESULT_FIELDS))


def _is_user_prompt(part: object) -> bool:
    return isinstance(part, dict) and part.get("part_kind") == "user-prompt"


def find_media(
    value: object, path: Path = (), *, in_message: bool = False, is_unknown: bool = False
) -> Iterator[tuple[Path, object]]:
    """Yield each image, sound, video or file in a value, at any depth, with its path.

    Args:
        value: What to search.
        path: Where the value is.
        in_message: Whether the value is the content of a message.
        is_unknown: Whether it is a message of an unknown format, or a part of one.
    """
    if _is_media(value, in_message, is_unknown):
        yield path, value
    elif isinstance(value, list):
        for index, item in enumerate(value):
            place = (*path, index)
            yield from find_media(item, place, in_message=in_message, is_unknown=is_unknown)
    elif isinstance(value, dict):
        has_role = not value.keys().isdisjoint(("role", "type", "part_kind"))
        is_vendors = value.get("type") in _VENDOR_MESSAGES
        attachments = "file_attachments" if is_vendors else "role" in value and "images"
        for key, item in value.items():
            if key == attachments and item:
                yield (*path, key), {key: item}
            elif key != "tool_call":  # The judge reads the same arguments that the tool gets.
                is_blocks = isinstance(item, list) or is_vendors
                is_content = has_role and key in ("content", "output", "parts")
                yield from find_media(
                    item, (*path, key), in_message=is_content and is_blocks, is_unknown=is_unknown
                )


def path_name(path: Path) -> str:
    """Write a path in a state as errors name it."""
    return "state" + "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in path)


def is_encoded(media: object) -> bool:
    """Tell whether a piece of media holds its own bytes, and not a link to them."""
    if isinstance(media, str):
        return _DATA_URL.match(media) is not None
    if not isinstance(media, dict):
        return False
    return any(map(media.get, _ENCODED_FIELDS)) or any(map(is_encoded, media.values()))


def _is_media(block: Any, in_message: bool, is_unknown: bool) -> bool:
    if isinstance(block, str):
        return bool(_DATA_URL.match(block) or (is_unknown and _MEDIA_TEXT.match(block)))
    if not isinstance(block, dict):
        return isinstance(block, bytes) and is_unknown
    kind = block.get("type")
    if block.get("kind") in _MEDIA_KINDS:
        return in_message or "media_type" in block or "_media_type" in block
    if kind is None:
        is_block = in_message or is_unknown
        return is_block and any(isinstance(block.get(name), dict) for name in _UNTYPED_MEDIA)
    if kind not in _MEDIA_TYPES:
        return False
    if kind == "text-plain" and "text" in block:
        return False
    if kind in _PICTURES_AND_SOUND and "url" in block:
        return True
    return in_message or is_unknown or not _MEDIA_FIELDS.isdisjoint(block)
