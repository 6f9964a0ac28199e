"""What the throttle knows of one request."""

from enum import Enum, auto
from http import HTTPStatus
from typing import NamedTuple

from .._errors import DecisionsError, Kind, kind_of


class Signal(Enum):
    """What a request showed of the service."""

    WORKING = auto()  # It was answered.
    LIMITED = auto()  # A 429.
    REFUSED = auto()  # A bare 503 or a reset. A gateway throttles with those, but so fails too.
    FAILED = auto()  # It was let in, and then failed.
    LATE = auto()  # Its evaluation timed out at the service.
    SILENT = auto()  # We hung up before any reply. Its evaluation may only be slow.
    NOTHING = auto()  # An old failure was replayed, or the fault may be the input's.


class Permit(NamedTuple):
    """The permission to send one request.

    Attributes:
        number: Its place in the order of sending.
        sent_at: When it was given, in the event loop's seconds.
        in_flight: How many others were under way at that time.
        is_bulk: Whether it is for a job or a stream, and not for a plain call.
    """

    number: int
    sent_at: float
    in_flight: int
    is_bulk: bool


def signal_of(error: DecisionsError, *, has_record: bool) -> Signal:
    """Return what an error shows of the service."""
    kind = kind_of(error)
    if error.status_code == HTTPStatus.GATEWAY_TIMEOUT:
        return Signal.LATE
    if kind is Kind.RATE_LIMIT:
        return Signal.LIMITED
    if kind in (Kind.IN_PROGRESS, Kind.QUOTA, Kind.BAD_INPUT):
        return Signal.NOTHING
    if kind is Kind.FAULT or has_record:
        return Signal.FAILED
    return Signal.REFUSED
