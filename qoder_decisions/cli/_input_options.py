"""The options that say how to read an input file."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import click

from .. import bulk
from .._rubric import Rubric
from ._output import FILE, print_line

INPUT = FILE
INPUT_OPTION_NAMES = ("id_column", "state_columns", "encoding", "strip_control")

_OPTIONS = (
    click.option(
        "--id-column", metavar="NAME", help="The column that identifies a row.  [default: id]"
    ),
    click.option("--state-columns", multiple=True, metavar="A,B", help="Send only these columns."),
    click.option("--encoding", metavar="NAME", help="The input's encoding.  [default: utf-8]"),
    click.option("--strip-control", is_flag=True, help="Remove terminal codes from states."),
)


def with_input_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that `INPUT_OPTION_NAMES` lists to a command."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def open_input(
    source: Path, options: Mapping[str, Any], *, job: Path, rubric: type[Rubric]
) -> bulk.InputFile:
    """Open the input with the options that were given, and say how it is read."""
    columns = split_names(options.get("state_columns", ()))
    items = bulk.read_items(source, **{**options, "state_columns": columns})
    print_line(items.description)
    return items


def split_names(values: Iterable[str]) -> list[str]:
    """The names in a repeated option, each of which may list several with commas."""
    return [name.strip() for value in values for name in value.split(",") if name.strip()]
