"""HTTP messages as the emulated service sees them, with the pages of its listings."""

import json
import os
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, Literal

from attrs import define, field, frozen

Json = dict[str, Any]
Delivery = Literal["whole", "cut", "lost"]

_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    429: "rate_limit_error",
}


@frozen
class Incoming:
    method: str
    path: str
    query: list[tuple[str, str]]
    headers: list[tuple[str, str]] = field(repr=False)
    body: bytes

    def header(self, name: str) -> list[str]:
        return [value for key, value in self.headers if key.lower() == name]


@frozen
class Outgoing:
    status: int
    body: bytes
    headers: dict[str, str]
    delivery: Delivery


@define(eq=False)
class Refusal(Exception):
    """An error reply, raised wherever the reason for it is found."""

    status: int
    message: str
    code: str | None = None
    decision_id: str | None = None
    retry_after: float | None = None

    def body(self, request_id: str) -> Json:
        if self.status == 401:  # The gateway has a shape of its own.
            return {"code": self.code or "TOKEN_INVALID", "message": self.message}
        error = {
            "type": _TYPES.get(self.status, "api_error"),
            "code": self.code,
            "message": self.message,
            "decision_id": self.decision_id,
        }
        error = {key: value for key, value in error.items() if value is not None}
        return {"type": "error", "request_id": request_id, "error": error}


def timestamp(seconds: float) -> str:
    moment = datetime(1970, 1, 1) + timedelta(seconds=seconds)  # Windows converts no earlier time.
    return f"{moment.isoformat(timespec='microseconds')}Z"


def page(records: list[Json], query: dict[str, str]) -> Json:
    """Cut one page from records that are in the listing's order."""
    limit = int(query["limit"])
    start, end = 0, limit
    if cursor := query.get("after_id") or query.get("before_id"):
        position = next((i for i, record in enumerate(records) if record["id"] == cursor), None)
        if position is None:
            raise Refusal(404, "The cursor is not in this listing.")
        start = position + 1 if "after_id" in query else position - limit
        end = start + limit
    data = records[max(start, 0) : end]
    return {
        "data": data,
        "has_more": start > 0 if "before_id" in query else end < len(records),
        "first_id": data[0]["id"] if data else None,
        "last_id": data[-1]["id"] if data else None,
    }


def parse_json(body: bytes) -> object:
    """Return None for a body that is not JSON."""
    with suppress(ValueError):
        return json.loads(body)
    return None


def new_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(8).hex()}"


class Reset(Exception):
    """The gateway drops the connection instead of replying."""
