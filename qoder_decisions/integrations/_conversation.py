"""A conversation as a state that the service will take."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from .._calls.hooks import log
from .._chats import Author, author_of, find_media
from .._errors import ContextTooLargeError, InvalidRequestError, invalid
from .._wire.encoding import COLOURS, encode, remove_pattern
from .._wire.limits import MAX_ITEMS, check_whole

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
            A later message of an unknown format may be the user's, so it is always sent.

    Raises:
        ContextTooLargeError: What is always sent does not fit in `max_bytes`.
        InvalidRequestError: A value has no JSON form, `strict` found media, or a field
            of `extra` is named `messages` and would replace the conversation.
    """
    check_whole(keep, "keep", 0)
    return _state(list(messages), extra or {}, keep, max_bytes, strict=strict, has_request=strict)


def _state(
    history: list[object],
    extra: Mapping[str, object],
    keep: int,
    max_bytes: int,
    *,
    strict: bool,
    has_request: bool = False,
) -> dict[str, Any]:
    """If the history `has_request`, that is sent whenever it fits, and with `strict` always."""
    fields: dict[str, Any] = remove_pattern(COLOURS, extra)
    if history and "messages" in fields:
        raise invalid("extra", "has the field 'messages', which would replace the conversation")
    required = set(range(max(len(history) - keep, 0), len(history)))
    wanted: list[int] = []
    if strict:
        history = remove_pattern(COLOURS, history)
        for index, message in enumerate(history):
            is_unknown = has_request and author_of(message) is Author.UNKNOWN
            refuse_media(message, f"state.messages[{index}]", is_unknown=is_unknown)
            if is_unknown:
                _warn_of_unknown_format()
        refuse_media(fields, "state")
        required.update(_possible_requests(history) if has_request else ())
    elif has_request:
        wanted = [i for i in _possible_requests(history) if author_of(history[i]) is Author.USER]

    room = max_bytes - _size({**fields, "messages": [], "omitted_messages": len(history)})
    kept = _newest_that_fit(history, required, wanted, room)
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


def as_state(
    value: object, history_key: str, max_bytes: int, *, strict: bool, keep: int = 1
) -> dict[str, Any]:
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
        return _state([], extra, keep, max_bytes, strict=strict)
    del extra[history_key]
    has_request = history_key == "messages"  # Pydantic AI gives it beside its `history`.
    return _state(history, extra, keep, max_bytes, strict=strict, has_request=has_request)


def refuse_media(value: object, path: str, *, is_unknown: bool = False) -> None:
    """Raise `InvalidRequestError` if plain JSON values hold an image, sound, video or file."""
    for place, _ in find_media(value, path, is_unknown=is_unknown):
        raise invalid(
            place,
            "is an image, sound, video or file, and the judge reads only text. "
            "Replace it with a description",
        )


def _possible_requests(history: list[object]) -> list[int]:
    """The places of the user's last message, and of later ones whose author is unknown."""
    places = []
    for index in reversed(range(len(history))):
        author = author_of(history[index])
        if author is not Author.OTHER:
            places.append(index)
        if author is Author.USER:
            break
    return places


@cache
def _warn_of_unknown_format() -> None:
    log.warning(
        "A guard was given a message of an unknown format. It may be the user's request, so it "
        "is refused if it does not fit, and an image in it may go unnoticed. "
        "Give messages as {'role': ..., 'content': ...}."
    )


def _newest_that_fit(
    history: list[object], required: set[int], wanted: list[int], room: int
) -> dict[int, object]:
    """Clean messages by their index: the required, the wanted, then back from the newest."""
    kept: dict[int, object] = {}
    for index in dict.fromkeys([*required, *wanted, *reversed(range(len(history)))]):
        message = remove_pattern(COLOURS, history[index])
        size = _size(message) + len(",")
        if size <= room and len(kept) < MAX_ITEMS:
            kept[index], room = message, room - size
        elif index not in wanted or index in required:
            break
    return kept


def _size(value: object) -> int:
    return len(encode(value, "state", validate=False))
