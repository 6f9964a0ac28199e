"""The options that several commands share, how their values are read, and how help lists them."""

import asyncio
import logging
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial, reduce, wraps
from pathlib import Path
from typing import Any

import click

from .._client import TIMEOUT, AsyncClient
from .._errors import AuthenticationError, ConfigurationError
from .._http.auth import ServiceAccount, token_from_environment
from .._http.transport import MAX_CONNECTIONS
from ..bulk._selection.time_range import in_zone

Command = Callable[..., Any]

FILE = click.Path(dir_okay=False, path_type=Path)
CONNECTION_OPTIONS = ("base_url", "region", "service_account", "timeout", "allow_http", "verbose")

# The kinds of option.
switch = partial(click.option, is_flag=True)
repeatable = partial(click.option, multiple=True)
from_zero = partial(click.option, type=click.IntRange(0), metavar="N")
from_one = partial(click.option, type=click.IntRange(1), metavar="N")
seconds = partial(click.option, type=float, metavar="SECONDS")

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DURATION = re.compile(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])")


def parse_duration(text: str) -> timedelta:
    """Read a length of time, such as 90s, 10m, 24h or 7d."""
    _refuse_capital_m(text)
    parts = _DURATION.fullmatch(text.strip().lower())
    if parts is None:
        raise ValueError(f"{text!r} is not a length of time such as 90s, 10m, 24h or 7d.")
    number, unit = parts.groups()
    return timedelta(**{_UNITS[unit]: float(number)})


def parse_moment(text: str) -> datetime:
    """Read an age such as 24h, or an ISO date or time. It is local unless it names a zone."""
    _refuse_capital_m(text)
    with suppress(OverflowError, ValueError):
        return datetime.now(UTC) - parse_duration(text)
    with suppress(OverflowError, ValueError):
        return in_zone(datetime.fromisoformat(text.strip().upper().replace("/", "-")), UTC)
    raise ValueError(f"{text!r} is not an age such as 24h or 7d, nor a YYYY-MM-DD date.")


def _refuse_capital_m(text: str) -> None:
    if text.strip().endswith("M") and _DURATION.fullmatch(text.strip().lower()):
        raise ValueError(
            f"the capital M in {text!r} could mean minutes or months. "
            "Write m for minutes. For months, write days, such as 90d."
        )


class GroupedCommand(click.Command):
    """Shows its options under `groups`: each title with its options' names, spaces between.

    Options that no group names come first, and those about the connection last.
    """

    def __init__(self, *args: Any, groups: Mapping[str, str] | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._groups = {**(groups or {}), "Connection": " ".join(CONNECTION_OPTIONS)}

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        records = {option.name: option.get_help_record(ctx) for option in options}
        grouped = {
            title: [records.pop(name, None) for name in names.split()]
            for title, names in self._groups.items()
        }
        for title, rows in {"Options": list(records.values()), **grouped}.items():
            if any(rows):
                with formatter.section(title):
                    formatter.write_dl([row for row in rows if row])


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Return a decorator that adds all of these options."""
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


with_selection = _together(
    repeatable(
        "--where",
        metavar="NAME=VALUE",
        help="Only the items that match. NAME is an extra column, a question, id or status. "
        "Also != < <= > >=, in quotes. Repeatable.",
    ),
    click.option(
        "--since", type=parse_moment, metavar="TIME", help="Only items from an age (24h) or a date."
    ),
    click.option("--until", type=parse_moment, metavar="TIME", help="Only items before this time."),
)

_with_connection = _together(
    click.option("--base-url", metavar="URL", help="The service; also QODER_FORWARD_BASE_URL."),
    click.option("--region", type=click.Choice(["global", "cn"]), help="The service, by region."),
    switch("--service-account", help="Get tokens with the key in QODER_SA_KEY."),
    seconds("--timeout", default=TIMEOUT, help="The deadline for one Decision, with its retries."),
    switch("--allow-http", help="Allow plain HTTP to other machines."),
    switch("-v", "--verbose", help="Log each retry and poll."),
)


def with_client(command: Command, *, needs_token: bool = True) -> Command:
    """Add the connection's options to a command, and pass it an unopened `client` in their place.

    Unless it `needs_token`, it gets None if there is no token, or if its `with_state` is not set.
    """

    @_with_connection
    @wraps(command)
    def wrapper(*, service_account: bool, verbose: bool, **options: Any) -> Any:
        if verbose:
            logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
        settings = {name: options.pop(name) for name in CONNECTION_OPTIONS if name in options}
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
            client = AsyncClient(token=ServiceAccount() if service_account else None, **settings)
        except AuthenticationError as error:  # Nothing was sent: it is the setting that is wrong.
            raise ConfigurationError(error.message) from None
        try:
            return command(client=client, **options)
        finally:
            asyncio.run(client.aclose())

    return wrapper


with_optional_client = partial(with_client, needs_token=False)
