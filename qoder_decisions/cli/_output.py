"""What the commands print, and how they end. Users' text is never markup."""

import json
from enum import IntEnum
from pathlib import Path

import click
from rich.console import Console

from .._report.words import printable

FILE = click.Path(dir_okay=False, path_type=Path)


class Exit(IntEnum):
    DONE = 0
    RULE_BROKEN = 1
    BAD_INPUT = 2
    FAILED = 3
    STOPPED = 4
    BUG = 70


def console(*, stderr: bool = False) -> Console:
    out = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not out.is_terminal:
        out.width = 120
    return out


def print_line(text: str = "", style: str | None = None) -> None:
    _print(console(), text, style)


def print_error(text: str) -> None:
    _print(console(stderr=True), text, "red")


def _print(out: Console, text: str, style: str | None) -> None:
    out.print(printable(text), style=style, soft_wrap=not out.is_terminal)


def print_json(value: object, indent: int | None = 2) -> None:
    click.echo(json.dumps(value, ensure_ascii=False, indent=indent).encode(errors="replace"))
