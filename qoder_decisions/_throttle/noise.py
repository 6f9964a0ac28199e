"""The share of refusals that no lower rate would prevent."""

import math

_GAIN = 0.6  # How far one round of probes moves the share.
_SLACK = 10  # Times the root of the share: so many refusals above it can still be chance.


class Noise:
    """Tells the random refusals of one kind from those of a limit.

    To one client, other clients look like noise. So no more than `most` is ever ignored.

    Attributes:
        share: The share of requests that were refused in recent probes.
        while_probing: The refusals of the probes that are under way.
    """

    def __init__(self, most: float) -> None:
        self.share = 0.0
        self.while_probing = 0
        self._most = most
        self._unexplained = 0.0

    def begwhile_probing(self) -> None:
        self.while_probing, self._unexplained = 0, 0.0

    def end_probing(self, requests: int) -> None:
        self.share += _GAIN * (min(self.while_probing / requests, self._most) - self.share)

    def count_request(self, most: float) -> None:
        """Each request explains a part of a refusal: twice the share, up to `most`."""
        self._unexplained = max(self._unexplained - min(2 * self.share, most), 0)

    def explains_refusal(self) -> bool:
        """Count a refusal, and say whether chance can explain it."""
        self._unexplained += 1
        return self._unexplained <= _SLACK * math.sqrt(self.share)
