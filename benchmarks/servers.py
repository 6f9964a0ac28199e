"""Servers in a process of their own: a stub that costs little, and the emulator."""

import asyncio
import itertools
import json
import math
import multiprocessing
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any

from aiohttp import web

from qoder_decisions.testing import Emulator

from .common import DICTS


class Server:
    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self.url: str = pipe.recv()

    def counts(self, **changes: Any) -> dict[str, int]:
        """Change the emulator's settings, and read its counters."""
        self._pipe.send(changes)
        return self._pipe.recv()


@contextmanager
def serving(target: Callable[..., None], **settings: Any) -> Iterator[Server]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=target, args=(theirs,), kwargs=settings, daemon=True)
    process.start()
    try:
        yield Server(ours)
    finally:
        process.kill()
        process.join()


def emulator(pipe: Connection, *, assumed_latency: bool = False, **settings: Any) -> None:
    if assumed_latency:  # A median of 1 s, and a 95th percentile of 3 s.
        draw = random.Random(settings.get("seed", 0))
        settings["latency"] = lambda: draw.lognormvariate(0, math.log(3) / 1.645)
    with Emulator(**settings) as running:
        pipe.send(running.base_url)
        for turns in itertools.count(1):
            changes = pipe.recv()
            for number in range(changes.pop("sessions", 0)):  # Each is new, or has changed.
                running.add_session(f"sess_{number}", ["Hello."] * turns)
            for name, value in changes.items():
                setattr(running, name, value)
            counts = {n: getattr(running, n) for n in ("creates", "evaluations", "refusals")}
            pipe.send(counts | {"completed": len(running.completed)})


def stub(pipe: Connection, *, latency: float = 0, pages: int = 1) -> None:
    """Answers every create alike, and lists `pages` pages of 100."""
    created, numbers = json.dumps(_record("dec_%d")).encode(), itertools.count()
    listing = [json.dumps(_page(number, pages)).encode() for number in range(pages)]

    async def handle(request: web.BaseRequest) -> web.Response:
        if request.method == "GET":
            body = listing[(int(request.query.get("after_id", "dec_-1")[4:]) + 1) // 100]
        else:
            await request.read()
            await asyncio.sleep(latency)
            body = created % next(numbers)
        return web.Response(body=body, content_type="application/json")

    async def serve() -> None:
        runner = web.ServerRunner(web.Server(handle, access_log=None))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
        pipe.send(f"http://127.0.0.1:{runner.addresses[0][1]}/api/v1/forward")
        await asyncio.Event().wait()

    asyncio.run(serve())


def _page(number: int, pages: int) -> dict[str, Any]:
    data = [_record(f"dec_{number * 100 + index}", index) for index in range(100)]
    ends = {"first_id": data[0]["id"], "last_id": data[-1]["id"]}
    return {"data": data, "has_more": number + 1 < pages, **ends}


def _record(decision_id: str, index: int = 0) -> dict[str, Any]:
    return {
        "id": decision_id,
        "session_id": None,
        "source": "api",
        "status": "completed",
        "questions": DICTS,
        "answers": [
            {"type": "choice", "name": "resolved", "value": index % 2 == 0},
            {"type": "score", "name": "completion", "score": (0, 0.5, 1)[index % 3]},
        ],
        "context": {"mode": "state"},
        "error": None,
        "created_at": f"2026-01-05T10:00:00.{index:06}Z",
        "completed_at": f"2026-01-05T10:00:01.{index:06}Z",
    }
