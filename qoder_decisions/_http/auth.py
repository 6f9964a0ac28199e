"""Tokens: fixed ones, providers, and the service-account exchange."""

import asyncio
import inspect
import math
import os
import re
from collections.abc import Awaitable, Hashable, Sequence
from hashlib import sha256
from typing import Any, Protocol
from urllib.parse import urljoin

import orjson

from .._errors import (
    NO_CONNECTION,
    AuthenticationError,
    ConfigurationError,
    DecisionsError,
    TemporaryError,
    TransportError,
    UnexpectedReplyError,
    misconfigured,
    no_reply_within,
)
from .._portal import run_in_caller
from .._wire.limits import check_whole
from .._wire.replies import read
from .._wire.requests import Request
from .endpoints import EXCHANGE_HOSTS, Region, checked_region, checked_url, is_loopback, region_of
from .transport import HttpTransport

_EXCHANGE_SECONDS = 30
_SECONDS_AFTER_FAILURE = 5  # No other exchange is tried for so long.
_RENEW_AT = 0.8  # Of a token's life.
# HTTP libraries share no base class for such errors, but they do share these words.
_NETWORK_ERROR = re.compile("Connect|Timeout|Network|RemoteProtocol|URLError|gaierror")


class TokenProvider(Protocol):
    """A source of tokens. It is asked before every request, so it should cache.

    `Client` calls it in the caller's thread. `AsyncClient` calls it in the event loop, where
    it should not block. If it meets a network fault, a 429 or a 5xx, the call tries again.
    """

    def get_token(self) -> str | Awaitable[str]:
        """Return a current token. It may be a plain or an async function."""


class Credential:
    """A client's token, whichever form it was given in.

    Attributes:
        fixed: The token, if it was given as text.
        fixed_identity: Whose limits and keys that token has.
        may_have_tenants: Whether it may give the tokens of several accounts.
    """

    def __init__(self, token: str | TokenProvider | None, base_url: str) -> None:
        self.fixed: str | None = None
        self._provider: TokenProvider | None = None
        if isinstance(token, str):
            self.fixed = _checked(token)
        elif hasattr(token, "get_token"):
            self._provider = token
        elif token is not None:
            raise ConfigurationError("The token must be text, or an object with get_token().")
        if isinstance(token, ServiceAccount):
            token._bind_to_base_url(base_url)
        self.may_have_tenants = not isinstance(token, str | ServiceAccount | None)
        self.fixed_identity = _hashed(self.fixed) if self.fixed else None
        self._account = token if isinstance(token, ServiceAccount) else None

    def identity_of(self, token: str | DecisionsError) -> Hashable:
        """Whose limits and keys a token has. A service account is one through its renewals."""
        if self._account is None and isinstance(token, str):
            return self.fixed_identity or _hashed(token)
        return self._account

    async def ask(self) -> str | DecisionsError:
        """Get the provider's token, where none is fixed."""
        if self._provider is None:
            return AuthenticationError("There is no token. Set QODER_ACCESS_TOKEN, or pass token=.")
        try:
            get_token = self._provider.get_token
            is_async = inspect.iscoroutinefunction(get_token)
            token = get_token() if is_async else await run_in_caller(get_token)
            if inspect.isawaitable(token):
                token = await token
            return _checked(token)
        except DecisionsError as error:
            return error
        except Exception as error:
            message = f"get_token() raised {type(error).__name__}."
            failure: DecisionsError = AuthenticationError(message)
            if _is_passing_fault(error):
                failure = TransportError(f"{message} Try again later.", code=NO_CONNECTION)
            failure.__cause__ = error
            return failure

    def discard(self, token: str) -> bool:
        """Note that the service refused a token, and say whether another can be had."""
        if isinstance(self._provider, ServiceAccount):
            self._provider._discard(token)
        return self._provider is not None


def token_from_environment() -> str | None:
    """If the first variable is set and empty, the second is not used: it may be another's."""
    return os.environ.get("QODER_ACCESS_TOKEN", os.environ.get("QODER_PAT", "")).strip() or None


