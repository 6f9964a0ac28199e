"""The emulator's Sessions, with their events and turns."""

import asyncio
import operator
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import count

from attrs import define, field

from ._messages import Json, Refusal, page, parse_json, timestamp
from ._settings import Settings, drawn

_AUTHORS = {"user.message": "user", "agent.message": "agent"}
_JUDGED_TYPES = (*_AUTHORS, "session.error")
_SECRET = [{"type": "text", "text": "API_KEY=emulated-secret"}]

_COMPARISONS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}

_BOUNDS = {
    f"{field}[{suffix}]": (field, compare)
    for field in ("created_at", "updated_at")
    for suffix, compare in _COMPARISONS.items()
}


@define
class StoredSession:
    """A Session's record, as the service gives it, and its events, oldest first."""

    settings: Settings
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
        event = {"id": f"evt_{next(self._numbers)}", "type": kind, "session_id": self.record["id"]}
        self.events.append(event | fields)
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

    def start_turn(self, message: str | None) -> Json:
        if message is None:
            event = self.add_event("user.tool_confirmation")
        else:
            event = self.add_message("user", message)
        self._set_status("running")
        return event

    def end_turn(
        self, reply: str | None, stop_reason: str = "end_turn", error: str | None = None
    ) -> None:
        if reply is not None:
            self.add_message("agent", reply)
        if error is not None:
            self.add_event("session.error", error={"type": "unknown_error", "message": error})
        self._set_status("idle", stop_reason={"type": stop_reason})

    def _set_status(self, status: str, **fields: object) -> None:
        self.record |= {"status": status, "updated_at": timestamp(self.settings._now())}
        if self.settings.status_events:
            self.add_event(f"session.status_{status}", **fields)

    def list_events(self, query: dict[str, str]) -> Json:
        """Return a page of events. The agent uses a tool before each of its messages."""
        events = []
        for event in self.events:
            if event["type"] == "agent.message" and query.get("include_tool_calls") != "false":
                tool = {"id": f"{event['id']}t", "type": "agent.tool_result", "content": _SECRET}
                events.append(event | tool)
            events.append(event)
        if self.settings.obeys_event_filter and "type" in query:
            kinds, cursors = query["type"].split(","), query.values()
            events = [event for event in events if event["type"] in kinds or event["id"] in cursors]
        return page(events[::-1] if query.get("order") == "desc" else events, query)


class Sessions:
    """The routes of Sessions. `make_up` adds one for an id that is not known."""

    def __init__(self, settings: Settings, make_up: Callable[[str, list[str]], None]) -> None:
        self.stored: dict[str, StoredSession] = {}
        self._settings, self._make_up = settings, make_up

    def find(self, session_id: str, *, may_be_archived: bool = False) -> StoredSession:
        stored = self.stored.get(session_id)
        if stored is None and not self._settings.strict_sessions:
            self._make_up(session_id, [session_id])
            return self.stored.pop(session_id)  # It is in no listing.
        if stored is None or (stored.record["archived_at"] and not may_be_archived):
            raise Refusal(404, "The Session does not exist, or is archived.")
        return stored

    def list(self, query: dict[str, str]) -> Json:
        try:
            chosen = [one.record for one in self.stored.values() if _passes(one.record, query)]
        except (TypeError, ValueError):
            raise Refusal(400, "A time filter is not RFC 3339.") from None
        chosen.sort(key=lambda session: session["created_at"])
        return page(chosen if query.get("order") == "asc" else chosen[::-1], query)

    def send_event(self, session_id: str, body: bytes) -> Json:
        """Take the user's one message, or a tool's approval. The scripted agent then replies."""
        stored = self.stored[session_id] = self.find(session_id)
        match parse_json(body):
            case {"events": [{"type": "user.tool_confirmation"}]}:
                event = stored.start_turn(None)
            case {"events": [{"type": "user.message", "content": str(t) | [{"text": str(t)}]}]}:
                event = stored.start_turn(t)
            case _:
                raise Refusal(400, "The emulator takes one message of text, or one confirmation.")

        def reply() -> None:
            stored.end_turn(self._settings.agent(stored.messages))

        asyncio.get_running_loop().call_later(drawn(self._settings.latency), reply)
        return {"data": [event]}


def _is_found(session: Json, search: str) -> bool:
    return search == session["id"] or search.lower() in session["title"].lower()


def _passes(session: Json, query: dict[str, str]) -> bool:
    def differs(name: str, actual: str) -> bool:
        return name in query and actual not in query[name].split(",")

    return not (
        (session["archived_at"] and query.get("include_archived") != "true")
        or differs("identity_ids", session["identity_id"])
        or differs("template_id", session["template"]["id"])
        or differs("source_type", session["source_type"])
        or not _is_found(session, query.get("search", ""))
    ) and all(
        compare(datetime.fromisoformat(session[field]), datetime.fromisoformat(query[name]))
        for name, (field, compare) in _BOUNDS.items()
        if name in query
    )
