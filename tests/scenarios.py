"""Jobs and plain calls against many kinds of service, on a virtual clock.

The tests hold each figure to its bound, and `make bench` prints them.
"""

import asyncio
import math
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

from qoder_decisions import DecisionsError, _retry, bulk

from .support import DONE, completions, items
from .virtual import Wire, now, run, service_of

SIGMA = math.log(3) / 1.645  # With a median of 1 s, this puts the 95th percentile at 3 s.
MEAN_LATENCY = math.exp(SIGMA**2 / 2)


class Limit(NamedTuple):
    """A service's limit, a job's size, and the percentages that the job must reach on it."""

    settings: dict
    items: int = 3000
    least_used: float = 80
    most_refused: float = 15
    streams: int = 0


LIMITS = {
    "Token bucket, 20 a second": Limit({"rate_limit": 20}, 3000, 95, 3),
    "The same, 429s stored": Limit({"rate_limit": 20, "store_refusals": True}, 3000, 93, 4),
    "20 a minute": Limit({"per_minute": 20}, 300),
    "24 a minute, no Retry-After": Limit({"per_minute": 24, "retry_after": None}, 300),
    "150 a minute, no Retry-After": Limit({"per_minute": 150, "retry_after": None}, 1500),
    "600 a minute": Limit({"per_minute": 600}),
    "5 in flight": Limit({"max_in_flight": 5}, 1500),
    "40 in flight": Limit({"max_in_flight": 40}),
    "10 a second, no burst": Limit({"rate_limit": 10, "burst": 1}),
    "One request in 4 s": Limit({"rate_limit": 0.25}, 300, 80, 33),
    "20 a second, Retry-After: 45": Limit({"rate_limit": 20, "retry_after": 45}),
    "20 a second, bare 503s": Limit({"rate_limit": 20, "refuse_with": 503}),
    "20 a second, resets": Limit({"rate_limit": 20, "refuse_with": "reset"}),
    "20 a second, 429s take 1.2 s": Limit({"rate_limit": 20, "refusal_latency": 1.2}, 3000, 80, 25),
    "20 a second, 4% refused at random": Limit(
        {"rate_limit": 20, "fault_rates": {429: 0.04}}, 3000, 70
    ),
    "20 a second, 50 streams": Limit({"rate_limit": 20}, 3000, 85, 5, streams=50),
}


@contextmanager
def seeded(seed):
    """Give one source of chance, which the client's jitter follows too."""
    random = Random(seed)
    with patch.object(_retry, "_random", random):
        yield random


def wire_to(random, **settings):
    settings.setdefault("latency", lambda: random.lognormvariate(0, SIGMA))
    service = service_of(seed=random.getrandbits(32), **settings)
    service.advance(random.uniform(0, 60))  # A minute begins at any moment.
    return Wire(service, lambda: random.uniform(0.01, 0.012))


def run_job_on(limit, seed=0):
    """The percentages of the capacity that a job used, and of its requests that were refused."""

    async def job(random, path):
        wire = wire_to(random, **limit.settings)
        client, rows = wire.client(), items(limit.items)
        if limit.streams:
            parts = [rows[first :: limit.streams] for first in range(limit.streams)]
            await asyncio.gather(*(_read_stream(client, part) for part in parts))
        else:
            status = await bulk.run_job(client, rows, questions=[DONE], job=path)
            assert status.completed == limit.items
        service = wire.service
        assert list(completions(service).values()) == [1] * limit.items
        used = limit.items / now() / _capacity(service)
        return 100 * used, 100 * service.refusals / service.creates

    with seeded(seed) as random, TemporaryDirectory() as folder:
        return run(job(random, Path(folder, "a.job")))


def _capacity(service):
    if service.per_minute:
        return service.per_minute / 60
    return service.rate_limit or service.max_in_flight / MEAN_LATENCY


async def _read_stream(client, rows):
    async with bulk.stream(client, rows, questions=[DONE]) as outcomes:
        async for outcome in outcomes:
            assert outcome.status == "completed"


