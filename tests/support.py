"""Questions, records and a scripted server that the tests share."""

import asyncio
import json
import time
from collections import Counter
from enum import Enum
from pathlib import Path
from types import SimpleNamespace

from aiohttp import web

from qoder_decisions import AsyncClient, RetryPolicy, Rubric, choice, score, yes_no
from qoder_decisions.bulk import Item

ROOT = Path(__file__).parent.parent
NOWHERE = "http://127.0.0.1:1/api/v1/forward"
TOKEN = "secret-token-0123456789"
QUICK = RetryPolicy(initial_wait=0.001, max_wait=0.01)


class Team(Enum):
    BILLING = "billing"
    TECHNICAL = "technical"


DONE = yes_no("Is it resolved?", name="resolved")
TEAM = choice("Which team?", Team, name="team")
QUALITY = score("How complete?", {"Missing": 0, "Partial": 0.5, "Complete": 1}, name="completion")
STATE = {"message": "The refund arrived."}
ASK = {"questions": [DONE], "state": STATE}


class Review(Rubric):
    resolved = DONE
    completion = QUALITY


def record(**changes):
    """A completed record that answers `ASK`."""
    return {
        "id": "dec_1",
        "session_id": None,
        "source": "api",
        "status": "completed",
        "questions": [DONE.to_dict()],
        "answers": [{"type": "choice", "name": "resolved", "value": True}],
        "context": {"mode": "state"},
        "error": None,
        "created_at": "2026-03-01T08:00:00Z",
        "completed_at": "2026-03-01T08:00:01Z",
    } | changes


def page(records, has_more=False, **changes):
    ends = [records[0]["id"], records[-1]["id"]] if records else [None, None]
    return {
        "data": records,
        "has_more": has_more,
        "first_id": ends[0],
        "last_id": ends[1],
    } | changes


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110 - there is no event to wait for
            await asyncio.sleep(0.002)


def block_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


class ScriptedServer:
    """Gives `replies` in order: JSON, or a handler. The last one repeats."""

    def __init__(self):
        self.replies, self.requests = [record()], []

    def client(self, **options):
        return AsyncClient(**{"token": TOKEN, "retry": QUICK, "base_url": self.url, **options})

    async def __aenter__(self):
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _handle(self, request):
        seen = {name: getattr(request, name) for name in ("method", "path", "query", "headers")}
        self.requests.append(SimpleNamespace(body=await request.read(), **seen))
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        if callable(reply):
            return await reply(request)
        return web.json_response(reply)


def replying(status=200, body=b"", **headers):
    async def handler(_):
        spelt = {name.replace("_", "-"): value for name, value in headers.items()}
        if isinstance(body, bytes):
            return web.Response(status=status, body=body, headers=spelt)
        return web.json_response(body, status=status, headers=spelt)

    return handler


async def hanging(_):
    await asyncio.Event().wait()


def items(count, **fields):
    return [Item(f"i{n}", state={"n": n}, **fields) for n in range(count)]


def completions(emulator):
    """How often each state or Session was judged to the end."""
    return Counter(
        json.dumps(body.get("state") or body["session_id"]) for body in emulator.completed
    )
