"""The commands as one group, and the one place where errors become exit statuses."""

import logging
import traceback
from collections.abc import Sequence

import click

from .._calls.hooks import log
from .._errors import ConfigurationError, DecisionsError, InvalidRequestError, Kind, kind_of
from .._version import __version__
from ..bulk import InputError, JobError
from ..bulk._errors import DISK_FULL
from ._commands import COMMANDS
from ._output import EXIT_HELP, Exit, WarningPrinter, print_error, protect_output


@click.group(
    commands=COMMANDS,
    epilog=EXIT_HELP,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
def app() -> None:
    """Ask Qoder's Decisions API about states and agent Sessions, one at a time or in bulk.

    The token comes from QODER_ACCESS_TOKEN. To try it without one, run the demo.
    """


def run(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit status."""
    protect_output()
    printer = WarningPrinter(logging.WARNING)
    log.addHandler(printer)
    try:
        return int(app.main(arguments, "qoder-decisions", standalone_mode=False) or Exit.DONE)
    except click.ClickException as error:
        error.show()
        return Exit.BAD_INPUT
    except click.Abort:
        print_error("Interrupted.")
        return Exit.STOPPED
    except SystemExit as error:  # A signal has ended an export.
        return Exit.STOPPED if error.code else Exit.DONE
    except DecisionsError as error:
        print_error(f"Error: {_words_of(error)}")
        return _exit_status_of(error)
    except (ModuleNotFoundError, OSError) as error:
        print_error(f"Error: {error}")
        return Exit.BAD_INPUT
    except Exception:
        traceback.print_exc()
        return Exit.BUG
    finally:
        log.removeHandler(printer)


def _words_of(error: DecisionsError) -> str:
    if isinstance(error, InputError) and isinstance(error.__context__, InputError):
        return error.__context__.message  # It names flags, and not Python's arguments.
    is_from_a_check = getattr(error, "path", None)  # Its code would only be noise.
    return error.message if is_from_a_check else str(error)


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
