"""The creates of one job or stream, and their turns."""

import asyncio
import math
from collections.abc import Callable

from ..._calls.call import Settings
from ..._calls.facts import Earlier, Ending, Order
from ..._calls.ledger import Ledger
from ..._calls.operation import create
from ..._calls.turns import StoppedError
from ..._errors import DecisionsError, NotFoundError, misconfigured
from ..._retry import is_too_long
from ..._throttle.send_queue import SendQueue
from ..._throttle.ticket import Ticket
from .missing import MissingSessions
from .waiting import Patience, StopSwitch

_TIMER_TOLERANCE = 0.02  # How far sends may catch up with `max_rate` after a late timer.


class Sender:
    """Sends items in the client's queue, behind its plain calls. It is their `Turns`.

    Args:
        settings: The client's settings.
        max_rate: The most POSTs in a second.
        ledger: What counts and caps the evaluations.
        patience: How long an item may wait for its turn.
        switch: What stops the sending.
        hands_back: The errors that end a create at once, for the caller to repeat it later.
    """

    def __init__(
        self,
        settings: Settings,
        max_rate: float | None,
        ledger: Ledger,
        patience: Patience,
        switch: StopSwitch,
        hands_back: Callable[[DecisionsError], bool] = lambda _: False,
    ) -> None:
        if max_rate is not None and not 0 < max_rate < math.inf:
            raise misconfigured("max_rate", "must be a number above 0")
        self.settings, self.ledger, self.patience, self.switch = settings, ledger, patience, switch
        self.clock = asyncio.get_running_loop().time
        self._hands_back = hands_back
        self._gap = 1 / (max_rate or math.inf)
        self._next_send = self.clock()
        self._line = asyncio.Lock()  # One item at a time waits in the client's queue.
        self._missing_sessions = MissingSessions(settings)

    async def send(self, order: Order, earlier: Earlier, session_id: str | None) -> Ending:
        """Try one item. A 404 for its Session is checked."""
        ending = await create(self.settings, order, turns=self, ledger=self.ledger, earlier=earlier)
        if isinstance(ending.result, NotFoundError) and session_id:
            with self.switch.until_stopped():
                error = await self._missing_sessions.check(ending.result, session_id)
                return ending._replace(result=error)
        return ending

    async def wait_for_line(self) -> None:
        """Wait until no item waits for its turn, so that another is worth starting."""
        async with self._line:
            pass

    def take_now(self, queue: SendQueue) -> None:
        """An item always goes through the line."""

    async def take(
        self, queue: SendQueue, deadline: float, timeout: float, *, is_replay: bool
    ) -> Ticket | None:
        with self.switch.until_stopped():
            async with self._line:
                if not self.switch.is_stopped:
                    return await self._wait_for_turn(queue)
        return None

    async def sleep(self, seconds: float) -> None:
        await self.switch.sleep(seconds)
        if self.switch.is_stopped:
            raise StoppedError

    def may_retry(self, error: DecisionsError) -> bool:
        self.patience.last_error = error
        return not self._hands_back(error)

    async def _wait_for_turn(self, queue: SendQueue) -> Ticket | None:
        if (wait := self._next_send - self.clock()) > 0:
            self.patience.pause(wait)
            await asyncio.sleep(wait)
        while True:
            now, throttle = self.clock(), queue.throttle
            # While the client's other calls are answered, our turn will come too.
            left = max(self.patience.left, throttle.last_success + self.patience.seconds - now)
            if is_too_long(throttle.retry_after(now, is_bulk=True), left - _TIMER_TOLERANCE):
                return None
            if ticket := await queue.wait(self.settings.retry, now + left, is_bulk=True):
                earliest = max(self._next_send, ticket.sent_at - _TIMER_TOLERANCE)
                self._next_send = earliest + self._gap
                return ticket
