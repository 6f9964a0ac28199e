"""What goes into a create, and what comes out."""

from enum import Enum, auto
from typing import NamedTuple

from .._errors import DecisionsError
from .._records import Decision
from .._wire.requests import PreparedQuestions


class CreateRequest(NamedTuple):
    """What to create.

    Attributes:
        questions: What the answers must fit.
        body: The request's bytes.
        key: The caller's idempotency key.
        timeout: The deadline in seconds, in place of the client's.
    """

    questions: PreparedQuestions
    body: bytes
    key: str
    timeout: float | None = None


class PriorState(NamedTuple):
    """What earlier tries of a request have shown.

    Attributes:
        key_number: The first retry key that is not known to have failed.
        knows_all_records: Whether its keys have no record but those that the budget knows of.
        record: The id of its latest record.
        maybe_completed: Whether that record is read first, since its key may have expired.
        is_suspect: Whether it has failed while the service worked. If it fails again, that
            says nothing about the service.
        may_change_key: Whether the caller can give it a new key, after a 429 that the
            service may have stored with no record.
    """

    key_number: int = 0
    knows_all_records: bool = False
    record: str | None = None
    maybe_completed: bool = False
    is_suspect: bool = False
    may_change_key: bool = False


NOTHING_KNOWN = PriorState()
RANDOM_KEY = PriorState(knows_all_records=True)


class Cause(Enum):
    """Why a create has no answer, as far as its next try needs to know."""

    NOT_ALLOWED = auto()  # It got no permit, the budget was used up, or its run was stopped.
    REFUSED = auto()  # A 402 or 429 named no record, and may be stored under the key.
    NEEDS_NEW_KEY = auto()  # The same for a 429 that it has waited out. Send it with a new key.
    RECORD_FAILED = auto()  # A record was read as failed. The next retry key is free.
    KEY_FAILED = auto()  # A record was read as failed, and no retry key may follow it.
    STORED_ERROR = auto()  # Its key may repeat this error for ever, with no record to read.
    OTHER = auto()


class CreateResult(NamedTuple):
    """How a create ended.

    Attributes:
        result: Its Decision, or why there is none.
        key_number: The first retry key that is not known to have failed.
        evaluations: How many evaluations it is known to have started.
        sent_at: When its last POST went out, in the event loop's time, or None if none did.
        maybe_completed: Whether a POST of its last key may have run, with no answer to use.
        cause: Why it has no answer, or None if it has one.
    """

    result: Decision | DecisionsError
    key_number: int
    evaluations: int = 0
    sent_at: float | None = None
    maybe_completed: bool = False
    cause: Cause | None = None

    @property
    def has_failed_record(self) -> bool:
        """Whether its error is that of a record that was read as failed."""
        return self.cause in (Cause.RECORD_FAILED, Cause.KEY_FAILED)

    @property
    def is_stuck(self) -> bool:
        """Whether the same key may only ever give the same error."""
        return self.cause in (Cause.KEY_FAILED, Cause.STORED_ERROR)
