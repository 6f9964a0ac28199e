"""The share of refusals that no lower rate would prevent."""

import math

_GAIN = 0.6  # How far one trial moves the share.
_SLACK = 10  # Times the root of the share: so many refusals above it can still be chance.


class Noise:
    """Tells the random refusals of one kind from those of a limit.

    To one client, other clients look like noise. So no more than `most` is ever ignored.

    Attributes:
        share: The share of requests that were refused in recent trials.
        in_trial: The refusals of the trial that is under way.
    """

    def __init__(self, most: float) -> None:
        self.share = 0.0
        self.in_trial = 0
        self._most = most
        self._unexplained = 0.0

    def begin_trial(self) -> None:
        self.in_trial, self._unexplained = 0, 0.0

    def end_trial(self, requests: int) -> None:
        self.share += _GAIN * (min(self.in_trial / requests, self._most) - self.share)

    def count_request(self, most: float) -> None:
        """Each request explains a part of a refusal: twice the share, up to `most`."""
        self._unexplained = max(self._unexplained - min(2 * self.share, most), 0)

    def explains_refusal(self) -> bool:
        """Count a refusal, and say whether chance can explain it."""
        self._unexplained += 1
        return self._unexplained <= _SLACK * math.sqrt(self.share)
