"""The async client: the public verbs."""

import asyncio
import inspect
import os
import re
from collections.abc import Callable, Mapping
from copy import copy
from typing import Any, Self, TypeVar, Unpack
from urllib.parse import quote

from aiohttp import ClientSession
from attrs import evolve

from ._errors import ConfigurationError, invalid
from ._http.auth import Credential, TokenProvider, token_from_environment
from ._http.call import Attempt, Call, Settings
from ._http.endpoints import Region, base_url_for
from ._http.operation import Operation
from ._http.paging import Paginator
from ._http.transport import Transport
from ._portal import Portal
from ._records import Decision, Message, Page, Session
from ._retry import RetryPolicy, checked_seconds
from ._rubric import Questions, Rubric, prepare_questions
from ._version import __version__
from ._wire.events import EVENT_QUERY, read_messages
from ._wire.limits import MAX_PAGE_SIZE, UNPRINTABLE, checked_id, checked_key
from ._wire.replies import read_decisions, retrieve_request
from ._wire.requests import encode_subject
from ._wire.session_filters import SessionFilters, SessionQuery

T = TypeVar("T")
RubricT = TypeVar("RubricT", bound=Rubric)

TIMEOUT = 120.0
MAX_CONNECTIONS = 512

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OUR_HEADERS = ("Authorization", "Content-Length", "Content-Type", "Idempotency-Key")


