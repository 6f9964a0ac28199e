"""A conversation as a state that the service will take."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import orjson

from .._chats import Author, is_tool_output
from .._errors import ContextTooLargeError, InvalidRequestError, invalid
from .._wire.encoding import COLOURS, encode, remove_pattern
from .._wire.limits import MAX_ITEMS, check_whole
from ._messages import Message, read_messages, without_media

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

    The user's last message is always sent, and so is any later one that may be the user's.
    No message is ever cut short. If some are left out, the state's `omitted_messages` counts
    them. Control characters and a provider's opaque data are removed.

    Args:
        messages: The conversation, oldest first.
        extra: More fields for the state. They are always sent.
        keep: How many of the newest messages are always sent.
        max_bytes: The largest size of the state, as JSON.
        strict: Refuse an image, sound, video or file, even in a message that is left out.
            By default it becomes a word such as `[image]`.

    Raises:
        ContextTooLargeError: What is always sent does not fit in `max_bytes`, or messages must
            be left out and none of them is the user's.
        InvalidRequestError: A value has no JSON form, `strict` found media, or a field
            of `extra` is named `messages` and would replace the conversation.
    """
    check_whole(keep, "keep", 0)
    return build_state(messages, extra or {}, max_bytes, keep=keep, skip_media=not strict)


def as_state(
    value: object, history_key: str, max_bytes: int, *, skip_media: bool, keep: int | None = 1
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
        return build_state([], extra, max_bytes, keep=keep, skip_media=skip_media)
    del extra[history_key]
    has_request = history_key == "messages"  # Pydantic AI gives it beside its `history`.
    return build_state(
        history, extra, max_bytes, keep=keep, skip_media=skip_media, has_request=has_request
    )


def build_state(
    messages: Iterable[object],
    extra: Mapping[str, object],
    max_bytes: int,
    *,
    keep: int | None,
    skip_media: bool,
    has_request: bool = True,
) -> dict[str, Any]:
    """With no `keep`, all that has come in since the agent's last word is always sent."""
    history = read_messages(messages, skip_media=skip_media)
    fields: dict[str, Any] = without_media(remove_pattern(COLOURS, extra), (), skip_media)
    if history and "messages" in fields:
        raise invalid("extra", "has the field 'messages', which would replace the conversation")
    newest_first = range(len(history))[::-1]
    if keep is None:
        replies = (n for n, i in enumerate(newest_first) if _is_agents_word(history[i]))
        keep = max(next(replies, len(history)), 1)
    requests = _possible_requests(history) if has_request else []
    required = {*newest_first[:keep], *requests}

    room = max_bytes - _size({**fields, "messages": [], "omitted_messages": len(history)})
    kept: list[int] = []
    for index in dict.fromkeys([*sorted(required, reverse=True), *newest_first]):
        size = _size(history[index].value) + len(",")
        if size > room or len(kept) == MAX_ITEMS:
            if index in required:
                raise _too_large(max_bytes, _advice(history, index if kept else None))
            break
        kept.append(index)
        room -= size
    if room < 0:
        raise _too_large(max_bytes, "Shorten it")

    state: dict[str, Any] = {}
    if omitted := len(history) - len(kept):
        if has_request and not requests:
            raise ContextTooLargeError(
                f"The messages do not fit in {max_bytes:,} bytes, and none of them is the user's "
                "request, so none can be left out. Pass the request too, or raise max_bytes.",
                code="decision_context_too_large",
            )
        state["omitted_messages"] = omitted
    if history:
        state["messages"] = [history[index].value for index in sorted(kept)]
    return state | fields


def _is_agents_word(message: Message) -> bool:
    return message.author is Author.OTHER and not is_tool_output(message.value)


def _possible_requests(history: list[Message]) -> list[int]:
    """The places of the user's last message, and of later ones that may hold a request."""
    places = []
    for index in reversed(range(len(history))):
        if history[index].author is not Author.OTHER:
            places.append(index)
        if history[index].author is Author.USER:
            break
    return places


def _advice(history: list[Message], earlier: int | None) -> str:
    """Return what to do, if the message that does not fit is an `earlier` one, or is not."""
    if earlier is None:
        return "Shorten it"
    cause = f"The cause is an earlier message, state.messages[{earlier}]"
    if all(message.author is not Author.USER for message in history[earlier + 1 :]):
        return f"{cause}, which holds the request. Shorten it"
    return f"{cause}. Remove it (in the OpenAI Agents SDK, with session.pop_item())"


def _too_large(max_bytes: int, advice: str) -> ContextTooLargeError:
    return ContextTooLargeError(
        f"What is to be judged does not fit in {max_bytes:,} bytes, and is never cut short. "
        f"{advice}, or raise max_bytes.",
        code="decision_context_too_large",
    )


def _size(value: object) -> int:
    with suppress(orjson.JSONEncodeError):  # It is several times faster, and nearly always works.
        return len(orjson.dumps(value))
    return len(encode(value, "state", validate=False))
