"""Faults to inject: scripted ones in order, then random ones by rate."""

import math
from collections import deque
from collections.abc import Mapping
from random import Random
from typing import Literal

from attrs import define

from .._errors import STATUS_OF_CODE
from ._messages import Refusal

Route = Literal["create", "read", "exchange"]

ON_THE_WIRE = (
    "lose_request",
    "silence",
    "disconnect",
    "lose_reply",
    "cut_reply",
    "error_after_success",
)
_STORABLE = {code for code, status in STATUS_OF_CODE.items() if status not in (400, 409)}


@define
class Fault:
    kind: str | int
    times: float = 1
    stored: bool = True
    named: bool = True
    retry_after: float | None = None
    message: str | None = None

    def __attrs_post_init__(self) -> None:
        if self.kind not in (*ON_THE_WIRE, *STATUS_OF_CODE, *range(400, 600)):
            known = ", ".join((*ON_THE_WIRE, *STATUS_OF_CODE))
            raise ValueError(f"{self.kind!r} is not a fault. Use an HTTP status or one of: {known}")
        self.stored = self.stored and self.kind in _STORABLE

    def refusal(self, decision_id: str | None = None) -> Refusal:
        code = self.kind if isinstance(self.kind, str) else None
        return Refusal(
            int(self.kind) if code is None else STATUS_OF_CODE[code],
            self.message or f"Emulated failure: {self.kind}.",
            code,
            decision_id=decision_id if self.named else None,
            retry_after=self.retry_after,
        )


class Faults:
    def __init__(self, seed: int) -> None:
        self.random = Random(seed)
        self._spells = Random(seed)
        self._is_down, self._spell_ends = True, -math.inf
        self.scripts: dict[Route, deque[Fault]] = {
            "create": deque(),
            "read": deque(),
            "exchange": deque(),
        }

    def is_down(self, now: float, mean_up: float, mean_down: float) -> bool:
        """Whether a gateway that flaps is down just now. It begins by being up."""
        if self._spell_ends < now - 100 * (mean_up + mean_down):
            self._is_down, self._spell_ends = True, now
        while self._spell_ends <= now:
            self._is_down = not self._is_down
            mean = mean_down if self._is_down else mean_up
            self._spell_ends += self._spells.expovariate(1 / mean)
        return self._is_down

    def draw(self, route: Route, rates: Mapping[str | int, float], *, stored: bool) -> Fault | None:
        """Take the next fault: a stored one as an evaluation starts, any other on arrival."""
        script = self.scripts[route]
        if script and (script[0].stored and route == "create") == stored:
            script[0].times -= 1
            return script[0] if script[0].times > 0 else script.popleft()
        for kind, rate in rates.items():
            if (kind in _STORABLE) == stored and self.random.random() < rate:
                return Fault(kind)
        return None
