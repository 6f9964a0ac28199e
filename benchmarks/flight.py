"""Throughput with 1,000 calls in flight, each taking a second."""

import asyncio
import time

from qoder_decisions import AsyncClient

from .common import STATE, TOKEN, TYPED, Figure
from .servers import serving, stub

CALLS, IN_A_ROW, ROUNDS = 1000, 10, 3


def run() -> list[Figure]:
    with serving(stub, latency=1) as server:
        samples = [asyncio.run(_round(server.url)) for _ in range(ROUNDS)]
    return [Figure("1,000 in flight, of the ideal", samples, "%", 85, 95, at_least=True)]


async def _round(url: str) -> float:
    async with AsyncClient(token=TOKEN, base_url=url, max_connections=CALLS) as client:

        async def caller() -> None:
            for _ in range(IN_A_ROW):
                await client.create(questions=TYPED, state=STATE)

        start = time.perf_counter()
        await asyncio.gather(*(caller() for _ in range(CALLS)))
        return 100 * IN_A_ROW / (time.perf_counter() - start)
