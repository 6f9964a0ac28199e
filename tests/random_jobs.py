"""Whole jobs on services that are drawn at random, through the client and the emulator."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

from qoder_decisions import bulk

from .scenarios import MEAN_LATENCY, SIGMA, seeded, wire_to
from .support import DONE, completions, items
from .virtual import now, run


def draw_settings(random):
    """The emulator's settings, with two limits at once, and the capacity of the lower one."""
    rate, latency = 40 ** random.random(), random.choice([0.2, 1, 1, 3])
    kinds = random.sample(["rate_limit", "per_minute", "max_in_flight", "queue_rate"], 2)
    settings, capacities = {}, []
    for kind, limit in zip(kinds, [rate, rate * random.uniform(1, 3)], strict=True):
        unit = {"per_minute": 60, "max_in_flight": latency * MEAN_LATENCY}.get(kind, 1)
        settings[kind] = max(round(limit * unit), 2)
        capacities.append(settings[kind] / unit)
    faults = [429, 503, "lose_request", "decision_upstream_error"]
    return min(capacities), settings | {
        "latency": lambda: latency * random.lognormvariate(0, SIGMA),
        "refuse_with": random.choice([429, 429, 503, "reset"]),
        "retry_after": random.choice(["auto", None]),
        "store_refusals": random.random() < 0.5,
        "flapping": random.choice([None, None, (random.uniform(10, 60), random.uniform(1, 5))]),
        "fault_rates": {random.choice(faults): random.choice([0, 0.3]) * random.random()},
    }


def share_used_by_job(seed):
    """The percentage of the capacity that a job used. It must finish, and fail no item."""

    async def job(random, path):
        capacity, settings = draw_settings(random)
        wire, size = wire_to(random, **settings), min(round(200 * capacity), 1500)
        options = {"questions": [DONE], "job": path, "patience": 600}
        status = await bulk.run_job(wire.client(), items(size), **options)
        used = 100 * size / now() / capacity
        await asyncio.sleep(60)
        assert status.completed == size, f"seed {seed}: {status}"
        assert list(completions(wire.service).values()) == [1] * size
        return used

    with seeded(seed) as random, TemporaryDirectory() as folder:
        return run(job(random, Path(folder, "a.job")))
