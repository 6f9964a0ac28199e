"""A default job against a rate limit that it is not told, and one that changes."""

import asyncio
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from qoder_decisions import AsyncClient, bulk

from .common import TOKEN, TYPED, Figure
from .servers import Server, emulator, serving

ROUNDS, LIMITS = 3, (5, 20, 200)
START, CHANGE_AT, WATCHED, WINDOW = 40, 15, 45, 5

Counts = list[dict[str, int]]


def run() -> list[Figure]:
    steady = [(limit, stored) for limit in LIMITS for stored in (False, True)]
    rounds = [_together([(*case, 1) for case in steady], 30, seed) for seed in range(ROUNDS)]
    figures = []
    for (limit, stored), results in zip(steady, zip(*rounds, strict=True), strict=True):
        name = f"Limit {limit}/s, 429s {'stored' if stored else 'not stored'}"
        ends = [counts[-1] for counts, _ in results]
        done = [100 * end["completed"] / (30 * limit) for end in ends]
        refused = [100 * end["refusals"] / end["creates"] for end in ends]
        figures.append(Figure(f"{name}: completed", done, "%", 90, at_least=True))
        figures.append(Figure(f"{name}: refused", refused, "%", 5))
    cases = [(START, stored, factor) for factor in (0.5, 2) for stored in (False, True)]
    results = _together(cases, CHANGE_AT + WATCHED, seed=0)
    for name, factor, pair in ("halves", 0.5, results[:2]), ("doubles", 2, results[2:]):
        settled = [_settled(counts[CHANGE_AT:], START * factor) for counts, _ in pair]
        figures.append(Figure(f"The limit {name}: settled after", settled, " s", 30))
        figures.append(Figure(f"The limit {name}: items failed", [n for _, n in pair], "", 0))
    return figures


def _together(
    cases: list[tuple[int, bool, float]], seconds: int, seed: int
) -> list[tuple[Counts, int]]:
    """Run each case against an emulator of its own, all at once."""
    with ExitStack() as stack:
        jobs = []
        for limit, stored, factor in cases:
            settings = {"rate_limit": limit, "store_refusals": stored, "seed": seed}
            server = stack.enter_context(serving(emulator, assumed_latency=True, **settings))
            job = Path(stack.enter_context(TemporaryDirectory()), "bench.job")
            jobs.append(_job(server, job, limit, factor, seconds))

        async def gather() -> list[tuple[Counts, int]]:
            return await asyncio.gather(*jobs)

        return asyncio.run(gather())


async def _job(
    server: Server, job: Path, limit: int, factor: float, seconds: int
) -> tuple[Counts, int]:
    """The server's counters at each second from the first send, and the items that failed."""
    items = ({"n": n} for n in range(int(limit * max(factor, 1) * (seconds + 5))))
    began, stop = asyncio.Event(), asyncio.Event()
    async with AsyncClient(token=TOKEN, base_url=server.url) as client:
        options = {"stop": stop, "on_progress": lambda _: began.set()}
        task = asyncio.create_task(bulk.run_job(client, items, questions=TYPED, job=job, **options))
        await began.wait()
        clock, counts = asyncio.get_running_loop().time, []
        start = clock()
        for second in range(seconds + 1):
            await asyncio.sleep(start + second - clock())
            counts.append(server.counts(rate_limit=limit * (factor if second >= CHANGE_AT else 1)))
        stop.set()
        return counts, (await task).failed


def _settled(counts: Counts, limit: float) -> int:
    """The second from which every window admits 90% of the limit and refuses at most 5%."""
    settled = 0
    for second, (a, b) in enumerate(zip(counts, counts[WINDOW:], strict=False)):
        admitted, refused = b["evaluations"] - a["evaluations"], b["refusals"] - a["refusals"]
        if admitted < 0.9 * limit * WINDOW or refused > 0.05 * (admitted + refused):
            settled = second + 1
    return settled
