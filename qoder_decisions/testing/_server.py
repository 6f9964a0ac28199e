"""The emulator as a test sees it: its controls, and its loopback socket."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Self

from aiohttp import web
from attrs import define

from .._blocking import Client
from .._client import AsyncClient
from .._http.endpoints import BASE_PATH
from .._portal import Portal
from ._decisions import Decisions
from ._faults import Fault, Faults, Route
from ._gateway import Gateway
from ._messages import Incoming, timestamp
from ._sessions import Sessions, StoredSession
from ._settings import Settings

_TOKEN = "emulator-token"
_MAX_READ = 2 << 20  # Enough to see that a body is past its limit.


@define(kw_only=True, slots=False, eq=False, repr=False)
class Emulator(Settings):
    """A real HTTP server that acts as the service does, and takes any bearer token.

    `async with` runs it on the current event loop, and `with` in a thread of its own.
    Settings may be changed while it runs. As it stops, it logs a warning for a scripted
    answer whose question was never asked.

    Attributes:
        answers: `{question or its name: answer}`, or a function of the question and the context.
            Where there is no answer, the option sharing most words with the context wins.
        latency: The seconds that an evaluation takes, or a function that draws them.
        quota: The evaluations that are left.
        context_limit: The request size, in bytes, above which the context is too large.
        cancel_on_disconnect: Whether hanging up cancels an evaluation.
        strict_sessions: Whether a Session must have been added in order to exist.
        fault_rates: `{fault: share of requests}`, drawn at random. See `inject`.
        fault_for: A function of a create's body, which gives the fault that the request
            meets, or None. It makes chosen items fail, as bad rows do.
        seed: The seed of the random faults.
        agent: Answers a message that is sent to a Session, after `latency`. It gets all the
            messages so far, and returns its reply.
        status_events: Whether the start and the end of a turn are listed as events.
        obeys_event_filter: Whether a listing of events has only the types that are asked for.
        rate_limit: A limit in evaluations a second.
        burst: How many of those may come at once. By default one second's worth; 1 is no burst.
        per_minute: A limit in evaluations for each minute of the clock.
        max_in_flight: A limit on the evaluations that run at once.
        refuse_with: How a limit refuses: with 429, with a bare 503, or with a "reset".
        retry_after: The seconds in a limit's `Retry-After`. None sends no header. "auto"
            gives the rest of the minute for `per_minute`, and else 1.
        refusal_latency: The seconds that a refusal takes to arrive.
        store_refusals: Whether a 429 or 402 is stored under its key.
        read_limit: A limit in reads a second. Reads above it get a 429.
        reads_share_limit: Whether reads use up `rate_limit` and `per_minute` too.
        limit_each_token: Whether each token has the limits to itself. By default all share them.
        queue_rate: Evaluations start at so many a second. The others wait, and none is refused.
        queue_timeout: An evaluation that would wait for more seconds than this fails after
            them, with `decision_timeout`. It still keeps its place.
        flapping: The mean seconds for which the gateway is up, and down, in random spells.
            While it is down, every request gets a bare 503.
        clock: Gives the service's time, in seconds since the epoch.
        clock_offset: The seconds by which records' times are ahead of the `Date` header,
            or a function that draws them.
        whole_seconds: Whether records' times are rounded down to a second.
        date_header: Whether replies give the time in a `Date` header.
        key_lifetime: The seconds after which a key is forgotten, so that it starts anew.
        record_lifetime: The seconds after which a record is gone, and its key with it.
        port: The port on 127.0.0.1. 0 takes a free one.
        creates: How many POSTs have arrived.
        evaluations: How many evaluations have started.
        refusals: How many requests got a 429, or were refused by a limit in another way.
        exchanges: How many tokens the exchange has issued.
        completed: The request body of each evaluation that completed.
    """

    port: int = 0

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        self._faults, self._sessions = Faults(self), Sessions(self, self.add_session)
        self._decisions = Decisions(self, self._sessions, self._faults)
        self._gateway = Gateway(self, self._faults, self._decisions, self._sessions)

    @property
    def base_url(self) -> str:
        """The base URL to give to a client."""
        return f"http://127.0.0.1:{self.port}{BASE_PATH}"

    def client(self, **options: Any) -> AsyncClient:
        """Return an async client for this emulator.

        Args:
            **options: Any arguments of `AsyncClient` but `base_url`.
        """
        return AsyncClient(**{"token": _TOKEN, **options}, base_url=self.base_url)

    def blocking_client(self, **options: Any) -> Client:
        """Return a synchronous client for this emulator, which must run in its own thread.

        Args:
            **options: Any arguments of `Client` but `base_url`.
        """
        return Client(**{"token": _TOKEN, **options}, base_url=self.base_url)

    def inject(
        self,
        fault: str | int,
        *,
        times: float = 1,
        on: Route = "create",
        stored: bool = True,
        named: bool = True,
        retry_after: float | None = None,
    ) -> None:
        """Queue a fault for the next requests.

        Args:
            fault: An error code, which fails an evaluation. Or an HTTP status, which is a
                bare refusal. Or "lose_request", "silence", "disconnect" (during the
                evaluation), "lose_reply", "cut_reply" or "error_after_success".
            times: For how many requests. It may be `math.inf`.
            on: Which requests: "create", "read" or "exchange".
            stored: Whether a failed evaluation is stored under its key.
            named: Whether the reply has that record's `decision_id`.
            retry_after: The seconds for a `Retry-After` header.
        """
        if times > 0:
            self._faults.scripts[on].append(Fault(fault, times, stored, named, retry_after))

    def clear_faults(self) -> None:
        """End all faults: queued, random and chosen."""
        self.fault_rates, self.fault_for, self.flapping = {}, None, None
        for script in self._faults.scripts.values():
            script.clear()

    def advance(self, seconds: float) -> None:
        """Move the service's clock on, so that records age and tokens expire.

        Args:
            seconds: By how much.
        """
        self._offset += seconds

    def expire_token(self, token: str | None = None) -> None:
        """Refuse a token from now on.

        Args:
            token: The token. By default, every token that the exchange has issued.
        """
        for expired in list(self._gateway.tokens) if token is None else [token]:
            self._gateway.tokens[expired] = "", -math.inf

    def add_session(
        self,
        session_id: str,
        messages: Sequence[str] = ("Hello.",),
        *,
        status: str = "idle",
        identity_id: str = "idn_emulated",
        template: str = "default",
        source_type: str = "api",
        title: str = "",
        updated_at: datetime | None = None,
        archived: bool = False,
        template_version: int | None = None,
        model: str | None = None,
        metadata: Mapping[str, object] | None = None,
    ) -> None:
        """Add a Session, or change one.

        Args:
            session_id: Its id.
            messages: What was said. The user and the agent take turns, the user first.
            status: Such as "idle" or "running".
            identity_id: The identity that it belongs to.
            template: Its template's name. The template's id is `tmpl_` and the name.
            source_type: What started it.
            title: Its title.
            updated_at: When it last changed. By default, now.
            archived: Whether it is archived, so that it cannot be judged.
            template_version: Its template's version.
            model: The name of its template's model.
            metadata: Its metadata.
        """
        now = timestamp(updated_at.timestamp() if updated_at else self._now())
        stored = self._sessions.stored.setdefault(
            session_id, StoredSession(self, {"created_at": now})
        )
        stored.record = {
            "id": session_id,
            "type": "session",
            "identity_id": identity_id,
            "template": {
                "id": f"tmpl_{template}",
                "type": "template",
                "name": template,
                "version": template_version,
                "model": model,
            },
            "source_type": source_type,
            "status": status,
            "title": title,
            "metadata": dict(metadata or {}),
            "config": {"environment_variables": {"API_KEY": "emulated-secret"}},
            "created_at": stored.record["created_at"],
            "updated_at": now,
            "archived_at": now if archived else None,
        }
        stored.set_messages(messages)

    def start_turn(self, session_id: str, message: str | None = None) -> str:
        """Set a Session's agent to work, and return the id of the user's event.

        Args:
            session_id: A Session that was added.
            message: What the user says. With None, the user approves a tool instead.
        """
        return str(self._sessions.stored[session_id].start_turn(message)["id"])

    def end_turn(
        self,
        session_id: str,
        reply: str | None = None,
        *,
        stop_reason: str = "end_turn",
        error: str | None = None,
    ) -> None:
        """Stop a Session's agent.

        Args:
            session_id: A Session that was added.
            reply: What the agent says first, if anything.
            stop_reason: Why it stops. With "requires_action", it waits for an approval.
            error: The message of an error that it meets first.
        """
        self._sessions.stored[session_id].end_turn(reply, stop_reason, error)

    def edit_session(
        self,
        session_id: str,
        *,
        title: str | None = None,
        metadata: Mapping[str, object] | None = None,
    ) -> None:
        """Change what the judge does not read. That moves the Session's `updated_at`.

        Args:
            session_id: A Session that was added.
            title: Its new title.
            metadata: Keys to add to its metadata, or to change.
        """
        stored = self._sessions.stored[session_id]
        stored.record["metadata"] |= metadata or {}
        if title is not None:
            stored.record["title"] = title
        stored.record["updated_at"] = timestamp(self._now())
        stored.add_event("session.updated")

    async def __aenter__(self) -> Self:
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=2048).start()
        self.port = self._runner.addresses[0][1]
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._runner.cleanup()
        self._decisions.warn_of_unused_answers()

    def __enter__(self) -> Self:
        self._portal = Portal()
        return self._portal.call(self.__aenter__)

    def __exit__(self, *exc_info: object) -> None:
        self._portal.call(self.__aexit__)
        self._portal.stop()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            body = await request.content.readexactly(_MAX_READ)
        except asyncio.IncompleteReadError as whole:
            body = whole.partial
        query, headers = list(request.query.items()), list(request.headers.items())
        incoming = Incoming(request.method, request.path, query, headers, body)
        reply = await self._gateway.respond(incoming)
        if reply.delivery == "whole":
            return web.Response(status=reply.status, body=reply.body, headers=reply.headers)
        response = web.StreamResponse(status=reply.status or 200, headers=reply.headers)
        if reply.delivery == "cut":
            response.content_length = len(reply.body)
            await response.prepare(request)
            await response.write(reply.body[: len(reply.body) // 2])
        request.protocol.force_close()
        return response
