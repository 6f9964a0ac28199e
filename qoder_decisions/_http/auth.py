"""Tokens: fixed ones, providers, and the service-account exchange."""

import asyncio
import inspect
import os
from collections.abc import Awaitable, Sequence
from typing import Any, Protocol
from urllib.parse import urljoin

import orjson

from .._errors import (
    AuthenticationError,
    ConfigurationError,
    DecisionsError,
    TemporaryError,
    UnexpectedReplyError,
)
from .._wire.replies import Reply, read
from .._wire.requests import Request
from .endpoints import EXCHANGE_HOSTS, Region, checked_region, checked_url, is_loopback, region_of
from .transport import Transport

_EXCHANGE_SECONDS = 30
_RENEW_AT = 0.8  # Of a token's life.


class TokenProvider(Protocol):
    """Asked before every attempt, on the event loop, so it should cache and not block."""

    def get_token(self) -> str | Awaitable[str]: ...


class Credential:
    """A client's token, whichever form it was given in."""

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

    async def ask(self) -> str | DecisionsError:
        """Get the provider's token, where none is fixed."""
        if self._provider is None:
            return AuthenticationError("There is no token. Set QODER_ACCESS_TOKEN, or pass token=.")
        try:
            token = self._provider.get_token()
            return _checked(await token if inspect.isawaitable(token) else token)
        except DecisionsError as error:
            return error
        except Exception as error:
            failure = AuthenticationError(f"get_token() raised {type(error).__name__}.")
            failure.__cause__ = error
            return failure

    def discard(self, token: str) -> bool:
        """Note that the service refused a token, and say whether another can be had."""
        if isinstance(self._provider, ServiceAccount):
            self._provider._discard(token)
        return self._provider is not None


def token_from_environment() -> str | None:
    candidates = (os.environ.get(name, "").strip() for name in ("QODER_ACCESS_TOKEN", "QODER_PAT"))
    return next(filter(None, candidates), None)


class ServiceAccount:
    """A service-account key, exchanged for short-lived tokens as they are needed.

    `key` defaults to QODER_SA_KEY, and `region` to that of the first client to use
    it. With a client on loopback, the exchange goes to that same server.
    `exchange_url`, a scheme and host, overrides both. `ttl` is in seconds.
    """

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
        if type(ttl) is not int or not 1 <= ttl <= 43200:
            raise ConfigurationError("ttl must be a whole number of seconds from 1 to 43200.")
        self._key = _checked(key)
        self._region = checked_region(region) if region else None
        self._origin = checked_url(exchange_url, allow_http=False) if exchange_url else None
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

    async def get_token(self) -> str:
        """Return a current token. Callers who need a new one share a single exchange."""
        loop = asyncio.get_running_loop()
        if self._token and loop.time() < self._renew_at:
            return self._token
        if loop not in self._exchanges:
            self._exchanges[loop] = loop.create_task(self._exchange())
            self._exchanges[loop].add_done_callback(lambda _: self._exchanges.pop(loop))
        result = await asyncio.shield(self._exchanges[loop])
        if isinstance(result, str):
            return result
        if self._token and (left := self._expires_at - loop.time()) > 0:
            self._renew_at = loop.time() + left / 4
            return self._token
        # Each caller gets an error of its own, to which it adds its idempotency key.
        passing = isinstance(result, TemporaryError | UnexpectedReplyError)
        raise (type(result) if passing else AuthenticationError)(
            f"The service-account exchange failed: {result.message}",
            code=result.code,
            status_code=result.status_code,
            request_id=result.request_id,
            retry_after=result.retry_after,
        )

    async def _exchange(self) -> str | DecisionsError:
        started = asyncio.get_running_loop().time()
        origin = self._origin or f"https://{EXCHANGE_HOSTS[self._region or 'global']}"
        transport = Transport(origin, max_connections=1)
        request = Request("POST", "/api/v1/serviceToken/exchange", orjson.dumps(self._grant))
        headers = {"Authorization": f"Bearer {self._key}"}
        try:
            reply = await transport.send(request, headers, _EXCHANGE_SECONDS)
        finally:
            await transport.aclose()
        result = read(reply, _read_grant, self._key) if isinstance(reply, Reply) else reply
        if isinstance(result, DecisionsError):
            return result
        self._token, lifetime = result
        self._renew_at, self._expires_at = started + lifetime * _RENEW_AT, started + lifetime
        return self._token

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


def _read_grant(data: Any) -> tuple[str, int]:
    token, lifetime = data["access_token"], data["expires_in"]
    if not (isinstance(token, str) and str(lifetime).isdecimal()):
        raise ValueError("it holds no token with a lifetime")
    return token, int(lifetime)


def _checked(token: object) -> str:
    token = token.strip() if isinstance(token, str) else ""
    if not (token and token.isascii() and token.isprintable()):
        raise AuthenticationError("The token is empty, or holds a control or non-ASCII character.")
    return token
