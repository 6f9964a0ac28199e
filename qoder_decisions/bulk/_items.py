"""Items and their outcomes."""

from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Mapping
from datetime import UTC
from typing import Any, Literal

from attrs import field, frozen

from .._errors import (
    STOPS_THE_RUN,
    DecisionsError,
    TemporaryError,
    invalid,
)
from .._records import Decision, Session, Template

Status = Literal["completed", "failed", "pending"]
Sources = Iterable[object] | AsyncIterable[object]


@frozen(slots=False)
class Item:
    """One thing to judge: a state or a Session. `columns` ride along, and are not sent.

    Without an `id`, it is known by its `session_id` or by a hash of its state.
    A new `revision` makes it a new operation. `origin` places it in error messages.
    """

    id: str | None = None
    state: object = field(default=None, kw_only=True, repr=False)
    session_id: str | None = field(default=None, kw_only=True)
    revision: str = field(default="", kw_only=True)
    columns: Mapping[str, Any] = field(factory=dict, kw_only=True)
    origin: str = field(default="", kw_only=True, eq=False, repr=False)


@frozen(slots=False)
class Outcome:
    """How one item ended: with a `decision`, or with an `error`."""

    item: Item
    decision: Decision | None = None
    error: DecisionsError | None = None

    @property
    def status(self) -> Status:
        """`failed` is for the item's own sake; `pending` may go through another time."""
        if self.error is None:
            return "completed"
        return "pending" if isinstance(self.error, TemporaryError | STOPS_THE_RUN) else "failed"


async def iterate(sources: Sources) -> AsyncGenerator[object, None]:
    if isinstance(sources, str | bytes | Mapping):
        raise invalid("items", "must be a collection of items; read a file with read_items()")
    if hasattr(sources, "columns"):  # A table would give its columns' names.
        raise invalid("items", "must be rows, not a table; see integrations.dask.score_frame")
    if isinstance(sources, AsyncIterable):
        async for source in sources:
            yield source
    else:
        for source in sources:
            yield source


def as_item(source: object) -> Item:
    """Take an Item, a listed Session, a Session's id, or else a state."""
    if isinstance(source, Item):
        return source
    if isinstance(source, str) and len(words := source.split()) == 1:
        return Item(words[0], session_id=words[0])
    if not isinstance(source, Session):
        return Item(state=source)
    template = source.template or Template()
    columns = {
        "title": source.title,
        "template": template.name or template.id,
        "template_id": template.id,
        "identity": source.identity_id,
        "source": source.source_type,
    }
    revision = source.updated_at.astimezone(UTC).isoformat() if source.updated_at else ""
    return Item(source.id, session_id=source.id, revision=revision, columns=columns)
