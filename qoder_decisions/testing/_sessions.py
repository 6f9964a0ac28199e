"""The emulator's Sessions, with their events and turns."""

import json
from collections.abc import Iterator, Sequence
from itertools import count

from attrs import define, field

from ._messages import Json, Refusal, page

_AUTHORS = {"user.message": "user", "agent.message": "agent"}
_JUDGED_TYPES = (*_AUTHORS, "session.error")
_SECRET = [{"type": "text", "text": "API_KEY=emulated-secret"}]


@define
class StoredSession:
    """A Session's record, as the service gives it, and its events, oldest first."""

    record: Json
    events: list[Json] = field(factory=list)
    _numbers: Iterator[int] = field(factory=lambda: count(1))

    @property
    def messages(self) -> list[str]:
        return [e["content"][0]["text"] for e in self.events if e["type"] in _AUTHORS]

    @property
    def judged_ids(self) -> list[str]:
        """The ids of the events that the judge reads."""
        return [event["id"] for event in self.events if event["type"] in _JUDGED_TYPES]

    def add_event(self, kind: str, **fields: object) -> Json:
        event_id = f"evt_{next(self._numbers)}"
        self.events.append(
            {"id": event_id, "type": kind, "session_id": self.record["id"], **fields}
        )
        return self.events[-1]

    def add_message(self, author: str, text: str) -> Json:
        return self.add_event(f"{author}.message", content=[{"type": "text", "text": text}])

    def set_messages(self, messages: Sequence[str]) -> None:
        """Make these the messages. Those that it had before keep their ids."""
        kept = self.messages
        if kept != list(messages[: len(kept)]):
            self.events, kept = [], []
        for number in range(len(kept), len(messages)):
            self.add_message("agent" if number % 2 else "user", messages[number])

    def list_events(self, query: dict[str, str], *, obeys_filter: bool) -> Json:
        """Return a page of events. The agent uses a tool before each of its messages."""
        events = []
        for event in self.events:
            if event["type"] == "agent.message" and query.get("include_tool_calls") != "false":
                tool = {"id": f"{event['id']}t", "type": "agent.tool_result", "content": _SECRET}
                events.append(event | tool)
            events.append(event)
        if obeys_filter and "type" in query:
            kinds, cursors = query["type"].split(","), query.values()
            events = [event for event in events if event["type"] in kinds or event["id"] in cursors]
        return page(events[::-1] if query.get("order") == "desc" else events, query)


def read_sent_event(body: bytes) -> str | None:
    """Return the text of the one message that a user sends, or None for a tool's approval."""
    try:
        sent = json.loads(body)
    except ValueError:
        sent = None
    match sent:
        case {"events": [{"type": "user.message", "content": str(text) | [{"text": str(text)}]}]}:
            return text
        case {"events": [{"type": "user.tool_confirmation"}]}:
            return None
    raise Refusal(400, "The emulator takes one user.message of text, or one tool confirmation.")
