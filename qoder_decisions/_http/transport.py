"""One HTTP attempt, with its time limit. This is the only client code that calls aiohttp."""

import asyncio
import errno
import math
import re
from collections.abc import AsyncGenerator, Mapping
from contextlib import AsyncExitStack, suppress
from typing import Any, Protocol

import aiohttp
from attrs import frozen

from .._errors import (
    BAD_CONNECTION,
    NO_CONNECTION,
    NOT_SENT,
    ConfigurationError,
    DeadlineExceededError,
    DecisionsError,
    TransportError,
)
from .._wire.replies import Reply, sanitize_for_error
from .._wire.requests import Request
from .endpoints import proxy_for
from .in_flight import SharedTimer, Slots

MAX_CONNECTIONS = 512
_CONNECT_SECONDS = 10
# The attempt's own limit is kept by `SharedTimer`, which costs less CPU than aiohttp's.
_TIMEOUT = aiohttp.ClientTimeout(total=None, connect=_CONNECT_SECONDS, ceil_threshold=math.inf)
_JSON = "application/json"
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]*@")


class Transport(Protocol):
    """What a client needs in order to reach the service.

    Attributes:
        has_tenants: Whether several tokens may use it, so that none may hold every connection.
    """

    base_url: str
    max_connections: int
    closed: bool
    has_tenants: bool

    async def send(
        self, request: Request, headers: Mapping[str, str], seconds: float, deadline: float
    ) -> Reply | DecisionsError | None:
        """Send a request, and read its reply. Return None if time runs out first.

        A failure is returned, not raised: aiohttp's exceptions hold the token, and
        would travel on as the context of ours.

        Args:
            request: What to send.
            headers: Its headers, the token among them.
            seconds: How long it may take once it has a connection slot.
            deadline: When it must end in any case, in the event loop's time.
        """

    async def aclose(self) -> None:
        """Close the connections of the running event loop, and send no more."""


@frozen
class _Pool:
    session: aiohttp.ClientSession
    slots: Slots
    timer: SharedTimer
    options: dict[str, Any]  # For each request. Our own session has them as its defaults.


_KeptPool = tuple[_Pool, AsyncGenerator[_Pool, None]]


