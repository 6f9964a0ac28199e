"""The creates of one job or stream, and their permits."""

import asyncio
import math
from collections.abc import Callable

from ..._calls.api import Api
from ..._calls.budget import EvaluationBudget
from ..._calls.create_types import CreateRequest, CreateResult, PriorState
from ..._calls.limiter import StoppedError
from ..._calls.turns import read_turn
from ..._errors import DecisionsError, NotFoundError, TemporaryError, misconfigured
from ..._records import Session
from ..._retry import is_too_long
from ..._throttle.permit import Permit
from ..._throttle.send_queue import SendQueue
from .missing import MissingSessions
from .waiting import Patience, StopSwitch

BUSY = "session_busy"

_TIMER_TOLERANCE = 0.02  # How far sends may catch up with `max_rate` after a late timer.


class Sender:
    """Sends items in the client's queue, behind its plain calls. It is their `Limiter`.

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
        if max_rate is not None and not 0 < max_rate < math.inf:
            raise misconfigured("max_rate", "must be a number above 0")
        self.api, self.budget, self.patience, self.switch = api, budget, patience, switch
        self.clock = asyncio.get_running_loop().time
        self._hands_back = hands_back
        self._gap = 1 / (max_rate or math.inf)
        self._next_send = self.clock()
        self._line = asyncio.Lock()  # One item at a time waits in the client's queue.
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

    async def why_not_ready(self, session: str | Session) -> DecisionsError | None:
        """Return an error if a Session's turn has not finished, or if that cannot be read."""
        with self.switch.until_stopped():
            try:
                if isinstance(session, str):
                    session = await self._reads.retrieve_session(session)
                elif session.status is None:
                    session = await self._reads.retrieve_session(session.id)
                turn, _ = await read_turn(self._reads, session)
            except NotFoundError:
                return None  # Sending it tells a missing Session from a wrong URL.
            except DecisionsError as error:
                return error
            if turn is None or not turn.is_finished:
                return TemporaryError("The Session's turn has not finished. Try later.", code=BUSY)
        return None

    async def wait_until_free(self) -> None:
        """Wait until no item waits for its permit, so that another is worth starting."""
        async with self._line:
            pass

    def take_now(self, queue: SendQueue) -> None:
        """An item always goes through the line."""

    async def take(self, queue: SendQueue, call: object, *, is_replay: bool) -> Permit | None:
        with self.switch.until_stopped():
            async with self._line:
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
