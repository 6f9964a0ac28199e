"""The async client."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable, Mapping
from copy import copy
from typing import Any, Self, TypeVar, Unpack
from uuid import UUID

from aiohttp import ClientSession
from attrs import evolve

from ._calls import turns
from ._calls.api import Api
from ._calls.call import Settings
from ._calls.cost import EvaluationBudget
from ._calls.create import create
from ._calls.create_types import NOTHING_KNOWN, RANDOM_KEY, CreateRequest
from ._calls.follow import Follower
from ._calls.hooks import Attempt, Finish, report_finish
from ._calls.limiter import PLAIN
from ._calls.options import checked_headers, checked_hook, checked_policy
from ._calls.paging import Paginator
from ._calls.recent_keys import RecentKeys
from ._errors import ConfigurationError, DecisionsError, invalid, misconfigured
from ._http.auth import Credential, TokenProvider, token_from_environment
from ._http.endpoints import Region, base_url_for
from ._http.transport import HttpTransport, Transport, default_max_connections
from ._portal import Portal
from ._records import Decision, Message, Session, Turn
from ._retry import RetryPolicy
from ._rubric import Questions, Rubric, prepare_questions
from ._throttle.send_queue import SendQueues
from ._version import __version__
from ._wire.events import EVENT_QUERY, read_messages
from ._wire.limits import (
    MAX_PAGE_SIZE,
    check_whole,
    checked_id,
    checked_key,
    checked_seconds,
    checked_timeout,
)
from ._wire.requests import encode_payload
from ._wire.sessions import SessionFilters

RubricT = TypeVar("RubricT", bound=Rubric)

TIMEOUT = 120.0

_SAME_TOKEN: Any = ...


class AsyncClient:
    """A client for the Decisions API. Share one, and close it or use `async with`.

    Args:
        token: Text, or an object with `get_token()`. It defaults to QODER_ACCESS_TOKEN,
            then QODER_PAT.
        base_url: The service. Without it or `region`, QODER_FORWARD_BASE_URL applies,
            then the global service.
        region: "global" or "cn".
        timeout: The deadline for a whole call, in seconds, with its waits and retries.
        retry: How hard a call tries.
        headers: Sent with every request.
        max_connections: Further requests wait for a free connection. The default is 512,
            or fewer if the limit on open files is low.
        http_session: An aiohttp session to use. It is never closed here.
        on_attempt: Called after every HTTP request. If it raises, that is logged.
        on_finish: Called once for every create, however it ends. If it raises, that is logged.
        allow_http: Let the token go unencrypted to a host other than loopback.

    Raises:
        ConfigurationError: A setting cannot be used.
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
        max_connections: int | None = None,
        http_session: ClientSession | None = None,
        on_attempt: Callable[[Attempt], object] | None = None,
        on_finish: Callable[[Finish], object] | None = None,
        allow_http: bool = False,
        _transport: Transport | None = None,
    ) -> None:
        if max_connections is None:
            max_connections = default_max_connections()
        check_whole(max_connections, "max_connections", 1, error=misconfigured)
        if token is None:
            token = token_from_environment()
        url = base_url_for(base_url, region, allow_http=allow_http)
        transport = _transport or HttpTransport(url, max_connections, http_session)
        credential = Credential(token, url)
        transport.has_tenants = credential.may_have_tenants
        self._is_owner = True
        self._portal = Portal()
        settings = Settings(
            transport=transport,
            credential=credential,
            headers={"User-Agent": f"qoder-decisions/{__version__}"} | checked_headers(headers),
            timeout=checked_seconds(timeout, "timeout"),
            retry=checked_policy(RetryPolicy() if retry is None else retry),
            on_attempt=checked_hook(on_attempt, "on_attempt"),
            on_finish=checked_hook(on_finish, "on_finish"),
            queues=SendQueues(transport.max_connections),
            recent_keys=RecentKeys(),
        )
        self._api = Api(settings)

    @property
    def base_url(self) -> str:
        """The service that this client talks to."""
        return self._api.settings.transport.base_url

    def with_options(
        self,
        *,
        token: str | TokenProvider = _SAME_TOKEN,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
        retry: RetryPolicy | None = None,
        on_attempt: Callable[[Attempt], object] | None = None,
        on_finish: Callable[[Finish], object] | None = None,
    ) -> Self:
        """Return a client with other settings on the same connections.

        Only the original closes them. Clients with the same token share one throttle.

        Args:
            token: Another token, such as a tenant's.
            headers: Added to the original's headers.
            timeout: Another deadline, in seconds.
            retry: Another retry policy.
            on_attempt: In place of the original's hook.
            on_finish: In place of the original's hook, so that it can know its tenant.
        """
        settings = self._api.settings
        changes: dict[str, Any] = {"headers": {**settings.headers, **checked_headers(headers)}}
        if token is None:
            raise ConfigurationError(
                "token is None, so the original client's account would pay. "
                "Give this account's token, or leave the argument out."
            )
        if token is not _SAME_TOKEN:
            changes["credential"] = Credential(token, self.base_url)
            settings.transport.has_tenants = True
        if timeout is not None:
            changes["timeout"] = checked_timeout(timeout)
        if retry is not None:
            changes["retry"] = checked_policy(retry)
        for name, hook in ("on_attempt", on_attempt), ("on_finish", on_finish):
            if hook is not None:
                changes[name] = checked_hook(hook, name)
        view = copy(self)
        view._is_owner = False
        view._api = Api(evolve(settings, **changes))
        return view

    async def create(
        self,
        *,
        questions: Questions,
        state: object = None,
        session_id: str | Session | None = None,
        turn: Turn | None = None,
        idempotency_key: str | UUID | None = None,
        timeout: float | None = None,
        validate: bool = True,
    ) -> Decision:
        """Judge a state, a Session or a turn, and return the completed Decision.

        Args:
            questions: A list of questions or of the service's dicts, or a Rubric class.
            state: What to judge: a mapping, or a dataclass, attrs or pydantic value.
            session_id: The Session to judge as it is now, in place of a state.
            turn: A finished turn to judge, from `wait_for_turn`. It needs no key, and is
                paid for once.
            idempotency_key: Calls with the same key and input get the same Decision, in
                any process. Without one, a random key is made, and any error carries it.
            timeout: The deadline in seconds, in place of the client's.
            validate: With False, the input rules are left to the service.

        Raises:
            InvalidRequestError: The input breaks a rule, or the turn is unfinished or past.
            TemporaryError: No answer came in time. Repeat the call with the error's key.
            DecisionsError: Any other reason. Its class says what to do.
        """
        settings = self._api.settings
        try:
            prepared = prepare_questions(questions, validate=validate)
            if turn is not None:
                session_id = _session_of_turn(turn, state, session_id)
            elif isinstance(session_id, Session):
                session_id = session_id.id
            payload = encode_payload(state, session_id, validate=validate)
            body = prepared.body(payload, validate=validate)
            if timeout is not None:
                checked_timeout(timeout)
            if turn is not None:
                key, prior = turns.key_for(turn, body), NOTHING_KNOWN
                if idempotency_key not in (None, key):  # An error gives that key, to go on with.
                    raise invalid("turn", "has its own key. Leave out idempotency_key")
            elif idempotency_key is None:
                key, prior = os.urandom(16).hex(), RANDOM_KEY
            else:
                key, prior = checked_key(idempotency_key), NOTHING_KNOWN
        except Exception as error:
            report_finish(settings.on_finish, error)
            raise
        request = CreateRequest(prepared, body, key, timeout)
        if turn is not None:
            return await turns.judge(self._api.with_timeout(timeout), turn, request)
        ended = await create(settings, request, PLAIN, EvaluationBudget(), prior)
        if isinstance(ended.result, DecisionsError):
            raise ended.result
        return ended.result

    async def decide(
        self,
        rubric: type[RubricT],
        *,
        state: object = None,
        session_id: str | Session | None = None,
        turn: Turn | None = None,
        idempotency_key: str | UUID | None = None,
        timeout: float | None = None,
        validate: bool = True,
    ) -> RubricT:
        """Like `create`, but return the answers as an instance of the rubric.

        Args:
            rubric: A Rubric class.
            state: What to judge.
            session_id: The Session to judge as it is now, in place of a state.
            turn: A finished turn to judge, from `wait_for_turn`. It needs no key, and is
                paid for once.
            idempotency_key: Calls with the same key and input get the same Decision.
            timeout: The deadline in seconds, in place of the client's.
            validate: With False, the input rules are left to the service.
        """
        if not (isinstance(rubric, type) and issubclass(rubric, Rubric)):
            raise invalid("rubric", "must be a Rubric class; for a list of questions, use create()")
        decision = await self.create(
            questions=rubric,
            state=state,
            session_id=session_id,
            turn=turn,
            idempotency_key=idempotency_key,
            timeout=timeout,
            validate=validate,
        )
        return rubric(decision)

    async def retrieve(self, decision_id: str, *, timeout: float | None = None) -> Decision:
        """Return a record as it is: running, completed or failed.

        Args:
            decision_id: The record's id.
            timeout: The deadline in seconds, in place of the client's.
        """
        return await self._api.with_timeout(timeout).retrieve(decision_id)

    async def wait(self, decision_id: str, *, timeout: float | None = None) -> Decision:
        """Poll a record until it ends. Return it completed, or raise its failure.

        Args:
            decision_id: The record's id.
            timeout: The deadline in seconds, in place of the client's.
        """
        return await self._api.with_timeout(timeout).wait(decision_id)

    async def retrieve_session(self, id: str, *, timeout: float | None = None) -> Session:
        """Return one Session, without its secrets.

        Args:
            id: The Session's id.
            timeout: The deadline in seconds, in place of the client's.
        """
        return await self._api.with_timeout(timeout).retrieve_session(id)

    async def wait_for_turn(
        self,
        session: str | Session,
        *,
        after: Turn | str | None = None,
        timeout: float | None = None,
    ) -> Turn:
        """Wait until a Session's agent stops, and return that turn. It costs no evaluation.

        Args:
            session: The Session, or its id.
            after: Wait for a stop that follows this: the id of the message that you have just
                sent, or an earlier turn.
            timeout: The deadline in seconds, in place of the client's.

        Raises:
            DeadlineExceededError: The agent is still at work.
        """
        session_id = session.id if isinstance(session, Session) else session
        if isinstance(after, Turn) and after.session_id != session_id:
            raise invalid("after", f"is a turn of another Session, {after.session_id}")
        if after is not None and not isinstance(after, Turn):
            checked_id(after, "after")
        return await turns.wait_for_turn(self._api.with_timeout(timeout), session_id, after)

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
        """List Decisions, newest first. Iterate over the result, or await its first page.

        Args:
            session_id: Only this Session's.
            after_id: Start with the record that is just older than this one.
            before_id: Walk toward newer records from this one, so the oldest comes first.
            page_size: How many records one request asks for, from 1 to 100.
            max_items: Stop after this many records.
            timeout: The deadline for each page, in seconds.
        """
        return self._api.decisions(
            session_id,
            after_id=after_id,
            before_id=before_id,
            page_size=page_size,
            max_items=max_items,
            timeout=timeout,
        )

    def follow(
        self,
        since_id: str | None = None,
        session_id: str | None = None,
        *,
        from_start: bool = False,
    ) -> AsyncGenerator[Decision, None]:
        """Yield new Decisions for ever: each once, when it has ended, in the order of creation.

        So the last id that you have handled is always a safe `since_id`. Temporary errors
        are logged, and following goes on.

        Args:
            since_id: Start after this record. By default, start after the newest one
                that exists when the iteration begins.
            session_id: Only this Session's.
            from_start: With no `since_id`, start with the oldest record.

        Raises:
            NotFoundError: The record to go on from has expired, so others may have been missed.
            DeadlineExceededError: A record has not ended after five times the client's timeout.
        """
        if since_id is not None:
            checked_id(since_id, "since_id")
        return Follower(self._api, session_id, since_id, from_start).follow()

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
        """List the agent Sessions that pass every filter.

        Args:
            after_id: Start with the Session that follows this one.
            before_id: Walk backwards from this Session.
            page_size: How many Sessions one request asks for, from 1 to 100.
            max_items: Stop after this many Sessions.
            timeout: The deadline for each page, in seconds.
            **filters: `identity_ids`, `template_id`, `source_type`, `search`,
                `include_archived`, `order` ("desc" or "asc"), and `created_` or `updated_`
                with `after`, `since`, `before` or `until`. Times need a zone. `since` and
                `until` include the moment itself.
        """
        return self._api.sessions(
            filters,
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
        return self._api.events(
            session_id,
            EVENT_QUERY,
            read_messages,
            page_size=page_size,
            max_items=max_items,
            timeout=timeout,
        )

    async def aclose(self) -> None:
        """Close the connections. Closing twice is fine."""
        if self._is_owner:
            await self._api.settings.transport.aclose()
            if self._portal.is_running():
                await asyncio.to_thread(self._portal.stop)

    async def __aenter__(self) -> Self:
        if self._is_owner:
            self._api.settings.transport.closed = False
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()

    def __repr__(self) -> str:
        return f"AsyncClient(base_url={self.base_url!r})"


def _session_of_turn(turn: Turn, *others: object) -> str:
    if not isinstance(turn, Turn):
        raise invalid("turn", "must be what wait_for_turn() returned")
    if any(other is not None for other in others):
        raise invalid("turn", "takes the place of state and session_id")
    return turn.session_id
