"""Services that are drawn at random, and a throttle that always has work for them.

There is no HTTP here, and no event loop, so 400 services take a minute.
"""

import bisect
import heapq
import itertools
import math
import statistics
from collections import Counter, deque
from random import Random
from typing import NamedTuple

from qoder_decisions import RetryPolicy
from qoder_decisions._throttle import Throttle
from qoder_decisions._throttle.breaker import CircuitBreaker
from qoder_decisions._throttle.permit import Signal

from .scenarios import MEAN_LATENCY, SIGMA

POLICY = RetryPolicy()
ROUND_TRIP, QUEUE_TIMEOUT, CONCURRENCY = 0.05, 30, 400


class Traits(NamedTuple):
    """One service. Its capacity is `rate` evaluations a second."""

    rate: float
    latency: float = 1
    limit: str = "bucket"
    span: float = 1  # The seconds of a fixed or sliding window, or of a bucket's burst.
    change: str = "steady"
    fault: str = "none"
    noise: float = 0.3
    mean_up: float = 20
    mean_down: float = 5
    period: float = 240  # Of a swing. A dip, an outage and a storm last half of it.
    retry_after: str = "1 s"
    refusal_seconds: float = 0
    clients: int = 1
    limit_signal: Signal = Signal.LIMITED
    fault_signal: Signal = Signal.REFUSED


def draw_traits(random):
    def on_a_log_scale(low, high):
        return low * (high / low) ** random.random()

    def one_of(**weights):
        return random.choices(list(weights), list(weights.values()))[0]

    limit = one_of(bucket=3, no_burst=1, window=1, sliding=1, in_flight=1, queue=1)
    latency = random.choice([0.2, 1, 1, 1, 3, 10])
    rate = on_a_log_scale(0.5, 60)
    if limit in ("in_flight", "queue"):  # It works on a few at once, at least.
        rate = max(rate, 3 / latency)
    rate = min(rate, CONCURRENCY / 2 / latency / MEAN_LATENCY)
    span, clients = random.choice([1, 1, 10, 60]), random.choice([1, 1, 1, 1, 4, 16])
    return Traits(
        rate=rate,
        latency=latency,
        limit=limit,
        span=60 if limit in ("window", "sliding") and rate * span < 10 else span,
        change="steady" if limit == "queue" else one_of(steady=3, dip=1, swing=1),
        fault=one_of(none=3, noise=1, flapping=1, outage=1, storm=1),
        noise=random.uniform(0.02, 0.35),
        mean_up=on_a_log_scale(5, 60),
        mean_down=on_a_log_scale(1, 10),
        period=random.uniform(60, 240),
        retry_after=random.choice(["none", "1 s", "exact"]),
        refusal_seconds=random.choice([0, 0, 0, 1.2]),
        clients=clients if rate >= clients / 2 else 1,
        limit_signal=random.choice([Signal.LIMITED] * 3 + [Signal.REFUSED]),
        fault_signal=random.choice([Signal.REFUSED] * 2 + [Signal.LIMITED]),
    )


class Gateway:
    """The faults and the limit of a service, as time goes by."""

    def __init__(self, traits, random):
        self.traits, self._random = traits, random
        means = [traits.mean_up, traits.mean_down] * 1000
        self._spell_ends = list(itertools.accumulate(random.expovariate(1 / m) for m in means))
        self._burst = 1 if traits.limit == "no_burst" else max(traits.rate * traits.span, 2)
        self._used = self._checked_at = 0
        self._admitted_at, self._phase = deque(), random.uniform(0, 60)

    def rate_at(self, now):
        traits = self.traits
        if traits.change == "swing":
            return traits.rate * (0.6 + 0.4 * math.sin(math.tau * now / traits.period))
        is_in_dip = traits.change == "dip" and 0 < now - 60 < traits.period / 2
        return traits.rate / 10 if is_in_dip else traits.rate

    def fault_share_at(self, now):
        match self.traits.fault:
            case "noise":
                return self.traits.noise
            case "flapping":
                return bisect.bisect(self._spell_ends, now) % 2
            case "outage" | "storm" as fault if 0 < now - 40 < self.traits.period / 2:
                return 1 if fault == "outage" else 0.9
        return 0

    def capacity_until(self, end):
        """The evaluations that it could have done. While most requests fail, that is none."""
        moments = [end * (step + 0.5) / 2000 for step in range(2000)]
        rates = [self.rate_at(t) if self.fault_share_at(t) < 0.5 else 0 for t in moments]
        return end * statistics.fmean(rates)

    def has_fault(self, now):
        return self._random.random() < self.fault_share_at(now)

    def retry_after(self, now, running):
        """None if the limit admits a request. Else the header's seconds, or 0 for no header."""
        wait = self._wait(now, running)
        if wait is None:
            return None
        if self.traits.limit_signal is Signal.REFUSED:
            return 0
        return {"none": 0, "1 s": 1, "exact": math.ceil(wait)}[self.traits.retry_after]

    def _wait(self, now, running):
        traits, rate = self.traits, self.rate_at(now)
        if traits.limit == "in_flight":
            return 1 if running >= max(round(rate * traits.latency * MEAN_LATENCY), 1) else None
        if traits.limit in ("bucket", "no_burst"):
            self._used = max(self._used - (now - self._checked_at) * rate, 0)
            self._checked_at = now
            if (lacking := self._used + 1 - self._burst) > 1e-9:
                return lacking / rate
            self._used += 1
        elif traits.limit in ("window", "sliding"):
            age = (now + self._phase) % traits.span if traits.limit == "window" else traits.span
            while self._admitted_at and self._admitted_at[0] < now - age - 1e-9:
                self._admitted_at.popleft()
            most = max(round(rate * traits.span), 1)
            if len(self._admitted_at) >= most:
                oldest = now - age if traits.limit == "window" else self._admitted_at[-most]
                return oldest + traits.span - now
            self._admitted_at.append(now)
        return None


