"""Items, their outcomes, and the derivation of their keys."""

from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Mapping
from datetime import UTC
from hashlib import sha256
from typing import Any, Literal

import orjson
from attrs import field, frozen

from .._errors import (
    AuthenticationError,
    ConfigurationError,
    DecisionsError,
    PermissionDeniedError,
    QuotaExhaustedError,
    TemporaryError,
    invalid,
)
from .._records import Decision, Session, Template
from .._requests import encode_subject

Status = Literal["completed", "failed", "pending"]
Sources = Iterable[object] | AsyncIterable[object]

# These are about the account or the client, and so await every other item too.
Halting = AuthenticationError | ConfigurationError | PermissionDeniedError | QuotaExhaustedError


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
        return "pending" if isinstance(self.error, TemporaryError | Halting) else "failed"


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


# What follows is a stored format: a job finds its paid Decisions again by these bytes.


def subject_of(item: Item) -> bytes:
    return encode_subject(item.state, item.session_id, sort_keys=True)


def id_of(item: Item, subject: bytes) -> str:
    if item.id is not None:
        return str(item.id)
    return item.session_id or content_id(subject)


def content_id(content: bytes) -> str:
    return sha256(content).hexdigest()[:24]


def key_of(salt: str, item_id: str, revision: str, generation: int, body: bytes) -> str:
    return digest([salt, item_id, revision, generation], body).hex()


def digest(fields: list[Any], content: bytes) -> bytes:
    try:
        return sha256(orjson.dumps(fields) + b"\n" + content).digest()
    except orjson.JSONEncodeError:
        raise invalid("id", "and revision must be valid text") from None
