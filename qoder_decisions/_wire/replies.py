"""Replies to records and errors. Reading is tolerant of what is new, and never coerces."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from urllib.parse import quote

import orjson
from attrs import define

from .. import _structure as structure
from .._errors import (
    STATUS_OF_CODE,
    DecisionsError,
    InvalidRequestError,
    TransportError,
    UnexpectedReplyError,
    service_error,
)
from .._records import Decision, Failure, Page, read_decision
from .limits import UNPRINTABLE, checked_id
from .requests import Request

T = TypeVar("T")


@define(repr=False)
class Reply:
    """One HTTP reply, read to its end."""

    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def request_id(self) -> str | None:
        return self.headers.get("x-request-id") or self.headers.get("request-id")

    @property
    def date(self) -> datetime | None:
        """The service's clock when it replied, rounded down to a second."""
        return _http_date(self.headers.get("date", ""))

    @property
    def retry_after(self) -> float | None:
        """The seconds that the service asks us to wait, if it names a usable number."""
        for name, unit in ("retry-after-ms", 1000), ("retry-after", 1):
            with suppress(ValueError):
                if 0 <= (seconds := float(self.headers.get(name, "")) / unit) < math.inf:
                    return seconds
        if until := _http_date(self.headers.get("retry-after", "")):
            seconds = (until - (self.date or datetime.now(UTC))).total_seconds()
            return seconds if seconds > 0 else None
        return None


def read(reply: Reply, parse: Callable[[Any], T], secret: str) -> T | DecisionsError:
    """Turn a reply into its record or its error, keeping `secret` out of any error."""
    if reply.status >= 300:
        return _error(reply, secret)
    try:
        data = orjson.loads(reply.body)
        if type(data) is dict and (data.get("error") or "data" in data):
            _scrub_failures(data, secret)
        return parse(data)
    except KeyError as error:
        problem = f"it lacks {error}"
    except structure.PARSE_ERRORS as error:
        problem = str(error)
    return TransportError(
        f"The reply could not be read: {sanitize_for_error(problem, secret)}. "
        "Check the base URL and any proxy.",
        status_code=reply.status,
        request_id=reply.request_id,
    )


def _scrub_failures(data: object, secret: str) -> None:
    """Take the token out of what a failed record says, alone or in a page."""
    records = as_object(data).get("data")
    if not isinstance(records, list):
        records = [data]
    for record in records:
        if isinstance(record, dict) and record.get("error"):
            error = as_object(record["error"])
            for name, value in error.items():
                if isinstance(value, str):
                    error[name] = _without_secret(value, secret)


def _without_secret(text: str, secret: str) -> str:
    if len(secret) < 8:  # That is a placeholder, and replacing it would garble plain words.
        return text
    return text.replace(secret, "[token]")


def read_decisions(data: Any) -> Page[Decision]:
    return read_page(data, read_decision)


def failure_of(decision: Decision, advice: str = "") -> DecisionsError:
    """Build the error that a failed record would have raised on its POST."""
    failure = decision.error or Failure()
    message = sanitize_for_error(failure.message or "The evaluation failed")
    status = STATUS_OF_CODE.get(failure.code or "")
    return service_error(status, failure.code, message, advice, decision_id=decision.id)


def usable_id(value: object) -> str | None:
    """Return an id from a reply if it is safe to put in a URL."""
    try:
        return checked_id(value, "id")
    except InvalidRequestError:
        return None


def sanitize_for_error(text: str, secret: str = "") -> str:
    """Make another party's text fit for an error: short, on one line, without the token."""
    return UNPRINTABLE.sub(" ", _without_secret(text, secret)[:500])


def _error(reply: Reply, secret: str) -> DecisionsError:
    try:
        body = orjson.loads(reply.body)
    except orjson.JSONDecodeError:
        body = None
    outer = as_object(body)
    inner = as_object(outer.get("error"))

    def text(*candidates: object) -> str | None:
        return next(
            (sanitize_for_error(c, secret) for c in candidates if c and isinstance(c, str)), None
        )

    request_id = text(reply.request_id, outer.get("request_id"))
    if reply.status < 400:
        return UnexpectedReplyError(
            f"The service redirects to {text(reply.headers.get('location'))}, "
            "and redirects are not followed. Check the base URL.",
            status_code=reply.status,
            request_id=request_id,
        )
    return service_error(
        reply.status,
        text(inner.get("code"), outer.get("code")),
        text(inner.get("message"), outer.get("message"), outer.get("error"))
        or f"The service replied with status {reply.status}",
        request_id=request_id,
        decision_id=usable_id(text(inner.get("decision_id"), outer.get("decision_id"))),
        retry_after=reply.retry_after,
    )


def as_object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _http_date(text: str) -> datetime | None:
    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return date.replace(tzinfo=date.tzinfo or UTC)


def read_page(data: Any, parse: Callable[[Any], T]) -> Page[T]:
    return Page(
        tuple(map(parse, structure.array(data["data"], None))),
        structure.flag(data["has_more"], None),
        structure.optional_text(data.get("first_id"), None),
        structure.optional_text(data.get("last_id"), None),
    )


def retrieve_request(decision_id: str) -> tuple[Request, Callable[[Any], Decision]]:
    """The request for one record, and a reader that takes no other record for it."""

    def parse(data: Any) -> Decision:
        decision = read_decision(data)
        if decision.id != decision_id:
            raise ValueError("it is the record of another Decision")
        return decision

    return Request("GET", f"/decisions/{quote(decision_id, safe='')}"), parse
