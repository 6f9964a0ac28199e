"""The emulator's rate limits, in the shapes that a real service may have."""

import math

from attrs import define


@define
class Bucket:
    """A token bucket. It counts what was taken, so that its settings may change."""

    _taken: float = 0.0
    _taken_at: float = 0.0

    def is_empty(self, now: float, rate: float, burst: float) -> bool:
        refilled = (now - self._taken_at) * rate
        self._taken, self._taken_at = min(max(self._taken - refilled, 0), burst), now
        return self._taken + 1 > burst + 1e-9

    def take(self) -> None:
        self._taken += 1


@define
class Minute:
    """A count that starts again with every minute of the clock."""

    _minute: int = 0
    _taken: int = 0

    def is_used_up(self, now: float, limit: int) -> bool:
        minute = int(now // 60)
        if minute != self._minute:
            self._minute, self._taken = minute, 0
        return self._taken >= limit

    def take(self) -> None:
        self._taken += 1

    @staticmethod
    def seconds_left(now: float) -> int:
        return math.ceil(60 - now % 60)
