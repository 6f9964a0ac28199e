"""The options that select items, shared by every command that reads a job."""

from collections.abc import Callable
from typing import Any

import click

from ._times import parse_moment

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
