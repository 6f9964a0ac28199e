"""Items and their outcomes."""

from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, Literal

from attrs import field, frozen

from .._errors import DecisionsError, Kind, invalid, kind_of
from .._records import Decision, Session, Template, is_session_record
from .._wire.encoding import COLOURS, remove_pattern, simplified
from .._wire.sessions import read_session

Status = Literal["completed", "failed", "pending"]
_WORKING = ("running", "rescheduling", "canceling")
Sources = Iterable[object] | AsyncIterable[object]


@frozen(slots=False)
class Item:
    """One thing to judge: a state or a Session.

    Attributes:
        id: What it is known by. The default is its `session_id`, or a hash of its state.
        state: What to judge.
        session_id: The Session to judge, in place of a state.
        revision: Any text. With a new one, the item is judged again.
        columns: Extra columns, which are kept in the output and are not sent.
        origin: Where it comes from, for error messages.
    """

    id: str | None = None
    state: object = field(default=None, kw_only=True, repr=False)
    session_id: str | None = field(default=None, kw_only=True)
    revision: str = field(default="", kw_only=True)
    columns: Mapping[str, Any] = field(factory=dict, kw_only=True)
    origin: str = field(default="", kw_only=True, eq=False, repr=False)
    # Whether it is a row of a file or a frame. Then it has the state columns that the user
    # named, in that order, and the columns that gave its id.
    _is_row: bool = field(default=False, kw_only=True, eq=False, repr=False, alias="_is_row")
    _column_order: tuple[str, ...] = field(
        default=(), kw_only=True, eq=False, repr=False, alias="_column_order"
    )
    _id_columns: tuple[str, ...] = field(
        default=(), kw_only=True, eq=False, repr=False, alias="_id_columns"
    )


@frozen(slots=False)
class Outcome:
    """How one item of a stream ended.

    Attributes:
        item: The item.
        decision: Its completed Decision, if it has one.
        error: Why it has none.
    """

    item: Item
    decision: Decision | None = None
    error: DecisionsError | None = None

    @property
    def status(self) -> Status:
        """It is "failed" if the item is at fault, and "pending" if another try may work."""
        if self.error is None:
            return "completed"
        if kind_of(self.error) in (Kind.BAD_INPUT, Kind.UNUSABLE):
            return "failed"
        return "pending"


async def iterate(sources: Sources) -> AsyncGenerator[object, None]:
    if isinstance(sources, str | bytes | Mapping):
        raise invalid("items", "must be a collection of items; read a file with read_items()")
    if hasattr(sources, "columns"):  # A table would give its columns' names.
        raise invalid("items", "must be rows, not a table; see bulk.score_frame")
    if isinstance(sources, AsyncIterable):
        async for source in sources:
            yield source
    else:
        for source in sources:
            yield source


def as_session(source: object) -> Session | None:
    """Return the Session that a value stands for, if it is ours, another SDK's or the service's."""
    if isinstance(source, Session):
        return source
    if isinstance(source, Item):
        return None
    plain = simplified(source)
    return read_session(remove_pattern(COLOURS, plain)) if is_session_record(plain) else None


def as_item(source: object) -> Item:
    """Take an Item, a listed Session, a Session's id, or else a state."""
    if isinstance(source, Item):
        return source
    if isinstance(source, str) and len(words := source.split()) == 1:
        return Item(words[0], session_id=words[0])
    if isinstance(source, Mapping) and source.keys() == {"session_id"}:
        return Item(session_id=source["session_id"])
    if session := as_session(source):
        revision = _as_utc(session.updated_at) or ""
        columns = columns_of(session)
        return Item(session.id, session_id=session.id, revision=revision, columns=columns)
    return Item(state=source)


def columns_of(session: Session) -> dict[str, Any]:
    """Return the extra columns of a listed Session."""
    template = session.template or Template()
    columns: dict[str, Any] = {
        "title": session.title,
        "template": template.name or template.id,
        "template_id": template.id,
        "identity": session.identity_id,
        "source": session.source_type,
        "template_version": template.version,
        "model": session.model,
        "created_at": _as_utc(session.created_at),
        "updated_at": _as_utc(session.updated_at),
        "active_seconds": session.active_seconds,
        "duration_seconds": session.duration_seconds,
        "credits": session.credits,
    }
    return columns | {f"metadata.{key}": value for key, value in session.metadata.items()}


def _as_utc(moment: datetime | None) -> str | None:
    return moment.astimezone(UTC).isoformat() if moment and seconds_of(moment) else None


def seconds_of(moment: datetime | None) -> float | None:
    """Return one of the service's times in seconds since the epoch, unless it cannot be true."""
    return moment.timestamp() if moment and 2000 <= moment.year < 2200 else None


def unknown_among(statuses: Iterable[str | None]) -> list[str]:
    """Return those of the statuses of busy Sessions that this release does not know."""
    return [status for status in statuses if status and status not in (*_WORKING, "idle")]
