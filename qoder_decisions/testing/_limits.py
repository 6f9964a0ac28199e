"""The emulator's rate limits, in the shapes that a real service may have."""

import math

from ._settings import Settings


class Bucket:
    """A token bucket. It counts use, so that its rate may change."""

    def __init__(self) -> None:
        self._used = self._checked_at = 0.0

    def is_empty(self, now: float, rate: float, burst: float | None = None) -> bool:
        """Whether one more request is too many. The default burst is one second's worth."""
        burst = burst or max(rate, 1)
        refilled = (now - self._checked_at) * rate
        self._used = min(max(self._used - refilled, 0), burst)
        self._checked_at = now
        return self._used + 1 > burst + 1e-9

    def take(self) -> None:
        self._used += 1


class Limits:
    """What has been used of each limit. It counts use, so that the settings may change.

    Attributes:
        in_flight: How many evaluations are running.
    """

    def __init__(self, settings: Settings) -> None:
        self.in_flight = 0
        self._settings = settings
        self._creates, self._reads = Bucket(), Bucket()
        self._minute = self._in_this_minute = 0
        self._queue_ends = -math.inf

    def seconds_to_wait(self, now: float) -> float | None:
        """What a limit that is used up asks the caller to wait, or None if none is."""
        settings = self._settings
        if int(now // 60) != self._minute:
            self._minute, self._in_this_minute = int(now // 60), 0
        if settings.per_minute is not None and self._in_this_minute >= settings.per_minute:
            return math.ceil(60 - now % 60)
        if settings.max_in_flight is not None and self.in_flight >= settings.max_in_flight:
            return 1
        rate = settings.rate_limit
        if rate is not None and self._creates.is_empty(now, rate, settings.burst):
            return 1
        return None

    def take(self) -> None:
        """Count a create that was let in."""
        self._creates.take()
        self._in_this_minute += 1

    def join_queue(self, now: float) -> float:
        """Give an evaluation its place in the queue, and return the seconds until its turn."""
        if self._settings.queue_rate is None:
            return 0
        self._queue_ends = max(self._queue_ends, now) + 1 / self._settings.queue_rate
        return self._queue_ends - now

    def admits_read(self, now: float) -> bool:
        """Whether a read is let in. If it is, it is counted."""
        if self._settings.reads_share_limit:
            if self.seconds_to_wait(now) is not None:
                return False
            self.take()
        rate = self._settings.read_limit
        if rate is not None and self._reads.is_empty(now, rate):
            return False
        self._reads.take()
        return True
