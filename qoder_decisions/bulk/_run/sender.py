"""The creates of one job or stream: their permits, their waits, and what ends those."""

import asyncio
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import anyio

from ..._calls.api import Api
from ..._calls.cost import EvaluationBudget
from ..._calls.create_types import CreateRequest, CreateResult, PriorState
from ..._calls.limiter import Limiter, StoppedError
from ..._calls.turns import read_turn
from ..._errors import (
    DecisionsError,
    MissingSessionError,
    NotFoundError,
    TemporaryError,
    kind_of,
    misconfigured,
)
from ..._records import Session, Turn
from ..._retry import is_too_long
from ..._throttle.permit import Permit
from ..._throttle.send_queue import SendQueue

_PROOF_GAP_SECONDS = 1.0  # One proof of the URL serves all the 404s of this time.
_DISTRUST_SECONDS = 60.0  # A gateway's 404s come and go. After one, none is believed for so long.

_MISSING = (
    "The Session does not exist or is archived, its Identity is disabled or deleted, "
    "or this token cannot see it."
)

BUSY = "session_busy"

_TIMER_TOLERANCE = 0.02  # How far sends may catch up with `max_rate` after a late timer.


class MissingSessions:
    """Checks 404s, one at a time.

    A Session is missing if Decisions can be listed after its 404, but not its own.
    """

    def __init__(self, api: Api) -> None:
        self._api = api
        self._clock = asyncio.get_running_loop().time
        self._lock = asyncio.Lock()
        self._proven_at = self._distrust_until = -math.inf

    async def check(self, error: NotFoundError, session_id: str) -> DecisionsError:
        """Return a `MissingSessionError`, the same error, or the fault that stopped the check."""
        met_at = self._clock()
        async with self._lock:
            if self._clock() < self._distrust_until:
                return error
            problem = await self._prove_url(after=met_at)
            if problem is None:
                problem = await self._api.try_listing(retry=True, session_id=session_id)
                if isinstance(problem, NotFoundError):
                    missing = MissingSessionError(_MISSING)
                    vars(missing).update(vars(error), message=_MISSING)
                    return missing
            if problem and kind_of(problem).is_temporary:
                return problem
            self._distrust_until = self._clock() + _DISTRUST_SECONDS
            return error

    async def _prove_url(self, after: float) -> DecisionsError | None:
        if self._proven_at >= after:
            return None
        await asyncio.sleep(max(self._proven_at + _PROOF_GAP_SECONDS - self._clock(), 0))
        began = self._clock()
        problem = await self._api.try_listing(retry=True)
        if problem is None:
            self._proven_at = began
        return problem


class StopSwitch:
    """After `stop`, requests in flight finish, and no others go."""

    def __init__(self) -> None:
        self.is_stopped = False
        self._waits: set[anyio.CancelScope] = set()

    def stop(self) -> None:
        self.is_stopped = True
        for wait in self._waits:
            wait.cancel()

    @contextmanager
    def until_stopped(self) -> Iterator[None]:
        """A block that a stop ends early."""
        with anyio.CancelScope() as wait:
            if self.is_stopped:
                wait.cancel()
            self._waits.add(wait)
            try:
                yield
            finally:
                self._waits.remove(wait)

    async def sleep(self, seconds: float) -> None:
        """Wait, unless a stop comes first."""
        with self.until_stopped():
            await asyncio.sleep(seconds)


