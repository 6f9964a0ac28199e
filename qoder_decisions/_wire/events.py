"""A Session's events. Most kinds can hold secrets, so only the text of messages is kept."""

from typing import Any

from attrs import evolve

from .. import _structure as structure
from .._records import Message, Page
from .replies import read_page

_ROLES = {"user.message": "user", "agent.message": "agent"}

EVENT_QUERY = {
    # These are the kinds that the judge reads. The service may ignore the filter.
    "type": ",".join([*_ROLES, "session.error", "agent.artifact_delivered"]),
    "include_tool_calls": "false",
    "include_thinking": "false",
    "order": "asc",
}


def read_events(data: Any) -> Page[Message | str]:
    """Read a page of events. Of an event that is no message, only its id is kept."""
    return read_page(data, _read_event)


def read_messages(data: Any) -> Page[Message]:
    """Read a page of events, and keep its messages."""
    page: Page[Any] = read_events(data)
    return evolve(page, data=tuple(event for event in page.data if isinstance(event, Message)))


def _read_event(event: Any) -> Message | str:
    event_id: str = structure.text(event["id"], None)
    role = _ROLES.get(str(event.get("type")))
    if role is None:
        return event_id
    blocks = event.get("content") or []
    if not isinstance(blocks, list):
        blocks = [blocks]
    text = "\n".join(map(_text_of, blocks))
    if not text and event.get("file_attachments"):
        text = "[file]"
    return Message(event_id, role, text, _timestamp(event.get("processed_at"), None))


def _text_of(block: object) -> str:
    match block:
        case str(text) | {"text": str(text)}:
            return text
        case {"type": str(kind)}:
            return f"[{kind}]"
    return "[unknown]"


_timestamp = structure.lenient(structure.timestamp)
