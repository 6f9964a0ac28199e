"""A listing of Sessions: its filters, and those fields of its records that hold no secrets.

The service seems to ignore a filter that it does not know, which would widen a paid job.
"""

import operator
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, TypedDict

from attrs import evolve

from .. import _structure as structure
from .._errors import invalid
from .._records import Page, Session, Template
from .limits import checked_id
from .replies import as_object, read_page

_session = structure.lenient_record(
    Session,
    template=structure.lenient(structure.optional(structure.lenient_record(Template))),
    metadata=lambda value, _: as_object(value),
)

SESSIONS_PATH = "/sessions"

_BOUNDS = {
    f"{event}_{word}": (f"{event}_at", suffix, compare)
    for event in ("created", "updated")
    for word, suffix, compare in (
        ("after", "gt", operator.gt),
        ("since", "gte", operator.ge),
        ("before", "lt", operator.lt),
        ("until", "lte", operator.le),
    )
}


def read_session(data: Any) -> Session:
    """Read one Session. A field of an unexpected shape counts as missing."""
    stats, usage = as_object(data.get("stats")), as_object(data.get("usage"))
    nested = {
        "model": _model_in(data.get("config")) or _model_in(data.get("template")),
        "active_seconds": stats.get("active_seconds"),
        "duration_seconds": stats.get("duration_seconds"),
        "credits": usage.get("total_credits", usage.get("credits")),
    }
    session: Session = _session(data | nested, None)
    return session


def _model_in(part: object) -> object:
    model = as_object(part).get("model")
    return model.get("id") if isinstance(model, dict) else model


class SessionFilters(TypedDict, total=False):
    """Times need a zone. `after` and `before` leave the moment out; `since` and `until` keep it."""

    identity_ids: Sequence[str] | None
    template_id: str | None
    source_type: str | None
    search: str | None
    created_after: datetime | None
    created_since: datetime | None
    created_before: datetime | None
    created_until: datetime | None
    updated_after: datetime | None
    updated_since: datetime | None
    updated_before: datetime | None
    updated_until: datetime | None
    include_archived: bool
    order: Literal["asc", "desc"]


class SessionQuery:
    def __init__(self, filters: SessionFilters) -> None:
        for name in filters.keys() - SessionFilters.__annotations__.keys():
            raise TypeError(f"list_sessions() got an unexpected keyword argument {name!r}")
        self._filters: dict[str, Any] = {k: v for k, v in filters.items() if v is not None}
        self.parameters = dict(_parameter(name, value) for name, value in self._filters.items())

    def read(self, data: Any) -> Page[Session]:
        page = read_page(data, read_session)
        return evolve(page, data=tuple(filter(self._admits, page.data)))

    def _admits(self, session: Session) -> bool:
        if session.archived_at and not self._filters.get("include_archived"):
            return False
        return all(_holds(name, value, session) for name, value in self._filters.items())


class SessionBookmark:
    """A place in a listing, by time of creation. A cursor fails once its Session is archived."""

    def __init__(self, *, is_ascending: bool) -> None:
        self._is_ascending = is_ascending
        self._reached: datetime | None = None
        self._ids_there: set[str] = set()
        self._has_moved = self._has_gone_back = False

    def take(self, records: tuple[Session, ...]) -> tuple[Session, ...]:
        new = [session for session in records if not self._has_passed(session)]
        for session in new:
            if session.created_at != self._reached:
                self._reached, self._ids_there = session.created_at, set()
            self._ids_there.add(session.id)
            self._has_moved = True
        return tuple(new)

    def filters_to_go_on(self) -> dict[str, str] | None:
        if not self._has_moved or self._reached is None:
            return None
        self._has_moved, self._has_gone_back = False, True
        if self._is_ascending:
            return dict([_parameter("created_since", self._reached)])
        # The service's times may have nanoseconds, which were cut off.
        return dict([_parameter("created_until", self._reached + timedelta(microseconds=1))])

    def _has_passed(self, session: Session) -> bool:
        if not (self._has_gone_back and session.created_at and self._reached):
            return False
        if session.created_at == self._reached:
            return session.id in self._ids_there
        return (session.created_at < self._reached) == self._is_ascending


def _parameter(name: str, value: Any) -> tuple[str, str]:
    if name in _BOUNDS:
        if not isinstance(value, datetime) or value.utcoffset() is None:
            raise invalid(name, "must be a datetime with a time zone")
        attribute, suffix, _ = _BOUNDS[name]
        return f"{attribute}[{suffix}]", value.astimezone(UTC).isoformat().replace("+00:00", "Z")
    if name == "identity_ids":
        if isinstance(value, str) or not isinstance(value, Sequence) or not value:
            raise invalid(name, "must be a list of at least one id")
        return name, ",".join(checked_id(identity, name) for identity in value)
    if name == "include_archived":
        return name, str(bool(value)).lower()
    if name == "order" and value not in ("asc", "desc"):
        raise invalid(name, "must be 'asc' or 'desc'")
    if not isinstance(value, str) or not value:
        raise invalid(name, "must be text that is not empty")
    return name, value


def _holds(name: str, wanted: Any, session: Session) -> bool:
    if name in _BOUNDS:
        attribute, _, compare = _BOUNDS[name]
        moment = getattr(session, attribute)
        return moment is not None and bool(compare(moment, wanted))
    match name:
        case "identity_ids":
            return session.identity_id in wanted
        case "template_id":
            return session.template is not None and bool(session.template.id == wanted)
        case "source_type":
            return bool(session.source_type == wanted)
        case _:
            return True  # Only the service knows what `search` matches.
