"""What can be wrong with the files of a job."""

import re

from .._errors import DecisionsError


class InputError(DecisionsError, ValueError):
    """The input is broken or ambiguous. Nothing of it was sent or stored."""


class JobError(DecisionsError):
    """The job file, or a file made from it, cannot be used. What it had committed is intact."""


DISK_FULL = "disk_full"
"""The code of a JobError that goes away once there is space."""


def option(name: str, value: object = None) -> str:
    """Spell an option for the command line and for Python, as in `--header 0 (header=0)`."""
    flag = f"--{name.replace('_', '-')}"
    if value is None:
        return f"{flag} ({name}=)"
    if value is True:
        return f"{flag} ({name}=True)"
    text = ",".join(value) if isinstance(value, list) else str(value)
    if not re.fullmatch(r"[\w.,-]+", text):
        text = f'"{text}"'
    return f"{flag} {text} ({name}={value!r})"
