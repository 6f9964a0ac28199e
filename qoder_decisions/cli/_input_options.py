"""The options that say how to read an input file."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import click

from .. import bulk
from ..bulk._input.formats import FORMATS
from ._output import print_line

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

_OPTIONS = (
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
    for option in reversed(_OPTIONS):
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
