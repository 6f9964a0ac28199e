"""What was judged, as text for a person: a state, or the messages that the judge read."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import aclosing, suppress
from itertools import islice
from typing import Any, TypeGuard

from .._blocking import Client, async_side
from .._client import AsyncClient
from .._errors import ConfigurationError, NotFoundError
from .._records import Context, Message
from .._wire.events import EVENT_QUERY, read_events
from ._columns import as_text
from ._store.snapshot import Result, Snapshot, Version
from ._tasks import for_each

NEEDS_TOKEN = "The messages of Sessions come from the service. Set QODER_ACCESS_TOKEN"
MESSAGES = "messages"

_READERS = 4
_BATCH_SIZE = 64
_GONE = "[The service no longer has this Session.]"
_UNBOUNDED = "[It is not known exactly which of these messages the judge read.]"

Evidence = dict[int, dict[str, str]]
"""For each version's number, what was judged, as text by column."""


def read_evidence(
    view: Snapshot, versions: Sequence[Version], client: AsyncClient | Client | None
) -> Evidence:
    """Read what was judged of some versions, as `with_states` does, and make text of it."""
    return {
        version.number: {name: _readable(value) for name, value in state.items()}
        for version, state in with_states(view, versions, client)
    }


def with_states(
    view: Snapshot, versions: Iterable[Version], client: AsyncClient | Client | None
) -> Iterator[tuple[Version, dict[str, Any]]]:
    """Yield each version with its state from the job, or its Session's messages from the service.

    Raises:
        ConfigurationError: There are Sessions, and the client is not one of their service.
    """
    remaining, are_gone = iter(versions), set[bool]()
    while batch := list(islice(remaining, _BATCH_SIZE)):
        transcripts = _read_transcripts(view, batch, client)
        are_gone.update(text == _GONE for text in transcripts.values())
        for version in batch:
            if version.number in transcripts:
                yield version, {MESSAGES: transcripts[version.number]}
            else:
                yield version, view.state_of(version) or {}
    if are_gone == {True}:
        raise ConfigurationError(
            f"{view.base_url} has none of these Sessions. "
            "Check that the token is for the account that scored them."
        )


def _read_transcripts(
    view: Snapshot, versions: list[Version], client: AsyncClient | Client | None
) -> dict[int, str]:
    """The messages of those versions that are Sessions, by their numbers."""
    sessions = [version for version in versions if version.result.session_id]
    if not sessions:
        return {}
    if client is None:
        raise ConfigurationError(f"{NEEDS_TOKEN}, or in Python give a client.")
    if client.base_url != view.base_url:
        raise ConfigurationError(
            f"{view.path} was scored at {view.base_url}, not at {client.base_url}, so your token "
            "was not sent. Name the job's service, with --region or --base-url (base_url=)."
        )
    contexts = {version.number: view.context_of(version) for version in sessions}
    transcripts = dict.fromkeys(contexts, _GONE)

    async def read(version: Version) -> None:
        with suppress(NotFoundError):
            text = await _transcript(async_side(client), version.result, contexts[version.number])
            transcripts[version.number] = text

    client._portal.call(for_each, sessions, read, at_once=_READERS)
    return transcripts


async def _transcript(client: AsyncClient, result: Result, context: Context | None) -> str:
    if context is None and result.decision_id:  # The service may still have the Decision.
        with suppress(NotFoundError):
            context = (await client.retrieve(result.decision_id)).context
    context = context or Context()
    messages: list[Message] = []
    found_first = found_last = False
    listing = client._api.events(str(result.session_id), EVENT_QUERY, read_events)
    async with aclosing(listing.__aiter__()) as events:
        async for event in events:
            event_id = event.id if isinstance(event, Message) else event
            if event_id == context.first_event_id:
                found_first = True
                messages.clear()
            if isinstance(event, Message):
                messages.append(event)
            if event_id == context.last_event_id:
                found_last = True
                break
    parts = [_line_of_chat(message.role, message.text) for message in messages]
    if not (found_first and found_last):
        parts.insert(0, _UNBOUNDED)
    return "\n\n".join(parts)


def _readable(value: object) -> str:
    """A chat as a chat, and other nested data as indented lines."""
    if not _has_parts(value):
        return as_text(value)
    if isinstance(value, dict):
        parts = [_field(name, item) for name, item in value.items()]
    elif all(isinstance(item, dict) and isinstance(item.get("role"), str) for item in value):
        return "\n\n".join(map(_message, value))
    else:
        parts = [f"• {_readable(item)}" for item in value]
    return "\n".join(part.replace("\n", "\n  ") for part in parts)


def _message(message: dict[str, Any]) -> str:
    """The judge has read its other fields too, so they follow its text."""
    others = {name: value for name, value in message.items() if name not in ("role", "content")}
    lines = [_readable(message.get("content")), _readable(others or None)]
    return _line_of_chat(message["role"], "\n".join(filter(None, lines)))


def _field(name: str, value: object) -> str:
    if _has_parts(value):
        return f"{name}:\n{_readable(value)}"
    return f"{name}: {as_text(value)}"


def _has_parts(value: object) -> TypeGuard[dict[str, Any] | list[Any]]:
    return isinstance(value, dict | list) and len(value) > 0


def _line_of_chat(role: str, text: str) -> str:
    return f"{role.capitalize()}: {text}"
