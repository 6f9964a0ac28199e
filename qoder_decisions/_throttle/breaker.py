"""An outage, in which only a few probes go out."""

import math
from collections.abc import Hashable

from .._retry import RetryPolicy, longest_wait

_FAILURES = 5  # With no answer between them.


class CircuitBreaker:
    """Counts failures since the last answer. One token has one, and all tokens share another.

    Attributes:
        has_failures: Whether there is any. Until then, it need not hear of sends and answers.
        is_open: Whether there are enough for an outage.
    """

    def __init__(self) -> None:
        self.has_failures = self.is_open = False
        self._failed: set[Hashable] = set()
        self._probes = 0
        self._last_probe = -math.inf

    def next_permit_at(self, policy: RetryPolicy, longest_gap: float, token: Hashable) -> float:
        """When the next probe may go. A token that has not failed yet goes first."""
        if not self.is_open:
            return -math.inf
        gap = min(longest_wait(policy, self._probes), longest_gap)
        return self._last_probe + (2 * gap if token in self._failed else gap)

    def sent(self, now: float) -> None:
        self._last_probe = now
        self._probes += self.is_open

    def failed(self, who: Hashable) -> None:
        """Count a failure. Those of the same request or token count once."""
        self._failed.add(who)
        self.has_failures, self.is_open = True, len(self._failed) >= _FAILURES

    def end(self) -> None:
        self._failed.clear()
        self.has_failures = self.is_open = False
        self._probes = 0
