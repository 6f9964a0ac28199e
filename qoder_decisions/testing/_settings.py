"""The emulator's settings, counts and clock, which its parts share. `Emulator` documents them."""

import time
from collections.abc import Callable, Mapping
from typing import Any, Literal

from attrs import define, field, validators

from ._messages import Json

Script = Mapping[Any, object] | Callable[[Json, Json], object]


@define(kw_only=True, slots=False, eq=False, repr=False)
class Settings:
    answers: Script = field(factory=dict)
    latency: float | Callable[[], float] = 0
    quota: int | None = None
    context_limit: int = 120_000
    cancel_on_disconnect: bool = False
    strict_sessions: bool = False
    fault_rates: Mapping[str | int, float] = field(factory=dict)
    fault_for: Callable[[Json], str | int | None] | None = None
    seed: int = 0

    agent: Callable[[list[str]], str] = lambda messages: "Done."
    status_events: bool = True
    obeys_event_filter: bool = True

    rate_limit: float | None = None
    burst: int | None = None
    per_minute: int | None = None
    max_in_flight: int | None = None
    refuse_with: Literal[429, 503, "reset"] = field(
        default=429, validator=validators.in_([429, 503, "reset"])
    )
    retry_after: float | Literal["auto"] | None = "auto"
    refusal_latency: float = 0
    store_refusals: bool = False
    read_limit: float | None = None
    reads_share_limit: bool = False
    limit_each_token: bool = False
    queue_rate: float | None = None
    queue_timeout: float = 30
    flapping: tuple[float, float] | None = None

    clock: Callable[[], float] = time.time
    clock_offset: float | Callable[[], float] = 0
    whole_seconds: bool = False
    date_header: bool = True
    key_lifetime: float | None = None
    record_lifetime: float | None = None

    def __attrs_post_init__(self) -> None:
        self.creates = self.refusals = self.evaluations = self.exchanges = 0
        self.completed: list[Json] = []
        self._offset = 0.0

    def _now(self) -> float:
        return self.clock() + self._offset


def drawn(setting: float | Callable[[], float]) -> float:
    """Return a setting that is a number, or a function that draws one."""
    return setting() if callable(setting) else setting
