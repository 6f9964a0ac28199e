"""The messages of a Session that the judge read, as text for a person."""

from collections.abc import Iterator, Mapping
from contextlib import aclosing, suppress
from typing import NamedTuple

from ..._client import AsyncClient
from ..._errors import ConfigurationError, NotFoundError
from ..._records import Context, Message
from ..._wire.events import read_events
from .._tasks import task_group

_READERS = 4

_GONE = "[The service no longer has this Session.]"
_UNBOUNDED = "[It is not known exactly which of these messages the judge read.]"


class JudgedSession(NamedTuple):
    session_id: str
    decision_id: str | None
    context: Context | None


def turn(role: str, text: str) -> str:
    """One message of a chat."""
    return f"{role.capitalize()}: {text}"


async def read_transcripts(
    client: AsyncClient, sessions: Mapping[int, JudgedSession], job_url: str
) -> dict[int, str]:
    """Each item's messages, by its number. `job_url` is the service that judged them."""
    transcripts: dict[int, str] = {}

    async def read_from(queue: Iterator[tuple[int, JudgedSession]]) -> None:
        for number, session in queue:
            try:
                transcripts[number] = await _transcript(client, session)
            except NotFoundError:
                transcripts[number] = _GONE

    queue = iter(sessions.items())
    async with task_group() as group:
        for _ in range(_READERS):
            group.start_soon(read_from, queue)
    if set(transcripts.values()) == {_GONE}:
        raise ConfigurationError(
            f"{client.base_url} has none of these Sessions, which were judged at {job_url}. "
            "Check the URL, and that the token is for the same account."
        )
    return transcripts


async def _transcript(client: AsyncClient, session: JudgedSession) -> str:
    context = await _context(client, session)
    messages: list[Message] = []
    found_first = found_last = False
    async with aclosing(client._events(session.session_id, read_events).__aiter__()) as events:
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
    parts = [turn(message.role, message.text) for message in messages]
    if not (found_first and found_last):
        parts.insert(0, _UNBOUNDED)
    return "\n\n".join(parts)


async def _context(client: AsyncClient, session: JudgedSession) -> Context:
    """Release 0.1 kept no context, but the service may still have the Decision."""
    context = session.context
    if context is None and session.decision_id:
        with suppress(NotFoundError):
            context = (await client.retrieve(session.decision_id)).context
    return context or Context()
