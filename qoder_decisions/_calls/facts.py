"""What goes into a create, and what comes out."""

from typing import NamedTuple

from .._errors import DecisionsError
from .._records import Decision
from .._wire.requests import PreparedQuestions


class Order(NamedTuple):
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


class Earlier(NamedTuple):
    """What earlier tries of a request have shown.

    Attributes:
        key_number: The first retry key that is not known to have failed.
        has_no_unseen_record: Whether its keys have no record but those that the ledger knows of.
        record: Its latest record.
        may_have_completed: Whether that record is read first, since its key may have expired.
        is_suspect: Whether it has failed while the service worked. If it fails again, that
            says nothing about the service.
        may_change_key: Whether the caller can give it a new key, after a 429 that the
            service may have stored with no record.
    """

    key_number: int = 0
    has_no_unseen_record: bool = False
    record: str | None = None
    may_have_completed: bool = False
    is_suspect: bool = False
    may_change_key: bool = False


NOTHING_KNOWN = Earlier()
NEW_KEY = Earlier(has_no_unseen_record=True)


class Ending(NamedTuple):
    """How a create ended.

    Attributes:
        result: Its Decision, or why there is none.
        key_number: The first retry key that is not known to have failed.
        evaluations: How many evaluations it is known to have started.
        sent_at: When its last POST went out, in the event loop's time, or None if none did.
        gave_up: Whether it ended because it was not allowed to go on.
        may_have_completed: Whether a POST of its last key may have run, with no answer to use.
        has_failed_record: Whether its error is that of a record that was read as failed.
        was_refused: Whether its last POST got a 402 or 429 that named no record.
        may_repeat_for_ever: Whether its error may be stored under a key that it could not leave.
        needs_new_key: Whether it has waited out such a 429, and goes on under a new key.
    """

    result: Decision | DecisionsError
    key_number: int
    evaluations: int = 0
    sent_at: float | None = None
    gave_up: bool = False
    may_have_completed: bool = False
    has_failed_record: bool = False
    was_refused: bool = False
    may_repeat_for_ever: bool = False
    needs_new_key: bool = False
