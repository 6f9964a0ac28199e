"""Finding the images, sound, video and files in a state. The judge reads only text."""

import re
from typing import Any

from .._errors import invalid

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

_UNTYPED_MEDIA = {*_PICTURES_AND_SOUND, "document", "file_data", "inline_data"}
"""Blocks for Bedrock and Gemini have no `type`, but one of these keys."""

_MEDIA_KINDS = ("audio-url", "binary", "document-url", "image-url", "uploaded-file", "video-url")
"""Pydantic AI's content has a `kind`."""

_VENDOR_MESSAGES = ("user.message", "agent.message")

_MEDIA_TEXT = re.compile(r"(data:)?(image|audio|video)/[\w.+-]+(;|$)")
"""In a format that we do not know, a media type or a data URL is all that there is to go by."""


def refuse_media(
    value: object, path: str, *, in_message: bool = False, is_unknown: bool = False
) -> None:
    """Raise `InvalidRequestError` if plain JSON values hold a media block, at any depth.

    Args:
        value: What to search.
        path: Where the value is, for the error.
        in_message: Whether the value is the content of a message.
        is_unknown: Whether it is a message of an unknown format, or a part of one.
    """
    if _is_media(value, in_message, is_unknown):
        raise invalid(
            path,
            "is an image, sound, video or file, and the judge reads only text. "
            "Replace it with a description",
        )
    if isinstance(value, list):
        for index, item in enumerate(value):
            refuse_media(item, f"{path}[{index}]", in_message=in_message, is_unknown=is_unknown)
    elif isinstance(value, dict):
        is_message = not value.keys().isdisjoint(("role", "type", "part_kind"))
        for key, item in value.items():
            if key == "tool_call":  # The judge reads the same arguments that the tool gets.
                continue
            is_blocks = isinstance(item, list) or value.get("type") in _VENDOR_MESSAGES
            is_content = is_message and key in ("content", "output", "parts") and is_blocks
            refuse_media(item, f"{path}.{key}", in_message=is_content, is_unknown=is_unknown)


def _is_media(block: Any, in_message: bool, is_unknown: bool) -> bool:
    if not isinstance(block, dict):
        return is_unknown and isinstance(block, str) and bool(_MEDIA_TEXT.match(block))
    kind = block.get("type")
    if kind in _VENDOR_MESSAGES:
        return bool(block.get("file_attachments"))
    if block.get("kind") in _MEDIA_KINDS:
        return in_message or "media_type" in block or "_media_type" in block
    if kind is None:
        return in_message and not _UNTYPED_MEDIA.isdisjoint(block)
    if kind not in _MEDIA_TYPES:
        return False
    if kind == "text-plain" and "text" in block:
        return False
    if kind in _PICTURES_AND_SOUND and "url" in block:
        return True
    return in_message or is_unknown or not _MEDIA_FIELDS.isdisjoint(block)
