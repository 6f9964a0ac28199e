"""The commands as one group, and the one place where errors become exit statuses."""

import io
import logging
import traceback
from collections.abc import Sequence
from itertools import pairwise

import click

from .._calls.hooks import log
from .._errors import ConfigurationError, DecisionsError, InvalidRequestError, Kind, kind_of
from .._version import __version__
from ..bulk import InputError, JobError
from ..bulk._errors import DISK_FULL
from ._commands import decisions, items
from ._commands.demo import demo
from ._commands.report import report
from ._commands.score import score
from ._commands.serve import emulate, mcp
from ._output import (
    EXIT_HELP,
    Exit,
    WarningPrinter,
    is_output_full,
    print_error,
    print_verbatim,
    protect_output,
)
from ._run_file import run_file

_HELP_SETTINGS = {
    "help_option_names": ["-h", "--help"],
    "max_content_width": 100,
    "show_default": True,
}


@click.group(
    commands=[*decisions.COMMANDS, *items.COMMANDS, demo, emulate, mcp, report, run_file, score],
    epilog=EXIT_HELP,
    context_settings=_HELP_SETTINGS,
)
@click.version_option(__version__)
def app() -> None:
    """Ask Qoder's Decisions API about states and agent Sessions, one at a time or in bulk.

    The token comes from QODER_ACCESS_TOKEN. To try it without one, run the demo.
    """


def run(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit status."""
    protect_output()
    status = _run_command(arguments)
    if is_output_full():
        print_error("Error: the output cannot be written, as the disk is full. Free some space.")
        return Exit.STOPPED
    return status


def _run_command(arguments: Sequence[str]) -> int:
    printer = WarningPrinter(logging.WARNING)
    log.addHandler(printer)
    try:
        _refuse_empty_values(arguments)
        return int(app.main(arguments, "qoder-decisions", standalone_mode=False) or Exit.DONE)
    except click.ClickException as error:
        error.show(message := io.StringIO())
        print_verbatim(message.getvalue().rstrip(), stderr=True)
        return Exit.BAD_INPUT
    except click.Abort:
        print_error("Interrupted.")
        return Exit.STOPPED
    except SystemExit as error:  # A signal has ended an export.
        return Exit.STOPPED if error.code else Exit.DONE
    except DecisionsError as error:
        is_from_a_check = getattr(error, "path", None)  # Its code would only be noise.
        print_error(f"Error: {error.message if is_from_a_check else error}")
        return _exit_status_of(error)
    except (ModuleNotFoundError, OSError) as error:
        print_error(f"Error: {error}")
        return Exit.BAD_INPUT
    except Exception:
        traceback.print_exc()
        return Exit.BUG
    finally:
        log.removeHandler(printer)


def _refuse_empty_values(arguments: Sequence[str]) -> None:
    """An empty value is most often a shell variable that is not set. It never means "all"."""
    for before, word in pairwise(["", *arguments]):
        flag, has_value, value = word.partition("=")
        if flag.startswith("--") and has_value:
            before, word = flag, value
        if not word.strip():
            taker = before if before.startswith("-") else "The command"
            raise click.UsageError(f"{taker} is given an empty value. Is a variable not set?")


def _exit_status_of(error: DecisionsError) -> Exit:
    if error.code == DISK_FULL:
        return Exit.STOPPED
    if isinstance(error, ConfigurationError | InputError | InvalidRequestError | JobError):
        return Exit.BAD_INPUT
    kind = kind_of(error)
    if kind in (Kind.NOT_FOUND, Kind.REJECTED):
        return Exit.BAD_INPUT
    if kind.is_temporary or kind.stops_the_run:
        return Exit.STOPPED
    return Exit.FAILED
