"""New Decisions as they end: each once, in the order of creation."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncGenerator
from functools import partial

from .._errors import DeadlineExceededError, NotFoundError, TemporaryError, kind_of
from .._records import Decision
from .._retry import poll_gap
from .._wire.limits import MAX_PAGE_SIZE
from .api import Api
from .hooks import log

_TIMEOUTS_UNTIL_STUCK = 5


class Follower:
    """Polls a listing of Decisions from a cursor that only ever moves past ended records."""

    def __init__(
        self, api: Api, session_id: str | None, since_id: str | None, from_start: bool
    ) -> None:
        self._settings, self._list = api.settings, partial(api.decisions, session_id)
        self._all = self._list()  # It is made now, so that a bad id is refused at once.
        self._cursor = since_id
        self._expired: str | None = None
        self._has_start = from_start or since_id is not None
        self._waiting_for: tuple[str, float] | None = None  # A record, and since when.
        self._has_warned = False
        # Whether no record can lie between the cursor and the oldest that is still there.
        self._is_up_to_date = from_start and since_id is None

    async def follow(self) -> AsyncGenerator[Decision, None]:
        idle_polls = 0
        while True:
            retry_after = 0.0
            try:
                async for decision in self._ended():
                    idle_polls = 0
                    yield decision
            except TemporaryError as error:
                if not kind_of(error).is_temporary:
                    raise
                log.warning("Following Decisions goes on after an error: %s", error)
                retry_after = error.retry_after or 0
            except NotFoundError:
                if self._cursor and self._is_up_to_date:
                    # It has expired. Records expire in order, so all that are left are new.
                    self._expired, self._cursor = self._cursor, None
                    continue
                raise
            else:
                self._is_up_to_date = True
                self._check_not_stuck()
            gap = poll_gap(self._settings.retry, idle_polls, math.inf)
            await asyncio.sleep(max(gap, retry_after))
            idle_polls += 1

    async def _ended(self) -> AsyncGenerator[Decision, None]:
        """The records after the cursor, up to the first that is still running."""
        async for decision in self._newer():
            if decision.status not in ("completed", "failed"):
                if self._waiting_for is None:
                    self._waiting_for = decision.id, asyncio.get_running_loop().time()
                return
            self._cursor, self._waiting_for, self._has_warned = decision.id, None, False
            yield decision
        self._waiting_for = None

    async def _newer(self) -> AsyncGenerator[Decision, None]:
        """The records after the cursor, oldest first."""
        if not self._has_start:
            async for newest in self._list(max_items=1):
                self._cursor = newest.id
            self._has_start = True
        elif self._cursor is None:  # There is no older record, so all are new.
            oldest: deque[Decision] = deque(maxlen=MAX_PAGE_SIZE)  # The next poll goes on.
            async for decision in self._all:
                if decision.id == self._expired:  # The 404 was a passing one.
                    break
                oldest.append(decision)
            for decision in reversed(oldest):
                yield decision
        else:
            async for decision in self._list(before_id=self._cursor):
                yield decision

    def _check_not_stuck(self) -> None:
        if self._waiting_for is None:
            return
        decision_id, since = self._waiting_for
        waited = asyncio.get_running_loop().time() - since
        timeout = self._settings.timeout
        problem = f"{decision_id} has not ended after {waited:.0f} s, and newer ones wait for it."
        if waited > _TIMEOUTS_UNTIL_STUCK * timeout:
            advice = "To skip it, follow again with its id as since_id."
            raise DeadlineExceededError(f"{problem} {advice}", decision_id=decision_id)
        if waited > timeout and not self._has_warned:
            self._has_warned = True
            log.warning("%s", problem)
