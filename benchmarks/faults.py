"""1,000 keyed creates, with 10% of replies lost and 5% of evaluations failing."""

import asyncio
from collections.abc import Awaitable, Callable

from qca import AsyncForward

from qoder_decisions import AsyncClient

from .common import DICTS, TOKEN, Figure
from .servers import emulator, serving

CALLS, IN_FLIGHT, ROUNDS = 1000, 100, 3
FAULTS = {"disconnect": 0.10, "decision_upstream_error": 0.05}


def run() -> list[Figure]:
    results: dict[str, list[tuple[int, int, int]]] = {"ours": [], "vendor": []}
    for seed in range(ROUNDS):
        for name, contender in ("ours", _ours), ("vendor", _vendor):
            with serving(emulator, assumed_latency=True, fault_rates=FAULTS, seed=seed) as server:
                answered, counts = asyncio.run(contender(server.url)), server.counts()
            results[name].append((answered, counts["evaluations"], counts["completed"] - answered))
    measures = "answered", "evaluations run", "completed but never received"
    return [
        Figure(f"Under faults, {name}: {measure}", samples, "")
        for name, rounds in results.items()
        for measure, samples in zip(measures, zip(*rounds, strict=True), strict=True)
    ]


async def _ours(url: str) -> int:
    async with AsyncClient(token=TOKEN, base_url=url) as client:
        return await _answered(client.create)


async def _vendor(url: str) -> int:
    async with AsyncForward(pat=TOKEN, base_url=url) as client:
        return await _answered(client.decisions.create)


async def _answered(create: Callable[..., Awaitable[object]]) -> int:
    slots = asyncio.Semaphore(IN_FLIGHT)

    async def call(number: int) -> None:
        async with slots:
            await create(questions=DICTS, state={"n": number}, idempotency_key=f"key-{number}")

    return (await asyncio.gather(*map(call, range(CALLS)), return_exceptions=True)).count(None)
