"""Throughput with 1,000 calls in flight, each taking a second."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

import aiohttp

from qoder_decisions import AsyncClient

from .common import DICTS, STATE, TOKEN, TYPED, Figure, ratios
from .servers import serving, stub

CALLS, IN_A_ROW, ROUNDS = 1000, 10, 3


def run() -> list[Figure]:
    with serving(stub, latency=1) as server:
        rounds = [asyncio.run(_round(server.url)) for _ in range(ROUNDS)]
    cold, warm, floor = zip(*rounds, strict=True)
    return [
        Figure("1,000 in flight, of the ideal", cold, "%", 85, at_least=True),
        Figure("The same, connections already open", warm, "%"),
        Figure("1,000 in flight ÷ plain aiohttp", ratios(cold, floor)),
    ]


async def _round(url: str) -> tuple[float, float, float]:
    async with AsyncClient(token=TOKEN, base_url=url, max_connections=CALLS) as client:
        create = partial(client.create, questions=TYPED, state=STATE)
        cold, warm = await _share_of_ideal(create), await _share_of_ideal(create)
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def bare() -> object:
            body = {"state": STATE, "questions": DICTS}
            async with session.post(f"{url}/decisions", json=body) as response:
                return await response.json()

        return cold, warm, await _share_of_ideal(bare)


async def _share_of_ideal(call: Callable[[], Awaitable[object]]) -> float:
    async def caller() -> None:
        for _ in range(IN_A_ROW):
            await call()

    start = time.perf_counter()
    await asyncio.gather(*(caller() for _ in range(CALLS)))
    return 100 * IN_A_ROW / (time.perf_counter() - start)
