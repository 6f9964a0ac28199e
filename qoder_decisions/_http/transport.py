"""One HTTP attempt. This is the only client code that calls aiohttp."""

import asyncio
import math
import re
from collections.abc import AsyncGenerator, Mapping
from contextlib import AsyncExitStack
from functools import lru_cache

import aiohttp
from attrs import frozen

from .._errors import ConfigurationError, TransportError
from .._wire.replies import Reply, sanitize_for_error
from .._wire.requests import Request
from .endpoints import proxy_for

_CONNECT_SECONDS = 10
_JSON = "application/json"
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]*@")


@frozen
class _Pool:
    session: aiohttp.ClientSession
    slots: asyncio.Semaphore


_KeptPool = tuple[_Pool, AsyncGenerator[_Pool, None]]


class Transport:
    """Connections to one service: a pool for each event loop that uses it, opened on first use."""

    def __init__(
        self, base_url: str, max_connections: int, borrowed: aiohttp.ClientSession | None = None
    ) -> None:
        self.base_url = base_url
        self.closed = False
        self._proxy = proxy_for(base_url)
        self._max_connections = max_connections
        self._borrowed = borrowed
        self._pools: dict[object, _KeptPool] = {}

    async def send(
        self, request: Request, headers: Mapping[str, str], seconds: float
    ) -> Reply | TransportError | ConfigurationError:
        """Send a request and read its reply within `seconds` of getting a connection slot.

        A failure is returned, not raised: aiohttp's exceptions hold the token, and
        would travel on as the context of ours.
        """
        if self.closed:
            return ConfigurationError("The client is closed.")
        loop = asyncio.get_running_loop()
        pool, _ = self._pools.get(loop) or await self._open_pool(loop)
        try:
            async with (
                pool.slots,
                pool.session.request(
                    request.method,
                    self.base_url + request.path,
                    data=request.body and aiohttp.BytesPayload(request.body, content_type=_JSON),
                    headers=headers,
                    proxy=self._proxy,
                    timeout=_timeout(seconds),
                    allow_redirects=False,
                    raise_for_status=False,
                    auto_decompress=True,
                ) as response,
            ):
                chunks, size = [], 0
                while not response.content.at_eof():
                    chunks.append(await response.content.readany())
                    if (size := size + len(chunks[-1])) > request.max_reply_bytes:
                        limit = request.max_reply_bytes >> 20
                        return TransportError(f"The reply is larger than the limit of {limit} MiB.")
                return Reply(response.status, response.headers, b"".join(chunks))
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            secret = headers["Authorization"].removeprefix("Bearer ")
            problem = (
                sanitize_for_error(_LOGIN_IN_URL.sub("", str(error)), secret)
                or type(error).__name__
            )
            return TransportError(
                f"No complete reply from {self.base_url}: {problem}. Check the URL and the network."
            )
        except (RuntimeError, ValueError) as error:
            problem = sanitize_for_error(_LOGIN_IN_URL.sub("", str(error)))
        return ConfigurationError(
            f"The HTTP session cannot be used: {problem}. It must be open, belong to "
            "this event loop, and add no credentials of its own."
        )

    def has_free_slot(self) -> bool:
        """Whether a request sent now would start without queueing."""
        entry = self._pools.get(asyncio.get_running_loop())
        return entry is not None and not entry[0].slots.locked()

    async def aclose(self) -> None:
        self.closed = True
        if entry := self._pools.get(asyncio.get_running_loop()):
            await entry[1].aclose()

    async def _open_pool(self, loop: object) -> _KeptPool:
        keeper = self._keep_pool(loop)
        self._pools[loop] = await anext(keeper), keeper
        return self._pools[loop]

    async def _keep_pool(self, loop: object) -> AsyncGenerator[_Pool, None]:
        # An event loop closes its generators as it ends, so a client that outlives
        # one `asyncio.run` leaves nothing open and starts afresh in the next.
        async with AsyncExitStack() as stack:
            stack.callback(self._pools.pop, loop, None)
            session = self._borrowed or await stack.enter_async_context(
                aiohttp.ClientSession(
                    connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
                )
            )
            # Queue here rather than in the connector, where waiting counts as request time.
            limits = [self._max_connections]
            if session.connector:
                limits += [session.connector.limit, session.connector.limit_per_host]
            yield _Pool(session, asyncio.Semaphore(min(filter(None, limits))))


@lru_cache(maxsize=16)
def _timeout(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(
        total=seconds, sock_connect=_CONNECT_SECONDS, ceil_threshold=math.inf
    )
