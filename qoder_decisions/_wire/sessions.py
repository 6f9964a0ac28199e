"""Session records. Only the fields named here are kept, since the others hold secrets."""

from typing import Any, TypeVar

from .. import _structure as structure
from .._records import Page, Session, Template
from .replies import read_page

T = TypeVar("T")


def read_sessions(data: Any) -> Page[Session]:
    """Read a page of Sessions. A field of an unexpected shape counts as missing."""
    return read_page(data, read_session)


def read_session(data: Any) -> Session:
    return Session(
        id=structure.text(data["id"], None),
        status=_find(str, data, "status"),
        identity_id=_find(str, data, "identity_id"),
        template=_read_template(data.get("template")),
        source_type=_find(str, data, "source_type"),
        title=_find(str, data, "title"),
        metadata=_find(dict, data, "metadata") or {},
        created_at=_timestamp(data.get("created_at"), None),
        updated_at=_timestamp(data.get("updated_at"), None),
        archived_at=_timestamp(data.get("archived_at"), None),
        model=_model_of(data, "config") or _model_of(data, "template"),
        active_seconds=_find(int, data, "stats", "active_seconds"),
        duration_seconds=_find(int, data, "stats", "duration_seconds"),
        credits=_credits_of(data.get("usage")),
    )


def _read_template(data: object) -> Template | None:
    if not isinstance(data, dict):
        return None
    return Template(_find(str, data, "id"), _find(str, data, "name"), _find(int, data, "version"))


def _model_of(data: object, part: str) -> str | None:
    return _find(str, data, part, "model") or _find(str, data, part, "model", "id")


def _credits_of(usage: object) -> float | None:
    match usage:
        case {"total_credits": int(credits) | float(credits)}:
            return credits
        case {"credits": int(credits) | float(credits)}:
            return credits
    return None


def _find(wanted: type[T], data: object, *path: str) -> T | None:
    """The value at a path, if there is one of exactly the wanted type."""
    for name in path:
        if not isinstance(data, dict):
            return None
        data = data.get(name)
    return data if type(data) is wanted else None


_timestamp = structure.lenient(structure.timestamp)
