"""The options that say how to reach the service, shared by every command that does."""

import asyncio
import logging
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from .._client import TIMEOUT, AsyncClient
from .._errors import AuthenticationError, ConfigurationError
from .._http.auth import ServiceAccount, token_from_environment
from .._http.transport import MAX_CONNECTIONS

_CLIENT_OPTIONS = ("base_url", "region", "timeout", "allow_http")
_OPTIONS = (
    click.option("--base-url", metavar="URL", help="The service; also QODER_FORWARD_BASE_URL."),
    click.option("--region", type=click.Choice(["global", "cn"]), help="The service, by region."),
    click.option(
        "--service-account", is_flag=True, help="Get tokens with the key in QODER_SA_KEY."
    ),
    click.option(
        "--timeout",
        type=float,
        default=TIMEOUT,
        metavar="SECONDS",
        show_default=True,
        help="The deadline for one Decision, with its retries.",
    ),
    click.option("--allow-http", is_flag=True, help="Allow plain HTTP to other machines."),
    click.option("-v", "--verbose", is_flag=True, help="Log each retry and poll."),
)


def with_client(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options to a command, and pass it an unopened `client` in their place."""
    return _with_options(command, needs_token=True)


def with_optional_client(command: Callable[..., Any]) -> Callable[..., Any]:
    """The same for a command that can do without the service.

    It gets None if there is no token, or if it has a `with_state` that is not set.
    """
    return _with_options(command, needs_token=False)


def _with_options(command: Callable[..., Any], *, needs_token: bool) -> Callable[..., Any]:
    @wraps(command)
    def wrapper(*, service_account: bool, verbose: bool, **options: Any) -> Any:
        if verbose:
            logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
        settings = {name: options.pop(name) for name in _CLIENT_OPTIONS}
        has_token = service_account or token_from_environment()
        if not needs_token and not (has_token and options.get("with_state", True)):
            return command(client=None, **options)
        is_offline = options.get("dry_run") and not options.get("sessions")
        if not has_token and not is_offline:
            raise ConfigurationError(
                "There is no token. Set QODER_ACCESS_TOKEN, or use --service-account."
            )
        if options.get("concurrency", 0) > MAX_CONNECTIONS:
            settings["max_connections"] = options["concurrency"]
        try:
            if service_account:
                settings["token"] = ServiceAccount()
            client = AsyncClient(**settings)
        except AuthenticationError as error:  # Nothing was sent: it is the setting that is wrong.
            raise ConfigurationError(error.message) from None
        try:
            return command(client=client, **options)
        finally:
            asyncio.run(client.aclose())

    for option in reversed(_OPTIONS):
        wrapper = option(wrapper)
    return wrapper
