"""The emulated service on a loopback socket."""

import asyncio
from typing import Any, Self

from aiohttp import web
from attrs import define

from .._blocking import Client
from .._client import AsyncClient
from .._http.endpoints import BASE_PATH
from .._portal import Portal
from ._messages import Incoming
from ._service import Service

_TOKEN = "emulator-token"
_MAX_READ = 2 << 20  # Enough to see that a body is past its limit.


@define(kw_only=True, slots=False, eq=False, repr=False)
class Emulator(Service):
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
            them, with `decision_timeout`. It still takes its turn.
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

    async def __aenter__(self) -> Self:
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=2048).start()
        self.port = self._runner.addresses[0][1]
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._runner.cleanup()
        self._warn_of_unused_answers()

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
        reply = await self._respond(Incoming(request.method, request.path, query, headers, body))
        if reply.delivery == "whole":
            return web.Response(status=reply.status, body=reply.body, headers=reply.headers)
        response = web.StreamResponse(status=reply.status or 200, headers=reply.headers)
        if reply.delivery == "cut":
            response.content_length = len(reply.body)
            await response.prepare(request)
            await response.write(reply.body[: len(reply.body) // 2])
        request.protocol.force_close()
        return response