class Patience:
    """How long a run goes on with nothing completing.

    Attributes:
        seconds: How long that is.
        last_error: The latest error since something completed.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._clock = asyncio.get_running_loop().time
        self.renew()

    def renew(self) -> None:
        """Start again, since something has completed."""
        self.last_error: DecisionsError | None = None
        self._since = self._clock()

    def pause(self, seconds: float) -> None:
        """Leave out a wait that is of our own making."""
        self._since += seconds

    @property
    def waited(self) -> float:
        return self._clock() - self._since

    @property
    def left(self) -> float:
        return self.seconds - self.waited


class Sender(Limiter):
    """Sends items in the client's queue, behind its plain calls.

    Args:
        api: The client's routes.
        max_rate: The most POSTs in a second.
        budget: What counts and caps the evaluations.
        patience: How long an item may wait for its permit.
        switch: What stops the sending.
        hands_back: The errors that end a create at once, for the caller to repeat it later.
    """

    def __init__(
        self,
        api: Api,
        max_rate: float | None,
        budget: EvaluationBudget,
        patience: Patience,
        switch: StopSwitch,
        hands_back: Callable[[DecisionsError], bool] = lambda _: False,
    ) -> None:
        is_a_rate = isinstance(max_rate, int | float) and 0 < max_rate < math.inf
        if max_rate is not None and not is_a_rate:
            raise misconfigured("max_rate", "must be a number above 0")
        self.api, self.budget, self.patience, self.switch = api, budget, patience, switch
        self.clock = asyncio.get_running_loop().time
        self._hands_back = hands_back
        self._gap = 1 / (max_rate or math.inf)
        self._next_send = self.clock()
        self._waiting = asyncio.Lock()  # One item at a time waits in the client's queue.
        self._reads = api.for_many_reads()
        self._missing_sessions = MissingSessions(api)

    async def send(
        self, request: CreateRequest, prior: PriorState, session_id: str | None
    ) -> CreateResult:
        """Try one item. A 404 for its Session is checked."""
        ended = await self.api.create(request, self, self.budget, prior)
        if isinstance(ended.result, NotFoundError) and session_id:
            with self.switch.until_stopped():
                error = await self._missing_sessions.check(ended.result, session_id)
                return ended._replace(result=error)
        return ended

    async def look_at(self, session: str | Session) -> tuple[Session, Turn] | DecisionsError | None:
        """Return a Session with its finished turn, or the reason why it is not to be sent now.

        With None, it was not found. Sending it tells a missing Session from a wrong URL.
        """
        with self.switch.until_stopped():
            try:
                if isinstance(session, str):
                    session = Session(session)
                if session.status is None:
                    session = await self._reads.retrieve_session(session.id)
                turn, _ = await read_turn(self._reads, session)
            except NotFoundError:
                return None
            except DecisionsError as error:
                return error
            if turn is None or not turn.is_finished:
                return TemporaryError("The Session's turn has not finished. Try later.", code=BUSY)
            return session, turn
        return None

    async def wait_until_free(self) -> None:
        """Wait until no item waits for its permit, so that another is worth starting."""
        async with self._waiting:
            pass

    def take_now(self, queue: SendQueue) -> None:
        """An item always waits behind the others."""

    async def take(self, queue: SendQueue, call: object, *, is_replay: bool) -> Permit | None:
        with self.switch.until_stopped():
            async with self._waiting:
                if not self.switch.is_stopped:
                    return await self._wait_for_permit(queue)
        return None

    async def sleep(self, seconds: float) -> None:
        await self.switch.sleep(seconds)
        if self.switch.is_stopped:
            raise StoppedError

    def may_retry(self, error: DecisionsError) -> bool:
        self.patience.last_error = error
        return not self._hands_back(error)

    async def _wait_for_permit(self, queue: SendQueue) -> Permit | None:
        if (wait := self._next_send - self.clock()) > 0:
            self.patience.pause(wait)
            await asyncio.sleep(wait)
        while True:
            now, throttle = self.clock(), queue.throttle
            # While the client's other calls are answered, our permit will come too.
            left = max(self.patience.left, throttle.last_success + self.patience.seconds - now)
            if is_too_long(throttle.retry_after(now, is_bulk=True), left - _TIMER_TOLERANCE):
                return None
            if permit := await queue.wait(self.api.settings.retry, now + left, is_bulk=True):
                earliest = max(self._next_send, permit.sent_at - _TIMER_TOLERANCE)
                self._next_send = earliest + self._gap
                return permit
