"""An agent's turns: reading the latest, waiting for one to end, and judging it."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from hashlib import sha256

from .._errors import DeadlineExceededError, DecisionsError, NotFoundError, ServiceError, invalid
from .._records import Context, Decision, Session, Turn
from .._retry import poll_gap
from .._wire.events import TERMINATED, TURN_QUERY, TurnEvent, read_turn_events
from .._wire.requests import PreparedQuestions
from .api import Api
from .cost import EvaluationBudget
from .create_types import NOTHING_KNOWN, CreateRequest
from .hooks import report_finish
from .limiter import PLAIN
from .paging import Paginator

_NEEDS_APPROVAL = "requires_action"
_HAS_PASSED = (
    "was followed by a newer one, and the service can judge only the present. "
    "Wait for the new turn, and judge that"
)
_LONGEST_GAP = 2.0  # Between two polls, in seconds.


async def read_turn(api: Api, session: Session) -> tuple[Turn | None, bool]:
    """Read where a Session stands, from its newest events.

    Returns:
        Its turn, or None while the agent works. And whether the Session has status events.
    """
    if not session.at_rest:
        return None, False
    judged, status = await _newest_events(api, session.id)
    turn_id = judged.id if judged else None
    if session.status == TERMINATED:
        return Turn(session.id, turn_id, TERMINATED, True, status and status.id), bool(status)
    if status is None:
        return Turn(session.id, turn_id, None, True), False
    if status.is_stop:
        is_finished = status.stop_reason != _NEEDS_APPROVAL
        return Turn(session.id, turn_id, status.stop_reason, is_finished, status.id), True
    if status.is_final_error:
        return Turn(session.id, turn_id, None, True, status.id), True
    return None, True


async def _newest_events(api: Api, session_id: str) -> tuple[TurnEvent | None, TurnEvent | None]:
    """Return the newest event that the judge reads, and the newest that tells the status.

    An error that nothing follows ends the work that a status event has begun.
    """
    query = TURN_QUERY | {"order": "desc"}
    judged: TurnEvent | None = None
    status: TurnEvent | None = None
    is_last_page = False
    async with aclosing(api.events(session_id, query, read_turn_events).pages()) as pages:
        async for page in pages:
            for event in page.data:
                if status is None and event.is_status:
                    ended_in_error = judged and judged.is_final_error and not event.is_stop
                    status = judged if ended_in_error else event
                if judged is None and event.is_judged:
                    judged = event
            # Every turn has status events, or none has. They stand near its messages.
            has_request = any(event.type == "user.message" for event in page.data)
            if judged and (status or has_request or is_last_page):
                break
            is_last_page = judged is not None
    return judged, status


async def wait_for_turn(api: Api, session_id: str, after: Turn | str | None) -> Turn:
    """Poll until the agent has stopped, later than `after`."""
    watch, polls = _Watch(api, session_id, after), 0
    try:
        async with _deadline(api, f"The agent of {session_id} has not stopped"):
            while (turn := await watch.look()) is None:
                gap = poll_gap(api.settings.retry, polls, math.inf)
                await asyncio.sleep(min(gap, _LONGEST_GAP))
                polls += 1
            return turn
    except DeadlineExceededError as error:
        error.message += watch.last_sight
        raise


class _Watch:
    """Follows a Session's events from a message or a turn on, so that each is read once.

    Attributes:
        last_sight: What the last look found, for the error of a wait that is too long.
    """

    def __init__(self, api: Api, session_id: str, after: Turn | str | None) -> None:
        self._api, self._session_id, self._after = api, session_id, after
        self._cursor = (after._stop_event_id or after.id) if isinstance(after, Turn) else after
        self._has_stopped = after is None
        self._has_replied = False
        self.last_sight = ""

    async def look(self) -> Turn | None:
        """Return the turn that is waited for, or None if it has not ended."""
        session = await self._api.retrieve_session(self._session_id)
        self.last_sight = f" Its status is {session.status}."
        if not session.at_rest:
            return None
        if session.status == TERMINATED:
            if isinstance(self._after, Turn) and self._after.stop_reason == TERMINATED:
                raise invalid("after", "is the last turn of a Session that was terminated")
        elif not await self._has_news():
            return None
        turn, has_status_events = await read_turn(self._api, session)
        if turn is None or turn.stop_reason == TERMINATED:
            return turn
        if has_status_events:
            return turn if self._has_stopped else None
        # Only the status tells, and the agent may have begun while the events were read.
        is_still_at_rest = (await self._api.retrieve_session(self._session_id)).at_rest
        return turn if is_still_at_rest else None

    async def _has_news(self) -> bool:
        """Read on, and return whether a stop or a reply has followed `after`."""
        if self._has_stopped:
            return True
        events: Paginator[TurnEvent] = self._api.events(
            self._session_id, TURN_QUERY, read_turn_events, after_id=self._cursor
        )
        try:
            async with aclosing(events.pages()) as pages:
                async for page in pages:
                    self._cursor = page.last_id or self._cursor
                    self._has_stopped = any(e.is_stop or e.is_final_error for e in page.data)
                    self._has_replied |= any(e.type == "agent.message" for e in page.data)
                    if self._has_stopped or self._has_replied:
                        break
        except NotFoundError:  # A message that was just sent may not be listed yet.
            self.last_sight += f" It has no event {self._cursor}."
        return self._has_stopped or self._has_replied


def key_for(turn: Turn, body: bytes) -> str:
    """Return the key of one request about one turn, or refuse a turn that cannot be judged.

    Processes of different releases must agree on it, so the recipe never changes.
    """
    if not turn.is_finished:
        raise invalid("turn", "waits for an approval. Answer that, and wait for the next turn")
    if turn.id is None:
        raise invalid("turn", "has nothing to judge, since the Session has no messages")
    return "qoder-turn-" + sha256(f"{turn.id}\n".encode() + body).hexdigest()


async def judge(api: Api, turn: Turn, request: CreateRequest) -> Decision:
    """Return the Decision about a turn. The service can judge only a Session's present."""
    settings, clock = api.settings, asyncio.get_running_loop().time
    began = clock()
    try:
        async with _deadline(api, "The Session could not be read"):
            is_past = not await _is_the_present(api, turn)
            earlier = await _find_decision(api, turn, request.questions) if is_past else None
    except BaseException as error:
        report_finish(settings.on_finish, error, clock() - began)
        raise
    if earlier:
        report_finish(settings.on_finish, earlier, clock() - began)
        return earlier

    request = request._replace(timeout=settings.timeout - (clock() - began))
    ended = await api.create(request, PLAIN, EvaluationBudget(), NOTHING_KNOWN)
    if isinstance(ended.result, DecisionsError):
        raise ended.result
    # A message may have come between our look and the judge's.
    if (ended.result.context or Context())._turn_id != turn.id:
        async with _deadline(api.with_timeout(settings.timeout - (clock() - began)), "No result"):
            if not await _is_the_present(api, turn):
                raise invalid("turn", _HAS_PASSED)
    return ended.result


async def _is_the_present(api: Api, turn: Turn) -> bool:
    present, _ = await read_turn(api, await api.retrieve_session(turn.session_id))
    return present is not None and present.is_finished and present.id == turn.id


async def _find_decision(api: Api, turn: Turn, questions: PreparedQuestions) -> Decision:
    """Return the Decision that an earlier call got for a past turn, or refuse."""
    async with aclosing(api.decisions(turn.session_id).__aiter__()) as records:
        async for record in records:
            if record.questions != questions.questions:
                continue
            if record.status == "running":
                with suppress(ServiceError):
                    record = await api.wait(record.id)
            if record.status == "completed" and (record.context or Context())._turn_id == turn.id:
                return record
    raise invalid("turn", _HAS_PASSED)


@asynccontextmanager
async def _deadline(api: Api, problem: str) -> AsyncIterator[None]:
    """Give several calls one deadline: the timeout of `api`."""
    timeout = api.settings.timeout
    if timeout > 0:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                yield
                return
    raise DeadlineExceededError(f"{problem} within {timeout:g} s. Repeat the call to go on.")
