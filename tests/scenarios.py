"""Jobs and plain calls against many kinds of service, on a virtual clock.

The tests hold each figure to its bound, and `make bench` prints them.
"""

import asyncio
import json
import math
from collections import deque
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

from attrs import evolve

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
    gateway: object = None  # A function that changes the service before the job begins.


def store_429s_with_no_record(service):
    respond = service._gateway.respond

    async def without_record(request):
        reply = await respond(request)
        if reply.status != 429:
            return reply
        body = json.loads(reply.body)
        del body["error"]["decision_id"]
        return evolve(reply, body=json.dumps(body).encode())

    service._gateway.respond = without_record


def ban_after_ten_refusals(service):
    """Ten refusals within a minute close the service for a minute."""
    counts, banned_until = deque(), 0

    def fault_for(_):
        nonlocal banned_until
        counts.append((now(), service.refusals))
        while counts[0][0] < max(now() - 60, min(banned_until, now())):
            counts.popleft()
        if now() >= banned_until and service.refusals - counts[0][1] >= 10:
            banned_until = now() + 60
        return 429 if now() < banned_until else None

    service.fault_for = fault_for


def limit_bytes(service):
    """Every tenth item is eleven times the size of the others. The mean size is 1."""
    rate, used, checked_at = service.rate_limit, 0, 0

    def admit(size):
        nonlocal used, checked_at
        used, checked_at = max(used - (now() - checked_at) * rate, 0), now()
        if used + size > rate:
            return False
        used += size
        return True

    respond = service._gateway.respond
    service.burst = 10**9

    async def by_size(request):
        if request.body and not admit(5.5 if b"0}" in request.body[:20] else 0.5):
            service.inject(429, retry_after=1)
        return await respond(request)

    service._gateway.respond = by_size


def take_a_minute(service):
    seconds = service.latency
    service.latency = lambda: 60 * seconds() / MEAN_LATENCY


# Under one request a second, one refusal in 8 s is allowed.
LIMITS = {
    "Token bucket, 20 a second": Limit({"rate_limit": 20}, 3000, 95, 3),
    "The same, 429s stored": Limit({"rate_limit": 20, "store_refusals": True}, 3000, 93, 4),
    "20 a minute": Limit({"per_minute": 20}, 300),
    "24 a minute, no Retry-After": Limit({"per_minute": 24, "retry_after": None}, 300, 80, 24),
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

TEN = {"rate_limit": 10}
STORED = TEN | {"store_refusals": True}
TROUBLES = {
    "A gateway is up for 20 s and down for 5": Limit(TEN | {"flapping": (20, 5)}, 1000, 45, 30),
    "30% get a bare 503": Limit(TEN | {"fault_rates": {503: 0.3}}, 1000, 21, 30),
    "30% get a reset": Limit(TEN | {"fault_rates": {"lose_request": 0.3}}, 1000, 21, 30),
    "30% get a 429": Limit(TEN | {"fault_rates": {429: 0.3}}, 1000, 21, 50),
    "30% of evaluations time out at random": Limit(
        TEN | {"fault_rates": {"decision_timeout": 0.3}}, 1000, 50
    ),
    "429s are stored, and name no record": Limit(STORED, 600, gateway=store_429s_with_no_record),
    "Reads share the limit, and 429s are stored": Limit(
        STORED | {"reads_share_limit": True}, 1000, 80, 5
    ),
    "A minute's ban after ten refusals": Limit(TEN, 2000, 45, 30, gateway=ban_after_ten_refusals),
    "A limit on bytes, and items of mixed size": Limit(TEN, 1000, 65, 30, gateway=limit_bytes),
    "A queue that serves 5 a second": Limit({"queue_rate": 5}, 800, 90),
    "Evaluations take a minute": Limit({"rate_limit": 2}, 3000, 60, gateway=take_a_minute),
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
        if limit.gateway:
            limit.gateway(wire.service)
        if limit.streams:
            parts = [rows[first :: limit.streams] for first in range(limit.streams)]
            await asyncio.gather(*(_read_stream(client, part) for part in parts))
        else:
            status = await bulk.run_job(client, rows, questions=[DONE], job=path, patience=600)
            assert status.completed == limit.items
        service = wire.service
        assert list(completions(service).values()) == [1] * limit.items
        used = limit.items / now() / _capacity(service)
        requests = wire.log if service.reads_share_limit else wire.posts
        return 100 * used, 100 * service.refusals / len(requests)

    with seeded(seed) as random, TemporaryDirectory() as folder:
        return run(job(random, Path(folder, "a.job")))


def _capacity(service):
    if service.per_minute:
        return service.per_minute / 60
    return service.rate_limit or service.queue_rate or service.max_in_flight / MEAN_LATENCY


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


async def bare_503s(random):
    calls = Calls(random, fault_rates={503: 0.3})
    await calls.arrive(10, 60)
    return {"answered": calls.answered()}


async def into_a_queue(random, timeout, rate=5):
    calls = Calls(random, queue_rate=rate)
    await calls.arrive(2 * rate, 120, timeout)
    await asyncio.sleep(60)
    answered, paid = sum(ok for _, ok in calls.results), calls.service.evaluations
    return {
        "answered, of the limit": 100 * answered / (120 * rate),
        "paid for and never seen": 100 * (paid - answered) / paid,
    }


async def with_no_queue(random, latency):
    """Many calls come near their deadline, and holding them back would not help."""
    calls = Calls(random)
    calls.service.latency = lambda: latency(random)
    await calls.arrive(20, 90)
    return {"answered": calls.answered()}


def _with_a_long_tail(random):
    return random.lognormvariate(0, SIGMA)  # 5% take longer than the deadline.


def _slower_after_a_while(random):
    return random.uniform(0.7, 1.3) * (1 if now() < 20 else 2)


class Situation(NamedTuple):
    """What plain calls meet, and the lowest and highest value of each figure."""

    play: object
    arguments: tuple
    bounds: dict


_OUTAGE = {"POSTs a call": (0, 0.6), "answered from 5 s after it": (100, 100)}
_QUEUE = {"answered, of the limit": (50, math.inf), "paid for and never seen": (0, 15)}
SITUATIONS = {
    "30% get a bare 503": Situation(bare_503s, (), {"answered": (95, 100)}),
    "Twice a queue's rate arrives": Situation(into_a_queue, (3,), _QUEUE),
    "The same, with a deadline of 10 s": Situation(into_a_queue, (10,), _QUEUE),
    "No queue, but 5% of evaluations outlast the deadline": Situation(
        with_no_queue, (_with_a_long_tail,), {"answered": (92, 100)}
    ),
    "No queue, but evaluations become twice as slow": Situation(
        with_no_queue, (_slower_after_a_while,), {"answered": (85, 100)}
    ),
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