class Calls:
    """Plain calls that arrive at random, on a service that takes 0.7 to 1.3 s."""

    def __init__(self, random, **settings):
        self.wire = wire_to(random, latency=lambda: random.uniform(0.7, 1.3), **settings)
        self.service, self.client = self.wire.service, self.wire.client()
        self.results = []  # When each call began, and whether it was answered.
        self._random, self._numbers = random, count()

    async def call(self, timeout):
        began, decision = now(), None
        with suppress(DecisionsError):
            state = {"call": next(self._numbers)}
            decision = await self.client.create(questions=[DONE], state=state, timeout=timeout)
        self.results.append((began, decision is not None))

    async def arrive(self, rate, seconds, timeout=3):
        async with asyncio.TaskGroup() as group:
            while now() < seconds:
                group.create_task(self.call(timeout))
                await asyncio.sleep(self._random.expovariate(rate))

    def answered(self, since=0):
        """The percentage of the calls since a moment that were answered."""
        recent = [is_answered for began, is_answered in self.results if began >= since]
        return 100 * sum(recent) / len(recent)

    async def outage(self, fault, start, end):
        await asyncio.sleep(start)
        self.service.inject(fault, times=math.inf)
        await asyncio.sleep(end - start)
        self.service.clear_faults()


async def overload(random, limit=20):
    calls = Calls(random, rate_limit=limit)
    await calls.arrive(2 * limit, 60)
    await asyncio.sleep(10)
    answered, paid = sum(ok for _, ok in calls.results), len(calls.service.completed)
    return {
        "answered, of the limit": 100 * answered / (60 * limit),
        "paid for and never seen": 100 * (paid - answered) / paid,
        "POSTs a call": calls.service.creates / len(calls.results),
    }


async def long_outage(random, fault, rate=10):
    calls = Calls(random)
    await asyncio.gather(calls.arrive(rate, 90), calls.outage(fault, 10, 70))
    posts = sum(10 <= post.sent < 70 for post in calls.wire.posts)
    return {
        "POSTs a call": posts / sum(10 <= began < 70 for began, _ in calls.results),
        "answered from 5 s after it": calls.answered(since=75),
    }


async def brief_outage(random, fault, rate=10):
    calls = Calls(random)
    await asyncio.gather(calls.arrive(rate, 20, timeout=None), calls.outage(fault, 10, 12))
    return {"answered": calls.answered()}


async def all_at_once(random, limit=25, size=1500):
    calls = Calls(random, rate_limit=limit)
    await asyncio.gather(*(calls.call(None) for _ in range(size)))
    posts = calls.service.creates / size
    return {"answered": calls.answered(), "POSTs a call": posts, "seconds": now()}


async def beside_a_job(random, limit=21):
    calls = Calls(random, rate_limit=limit)
    endless = ({"item": number} for number in count())

    async def read():
        async with bulk.stream(calls.client, endless, questions=[DONE]) as outcomes:
            async for _ in outcomes:
                pass

    job = asyncio.create_task(read())
    await calls.arrive(limit * 2 / 3, 90)
    job.cancel()
    by_job = sum("item" in body["state"] for body in calls.service.completed)
    rest = limit * now() - len(calls.results)
    return {"answered": calls.answered(), "the job's share of the rest": 100 * by_job / rest}


class Situation(NamedTuple):
    """What plain calls meet, and the lowest and highest value of each figure."""

    play: object
    arguments: tuple
    bounds: dict


_OUTAGE = {"POSTs a call": (0, 0.6), "answered from 5 s after it": (100, 100)}
SITUATIONS = {
    "Twice the limit arrives": Situation(
        overload,
        (),
        {
            "answered, of the limit": (90, math.inf),
            "paid for and never seen": (0, 3),
            "POSTs a call": (0, 0.75),
        },
    ),
    "A minute of 503s": Situation(long_outage, (503,), _OUTAGE),
    "A minute of stored failures": Situation(long_outage, ("decision_upstream_error",), _OUTAGE),
    "A minute of silence": Situation(long_outage, ("silence",), _OUTAGE),
    "2 s of 503s": Situation(brief_outage, (503,), {"answered": (100, 100)}),
    "2 s of stored failures": Situation(
        brief_outage, ("decision_upstream_error",), {"answered": (100, 100)}
    ),
    "1,500 at once, at 25 a second": Situation(
        all_at_once, (), {"answered": (100, 100), "POSTs a call": (0, 2.2), "seconds": (0, 85)}
    ),
    "Two thirds of the limit, beside a job": Situation(
        beside_a_job, (), {"answered": (98, 100), "the job's share of the rest": (50, math.inf)}
    ),
}


def run_calls_in(situation, seed=0, **options):
    with seeded(seed) as random:
        return run(situation.play(random, *situation.arguments, **options))
