"""Several callers on one key, through random faults. Run: python -m tests.simulation 100000"""

import asyncio
import sys
from concurrent.futures import ProcessPoolExecutor
from contextvars import ContextVar
from random import Random
from unittest.mock import patch

from qoder_decisions import DecisionsError, RetryPolicy, _retry
from qoder_decisions.testing import Emulator

from .support import ASK
from .virtual import EPOCH, Wire, now, run

ON_THE_WIRE = ["lose_request", "disconnect", "lose_reply", "cut_reply", "error_after_success"]
STATUSES = [408, 429, 500, 502, 503]
CODES = [
    "decision_cancelled",
    "decision_quota_exhausted",
    "decision_rate_limited",
    "decision_timeout",
    "decision_upstream_error",
    "decision_upstream_unavailable",
]


_runs_of_this_call = ContextVar("runs")


def check(seed):
    """Play one schedule. An AssertionError names the promise that it broke."""
    random = Random(seed)
    with patch.object(_retry, "_random", random):
        try:
            run(_schedule(random))
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise


async def _schedule(random):
    service = _faulty_service(random)
    shared = _SharedClient(service, random)
    callers = [_caller(service, random, shared) for _ in range(random.randint(2, 4))]
    received = {found for ids in await asyncio.gather(*callers) for found in ids}
    await shared.other_calls
    service.clear_faults()
    service.latency, service.rate_limit = 1, None
    await asyncio.sleep(200)
    last = await _call(service, Wire(service), timeout=120)
    assert [body["state"] for body in service.completed].count(ASK["state"]) <= 1, (
        "two Decisions completed"
    )
    assert last, "the operation did not complete once the faults ended"
    assert received <= {last, None}, "callers got different Decisions"


class _SharedClient:
    """A client whose throttle is kept busy by other calls, on a limited service."""

    def __init__(self, service, random):
        self.wire = Wire(service)
        self.client = self.wire.client()
        others = random.choice([0] * 9 + [12])
        if others:
            service.rate_limit = random.choice([None, 0.5, 3])
        calls = [self.client.create(**ASK | {"state": {"n": n}}) for n in range(others)]
        self.other_calls = asyncio.gather(*calls, return_exceptions=True)


class _CountingService(Emulator):
    def __attrs_post_init__(self):
        super().__attrs_post_init__()
        self._real_evaluate, self._decisions._evaluate = self._decisions._evaluate, self._evaluate

    async def _evaluate(self, run, *arguments):
        _runs_of_this_call.get([]).append(run)
        await self._real_evaluate(run, *arguments)


def draw_clock(random):
    """How far records' times are off: by a fixed time, stepping back, or by each server's own."""
    step, gap = random.choice([0.5, 60]), random.choice([0.3, 3, 30])

    def stepping_back():
        return -step * (now() // gap)

    def of_any_server():
        return random.choice([0, step, -step])

    return random.choice([0, 0, -7, -8 * 3600, 8 * 3600, stepping_back, of_any_server])


def _faulty_service(random):
    service = _CountingService(
        clock=lambda: EPOCH + now(),
        clock_offset=draw_clock(random),
        whole_seconds=random.random() < 0.3,
        date_header=random.random() < 0.8,
        store_refusals=random.random() < 0.5,
        latency=lambda: random.choice([0.05, 1, 1, 3, 20, 70]) * random.random(),
        cancel_on_disconnect=random.random() < 0.5,
        fault_rates=dict.fromkeys(ON_THE_WIRE, random.choice([0, 0.05, 0.15])),
        seed=random.getrandbits(32),
    )
    service.advance(random.uniform(-500, 500))  # The service's clock is not ours.
    for route, faults in (
        ("create", ON_THE_WIRE + STATUSES + CODES * 2),
        ("read", [403, 404, 429, 503]),
    ):
        for _ in range(random.randint(0, 8)):
            service.inject(
                random.choice(faults),
                on=route,
                stored=random.random() < 0.7,
                retry_after=random.choice([None, None, 0.5, 2, 15]),
            )
    return service


async def _caller(service, random, shared):
    """A caller that may be cancelled. It starts afresh, or uses the shared client."""
    ids = []
    for _ in range(random.randint(1, 3)):
        await asyncio.sleep(random.choice([0, 0.1, 2, 10]) * random.random())
        wire = Wire(service, lambda: random.choice([0.02] * 8 + [2, 15]) * random.random())
        retry = RetryPolicy(
            max_resends=random.choice([1, 5]),
            max_reevaluations=random.choice([0, 1, 2, 2]),
            attempt_timeout=random.choice([2, 60]),
        )
        client = shared.client.with_options(retry=retry) if random.random() < 0.3 else None
        timeout = random.choice([1, 5, 30, 120])
        call = asyncio.create_task(_call(service, wire, timeout, retry, client))
        await asyncio.wait([call], timeout=random.choice([None, None, 4 * random.random()]))
        if call.cancel():
            sent = len(wire.log)
            await asyncio.wait([call])
            assert len(wire.log) == sent, "a request followed the cancellation"
        else:
            ids.append(call.result())
    return ids


async def _call(service, wire, timeout, retry=None, client=None):
    began, retry = now(), retry or RetryPolicy()
    client = client or wire.client(retry=retry)
    _runs_of_this_call.set(runs := [])
    try:
        return (await client.create(**ASK, idempotency_key="k", timeout=timeout)).id
    except DecisionsError:
        return None
    finally:
        assert now() - began <= timeout + 1e-6, "a call outlived its deadline"
        codes = [run.failure.kind for run in runs if run.failure]
        paid = len(runs) - codes.count("decision_rate_limited")
        assert paid <= 1 + retry.max_reevaluations, "a call made too many evaluations"
        _check_waits(service, wire.log)


def _check_waits(service, log):
    for index, entry in enumerate(log):
        if not (entry.reply and entry.reply.retry_after) or "?" in entry.path:
            continue
        later = [e for e in log[index + 1 :] if e.method == entry.method and "?" not in e.path]
        if later and not _may_skip_wait(service, entry, log[:index]):
            waited = later[0].sent - entry.received
            assert waited >= entry.reply.retry_after - 1e-6, "a Retry-After was undercut"


def _may_skip_wait(service, entry, earlier):
    """Whether the reply is a stored failure that is old, or that a wrong clock shows as old."""
    run = service._gateway._scopes["token"].runs.get(entry.json["error"].get("decision_id"))
    if not run:
        return False
    was_waited_out = any(e.reply and e.json.get("error") == entry.json["error"] for e in earlier)
    is_replay = run not in _runs_of_this_call.get() or was_waited_out
    may_look_old = callable(service.clock_offset) or service.clock_offset < 0
    return is_replay or may_look_old or entry.reply.status == 402


def play(check, count):
    with ProcessPoolExecutor() as pool:
        played = sum(1 for _ in pool.map(check, range(count), chunksize=100))
    print(f"{played:,} schedules kept every promise.")


if __name__ == "__main__":
    play(check, int(sys.argv[1]))
