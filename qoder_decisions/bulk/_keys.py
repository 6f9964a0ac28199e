"""An item's id, bytes and key.

This is a stored format: a job finds its paid Decisions again by these bytes.
"""

import json
import re
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

import orjson

from .._errors import invalid
from .._wire.requests import encode_payload
from ._items import Item


def payload_of(item: Item, column_order: Sequence[str] = ()) -> bytes:
    """What is judged. A state's fields are sorted, but those of `column_order` come first."""
    subject = encode_payload(item.state, item.session_id, sort_keys=True)
    if not column_order or not isinstance(item.state, Mapping):
        return subject
    state = json.loads(subject.removeprefix(b'"state":'))
    first = {name: state.pop(name) for name in column_order if name in state}
    return encode_payload(first | state, None, validate=False)


def id_of(item: Item, subject: bytes) -> str:
    if item.id is not None:
        return str(item.id)
    return item.session_id or content_id(subject)


def content_id(content: bytes) -> str:
    return sha256(content).hexdigest()[:24]


def is_content_id(item_id: str) -> bool:
    return re.fullmatch("[0-9a-f]{24}", item_id) is not None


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
