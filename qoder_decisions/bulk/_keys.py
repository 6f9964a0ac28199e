"""An item's id, bytes and key.

This is a stored format: a job finds its paid Decisions again by these bytes.
"""

from hashlib import sha256
from typing import Any

import orjson

from .._errors import invalid
from .._wire.requests import encode_subject
from ._items import Item


def subject_of(item: Item) -> bytes:
    return encode_subject(item.state, item.session_id, sort_keys=True)


def id_of(item: Item, subject: bytes) -> str:
    if item.id is not None:
        return str(item.id)
    return item.session_id or content_id(subject)


def content_id(content: bytes) -> str:
    return sha256(content).hexdigest()[:24]


def content_hash(revision: str, subject: bytes) -> bytes:
    """What two items share if they differ only in their ids."""
    return digest([revision], subject)[:16]


def key_of(salt: str, item_id: str, revision: str, generation: int, body: bytes) -> str:
    return digest([salt, item_id, revision, generation], body).hex()


def digest(fields: list[Any], content: bytes) -> bytes:
    try:
        return sha256(orjson.dumps(fields) + b"\n" + content).digest()
    except orjson.JSONEncodeError:
        raise invalid("id", "and revision must be valid text") from None
