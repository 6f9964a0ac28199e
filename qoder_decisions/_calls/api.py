"""The service's routes, with one client's settings. The public clients and `bulk` call these."""

import asyncio
import sys
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, TypeVar
from urllib.parse import quote

from attrs import evolve, frozen

from .._errors import DeadlineExceededError, DecisionsError
from .._records import Decision, Page, Session
from .._throttle import Throttle
from .._throttle.breaker import CircuitBreaker
from .._throttle.send_queue import SendQueue
from .._wire.limits import checked_id, checked_timeout
from .._wire.replies import read_decisions, retrieve_request
from .._wire.requests import Request
from .._wire.sessions import SESSIONS_PATH, SessionFilters, SessionQuery, read_session
from .call import Call, Settings
from .cost import EvaluationBudget, Listed, list_records, listing_request
from .create import create
from .create_types import CreateRequest, CreateResult, PriorState
from .hooks import Attempt
from .limiter import Limiter
from .paging import Listing, Paginator

T = TypeVar("T")


@frozen
class Api:
    """Each method is one call, with its own deadline. A listing has one for each page."""

    settings: Settings

    def with_timeout(self, timeout: float | None) -> "Api":
        """Return the same with another deadline, if one is given."""
        if timeout is None:
            return self
        return Api(evolve(self.settings, timeout=checked_timeout(timeout)))

    def for_many_reads(self) -> "Api":
        """Return the same with a throttle for its reads, whose limit is not that of creates."""
        loop = asyncio.get_running_loop()
        throttle = Throttle(loop.time(), "reads", CircuitBreaker())
        queue = SendQueue(loop, throttle, self.settings.transport.max_connections)
        return Api(evolve(self.settings, read_queue=queue))

    def patient(self, seconds: float, on_attempt: Callable[[Attempt], object]) -> "Api":
        """Return the same for reads that wait out an outage, and tell one more hook."""
        own_hook = self.settings.on_attempt

        def both_hooks(attempt: Attempt) -> None:
            on_attempt(attempt)
            if own_hook:
                own_hook(attempt)

        retry = evolve(self.settings.retry, max_resends=sys.maxsize)
        return Api(evolve(self.settings, retry=retry, timeout=seconds, on_attempt=both_hooks))

    @staticmethod
    def of_listing(records: Paginator[Any]) -> "Api":
        """Return the routes of the client that made a listing, which has its own token."""
        return Api(records._listing.settings)

    def listing_like(self, records: Paginator[T]) -> Paginator[T]:
        """Return the same listing with these settings."""
        return Paginator(evolve(records._listing, settings=self.settings))

    def sessions_updated_in(
        self, records: Paginator[Session], since: datetime, until: datetime
    ) -> Paginator[Session]:
        """Return a listing of Sessions with the same filters, for another range of time."""
        filters = records._listing.session_filters or {}
        kept: Any = {name: filters[name] for name in filters if not name.startswith("updated_")}
        return self.sessions(kept | {"updated_since": since, "updated_until": until})

    @staticmethod
    def session_query_of(records: Paginator[Any]) -> Mapping[str, str] | None:
        """Return the query of a whole listing of Sessions, or None for any other listing."""
        listing = records._listing
        is_partial = listing.after_id or listing.before_id or listing.max_items is not None
        return None if listing.path != SESSIONS_PATH or is_partial else listing.filters

    async def create(
        self, request: CreateRequest, limiter: Limiter, budget: EvaluationBudget, prior: PriorState
    ) -> CreateResult:
        return await create(self.settings, request, limiter, budget, prior)

    async def retrieve(self, decision_id: str) -> Decision:
        call = Call(self.settings, None)
        call.decision_id = checked_id(decision_id, "decision_id")
        return await call.fetch(*retrieve_request(decision_id))

    async def wait(self, decision_id: str) -> Decision:
        return await Call(self.settings, None).poll(checked_id(decision_id, "decision_id"))

    async def retrieve_session(self, session_id: str) -> Session:
        request = Request("GET", _path_of(session_id))
        return await Call(self.settings, None).fetch(request, read_session)

    def decisions(self, session_id: str | None, **paging: Any) -> Paginator[Decision]:
        query = {} if session_id is None else {"session_id": checked_id(session_id, "session_id")}
        return Paginator(Listing(self.settings, "/decisions", query, read_decisions, **paging))

    def sessions(self, filters: SessionFilters, **paging: Any) -> Paginator[Session]:
        query = SessionQuery(filters)
        listing = Listing(
            self.settings,
            SESSIONS_PATH,
            query.parameters,
            query.read,
            is_filtered=bool(filters),
            session_filters=filters,
            **paging,
        )
        return Paginator(listing)

    def events(
        self, session_id: str, query: dict[str, str], parse: Callable[[Any], Page[T]], **paging: Any
    ) -> Paginator[T]:
        path = f"{_path_of(session_id)}/events"
        return Paginator(Listing(self.settings, path, query, parse, is_filtered=True, **paging))

    async def list_known_records(self, budget: EvaluationBudget, pages: int) -> Listed:
        """Show a budget the newest records. A key that leads to one of them is then a replay."""
        call = Call(self.settings, None)
        try:
            listed = await list_records(call, budget, pages=pages)
        except DeadlineExceededError:
            return Listed.UNAVAILABLE
        call.report("return")
        return listed

    async def try_listing(self, *, retry: bool, **filters: str) -> DecisionsError | None:
        """Read one record, which is free, and return the error that this meets, if any."""
        call, request = Call(self.settings, None), listing_request(limit=1, **filters)
        try:
            result = await (call.fetch if retry else call.attempt)(request, read_decisions)
        except DecisionsError as error:
            return error
        call.report("return")
        return result if isinstance(result, DecisionsError) else None


def _path_of(session_id: str) -> str:
    return f"{SESSIONS_PATH}/{quote(checked_id(session_id, 'session_id'), safe='')}"
