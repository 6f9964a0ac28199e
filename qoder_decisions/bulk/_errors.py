"""What can be wrong with the files of a job."""

from .._errors import DecisionsError


class InputError(DecisionsError, ValueError):
    """The input is broken or ambiguous. Nothing of it was sent or stored."""


class JobError(DecisionsError):
    """The job file, or a file made from it, cannot be used. What it had committed is intact."""


DISK_FULL = "disk_full"
"""The code of a JobError that goes away once there is space."""
