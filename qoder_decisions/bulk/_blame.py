"""Whose fault a failure is: the item's, or something that awaits every item."""

import re
from typing import Generic, TypeVar

from .._errors import (
    DecisionsError,
    NotFoundError,
    ServiceError,
    TemporaryError,
    UnexpectedReplyError,
)
from .._records import Decision
from ._items import Halting
from ._store import Due

T = TypeVar("T")

_RUN_OF_FAILURES = 5


class Blame(Generic[T]):
    """Failures of the service are suspect until a later item completes.

    Order is that of sending, not of ending: a bad item ends late, having been retried.
    """

    def __init__(self, timeout: float) -> None:
        self.reason_to_stop: DecisionsError | None = None
        self._timeout = timeout
        self._last_completed = 0
        self._suspects: list[int] = []
        self._undecided: list[T] = []

    def completed(self, due: Due) -> None:
        self._last_completed = max(self._last_completed, due.position)
        self._suspects = [position for position in self._suspects if position > due.position]

    def is_items_own(self, error: DecisionsError, due: Due, note: T) -> bool:
        """Judge one failure. If only the end of the run can tell, `note` is kept for then."""
        if isinstance(error, Halting) or (error.retry_after or 0) >= self._timeout:
            self.reason_to_stop = self.reason_to_stop or error
            return False
        if not _is_the_services(error, due):
            return True
        if due.position < self._last_completed:
            return _is_recorded(error)
        if _is_recorded(error):
            self._undecided.append(note)
        self._suspects.append(due.position)
        if len(self._suspects) >= _RUN_OF_FAILURES:
            self.reason_to_stop = self.reason_to_stop or error
        return False

    def leftovers(self) -> list[T]:
        """The notes of failed evaluations that never grew into a run."""
        return self._undecided

    @staticmethod
    def is_final(result: Decision | DecisionsError, due: Due) -> bool:
        """Whether a result shows that the item's key holds no Decision that we could use."""
        if isinstance(result, Decision | Halting):
            return False
        return _is_recorded(result) or not _is_the_services(result, due)


def code_of(error: DecisionsError) -> str:
    """The service's code, or one made of the class's name, such as `not_found`."""
    words = re.findall("[A-Z][a-z]+", type(error).__name__.removesuffix("Error"))
    return error.code or "_".join(words).lower()


def _is_the_services(error: DecisionsError, due: Due) -> bool:
    if isinstance(error, NotFoundError):
        return due.session_id is None  # A state cannot be missing, so the base URL is wrong.
    if isinstance(error, UnexpectedReplyError):
        return error.decision_id is None  # A redirect.
    return isinstance(error, TemporaryError)


def _is_recorded(error: DecisionsError) -> bool:
    """Without a failed record, the evaluation may have completed after all."""
    return isinstance(error, ServiceError) and error.decision_id is not None
