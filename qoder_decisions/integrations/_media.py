"""Finding the images, sound, video and files in a state. The judge reads only text."""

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


def refuse_media(value: object, path: str, *, in_message: bool = False) -> None:
    """Raise `InvalidRequestError` if plain JSON values hold a media block, at any depth.

    Args:
        value: What to search.
        path: Where the value is, for the error.
        in_message: Whether the value is the content of a message.
    """
    if isinstance(value, list):
        for index, item in enumerate(value):
            refuse_media(item, f"{path}[{index}]", in_message=in_message)
    elif isinstance(value, dict):
        if _is_media(value, in_message):
            raise invalid(
                path,
                "is an image, sound, video or file, and the judge reads only text. "
                "Replace it with a description",
            )
        is_message = "role" in value or "type" in value
        for key, item in value.items():
            if key == "tool_call":  # The judge reads the same arguments that the tool gets.
                continue
            is_content = is_message and key in ("content", "output") and isinstance(item, list)
            refuse_media(item, f"{path}.{key}", in_message=is_content)


def _is_media(block: dict[Any, Any], in_message: bool) -> bool:
    kind = block.get("type")
    if kind is None:
        return in_message and not _UNTYPED_MEDIA.isdisjoint(block)
    if kind not in _MEDIA_TYPES:
        return False
    if kind == "text-plain" and "text" in block:
        return False
    if kind in _PICTURES_AND_SOUND and "url" in block:
        return True
    return in_message or not _MEDIA_FIELDS.isdisjoint(block)
