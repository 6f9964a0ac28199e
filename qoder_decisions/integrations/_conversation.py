"""A conversation as a state that the service will take."""

from collections.abc import Iterable, Mapping
from typing import Any

from .._errors import ContextTooLargeError, InvalidRequestError
from .._wire.encoding import COLOURS, MAX_ITEMS, encode, remove_pattern
from .._wire.limits import check_whole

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
) -> dict[str, Any]:
    """Build `{"messages": [...], **extra}` from the newest messages that fit in `max_bytes`.

    Control characters and colour codes are removed. If older messages are left out,
    `omitted_messages` counts them. `extra` and the last `keep` messages are never
    shortened: if they do not fit, `ContextTooLargeError` is raised.
    """
    check_whole(keep, "keep", 0)
    history = list(messages)
    state: dict[str, Any] = remove_pattern(COLOURS, extra or {})
    room = max_bytes - _size({**state, "messages": [], "omitted_messages": len(history)})
    kept = []
    for message in reversed(history[-MAX_ITEMS:]):
        cleaned = remove_pattern(COLOURS, message)
        if (size := _size(cleaned) + 1) > room:
            break
        room -= size
        kept.append(cleaned)
    if room < 0 or len(kept) < min(keep, len(history)):
        raise ContextTooLargeError(
            f"What is to be judged does not fit in {max_bytes:,} bytes, and is never cut short. "
            "Shorten it, or raise max_bytes.",
            code="decision_context_too_large",
        )
    omitted = {"omitted_messages": len(history) - len(kept)} if len(kept) < len(history) else {}
    return {**omitted, **({"messages": kept[::-1]} if history else {}), **state}


def as_state(value: object, history_key: str, max_bytes: int) -> dict[str, Any]:
    """Shape whatever a framework calls its state. Only a history is ever shortened."""
    if not isinstance(value, Mapping) or not value:
        value = {"text" if isinstance(value, str) else "value": value}
    extra = dict(value)
    history = extra.get(history_key)
    name_is_taken = history_key != "messages" and "messages" in extra
    if not isinstance(history, list) or not history or name_is_taken:
        return conversation_state((), extra=extra, max_bytes=max_bytes)
    del extra[history_key]
    return conversation_state(history, extra=extra, max_bytes=max_bytes)


def _size(value: object) -> int:
    return len(encode(value, "state", validate=False))
