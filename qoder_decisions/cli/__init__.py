"""The `qoder-decisions` command."""

import sys

from .._errors import needs_extra

__all__ = ["main"]


def main() -> None:
    try:
        with needs_extra("cli"):
            from ._app import run
    except ModuleNotFoundError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    sys.exit(run(sys.argv[1:]))