class HttpTransport:
    """Connections to one service: a pool for each event loop that uses it, opened on first use."""

    def __init__(
        self, base_url: str, max_connections: int, borrowed: aiohttp.ClientSession | None = None
    ) -> None:
        self.base_url = base_url
        self.closed = self.has_tenants = False
        # Requests queue here rather than in the connector, where waiting counts as request time.
        limits = [max_connections]
        if borrowed and borrowed.connector:
            limits += [borrowed.connector.limit, borrowed.connector.limit_per_host]
        self.max_connections = min(filter(None, limits))
        self._proxy_variable, self._proxy = proxy_for(base_url)
        self._borrowed = borrowed
        self._pools: dict[object, _KeptPool] = {}

    async def send(
        self, request: Request, headers: Mapping[str, str], seconds: float, deadline: float
    ) -> Reply | DecisionsError | None:
        if self.closed:
            return ConfigurationError("The client is closed.")
        if self._proxy and not self._proxy.lower().startswith(("http://", "https://")):
            return TransportError(
                f"{self._proxy_variable} names a kind of proxy that is not supported. "
                "Name an http:// or https:// proxy, or add the service's host to NO_PROXY.",
                code=BAD_CONNECTION,
            )
        loop = asyncio.get_running_loop()
        pool, _ = self._pools.get(loop) or await self._open_pool(loop)
        tenant = hash(headers["Authorization"]) if self.has_tenants else 0
        if not (pool.slots.take_now(tenant) or await pool.slots.take(tenant, deadline)):
            return DeadlineExceededError(
                f"Nothing was sent, since no connection became free (max_connections is "
                f"{self.max_connections})",
                code=NOT_SENT,
            )
        task = asyncio.current_task(loop)
        assert task
        other_cancellations = task.cancelling()
        pool.timer.watch(task, min(loop.time() + seconds, deadline))
        failure: BaseException
        try:
            response = await pool.session.request(
                request.method,
                self.base_url + request.path,
                data=request.body and aiohttp.BytesPayload(request.body, content_type=_JSON),
                headers=headers,
                allow_redirects=False,
                **pool.options,
            )
            return await _read_reply(response, request.max_reply_bytes)
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            failure = self._explain(error, _describe(error, headers))
        except (RuntimeError, ValueError) as error:
            failure = ConfigurationError(
                f"The HTTP session cannot be used: {_describe(error, headers)}. It must be open, "
                "belong to this event loop, and add no credentials of its own."
            )
        except asyncio.CancelledError as cancelled:
            failure = cancelled
        finally:
            is_out_of_time = pool.timer.release(task)
            pool.slots.release(tenant)
        if is_out_of_time and task.cancelling() <= other_cancellations:
            return None
        if isinstance(failure, DecisionsError):
            return failure
        raise failure

    async def aclose(self) -> None:
        self.closed = True
        if entry := self._pools.get(asyncio.get_running_loop()):
            await entry[1].aclose()

    def _explain(self, error: Exception, problem: str) -> TransportError:
        """Say why no reply came, and whether the request can have reached the service."""
        advice = "Check the URL and the network."
        match error:
            case aiohttp.ClientConnectorCertificateError():
                code = BAD_CONNECTION
                advice = "If you trust its issuer, name that certificate's file in SSL_CERT_FILE."
            case aiohttp.ClientHttpProxyError(status=407):
                code = BAD_CONNECTION
                advice = f"The proxy wants a login. Put one in {self._proxy_variable}."
            case aiohttp.ClientHttpProxyError() | aiohttp.ClientProxyConnectionError():
                code = NO_CONNECTION
                advice = f"Check the proxy in {self._proxy_variable}."
            case aiohttp.ConnectionTimeoutError():
                code = NO_CONNECTION
                problem = f"looking up its name and connecting took over {_CONNECT_SECONDS} s"
            case aiohttp.ClientConnectorError(errno=errno.EMFILE):
                code = NO_CONNECTION
                advice = "Raise `ulimit -n`, or lower max_connections."
            case aiohttp.ClientConnectorError():
                code = NO_CONNECTION
            case _:
                return TransportError(
                    f"No complete reply from {self.base_url}: {problem}. {advice}"
                )
        return TransportError(f"No connection to {self.base_url}: {problem}. {advice}", code=code)

    async def _open_pool(self, loop: asyncio.AbstractEventLoop) -> _KeptPool:
        keeper = self._keep_pool(loop)
        self._pools[loop] = await anext(keeper), keeper
        return self._pools[loop]

    async def _keep_pool(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[_Pool, None]:
        # An event loop closes its generators as it ends, so a client that outlives
        # one `asyncio.run` leaves nothing open and starts afresh in the next.
        async with AsyncExitStack() as stack:
            stack.callback(self._pools.pop, loop, None)
            options: dict[str, Any] = {
                "proxy": self._proxy,
                "timeout": _TIMEOUT,
                "raise_for_status": False,
                "auto_decompress": True,
            }
            session = self._borrowed
            if session is None:
                connector, no_cookies = aiohttp.TCPConnector(limit=0), aiohttp.DummyCookieJar()
                session = aiohttp.ClientSession(
                    connector=connector, cookie_jar=no_cookies, **options
                )
                await stack.enter_async_context(session)
                options = {}
            yield _Pool(session, Slots(self.max_connections), SharedTimer(loop), options)


def default_max_connections() -> int:
    """512, or fewer if the limit on open files would leave the program too few of its own."""
    with suppress(ImportError):  # Windows has no such limit.
        import resource

        open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        if open_files != resource.RLIM_INFINITY:
            return max(min(open_files * 3 // 4 - 16, MAX_CONNECTIONS), 1)
    return MAX_CONNECTIONS


async def _read_reply(response: aiohttp.ClientResponse, max_bytes: int) -> Reply | TransportError:
    """Read a response to its end, which frees its connection. Otherwise, close that."""
    content, chunks, size = response.content, [], 0
    try:
        while not content.at_eof():
            # Most replies have arrived whole by now, and need no wait.
            chunks.append(content.read_nowait() or await content.readany())
            size += len(chunks[-1])
            if size > max_bytes:
                return TransportError(
                    f"The reply is larger than the limit of {max_bytes >> 20} MiB."
                )
    finally:
        if not response.closed:
            response.close()
    return Reply(response.status, response.headers, b"".join(chunks))


def _describe(error: Exception, headers: Mapping[str, str]) -> str:
    """An exception's text, without the token or a proxy's password."""
    secret = headers["Authorization"].removeprefix("Bearer ")
    return sanitize_for_error(_LOGIN_IN_URL.sub("", str(error)), secret) or type(error).__name__
