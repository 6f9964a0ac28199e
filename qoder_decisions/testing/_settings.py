"""The emulator's settings. `Emulator` documents them."""

import time
from collections.abc import Callable, Mapping
from typing import Literal

from attrs import define, field, validators

from ._judge import Script
from ._messages import Json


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
