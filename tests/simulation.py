"""Several callers on one key, through random faults. Run: python -m tests.simulation 100000"""

import asyncio
import sys
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime
from random import Random
from unittest.mock import patch

from qoder_decisions import DecisionsError, RetryPolicy, _retry

from .support import ASK
from .virtual import EPOCH, Wire, now, run, service_of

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
    callers = [_caller(service, random) for _ in range(random.randint(2, 4))]
    received = {found for ids in await asyncio.gather(*callers) for found in ids}
    service.clear_faults()
    service.latency = 1
    await asyncio.sleep(200)
    last = await _call(service, Wire(service), timeout=120)
    assert len(service.completed) <= 1, "two Decisions completed"
    assert last, "the operation did not complete once the faults ended"
    assert received <= {last, None}, "callers got different Decisions"


def _faulty_service(random):
    service = service_of(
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


async def _caller(service, random):
    """A process that may be cancelled, and starts afresh with nothing but the key."""
    ids = []
    for _ in range(random.randint(1, 3)):
        await asyncio.sleep(random.choice([0, 0.1, 2, 10]) * random.random())
        wire = Wire(service, lambda: random.choice([0.02] * 8 + [2, 15]) * random.random())
        retry = RetryPolicy(
            max_resends=random.choice([1, 5]),
            max_reevaluations=random.choice([0, 1, 2, 2]),
            attempt_timeout=random.choice([2, 60]),
        )
        call = asyncio.create_task(_call(service, wire, random.choice([1, 5, 30, 120]), retry))
        await asyncio.wait([call], timeout=random.choice([None, None, 4 * random.random()]))
        if call.cancel():
            sent = len(wire.log)
            await asyncio.wait([call])
            assert len(wire.log) == sent, "a request followed the cancellation"
        else:
            ids.append(call.result())
    return ids


async def _call(service, wire, timeout, retry=None):
    began = now()
    try:
        return (
            await wire.client(retry=retry).create(**ASK, idempotency_key="k", timeout=timeout)
        ).id
    except DecisionsError:
        return None
    finally:
        assert now() - began <= timeout + 1e-6, "a call outlived its deadline"
        _check_waits(service, wire.log, began)


def _check_waits(service, log, began):
    for index, entry in enumerate(log):
        if not (entry.reply and entry.reply.retry_after):
            continue
        later = [e for e in log[index + 1 :] if e.method == entry.method]
        if later and not _is_old_news(service, entry.json, began):
            waited = later[0].sent - entry.received
            assert waited >= entry.reply.retry_after - 1e-6, "a Retry-After was undercut"


def _is_old_news(service, reply, began):
    """Whether the reply replays a failure from before the call, which is not waited out."""
    record = service._scopes["token"].records.get(reply["error"].get("decision_id"))
    if not record:
        return False
    return (
        datetime.fromisoformat(record["completed_at"]).timestamp() < EPOCH + service._offset + began
    )


if __name__ == "__main__":
    count = int(sys.argv[1])
    with ProcessPoolExecutor() as pool:
        played = sum(1 for _ in pool.map(check, range(count), chunksize=500))
    print(f"{played:,} schedules kept every promise.")
