"""The synchronous client. It adds a thread, and no logic."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from copy import copy
from functools import wraps
from typing import Concatenate, Generic, ParamSpec, Self, TypeVar

from ._calls.hooks import Attempt, Finish
from ._calls.paging import Paginator
from ._client import TIMEOUT, AsyncClient
from ._errors import ConfigurationError
from ._http.auth import TokenProvider
from ._http.endpoints import Region
from ._portal import Portal
from ._records import Page
from ._retry import RetryPolicy

P = ParamSpec("P")
T = TypeVar("T")


class BlockingPaginator(Generic[T]):
    """A listing. Iterate over it for records, or over `pages()` for pages."""

    def __init__(self, paginator: Paginator[T], portal: Portal) -> None:
        self._paginator = paginator
        self._portal = portal

    def __iter__(self) -> Iterator[T]:
        for page in self.pages():
            yield from self._paginator._in_walking_order(page)

    def pages(self) -> Iterator[Page[T]]:
        """Yield each page."""
        return _iterate(self._paginator.pages(), self._portal)


def _iterate(values: AsyncIterator[T], portal: Portal) -> Iterator[T]:
    while (value := portal.call(lambda: anext(values, None))) is not None:
        yield value


# Each of these gives a method the signature and docstring of its async original.


def _blocking(
    original: Callable[Concatenate[AsyncClient, P], Awaitable[T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(original)
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._portal.call(original, self._async, *args, **kwargs)

    return method


def _listing(
    original: Callable[Concatenate[AsyncClient, P], Paginator[T]],
) -> Callable[Concatenate["Client", P], BlockingPaginator[T]]:
    @wraps(original)
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> BlockingPaginator[T]:
        return BlockingPaginator(original(self._async, *args, **kwargs), self._portal)

    return method


def _stream(
    original: Callable[Concatenate[AsyncClient, P], AsyncIterator[T]],
) -> Callable[Concatenate["Client", P], Iterator[T]]:
    @wraps(original)
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        return _iterate(original(self._async, *args, **kwargs), self._portal)

    return method


def _view(
    original: Callable[Concatenate[AsyncClient, P], AsyncClient],
) -> Callable[Concatenate["Client", P], "Client"]:
    @wraps(original)
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> "Client":
        view = copy(self)
        view._async = original(self._async, *args, **kwargs)
        return view

    return method


class Client:
    """`AsyncClient` for code that blocks: in threads, notebooks and forked workers.

    It has the same methods, without `await`, and the same arguments but `http_session`.
    Its hooks and a plain `get_token` run in the caller's thread, outside any event loop.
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
        on_attempt: Callable[[Attempt], object] | None = None,
        on_finish: Callable[[Finish], object] | None = None,
        allow_http: bool = False,
    ) -> None:
        self._async = AsyncClient(
            token=token,
            base_url=base_url,
            region=region,
            timeout=timeout,
            retry=retry,
            headers=headers,
            max_connections=max_connections,
            on_attempt=on_attempt,
            on_finish=on_finish,
            allow_http=allow_http,
        )
        self._portal = self._async._portal

    with_options = _view(AsyncClient.with_options)
    create = _blocking(AsyncClient.create)
    decide = _blocking(AsyncClient.decide)
    retrieve = _blocking(AsyncClient.retrieve)
    wait = _blocking(AsyncClient.wait)
    list = _listing(AsyncClient.list)
    follow = _stream(AsyncClient.follow)
    list_sessions = _listing(AsyncClient.list_sessions)
    list_messages = _listing(AsyncClient.list_messages)
    retrieve_session = _blocking(AsyncClient.retrieve_session)
    wait_for_turn = _blocking(AsyncClient.wait_for_turn)

    @property
    def base_url(self) -> str:
        """The service that this client talks to."""
        return self._async.base_url

    def close(self) -> None:
        """Close the connections and end the thread. Closing twice is fine."""
        if self._async._is_owner:
            self._portal.call(self._async._api.settings.transport.aclose)
            self._portal.stop()

    def __enter__(self) -> Self:
        self._portal.call(self._async.__aenter__)
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client(base_url={self.base_url!r})"


def async_side(client: AsyncClient | Client) -> AsyncClient:
    """Either client as an async one."""
    if isinstance(client, type) or not hasattr(client, "create"):
        raise ConfigurationError(
            "The first argument must be an AsyncClient or a Client of qoder_decisions, "
            f"not {type(client).__name__}."
        )
    return client._async if isinstance(client, Client) else client
