"""The real client and the emulated service on a virtual clock, with no socket between them."""

import asyncio
import json
import selectors
from functools import wraps
from types import SimpleNamespace
from urllib.parse import parse_qsl

from qoder_decisions import AsyncClient, TransportError
from qoder_decisions._wire.replies import Reply
from qoder_decisions.bulk._store import writer
from qoder_decisions.testing import Emulator
from qoder_decisions.testing._messages import Incoming

from .support import NOWHERE

EPOCH = 1_800_000_000.0

# Waiting for the disk takes two fifths of a simulated job's time, and proves nothing here.
writer._WAIT_FOR_THE_DISK = "PRAGMA synchronous = OFF"

_deliveries = set()  # A request may outlive its Wire, and asyncio would let its task be collected.


class _Clockwork(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task is waiting for ever"
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clockwork = _Clockwork()
        super().__init__(self._clockwork)
        self._clock_resolution = 1e-9  # Not the system's, which is coarse on Windows.

    def time(self):
        return self._clockwork.now

    def run_in_executor(self, executor, function, *args):
        """A job's disk takes no time, and no thread."""
        future = self.create_future()
        try:
            self.call_soon(_finish, future, future.set_result, function(*args))
        except Exception as error:
            self.call_soon(_finish, future, future.set_exception, error)
        return future


def _finish(future, how, value):
    if not future.cancelled():
        how(value)


def run(coroutine):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(coroutine)


def virtual(test):
    """Run an async test on the virtual clock."""

    @wraps(test)
    def wrapper(*args, **kwargs):
        run(test(*args, **kwargs))

    return wrapper


def now():
    return asyncio.get_running_loop().time()


def service_of(**settings):
    return Emulator(clock=lambda: EPOCH + now(), **settings)


class Wire:
    """A transport that keeps a `log` of what passed. `delay` draws a lag."""

    base_url, max_connections, closed = NOWHERE, 512, False

    def __init__(self, service, delay=lambda: 0.01):
        self.service, self.delay, self.log = service, delay, []

    def client(self, **options):
        return AsyncClient(**{"token": "token", **options}, base_url=NOWHERE, _transport=self)

    @property
    def story(self):
        return ", ".join(f"{e.method} {e.reply.status if e.reply else 'lost'}" for e in self.log)

    @property
    def keys(self):
        return [entry.key for entry in self.posts]

    @property
    def posts(self):
        return [entry for entry in self.log if entry.method == "POST"]

    async def aclose(self):
        self.closed = True

    async def send(self, request, headers, seconds, deadline):
        key = headers.get("Idempotency-Key")
        entry = SimpleNamespace(
            method=request.method, path=request.path, key=key, sent=now(), reply=None
        )
        self.log.append(entry)
        path, _, query = request.path.partition("?")
        fields = [*headers.items(), ("Content-Type", "application/json")]
        incoming = Incoming(
            request.method, f"/api/v1/forward{path}", parse_qsl(query), fields, request.body or b""
        )
        arrived = asyncio.Event()
        task = asyncio.create_task(self._deliver(incoming, arrived))
        _deliveries.add(task)
        task.add_done_callback(_deliveries.discard)
        try:
            async with asyncio.timeout_at(min(now() + seconds, deadline)):
                outgoing = await asyncio.shield(task)
                await asyncio.sleep(self.delay())
        except TimeoutError:
            return None
        finally:
            if arrived.is_set():  # A request still on its way arrives even if its sender has gone.
                task.cancel()
        if outgoing.delivery == "lost":
            return TransportError("lost")
        body = outgoing.body[: len(outgoing.body) // 2 if outgoing.delivery == "cut" else None]
        entry.reply = Reply(
            outgoing.status, {k.lower(): v for k, v in outgoing.headers.items()}, body
        )
        entry.received, entry.json = now(), json.loads(outgoing.body)
        return entry.reply

    async def _deliver(self, incoming, arrived):
        await asyncio.sleep(self.delay())
        arrived.set()
        return await self.service._gateway.respond(incoming)
