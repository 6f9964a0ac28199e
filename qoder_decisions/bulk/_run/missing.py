"""Telling a missing Session from a wrong URL. Both give a 404 with no code."""

from contextlib import suppress

from ..._calls.call import Call, Settings
from ..._calls.marker import list_once
from ..._errors import DeadlineExceededError, DecisionsError, MissingSessionError, NotFoundError
from ..._records import Decision, Page

_CHECKS = 3  # A gateway's 404s can come and go.


async def confirm_missing(
    error: NotFoundError, session_id: str, settings: Settings
) -> NotFoundError:
    """Return a `MissingSessionError` if listings show that the Session is at fault.

    They do if Decisions can be listed, but not those of this Session.
    """
    with suppress(DeadlineExceededError):
        for _ in range(_CHECKS):
            if isinstance(await _list(settings), DecisionsError):
                return error
            if not isinstance(await _list(settings, session_id=session_id), NotFoundError):
                return error
        missing = MissingSessionError("The Session is archived, or this token cannot see it.")
        vars(missing).update(vars(error), message=missing.message)
        return missing
    return error


async def _list(settings: Settings, **filters: str) -> Page[Decision] | DecisionsError:
    call = Call(settings, None)
    result = await list_once(call, limit=1, **filters)
    call.report("return")
    return result
