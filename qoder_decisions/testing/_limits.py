"""The emulator's rate limits, in the shapes that a real service may have."""

import math

from ._settings import Settings


class Limits:
    """What has been used of each limit. It counts use, so that the settings may change.

    Attributes:
        in_flight: How many evaluations are running.
    """

    def __init__(self, settings: Settings) -> None:
        self.in_flight = 0
        self._settings = settings
        self._from_bucket = self._bucket_checked_at = 0.0
        self._minute = self._in_this_minute = 0

    def seconds_to_wait(self, now: float) -> float | None:
        """What a limit that is used up asks the caller to wait, or None if none is."""
        settings = self._settings
        if int(now // 60) != self._minute:
            self._minute, self._in_this_minute = int(now // 60), 0
        if settings.per_minute is not None and self._in_this_minute >= settings.per_minute:
            return math.ceil(60 - now % 60)
        if settings.max_in_flight is not None and self.in_flight >= settings.max_in_flight:
            return 1
        if settings.rate_limit is not None and self._is_bucket_empty(now, settings.rate_limit):
            return 1
        return None

    def take(self) -> None:
        """Count a request that was let in."""
        self._from_bucket += 1
        self._in_this_minute += 1

    def _is_bucket_empty(self, now: float, rate: float) -> bool:
        burst = self._settings.burst or max(rate, 1)
        refilled = (now - self._bucket_checked_at) * rate
        self._from_bucket = min(max(self._from_bucket - refilled, 0), burst)
        self._bucket_checked_at = now
        return self._from_bucket + 1 > burst + 1e-9
