"""Telling a missing Session from a wrong URL. Both give a 404 with no code."""

import asyncio
import math

from ..._calls.api import Api
from ..._errors import DecisionsError, MissingSessionError, NotFoundError, kind_of

_PROOF_GAP_SECONDS = 1.0  # One proof of the URL serves all the 404s of this time.
_DISTRUST_SECONDS = 60.0  # A gateway's 404s come and go. After one, none is believed for so long.

_MISSING = (
    "The Session does not exist or is archived, its Identity is disabled or deleted, "
    "or this token cannot see it."
)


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
