"""Who wrote a message, in the formats of the frameworks and the model providers."""

import re
from enum import Enum, auto

_USER = ("user", "human", "user.message")
# Roles, and the types of LangChain's messages, OpenAI's items and the vendor's events.
_OTHERS = re.compile(
    r"assistant|ai|model|agent|system|developer|tool|function|reasoning|compaction|item_reference"
    r"|\w+_(call|output)|mcp_\w+|(user|agent|session|span|system)\.[\w.]+"
)


class Author(Enum):
    USER = auto()
    OTHER = auto()
    UNKNOWN = auto()  # We do not know the format.


def author_of(message: object) -> Author:
    """Take a message as plain JSON values."""
    match message:
        case str():
            return Author.USER
        case {"content": [_, *_] as blocks} if all(map(_is_tool_result, blocks)):
            return Author.OTHER  # Anthropic's format gives these the user's role.
        case {"kind": "request" | "response", "parts": [*parts]}:  # Pydantic AI's messages.
            return Author.USER if any(map(_is_user_prompt, parts)) else Author.OTHER
        case {"role": str(name)} | {"type": str(name)} | [str(name), _]:
            if name in _USER:
                return Author.USER
            if _OTHERS.fullmatch(name):
                return Author.OTHER
    return Author.UNKNOWN


def _is_tool_result(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") == "tool_result"


def _is_user_prompt(part: object) -> bool:
    return isinstance(part, dict) and part.get("part_kind") == "user-prompt"
