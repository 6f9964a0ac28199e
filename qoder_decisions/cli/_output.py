"""What the commands print, and how they end. Users' text is never markup."""

import errno
import io
import json
import logging
import os
import re
import shlex
import sys
from enum import IntEnum
from typing import Any

import click
from rich.console import Console

from .._report.words import CONTROLS, printable
from ..bulk._safe_write import NO_SPACE

IS_WINDOWS = os.name == "nt"

# With EIO, the terminal has hung up.
_READER_HAS_GONE = (errno.EPIPE, errno.EINVAL if IS_WINDOWS else errno.EIO)

EXIT_HELP = """\b
Exit status:
  0   Done.
  1   A --require rule failed.
  2   Bad usage or input, or the job is already being run.
  3   Finished, with failed items.
  4   Stopped early. Run it again.
  70  A bug in this program."""


class Exit(IntEnum):
    """The exit statuses. `EXIT_HELP` says what each one means."""

    DONE = 0
    RULE_BROKEN = 1
    BAD_INPUT = 2
    FAILED = 3
    STOPPED = 4
    BUG = 70


class _Pipe(io.FileIO):
    """Standard output or error, which goes on in silence once it cannot be written."""

    error_number: int | None = None

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in (*_READER_HAS_GONE, *NO_SPACE):
                raise
            self.error_number = error.errno
            return len(data)


def protect_output() -> None:
    """Let neither a closed pipe nor an unusual character change the work or the exit status."""
    for name in "stdout", "stderr":
        stream = getattr(sys, name)
        is_original = stream is not None and stream is getattr(sys, f"__{name}__")
        if is_original and not (IS_WINDOWS and stream.isatty()):  # That console takes no bytes.
            pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
            text = io.TextIOWrapper(pipe, stream.encoding, "backslashreplace", line_buffering=True)
            setattr(sys, name, text)
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


class WarningPrinter(logging.Handler):
    """Shows the library's warnings as the commands show their own."""

    def emit(self, record: logging.LogRecord) -> None:
        print_warning(f"Warning: {self.format(record)}")


def command_line(*words: object) -> str:
    """One of our commands, as it can be pasted into this system's shells."""
    texts = ["qoder-decisions", *map(str, words)]
    if not IS_WINDOWS:
        return shlex.join(texts)
    return " ".join(text if re.fullmatch(r"[\w\\/.:=-]+", text) else f'"{text}"' for text in texts)


def is_output_closed() -> bool:
    """Whether nobody reads standard output any more."""
    return _output_error() is not None


def is_output_full() -> bool:
    """Whether some of standard output was lost to a full disk."""
    return _output_error() in NO_SPACE


def _output_error() -> int | None:
    raw = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    return raw.error_number if isinstance(raw, _Pipe) else None


def console(*, stderr: bool = False) -> Console:
    out = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not out.is_terminal:
        out.width = 120
    return out


def print_line(text: str = "", style: str | None = None) -> None:
    _print(console(), text, style)


def print_error(text: str) -> None:
    _print(console(stderr=True), text, "red")


def print_warning(text: str) -> None:
    _print(console(stderr=True), text, "yellow")


def _print(out: Console, text: str, style: str | None) -> None:
    out.print(printable(text), style=style, soft_wrap=not out.is_terminal)


def print_json(value: object, indent: int | None = 2) -> None:
    click.echo(_escape_controls(json.dumps(value, ensure_ascii=False, indent=indent)).encode())


def print_verbatim(text: str, *, stderr: bool = False) -> None:
    click.echo(_escape_controls(text), err=stderr)


def _escape_controls(text: str) -> str:
    """Keep the lines of a text, and write as JSON's escapes whatever else `printable` removes."""
    lines = text.split("\n")
    return "\n".join(CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", line) for line in lines)
