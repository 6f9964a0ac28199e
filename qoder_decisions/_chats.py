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
    r"reasoning|compaction|item_reference|\w+_(call|output)|mcp_\w+"
    r"|(user|agent|session|span|system)\.[\w.]+"
)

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
_MEDIA_TEXT = re.compile(r"(data:)?(image|audio|video)/[\w.+-]+(;|$)")
"""In a format that we do not know, a media type or a data URL is all that there is to go by."""


class Author(Enum):
    USER = auto()
    OTHER = auto()
    UNKNOWN = auto()  # We do not know the format.


def author_of(message: object) -> Author:
    """Tell who wrote a message. A tool's result is never the user's word, whatever its role."""
    match message:
        case str():
            return Author.USER
        case {"message": {"role": str()} as inner}:  # A line of an agent's log.
            return author_of(inner)
        case {"content": [_, *_] as blocks} if all(map(_is_tool_result, blocks)):
            return Author.OTHER
        case {"kind": "request" | "response", "parts": [*parts]}:  # Pydantic AI's messages.
            return Author.USER if any(map(_is_user_prompt, parts)) else Author.OTHER
    role = _role_of(message)
    if role in _USER_ROLES:
        return Author.USER
    if _OTHER_ROLES.fullmatch(role) or _STEPS.fullmatch(role):
        return Author.OTHER
    return Author.UNKNOWN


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
    return isinstance(block, dict) and block.get("type") == "tool_result"


def _is_user_prompt(part: object) -> bool:
    return isinstance(part, dict) and part.get("part_kind") == "user-prompt"


def find_media(
    value: object, path: str, *, in_message: bool = False, is_unknown: bool = False
) -> Iterator[tuple[str, object]]:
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
            place = f"{path}[{index}]"
            yield from find_media(item, place, in_message=in_message, is_unknown=is_unknown)
    elif isinstance(value, dict):
        has_role = not value.keys().isdisjoint(("role", "type", "part_kind"))
        for key, item in value.items():
            if key == "tool_call":  # The judge reads the same arguments that the tool gets.
                continue
            is_blocks = isinstance(item, list) or value.get("type") in _VENDOR_MESSAGES
            is_content = has_role and key in ("content", "output", "parts") and is_blocks
            place = f"{path}.{key}"
            yield from find_media(item, place, in_message=is_content, is_unknown=is_unknown)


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
        return False
    kind = block.get("type")
    if kind in _VENDOR_MESSAGES:
        return bool(block.get("file_attachments"))
    if "role" in block and block.get("images"):  # Ollama's messages.
        return True
    if block.get("kind") in _MEDIA_KINDS:
        return in_message or "media_type" in block or "_media_type" in block
    if kind is None:
        return in_message and any(block.get(name) is not None for name in _UNTYPED_MEDIA)
    if kind not in _MEDIA_TYPES:
        return False
    if kind == "text-plain" and "text" in block:
        return False
    if kind in _PICTURES_AND_SOUND and "url" in block:
        return True
    return in_message or is_unknown or not _MEDIA_FIELDS.isdisjoint(block)
