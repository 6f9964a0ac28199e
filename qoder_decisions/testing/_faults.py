"""What keeps a request from being served: injected faults, and rate limits."""

import math
from collections import deque
from contextlib import suppress
from random import Random
from typing import Literal, get_args

from attrs import define

from .._errors import STATUS_OF_CODE
from ._messages import Incoming, Json, Refusal
from ._rules import read_create
from ._settings import Settings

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
    """Decides which requests meet a fault.

    A stored fault is met as an evaluation starts, and any other as its request arrives.
    """

    def __init__(self, settings: Settings) -> None:
        for kind in settings.fault_rates:
            Fault(kind)  # It refuses an unknown one.
        self._settings = settings
        self._random, self._spells = Random(settings.seed), Random(settings.seed)
        self._is_down, self._spell_ends = True, -math.inf
        self.scripts: dict[Route, deque[Fault]] = {route: deque() for route in get_args(Route)}

    def on_arrival(self, route: Route, request: Incoming) -> Fault | None:
        """Return the fault that a request meets before any evaluation, if it meets one."""
        settings = self._settings
        fault = self.draw(route, stored=False)
        if settings.flapping and self._is_down_at(settings._now(), *settings.flapping):
            return Fault(503)
        if fault is None and route == "create" and settings.fault_for:
            with suppress(Refusal):
                return self.chosen(read_create(request), stored=False)
        return fault

    def _is_down_at(self, now: float, mean_up: float, mean_down: float) -> bool:
        """Whether a gateway that flaps is down just now. It begins by being up."""
        if self._spell_ends < now - 100 * (mean_up + mean_down):
            self._is_down, self._spell_ends = True, now
        while self._spell_ends <= now:
            self._is_down = not self._is_down
            mean = mean_down if self._is_down else mean_up
            self._spell_ends += self._spells.expovariate(1 / mean)
        return self._is_down

    def draw(self, route: Route, *, stored: bool) -> Fault | None:
        """Take the next fault that was injected, or else a random one."""
        script = self.scripts[route]
        if script and (script[0].stored and route == "create") == stored:
            script[0].times -= 1
            return script[0] if script[0].times > 0 else script.popleft()
        for kind, rate in self._settings.fault_rates.items():
            if (kind in _STORABLE) == stored and self._random.random() < rate:
                return Fault(kind)
        return None

    def chosen(self, body: Json, *, stored: bool) -> Fault | None:
        """Return what `fault_for` gives for a create."""
        kind = self._settings.fault_for and self._settings.fault_for(body)
        return Fault(kind) if kind and Fault(kind).stored == stored else None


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
        """Give an evaluation its place in the queue, and return the seconds that it waits."""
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