class Figures(NamedTuple):
    """What happened on one service, in percent."""

    used: float
    refused: float
    timed_out: float
    sends_too_much: bool


class _Match:
    """Clients and one service, from event to event."""

    def __init__(self, traits, random):
        self.traits, self.random, self.gateway = traits, random, Gateway(traits, random)
        self.counts, self.running, self.queue_ends = Counter(), 0, 0
        self.events, self.order, self.alarms = [], itertools.count(), {}

    def play(self, end):
        for number in range(self.traits.clients):
            start = number / self.traits.clients / 2
            self._at(start, Throttle(start, "token", CircuitBreaker()))
        while self.events[0][0] < end:
            now, _, throttle, reply = heapq.heappop(self.events)
            if reply:
                permit, signal, retry_after = reply
                self.running -= signal is Signal.WORKING
                self.counts[signal] += 1
                throttle.learn(permit, signal, now, retry_after, POLICY)
            self._send_all(throttle, now)

    def _send_all(self, throttle, now):
        while throttle.in_flight < CONCURRENCY:
            permit = throttle.next_permit_at(POLICY, is_bulk=True)
            if permit > now + 1e-9:
                if permit < math.inf and not now < self.alarms.get(throttle, now) <= permit:
                    self.alarms[throttle] = permit
                    self._at(permit, throttle)
                return
            seconds, signal, retry_after = self._reply(now)
            permit = throttle.send(now, is_bulk=True)
            self._at(now + ROUND_TRIP + seconds, throttle, (permit, signal, retry_after))

    def _reply(self, now):
        traits = self.traits
        self.counts["sent"] += 1
        if self.gateway.has_fault(now):
            return 0, traits.fault_signal, 0
        if (retry_after := self.gateway.retry_after(now, self.running)) is not None:
            self.counts["over the limit"] += 1
            return traits.refusal_seconds, traits.limit_signal, retry_after
        wait = 0
        if traits.limit == "queue":
            self.queue_ends = max(self.queue_ends, now) + 1 / traits.rate
            if (wait := self.queue_ends - now) > QUEUE_TIMEOUT:
                return QUEUE_TIMEOUT + traits.latency, Signal.LATE, 0
        self.running += 1
        return wait + traits.latency * self.random.lognormvariate(0, SIGMA), Signal.WORKING, 0

    def _at(self, when, throttle, reply=None):
        heapq.heappush(self.events, (when, next(self.order), throttle, reply))


def figures_on(traits, random):
    """Play one service for six minutes, or for longer if it is slow."""
    end = max(360, 500 / traits.rate, 40 * traits.latency)
    match = _Match(traits, random)
    match.play(end)
    counts = match.counts
    capacity = match.gateway.capacity_until(end - traits.latency * MEAN_LATENCY)
    refused = counts["over the limit"] / counts["sent"]
    return Figures(
        used=100 * counts[Signal.WORKING] / capacity,
        refused=100 * refused,
        timed_out=100 * counts[Signal.LATE] / counts["sent"],
        sends_too_much=refused > 1 / 4 and counts["over the limit"] / traits.clients > end / 4,
    )


def figures_of_seed(seed):
    random = Random(seed)
    return figures_on(draw_traits(random), random)


BOUNDS = {
    "Capacity used, median": (90, math.inf),
    "The same, 5th percentile": (50, math.inf),
    "The same, least": (10, math.inf),
    "Services on which we send too much": (0, 17),
    "Evaluations that time out in a queue, at most": (0, 20),
}


def distribution(figures):
    """The figures that `BOUNDS` names, over many services."""
    used = sorted(one.used for one in figures)
    too_much = 100 * statistics.fmean(one.sends_too_much for one in figures)
    timed_out = max(one.timed_out for one in figures)
    values = statistics.median(used), used[len(used) // 20], used[0], too_much, timed_out
    return dict(zip(BOUNDS, values, strict=True))


# Each with the least percentage to use, and the most to have refused.
NAMED = {
    "90% refused for two minutes": (Traits(20, fault="storm"), 75, 30),
    "A tenfold dip": (Traits(20, change="dip"), 75, 30),
    "A neighbour whose share swings": (Traits(20, change="swing"), 85, 30),
    "16 clients on one limit": (Traits(40, clients=16), 90, 30),
}
