"""What a try makes of an item, and which key its next try has. Nothing here does any I/O.

An item keeps its key, so that whatever it was paid for is replayed. It gets a new one in
two cases only:

    Its last reply was             And                                 When
    ---------------------------    --------------------------------    ------------------
    a 402 or 429 with no record    it cannot have completed unseen     before its next try
    an error that its key          it gets that error again            with `retry_failed`
    repeats for ever
"""

import json
from typing import NamedTuple

import orjson
from attrs import asdict

from .._calls.create_types import Cause, CreateResult
from .._errors import DecisionsError, Kind, NotFoundError, code_of, kind_of
from .._records import Context, Decision
from ._items import Status


class JobItem(NamedTuple):
    """An item of a job, with what its tries have shown.

    Attributes:
        number: Its row in the job file.
        key_id: The id that its keys follow from.
        generation: How many new keys it has been given.
        key_number: The first retry key that is not known to have failed.
        tried: How many tries it has had.
        chance: The chance that its failures were all bad luck.
        was_refused: Whether its last reply was a 402 or 429 that named no record.
        in_doubt: Whether it may have completed unseen, so that it must keep its key.
        rubric: The job's earlier rubric that it is asked with, if it keeps one.
        is_new: Whether no earlier run can have sent it. This is not stored.
        has_failed_record: Whether `decision_id` was read as failed. This is not stored.
    """

    number: int
    key_id: str
    revision: str = ""
    session_id: str | None = None
    generation: int = 0
    key_number: int = 0
    status: Status = "pending"
    tried: int = 0
    chance: float = 1.0
    decision_id: str | None = None
    error_code: str | None = None
    error_message: str | None = None
    judged_at: float | None = None
    was_refused: bool = False
    in_doubt: bool = False
    rubric: int | None = None
    is_new: bool = True
    has_failed_record: bool = False
    answers: str | None = None
    context: str | None = None
    emulated: bool = False


def key_for_next_try(item: JobItem) -> JobItem:
    """The item as it is sent next. A refusal may be stored under its key, with no record."""
    if item.was_refused and not item.in_doubt:
        return with_new_key(item)
    return item


def with_new_key(item: JobItem) -> JobItem:
    """The item as a new request. It must be saved before it is sent."""
    return item._replace(
        generation=item.generation + 1,
        key_number=0,
        decision_id=None,
        was_refused=False,
        in_doubt=False,
    )


def is_stuck(item: JobItem, ending: CreateResult) -> bool:
    """Whether a try has met the error of the try before it, which its key can only repeat."""
    error = ending.result
    if not isinstance(error, DecisionsError) or ending.cause is Cause.NOT_ALLOWED:
        return False
    if ending.cause is Cause.REFUSED:
        return item.was_refused
    is_the_same = code_of(error) == item.error_code
    return is_the_same and ending.is_stuck and not isinstance(error, NotFoundError)


def after_try(item: JobItem, ending: CreateResult, now: float) -> JobItem:
    """The item after a try. Only an answer undoes a failure, and only a new key ends a doubt."""
    result = ending.result
    item = item._replace(
        key_number=max(item.key_number, ending.key_number),
        tried=item.tried + 1,
        was_refused=ending.cause is Cause.REFUSED,
        in_doubt=item.in_doubt or ending.maybe_completed,
    )
    if isinstance(result, Decision):
        return item._replace(
            status="completed",
            judged_at=result.completed_at.timestamp() if result.completed_at else now,
            decision_id=result.id,
            error_code=None,
            error_message=None,
            answers=orjson.dumps({a.name: a.result for a in result.answers}).decode(),
            context=json.dumps(asdict(result.context or Context())),
            emulated=result.emulated,
        )
    if result.decision_id:
        item = item._replace(
            decision_id=result.decision_id, has_failed_record=ending.has_failed_record
        )
    return item._replace(
        status="failed" if kind_of(result) is Kind.BAD_INPUT else item.status,
        judged_at=now,
        error_code=code_of(result),
        error_message=result.message,
    )
