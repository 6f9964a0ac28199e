"""A conversation as a state that the service will take."""

from collections.abc import Iterable, Mapping
from typing import Any

from .._errors import ContextTooLargeError, InvalidRequestError, invalid
from .._wire.encoding import COLOURS, encode, remove_pattern
from .._wire.limits import MAX_ITEMS, check_whole
from ._media import refuse_media

MAX_STATE_BYTES = 64_000
"""At two to four bytes a token, this stays within a budget of some 30,000 tokens."""

BAD_INPUT_ERRORS = ContextTooLargeError | InvalidRequestError
"""No guard lets these through, or padding or mangling the input would be a way past it."""


def conversation_state(
    messages: Iterable[object],
    *,
    extra: Mapping[str, object] | None = None,
    keep: int = 1,
    max_bytes: int = MAX_STATE_BYTES,
    strict: bool = False,
) -> dict[str, Any]:
    """Build `{"messages": [...], **extra}` from the newest messages that fit.

    Control characters and colour codes are removed. No message is ever cut short. If
    some are left out, the state's `omitted_messages` counts them.

    Args:
        messages: The conversation, oldest first.
        extra: More fields for the state. They are always sent.
        keep: How many of the newest messages are always sent.
        max_bytes: The largest size of the state, as JSON.
        strict: Use this in a guard. The user's last message is always sent too, and an
            image, sound, video or file is refused, even in a message that is left out.

    Raises:
        ContextTooLargeError: What is always sent does not fit in `max_bytes`.
        InvalidRequestError: A value has no JSON form, `strict` found media, or a field
            of `extra` is named `messages` and would replace the conversation.
    """
    check_whole(keep, "keep", 0)
    history = list(messages)
    fields: dict[str, Any] = remove_pattern(COLOURS, extra or {})
    if history and "messages" in fields:
        raise invalid("extra", "has the field 'messages', which would replace the conversation")
    required = set(range(max(len(history) - keep, 0), len(history)))
    if strict:
        history = remove_pattern(COLOURS, history)
        refuse_media(history, "state.messages")
        refuse_media(fields, "state")
        from_user = [index for index, message in enumerate(history) if _is_from_user(message)]
        required.update(from_user[-1:])

    room = max_bytes - _size({**fields, "messages": [], "omitted_messages": len(history)})
    kept = _newest_that_fit(history, required, room)
    if room < 0 or not required <= kept.keys():
        raise ContextTooLargeError(
            f"What is to be judged does not fit in {max_bytes:,} bytes, and is never cut short. "
            "Shorten it, or raise max_bytes.",
            code="decision_context_too_large",
        )

    state: dict[str, Any] = {}
    if len(kept) < len(history):
        state["omitted_messages"] = len(history) - len(kept)
    if history:
        state["messages"] = [kept[index] for index in sorted(kept)]
    return state | fields


def as_state(value: object, history_key: str, max_bytes: int, *, strict: bool) -> dict[str, Any]:
    """Shape whatever a framework calls its state. Only a history is ever shortened."""
    if isinstance(value, str):
        extra: dict[str, object] = {"text": value}
    elif isinstance(value, Mapping) and value:
        extra = dict(value)
    else:
        extra = {"value": value}
    history = extra.get(history_key)
    name_is_taken = history_key != "messages" and "messages" in extra
    if not isinstance(history, list) or not history or name_is_taken:
        return conversation_state((), extra=extra, max_bytes=max_bytes, strict=strict)
    del extra[history_key]
    return conversation_state(history, extra=extra, max_bytes=max_bytes, strict=strict)


def _newest_that_fit(history: list[object], required: set[int], room: int) -> dict[int, object]:
    """Clean messages by their index: the required ones first, then back from the newest."""
    others = [index for index in reversed(range(len(history))) if index not in required]
    kept = {}
    for index in [*required, *others][:MAX_ITEMS]:
        message = remove_pattern(COLOURS, history[index])
        room -= _size(message) + len(",")
        if room < 0:
            break
        kept[index] = message
    return kept


def _is_from_user(message: object) -> bool:
    match message:
        case {"content": [_, *_] as blocks} if all(map(_is_tool_result, blocks)):
            return False  # Anthropic's format gives these the user's role.
        case {"role": "user" | "human"} | {"type": "human"} | ["user" | "human", _] | str():
            return True
    return False


def _is_tool_result(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") == "tool_result"


def _size(value: object) -> int:
    return len(encode(value, "state", validate=False))
