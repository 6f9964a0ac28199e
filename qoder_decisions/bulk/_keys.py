"""An item's id, bytes and key.

This is a stored format: a job finds its paid Decisions again by these bytes.
"""

import json
import re
from collections.abc import Mapping, Sequence
from hashlib import sha256
from itertools import filterfalse
from typing import Any

import orjson

from .._errors import invalid
from .._wire.requests import encode_payload
from ._columns import any_place, is_row_number
from ._items import Item

_STATE = b'"state":'


def _number(text: str) -> int | float:
    """7.0 is 7, since one null turns a frame's integers into floats."""
    number = float(text)
    return int(number) if number.is_integer() and abs(number) <= 2**53 else number


_AS_IT_IS, _IN_ONE_SPELLING = json.JSONDecoder(), json.JSONDecoder(parse_float=_number)
_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_sorted = json.JSONEncoder(sort_keys=True).encode


def payload_of(item: Item, column_order: Sequence[str] = ()) -> bytes:
    """What is judged. A state's fields are sorted, but those of `column_order` come first."""
    payload = encode_payload(item.state, item.session_id, sort_keys=True)
    if not isinstance(item.state, Mapping) or not (column_order or item._is_row):
        return payload
    decoder = _IN_ONE_SPELLING if item._is_row else _AS_IT_IS
    state = decoder.decode(payload.removeprefix(_STATE).decode())
    first = {name: state.pop(name) for name in column_order if name in state}
    return _STATE + _compact(first | state).encode()


def state_in(payload: bytes | None) -> dict[str, Any] | None:
    """Return the state that a payload holds. That of a Session holds none."""
    body: dict[str, dict[str, Any]] = json.loads(b"{%b}" % (payload or b""))
    return body.get("state")


def order_of(item: Item) -> Sequence[str]:
    """The order of a row's columns: as they were named, or else as its file has them."""
    if item._is_row and not item._column_order and isinstance(item.state, dict):
        return list(item.state)
    return item._column_order


def id_of(item: Item, payload: bytes) -> str:
    if item.id is not None:
        return str(item.id)
    return item.session_id or content_id(payload)


def content_id(content: bytes) -> str:
    return sha256(content).hexdigest()[:24]


def is_content_id(item_id: str) -> bool:
    return re.fullmatch("[0-9a-f]{24}", item_id) is not None


def content_hash(revision: str, payload: bytes) -> bytes:
    """What two items share if they differ only in their ids, or in how they are spelt."""
    if payload.startswith(_STATE):
        state = _IN_ONE_SPELLING.decode(payload.removeprefix(_STATE).decode())
        names = sorted(filterfalse(is_row_number, state), key=_from_first_to_last)
        payload = _sorted([(any_place(name), state[name]) for name in names]).encode()
    return digest([revision], payload)[:16]


def wording_hash(question: bytes) -> str:
    """What two questions share if they differ only in how they are spelt, as 1 and 1.0 do."""
    return content_id(_sorted(_IN_ONE_SPELLING.decode(question.decode())).encode())[:12]


def forgotten_mark(salt: str, item_id: str, content: bytes) -> bytes:
    """What a job keeps of a version that was removed, so that it stays out."""
    return digest(["forgotten", salt, item_id], content)[:16]


def _from_first_to_last(name: str) -> str:
    return name.replace(".-", ".~")


def key_of(salt: str, item_id: str, revision: str, generation: int, body: bytes) -> str:
    return digest([salt, item_id, revision, generation], body).hex()


def digest(fields: list[Any], content: bytes) -> bytes:
    try:
        return sha256(orjson.dumps(fields) + b"\n" + content).digest()
    except orjson.JSONEncodeError:
        raise invalid("id", "and revision must be valid text") from None
