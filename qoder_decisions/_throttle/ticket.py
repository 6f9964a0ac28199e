"""What the throttle knows of one POST."""

from enum import Enum, auto

from attrs import define


class Signal(Enum):
    """What a POST showed of the service."""

    WORKING = auto()  # It was answered.
    LIMITED = auto()  # A 429.
    REFUSED = auto()  # A bare 503 or a reset. A gateway throttles with those, but so fails too.
    FAILED = auto()  # It was let in, and then failed or was never answered.
    NOTHING = auto()  # An old failure was replayed, or the request itself was wrong.


@define(eq=False, weakref_slot=False)
class Ticket:
    """The permission to send one POST.

    Attributes:
        number: Its place in the order of sending.
        sent_at: When it was given, in the event loop's seconds.
        in_flight: How many other POSTs were under way at that time.
        rate: The throttle's rate at that time.
        is_bulk: Whether it is for a job or a stream, and not for a plain call.
        signal: What it showed, once that is known.
        is_news: False if it was sent before the throttle last reacted.
    """

    number: int
    sent_at: float
    in_flight: int
    rate: float
    is_bulk: bool
    signal: Signal | None = None
    is_news: bool = True

    @property
    def was_refused(self) -> bool:
        return self.signal in (Signal.LIMITED, Signal.REFUSED)

    @property
    def went_wrong(self) -> bool:
        return self.was_refused or self.signal is Signal.FAILED
