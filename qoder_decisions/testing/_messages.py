"""HTTP messages as the emulated service sees them, apart from any socket."""

from datetime import UTC, datetime
from typing import Any, Literal

from attrs import field, frozen

Json = dict[str, Any]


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
    delivery: Literal["whole", "cut", "lost"]


_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    429: "rate_limit_error",
}


class Refusal(Exception):
    """An error reply, raised wherever the reason for it is found."""

    def __init__(
        self,
        status: int,
        message: str,
        code: str | None = None,
        *,
        decision_id: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        self.status, self.message, self.code = status, message, code
        self.decision_id, self.retry_after = decision_id, retry_after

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
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
