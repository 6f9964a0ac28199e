"""Client CPU for a create and for a listed record, beside plain aiohttp and the vendor's SDK."""

import asyncio
import gc
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import aiohttp
from qca import AsyncForward

from qoder_decisions import AsyncClient, Rubric
from qoder_decisions.integrations import Guard

from .common import DICTS, STATE, TOKEN, TRANSCRIPT, TYPED, Figure, ratios
from .servers import serving, stub

ROUNDS, IN_FLIGHT, PAGES = 31, 16, 50
HEADERS = {"Authorization": f"Bearer {TOKEN}"}

Work = Callable[[], Awaitable[int]]


class _Rubric(Rubric):
    resolved, completion = TYPED


def run() -> list[Figure]:
    with serving(stub, pages=PAGES) as server:
        cost = asyncio.run(_measure(server.url))
    figures = [Figure(f"CPU, {name}", samples, " µs") for name, samples in cost.items()]

    pairs = zip(cost["64 kB check"], cost["64 kB create"], strict=True)
    added = [(check - create) / 1000 for check, create in pairs]

    def against(ours: str, floor: str, bound: float) -> Figure:
        return Figure(f"{ours} ÷ plain aiohttp", ratios(cost[ours], cost[floor]), "×", bound)

    def vendor_against(vendor: str, ours: str, bound: float) -> Figure:
        samples = ratios(cost[vendor], cost[ours])
        return Figure(f"vendor ÷ {ours}", samples, "×", bound, at_least=True)

    return [
        against("create, dicts", "create, plain aiohttp", 1.1),
        against("create, typed", "create, plain aiohttp", 1.1),
        vendor_against("create, vendor", "create, dicts", 12),
        vendor_against("create, vendor", "create, typed", 12),
        against("listed record", "listed record, plain aiohttp", 1),
        vendor_against("listed record, vendor", "listed record", 30),
        against("100 KB create", "100 KB create, plain aiohttp", 2),
        Figure("A guard's check of 64 kB, beyond its create", added, " ms", 2),
        *figures,
    ]


async def _measure(url: str) -> dict[str, list[float]]:
    async with (
        aiohttp.ClientSession() as session,
        AsyncClient(token=TOKEN, base_url=url) as client,
        AsyncForward(pat=TOKEN, base_url=url) as vendor,
    ):

        async def bare_create(state: Any) -> object:
            body = {"state": state, "questions": DICTS}
            async with session.post(f"{url}/decisions", json=body, headers=HEADERS) as response:
                return (await response.json())["answers"][0]["value"]

        async def our_create(state: Any, questions: Any) -> object:
            return (await client.create(questions=questions, state=state)).answers[0].value

        async def vendor_create() -> object:
            return (await vendor.decisions.create(questions=DICTS, state=STATE)).answers[0].value

        async def bare_list() -> int:
            answers, query = [], {"limit": "100"}
            while True:
                async with session.get(f"{url}/decisions", params=query, headers=HEADERS) as reply:
                    page = await reply.json()
                for record in page["data"]:
                    answers.append((record["answers"][0]["value"], record["answers"][1]["score"]))
                if not page["has_more"]:
                    return len(answers)
                query["after_id"] = page["last_id"]

        async def typed_list(listing: Callable[[], Any]) -> int:
            return len([(d.answers[0].value, d.answers[1].score) async for d in listing()])

        guard = Guard(client, _Rubric, block_if=lambda _: False)
        chat = TRANSCRIPT["messages"][:61]
        last_pages = partial(vendor.decisions.list, limit=100, after_id=f"dec_{PAGES * 100 - 501}")
        return await _rounds(
            {
                "create, plain aiohttp": partial(_repeat, partial(bare_create, STATE), 100),
                "create, dicts": partial(_repeat, partial(our_create, STATE, DICTS), 100),
                "create, typed": partial(_repeat, partial(our_create, STATE, TYPED), 100),
                "create, vendor": partial(_repeat, vendor_create, 8),
                "listed record, plain aiohttp": bare_list,
                "listed record": partial(typed_list, client.list),
                "listed record, vendor": partial(typed_list, last_pages),
                "64 kB create": partial(
                    _repeat, partial(our_create, {"messages": chat}, TYPED), 16
                ),
                "64 kB check": partial(_repeat, partial(guard.check, chat, step="step"), 16),
                "100 KB create, plain aiohttp": partial(
                    _repeat, partial(bare_create, TRANSCRIPT), 25
                ),
                "100 KB create": partial(_repeat, partial(our_create, TRANSCRIPT, TYPED), 25),
            }
        )


async def _rounds(contenders: dict[str, Work]) -> dict[str, list[float]]:
    """Microseconds of CPU for each unit of work. The order turns round in every other round."""
    cost: dict[str, list[float]] = {name: [] for name in contenders}
    for work in contenders.values():
        await work()
    gc.freeze()  # Or whoever meets a full collection pays for the vendor's many classes.
    for number in range(ROUNDS):
        for name in list(contenders)[:: -1 if number % 2 else 1]:
            gc.collect()
            start = time.process_time()
            units = await contenders[name]()
            cost[name].append((time.process_time() - start) / units * 1e6)
    return cost


async def _repeat(call: Callable[[], Awaitable[object]], times: int) -> int:
    async def worker() -> None:
        for _ in range(times):
            await call()

    await asyncio.gather(*(worker() for _ in range(IN_FLIGHT)))
    return times * IN_FLIGHT