class AsyncClient:
    """A client for the Decisions API. Share one, and close it or use `async with`.

    `token` defaults to QODER_ACCESS_TOKEN, then QODER_PAT. Without `base_url` or
    `region`, QODER_FORWARD_BASE_URL applies, then the global service. `timeout` is
    one deadline in seconds for a whole call, retries included. A borrowed
    `http_session` is never closed. `on_attempt` hears of every HTTP attempt.
    `allow_http` lets the token go unencrypted to a host other than loopback.
    """

    def __init__(
        self,
        *,
        token: str | TokenProvider | None = None,
        base_url: str | None = None,
        region: Region | None = None,
        timeout: float = TIMEOUT,
        retry: RetryPolicy | None = None,
        headers: Mapping[str, str] | None = None,
        max_connections: int = MAX_CONNECTIONS,
        http_session: ClientSession | None = None,
        on_attempt: Callable[[Attempt], object] | None = None,
        allow_http: bool = False,
    ) -> None:
        if type(max_connections) is not int or max_connections < 1:
            raise ConfigurationError("max_connections must be a whole number of at least 1.")
        if inspect.iscoroutinefunction(on_attempt):
            raise ConfigurationError("on_attempt must be a plain function; it is not awaited.")
        url = base_url_for(base_url, region, allow_http=allow_http)
        self._owner = True
        self._portal = Portal()
        self._settings = Settings(
            Transport(url, max_connections, http_session),
            Credential(token_from_environment() if token is None else token, url),
            {"User-Agent": f"qoder-decisions/{__version__}"} | _checked_headers(headers),
            checked_seconds(timeout, "timeout"),
            _checked_policy(retry or RetryPolicy()),
            on_attempt,
        )

    @property
    def base_url(self) -> str:
        return self._settings.transport.base_url

    def with_options(
        self,
        *,
        token: str | TokenProvider | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
        retry: RetryPolicy | None = None,
    ) -> Self:
        """Return a client with other settings on the same pool, which only the original closes."""
        old = self._settings
        view = copy(self)
        view._owner = False
        view._settings = evolve(
            old,
            credential=old.credential if token is None else Credential(token, self.base_url),
            headers={**old.headers, **_checked_headers(headers)},
            timeout=old.timeout if timeout is None else checked_seconds(timeout, "timeout"),
            retry=_checked_policy(retry or old.retry),
        )
        return view

    async def create(
        self,
        *,
        questions: Questions,
        state: object = None,
        session_id: str | None = None,
        idempotency_key: str | None = None,
        timeout: float | None = None,
        validate: bool = True,
    ) -> Decision:
        """Judge a state or a Session, and return the completed Decision.

        Calls with the same `idempotency_key` and input get the same Decision, in any
        process. `validate=False` leaves the input rules to the service.
        """
        questionnaire = prepare_questions(questions, validate=validate)
        subject = encode_subject(state, session_id, validate=validate)
        body = questionnaire.body(subject, validate=validate)
        key = os.urandom(16).hex() if idempotency_key is None else checked_key(idempotency_key)
        return await Operation(self._settings, timeout, questionnaire, body, key).run()

    async def decide(
        self,
        rubric: type[RubricT],
        *,
        state: object = None,
        session_id: str | None = None,
        idempotency_key: str | None = None,
        timeout: float | None = None,
        validate: bool = True,
    ) -> RubricT:
        """Like `create`, but return the answers as an instance of the rubric."""
        if not (isinstance(rubric, type) and issubclass(rubric, Rubric)):
            raise invalid("rubric", "must be a Rubric class; for a list of questions, use create()")
        decision = await self.create(
            questions=rubric,
            state=state,
            session_id=session_id,
            idempotency_key=idempotency_key,
            timeout=timeout,
            validate=validate,
        )
        return rubric(decision)

    async def retrieve(self, decision_id: str, *, timeout: float | None = None) -> Decision:
        """Return a record as it is: running, completed or failed."""
        request, structure = retrieve_request(checked_id(decision_id, "decision_id"))
        call = Call(self._settings, timeout)
        call.decision_id = decision_id
        return await call.fetch(request, structure)

    async def wait(self, decision_id: str, *, timeout: float | None = None) -> Decision:
        """Poll a record until it ends. Return it completed, or raise its failure."""
        return await Call(self._settings, timeout).poll(checked_id(decision_id, "decision_id"))

    def list(
        self,
        *,
        session_id: str | None = None,
        after_id: str | None = None,
        before_id: str | None = None,
        page_size: int = MAX_PAGE_SIZE,
        max_items: int | None = None,
        timeout: float | None = None,
    ) -> Paginator[Decision]:
        """List Decisions, newest first. `before_id` walks toward newer pages instead.

        `timeout` applies to each page.
        """
        return Paginator(
            self._settings,
            "/decisions",
            {} if session_id is None else {"session_id": checked_id(session_id, "session_id")},
            read_decisions,
            after_id=after_id,
            before_id=before_id,
            page_size=page_size,
            max_items=max_items,
            timeout=timeout,
        )

    def list_sessions(
        self,
        *,
        after_id: str | None = None,
        before_id: str | None = None,
        page_size: int = MAX_PAGE_SIZE,
        max_items: int | None = None,
        timeout: float | None = None,
        **filters: Unpack[SessionFilters],
    ) -> Paginator[Session]:
        """List the agent Sessions that pass every filter, paged as in `list`."""
        query = SessionQuery(filters)
        return Paginator(
            self._settings,
            "/sessions",
            query.parameters,
            query.read,
            after_id=after_id,
            before_id=before_id,
            page_size=page_size,
            max_items=max_items,
            timeout=timeout,
        )

    def list_messages(
        self,
        session_id: str,
        *,
        page_size: int = MAX_PAGE_SIZE,
        max_items: int | None = None,
        timeout: float | None = None,
    ) -> Paginator[Message]:
        """List what the user and the agent said in a Session, oldest first.

        Other events, such as tool calls, can hold secrets. They are never kept.

        Args:
            session_id: The Session.
            page_size: How many events one request asks for, from 1 to 100.
            max_items: Stop after this many messages.
            timeout: The deadline for each page, in seconds.
        """
        return self._events(session_id, read_messages, page_size, max_items, timeout)

    def _events(
        self,
        session_id: str,
        parse: Callable[[Any], Page[T]],
        page_size: int = MAX_PAGE_SIZE,
        max_items: int | None = None,
        timeout: float | None = None,
    ) -> Paginator[T]:
        path = f"/sessions/{quote(checked_id(session_id, 'session_id'), safe='')}/events"
        return Paginator(
            self._settings,
            path,
            EVENT_QUERY,
            parse,
            after_id=None,
            before_id=None,
            page_size=page_size,
            max_items=max_items,
            timeout=timeout,
        )

    async def aclose(self) -> None:
        """Close the connections. Closing twice is fine."""
        if self._owner:
            await self._settings.transport.aclose()
            if self._portal.is_running():
                await asyncio.to_thread(self._portal.stop)

    async def __aenter__(self) -> Self:
        if self._owner:
            self._settings.transport.closed = False
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()

    def __repr__(self) -> str:
        return f"AsyncClient(base_url={self.base_url!r})"


def _checked_policy(retry: object) -> RetryPolicy:
    if not isinstance(retry, RetryPolicy):
        raise ConfigurationError("retry must be a RetryPolicy, such as RetryPolicy(max_resends=3).")
    return retry


def _checked_headers(headers: Mapping[str, str] | None) -> dict[str, str]:
    checked = {}
    for name, value in (headers or {}).items():
        if not _HEADER_NAME.fullmatch(name):
            raise ConfigurationError("A header's name holds a character that HTTP does not allow.")
        if not isinstance(value, str) or UNPRINTABLE.search(value):
            raise ConfigurationError(f"The header {name} must be text without control characters.")
        if name.title() in _OUR_HEADERS:
            raise ConfigurationError(f"The header {name} is set by the client itself.")
        checked[name.title()] = value
    return checked