class ServiceAccount:
    """A service-account key, exchanged for short-lived tokens as they are needed.

    Args:
        key: The key. It defaults to QODER_SA_KEY.
        region: "global" or "cn". It defaults to that of the first client to use it.
        scopes: What the tokens may do.
        ttl: The seconds that a token lasts, from 1 to 43200.
        exchange_url: The scheme and host of the exchange. By default it is the region's,
            or the client's own server if that is on loopback.
    """

    # An old pickle lacks these two.
    _retry_at = -math.inf
    _failure: str | DecisionsError = ""

    def __init__(
        self,
        key: str | None = None,
        *,
        region: Region | None = None,
        scopes: Sequence[str] = ("qca.access", "forward.access"),
        ttl: int = 3600,
        exchange_url: str | None = None,
    ) -> None:
        if key is None and not (key := os.environ.get("QODER_SA_KEY")):
            raise AuthenticationError("There is no service-account key. Set QODER_SA_KEY.")
        check_whole(ttl, "ttl", 1, 43200, error=misconfigured)
        self._key = _checked(key)
        self._region = None if region is None else checked_region(region)
        self._origin = None if exchange_url is None else checked_url(exchange_url, allow_http=False)
        self._grant = {
            "grant_type": "client_credentials",
            "audience": "qoder",
            "scope": scopes if isinstance(scopes, str) else " ".join(scopes),
            "ttl_seconds": ttl,
        }
        self._token: str | None = None
        self._renew_at = self._expires_at = 0.0
        self._exchanges: dict[object, asyncio.Task[str | DecisionsError]] = {}

    def __repr__(self) -> str:
        return f"ServiceAccount(region={self._region!r})"

    def __getstate__(self) -> dict[str, Any]:
        """A copy gets its own token, since the times here are those of this machine's clock."""
        return vars(self) | {"_token": None, "_exchanges": {}, "_retry_at": -math.inf}

    async def get_token(self) -> str:
        """Return a current token. Callers who need a new one share a single exchange.

        While the old token is still good it is returned at once, and renewed behind it.
        """
        loop = asyncio.get_running_loop()
        if self._token and loop.time() < self._renew_at:
            return self._token
        has_just_failed = loop.time() < self._retry_at
        if loop not in self._exchanges and not has_just_failed:
            self._exchanges[loop] = loop.create_task(self._exchange())
            self._exchanges[loop].add_done_callback(lambda _: self._exchanges.pop(loop))
        if self._token and loop.time() < self._expires_at:
            return self._token
        result = self._failure
        if loop in self._exchanges:
            result = await asyncio.shield(self._exchanges[loop])
        if isinstance(result, str):
            return result
        raise self._error_for_one_caller(result, self._retry_at - loop.time())

    def _error_for_one_caller(self, failure: DecisionsError, wait: float) -> DecisionsError:
        """Each caller gets an error of its own, to which it adds its idempotency key."""
        error_class: type[DecisionsError] = AuthenticationError
        if isinstance(failure, TemporaryError | UnexpectedReplyError):
            error_class = type(failure)
        return error_class(
            f"The service-account exchange failed: {failure.message}",
            code=failure.code,
            status_code=failure.status_code,
            request_id=failure.request_id,
            retry_after=round(max(wait, 0), 3),
        )

    async def _exchange(self) -> str | DecisionsError:
        clock = asyncio.get_running_loop().time
        started = clock()
        grant = await self._request_grant()
        if isinstance(grant, DecisionsError):
            self._failure = grant
            self._retry_at = clock() + max(_SECONDS_AFTER_FAILURE, grant.retry_after or 0)
            return grant
        self._token, lifetime = grant
        self._renew_at = started + lifetime * _RENEW_AT
        self._expires_at = started + lifetime
        return self._token

    async def _request_grant(self) -> tuple[str, int] | DecisionsError:
        origin = self._origin or f"https://{EXCHANGE_HOSTS[self._region or 'global']}"
        transport = HttpTransport(origin, max_connections=1)
        request = Request("POST", "/api/v1/serviceToken/exchange", orjson.dumps(self._grant))
        headers = {"Authorization": f"Bearer {self._key}"}
        try:
            reply = await transport.send(request, headers, _EXCHANGE_SECONDS, math.inf)
        finally:
            await transport.aclose()
        if reply is None:
            return no_reply_within(_EXCHANGE_SECONDS)
        if isinstance(reply, DecisionsError):
            return reply
        return read(reply, _read_grant, self._key)

    def _discard(self, token: str) -> None:
        if token == self._token:
            self._token = None

    def _bind_to_base_url(self, base_url: str) -> None:
        region = region_of(base_url)
        if region and self._region not in (region, None):
            raise ConfigurationError(
                f"The service account belongs to the region {self._region!r}, "
                f"and {base_url} does not. Give the client the same region."
            )
        self._region = self._region or region
        if self._origin is None and is_loopback(base_url):
            self._origin = urljoin(base_url, "/").rstrip("/")


def _is_passing_fault(error: Exception) -> bool:
    """Whether another library's error is about the network, a timeout or a busy server."""
    for holder in error, getattr(error, "response", None):
        status = getattr(holder, "status_code", None) or getattr(holder, "status", None)
        if isinstance(status, int):
            return status in (408, 429) or status >= 500
    return any(_NETWORK_ERROR.search(base.__name__) for base in type(error).__mro__)


def _hashed(token: str) -> bytes:
    return sha256(token.encode()).digest()


def _read_grant(data: Any) -> tuple[str, int]:
    token, lifetime = data["access_token"], data["expires_in"]
    if not (isinstance(token, str) and str(lifetime).isdecimal()):
        raise ValueError("it holds no token with a lifetime")
    return token, int(lifetime)


def _checked(token: object) -> str:
    if isinstance(token, str) and re.fullmatch("[ -~]+", token.strip()):
        return token.strip()
    raise AuthenticationError("The token is empty, or holds a control or non-ASCII character.")
