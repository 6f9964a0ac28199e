"""The options that several commands share, how their values are read, and how help lists them."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click

from .. import bulk
from ..bulk._input.formats import FORMATS
from ..bulk._selection.time_range import in_zone
from ._output import print_line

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


CONNECTION_OPTIONS = ("base_url", "region", "service_account", "timeout", "allow_http", "verbose")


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


_OPTIONS = (
    click.option(
        "--where",
        multiple=True,
        metavar="NAME=VALUE",
        help="Only the items that match. NAME is an extra column, a question, id or status. "
        "Also != < <= > >=, in quotes. Repeatable.",
    ),
    click.option(
        "--since", type=parse_moment, metavar="TIME", help="Only items from an age (24h) or a date."
    ),
    click.option("--until", type=parse_moment, metavar="TIME", help="Only items before this time."),
)


def with_selection(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `where`, `since` and `until` to a command."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


INPUT = click.Path(allow_dash=True, path_type=Path)
INPUT_OPTION_NAMES = (
    "id_column",
    "state_columns",
    "encoding",
    "strip_control",
    "format",
    "header",
    "sheet",
    "quotes",
    "all_rows",
)

_INPUT_OPTIONS = (
    click.option(
        "--id-column",
        multiple=True,
        metavar="A,B",
        help="The columns that identify a row.  [default: id]",
    ),
    click.option(
        "--state-columns",
        multiple=True,
        metavar="A,B",
        help="Send only these columns, in this order; a.b is a nested field.",
    ),
    click.option("--encoding", metavar="NAME", help="The input's encoding.  [default: utf-8]"),
    click.option("--strip-control", is_flag=True, help="Remove terminal codes from states."),
    click.option(
        "--format",
        type=click.Choice(FORMATS, case_sensitive=False),
        metavar="NAME",
        help=f"If the input's name does not tell: {', '.join(FORMATS)}.",
    ),
    click.option(
        "--header", type=click.IntRange(0), metavar="N", help="The header's line; 0 for none."
    ),
    click.option(
        "--sheet", metavar="NAME", help="The workbook's sheet, or the path of a JSON array: a.b."
    ),
    click.option(
        "--quotes",
        type=click.Choice(["csv", "text"]),
        help="Whether quotes enclose cells, or are plain text.",
    ),
    click.option("--all-rows", is_flag=True, help="Also score hidden rows, totals and units."),
)


def with_input_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that `INPUT_OPTION_NAMES` lists to a command."""
    for option in reversed(_INPUT_OPTIONS):
        command = option(command)
    return command


def open_input(source: Path, options: Mapping[str, Any]) -> bulk.InputFile:
    """Open the input with the options that were given, and say how it is read."""
    options = dict(options)
    for name in "id_column", "state_columns":
        options[name] = split_names(options.get(name, ()), f"--{name.replace('_', '-')}")
    items = bulk.read_items(source, **options)
    print_line(items.description)
    return items


def split_names(values: Iterable[str], flag: str) -> list[str] | None:
    """The names in a repeated option, each of which may list several with commas."""
    names = [name.strip() for value in values for name in value.split(",")]
    if not all(names):
        raise click.UsageError(f"{flag} has an empty name. Is a shell variable not set?")
    return names or None
