"""A Session's events. Most kinds can hold secrets, so only the text of messages is kept."""

from typing import Any, NamedTuple

from attrs import evolve

from .. import _structure as structure
from .._records import Message, Page
from .replies import read_page

_ROLES = {"user.message": "user", "agent.message": "agent"}

_JUDGED_TYPES = (*_ROLES, "session.error", "agent.artifact_delivered")
_START_TYPES = ("session.status_running", "session.status_rescheduled")
_END_TYPES = ("session.status_terminated", "session.deleted")
_STOP_TYPES = ("session.status_idle", *_END_TYPES)

TERMINATED = "terminated"

# The service may ignore the filter on types.
EVENT_QUERY = {
    "type": ",".join(_JUDGED_TYPES),
    "include_tool_calls": "false",
    "include_thinking": "false",
    "order": "asc",
}
TURN_QUERY = EVENT_QUERY | {"type": ",".join([*_JUDGED_TYPES, _START_TYPES[0], *_STOP_TYPES])}


class TurnEvent(NamedTuple):
    """What an event says about a turn. None of its content is kept."""

    id: str
    type: str
    stop_reason: str | None = None
    is_retrying: bool = False

    @property
    def is_judged(self) -> bool:
        return self.type in _JUDGED_TYPES

    @property
    def is_stop(self) -> bool:
        return self.type in _STOP_TYPES

    @property
    def is_status(self) -> bool:
        return self.is_stop or self.type in _START_TYPES

    @property
    def is_final_error(self) -> bool:
        return self.type == "session.error" and not self.is_retrying


def read_turn_events(data: Any) -> Page[TurnEvent]:
    return read_page(data, _read_turn_event)


def _read_turn_event(event: Any) -> TurnEvent:
    event_id, kind = structure.text(event["id"], None), str(event.get("type"))
    if kind in _END_TYPES:
        return TurnEvent(event_id, kind, TERMINATED)
    match event:
        case {"stop_reason": str(reason) | {"type": str(reason)}}:
            return TurnEvent(event_id, kind, reason)
        case {"error": {"retry_status": {"type": "retrying"}}}:
            return TurnEvent(event_id, kind, is_retrying=True)
    return TurnEvent(event_id, kind)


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
