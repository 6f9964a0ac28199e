"""The commands as one group, and the one place where errors become exit statuses."""

import io
import sys
import traceback
from collections.abc import Sequence

import click

from .._errors import (
    STOPS_THE_RUN,
    ConfigurationError,
    DecisionsError,
    InvalidRequestError,
    NotFoundError,
    TemporaryError,
)
from .._version import __version__
from ..bulk import InputError, JobError
from ..bulk._errors import DISK_FULL
from ._commands import COMMANDS
from ._output import Exit, print_error

_BAD_INPUT = ConfigurationError | InputError | InvalidRequestError | JobError | NotFoundError


@click.group(
    commands=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
def app() -> None:
    """Ask Qoder's Decisions API about states and agent Sessions, one at a time or in bulk.

    The token comes from QODER_ACCESS_TOKEN. To try it without one, run the demo.

    \b
    Exit status: 0 done; 1 a --require rule is broken; 2 bad usage or input;
    3 finished, with failures; 4 stopped early, so run it again.
    """


def run(arguments: Sequence[str]) -> int:
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        return int(app.main(arguments, "qoder-decisions", standalone_mode=False) or Exit.DONE)
    except click.ClickException as error:
        error.show()
        return Exit.BAD_INPUT
    except click.Abort:
        print_error("Interrupted.")
        return Exit.STOPPED
    except SystemExit as error:  # click and rich answer a closed pipe with the gate's status.
        return Exit.STOPPED if error.code else Exit.DONE
    except DecisionsError as error:
        print_error(f"Error: {error.message if getattr(error, 'path', None) else error}")
        if isinstance(error, _BAD_INPUT) and error.code != DISK_FULL:
            return Exit.BAD_INPUT
        return (
            Exit.STOPPED
            if isinstance(error, TemporaryError | STOPS_THE_RUN | JobError)
            else Exit.FAILED
        )
    except (ModuleNotFoundError, OSError) as error:
        print_error(f"Error: {error}")
        return Exit.BAD_INPUT
    except Exception:
        traceback.print_exc()
        return Exit.BUG
