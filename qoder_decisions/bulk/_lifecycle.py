"""Whose fault a failure is: the item's, or something that awaits every item."""

from collections import deque
from typing import NamedTuple

from .._errors import (
    STOPS_THE_RUN,
    DecisionsError,
    NotFoundError,
    ServiceError,
    TemporaryError,
    UnexpectedReplyError,
)
from ._items import Status

_RUN_OF_FAILURES = 5


class Due(NamedTuple):
    """An item on its way to the service."""

    position: int
    number: int
    id: str
    revision: str
    session_id: str | None
    generation: int
    status: Status
    decision_id: str | None
    turned_away: bool
    subject: bytes


class Ending(NamedTuple):
    """What became of an item."""

    number: int
    status: Status
    decision_id: str | None = None
    answers: str | None = None
    emulated: bool = False
    error_code: str | None = None
    error_message: str | None = None
    turned_away: bool = False
    in_doubt: bool = False
    judged_at: float | None = None
    context: str | None = None


class Blame:
    """A failed evaluation is the item's own only once the service is seen to work after it.

    Order is that of sending, not of ending: a bad item ends late, having been retried.
    """

    def __init__(self, timeout: float) -> None:
        self.reason_to_stop: DecisionsError | None = None
        self.last_sent = self._last_completed = 0
        self._timeout = timeout
        self._run: list[int] = []
        self._undecided: deque[tuple[int, Ending]] = deque()

    def completed(self, due: Due) -> list[Ending]:
        """Note a success, and return the pending endings that it shows to have failed."""
        self._last_completed = max(self._last_completed, due.position)
        self._run = [position for position in self._run if position > due.position]
        return self._decide(before=due.position)

    def failed(self, due: Due, error: DecisionsError, ending: Ending) -> Ending:
        """Note a failure, and return its ending: failed, or pending at least for now."""
        if isinstance(error, STOPS_THE_RUN) or (error.retry_after or 0) >= self._timeout:
            self.reason_to_stop = self.reason_to_stop or error
            return ending
        if not _is_the_services(error, due):
            return ending._replace(status="failed")
        if is_final(error, due, ending):
            self._undecided.append((self.last_sent, ending))
        if due.position > self._last_completed:
            self._run.append(due.position)
        if len(self._run) >= _RUN_OF_FAILURES:
            self.reason_to_stop = self.reason_to_stop or error
        return ending

    def leftovers(self) -> list[Ending]:
        """The last failures of a run that completed items, and never had to stop."""
        return self._decide(before=self.last_sent + 1) if self._last_completed else []

    def _decide(self, before: int) -> list[Ending]:
        failed = []
        while self._undecided and self._undecided[0][0] < before:
            failed.append(self._undecided.popleft()[1]._replace(status="failed"))
        return failed


def is_final(error: DecisionsError, due: Due, ending: Ending) -> bool:
    """Whether an error shows that the item's key holds no Decision that we could use."""
    if isinstance(error, ServiceError):
        return not ending.in_doubt
    return not isinstance(error, STOPS_THE_RUN) and not _is_the_services(error, due)


def _is_the_services(error: DecisionsError, due: Due) -> bool:
    if isinstance(error, NotFoundError):
        return due.session_id is None  # A state cannot be missing, so the base URL is wrong.
    if isinstance(error, UnexpectedReplyError):
        return error.decision_id is None  # A redirect.
    return isinstance(error, TemporaryError)
