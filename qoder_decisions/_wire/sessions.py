"""Session records. Only the fields named here are kept, since the others hold secrets."""

from typing import Any

from .. import _structure as structure
from .._records import Page, Session, Template
from .replies import as_object, read_page

_session = structure.lenient_record(
    Session,
    template=structure.lenient(structure.optional(structure.lenient_record(Template))),
    metadata=lambda value, _: as_object(value),
)


def read_sessions(data: Any) -> Page[Session]:
    return read_page(data, read_session)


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
