"""Replies to records and errors. Reading is tolerant of what is new, and never coerces."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache
from types import NoneType
from typing import Any, TypeVar

import orjson
from attrs import field, frozen
from cattrs import Converter
from cattrs.gen import make_dict_structure_fn, override

from ._errors import (
    STATUS_OF_CODE,
    DecisionsError,
    InvalidRequestError,
    TransportError,
    UnexpectedReplyError,
    service_error,
)
from ._limits import UNPRINTABLE, checked_id
from ._questions import Choice, Level, Question, Value
from ._records import Answer, Context, Decision, Failure, Page, Session, Template

T = TypeVar("T")
Hook = Callable[[Any, Any], Any]


@frozen(slots=False)
class Reply:
    """One HTTP reply, read to its end."""

    status: int
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)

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


def read(reply: Reply, structure: Callable[[Any], T], secret: str) -> T | DecisionsError:
    """Turn a reply into its record or its error, keeping `secret` out of the error."""
    if reply.status >= 300:
        return _error(reply, secret)
    try:
        return structure(orjson.loads(reply.body))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
    return TransportError(
        f"The reply could not be read: {shown(problem, secret)}. Check the base URL and any proxy.",
        status_code=reply.status,
        request_id=reply.request_id,
    )


def read_decision(data: Any) -> Decision:
    decision: Decision = _decision(data, None)
    decision.__dict__["raw"] = data
    return decision


def read_decisions(data: Any) -> Page[Decision]:
    return _page(data, read_decision)


def read_sessions(data: Any) -> Page[Session]:
    return _page(data, lambda session: _session(session, None))


@lru_cache(maxsize=128)
def read_questions(encoded: bytes) -> tuple[Question[Value], ...]:
    """Read a list of questions. Records repeat the same few, and so share one copy."""
    return tuple(_question(question, None) for question in orjson.loads(encoded))


def failure_of(decision: Decision) -> DecisionsError:
    """Build the error that a failed record would have raised on its POST."""
    failure = decision.error or Failure()
    message = shown(failure.message or "The evaluation failed")
    status = STATUS_OF_CODE.get(failure.code or "")
    return service_error(status, failure.code, message, decision_id=decision.id)


def usable_id(value: object) -> str | None:
    """Return an id from a reply if it is safe to put in a URL."""
    try:
        return checked_id(value, "id")
    except InvalidRequestError:
        return None


def shown(text: str, secret: str = "") -> str:
    """Make another party's text fit for an error: short, on one line, without the token."""
    if len(secret) >= 8:  # Anything shorter is a placeholder, and would garble plain words.
        text = text.replace(secret, "[token]")
    return UNPRINTABLE.sub(" ", text[:500])


def _error(reply: Reply, secret: str) -> DecisionsError:
    try:
        body = orjson.loads(reply.body)
    except orjson.JSONDecodeError:
        body = None
    outer = body if isinstance(body, dict) else {}
    inner = outer["error"] if isinstance(outer.get("error"), dict) else {}

    def text(*candidates: object) -> str | None:
        return next((shown(c, secret) for c in candidates if c and isinstance(c, str)), None)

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


def _http_date(text: str) -> datetime | None:
    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return date if date.tzinfo else date.replace(tzinfo=UTC)


def _exactly(*types: type) -> Hook:
    """cattrs would turn "false" into True, and null into "None"."""

    def hook(value: Any, _: Any) -> Any:
        if type(value) in types:
            return value
        raise TypeError(f"found {type(value).__name__} where {types[0].__name__} belongs")

    return hook


def _timestamp(value: Any, _: Any) -> datetime | None:
    if value is None:
        return None
    moment = datetime.fromisoformat(value)
    if moment.tzinfo is None:
        raise ValueError("a timestamp has no time zone")
    return moment


_converter = Converter(detailed_validation=False)
_text, _optional_text, _flag = _exactly(str), _exactly(str, NoneType), _exactly(bool)
_list, _object = _exactly(list), _exactly(dict)
_LEAVES: dict[object, Hook] = {
    str: _text,
    str | None: _optional_text,
    str | bool: _exactly(str, bool),
    str | bool | None: _exactly(str, bool, NoneType),
    int | None: _exactly(int, NoneType),
    float: _exactly(float, int),
    float | None: _exactly(float, int, NoneType),
    datetime | None: _timestamp,
}
_converter.register_structure_hook_factory(lambda kind: kind in _LEAVES, lambda kind: _LEAVES[kind])


def _record(cls: type, *, omit: tuple[str, ...] = (), **hooks: Hook) -> Hook:
    overrides: dict[str, Any] = {name: override(struct_hook=hook) for name, hook in hooks.items()}
    overrides |= {name: override(omit=True) for name in omit}
    return make_dict_structure_fn(cls, _converter, **overrides)


def _optional(hook: Hook) -> Hook:
    return lambda value, _: None if value is None else hook(_object(value, None), None)


def _each(hook: Hook) -> Hook:
    return lambda items, _: () if items is None else tuple([hook(i, _) for i in _list(items, _)])


_known_question = _record(
    Question[Value],
    omit=("_members",),
    choices=_each(_record(Choice)),
    levels=_each(_record(Level)),
)
_ANSWERS = {"choice": _record(Answer, omit=("score",)), "score": _record(Answer, omit=("value",))}
_other_answer = _record(Answer, omit=("value", "score"))


def _question(data: Any, _: Any) -> Any:
    if data["type"] in ("choice", "score"):
        return _known_question(data, None)
    return Question(_text(data["type"], None), name=_optional_text(data.get("name"), None))


def _answers(items: Any, _: Any) -> tuple[Answer, ...]:
    if items is None:
        return ()
    return tuple([_ANSWERS.get(a["type"], _other_answer)(a, None) for a in _list(items, None)])


_decision = _record(
    Decision,
    omit=("raw",),
    questions=lambda items, _: read_questions(orjson.dumps(items or [])),
    answers=_answers,
    context=_optional(_record(Context)),
    error=_optional(_record(Failure)),
)
_session = _record(
    Session,
    template=_optional(_record(Template)),
    metadata=lambda value, _: {} if value is None else _object(value, None),
)


def _page(data: Any, structure: Callable[[Any], T]) -> Page[T]:
    return Page(
        tuple(map(structure, _list(data["data"], None))),
        _flag(data["has_more"], None),
        _optional_text(data.get("first_id"), None),
        _optional_text(data.get("last_id"), None),
    )
