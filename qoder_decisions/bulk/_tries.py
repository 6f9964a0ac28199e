"""What a try makes of an item, and which key its next try has. Nothing here does any I/O.

An item keeps its key, so that whatever it was paid for is replayed. It gets a new one in
two cases only:

    Its last reply was             And                                 When
    ---------------------------    --------------------------------    ------------------
    a 402 or 429 with no record    it cannot have completed unseen     before its next try
    an error that its key          it gets that error again            with `retry_failed`
    repeats for ever
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from .._calls.create_types import Cause, CreateResult
from .._errors import DecisionsError, Kind, NotFoundError, code_of, kind_of
from .._records import Decision
from ._items import Status, seconds_of
from ._wordings import Wordings


class JobItem(NamedTuple):
    """An item of a job, with what its tries have shown.

    Attributes:
        number: Its row in the job file.
        asked: The wordings that its request asks.
        rows: How many of the job's rows it stands for.
        key_id: The id that its keys follow from.
        generation: How many new keys it has been given.
        key_number: The first retry key that is not known to have failed.
        tried: How many tries it has had.
        p_value: The chance that its failures were all bad luck.
        was_refused: Whether its last reply was a 402 or 429 that named no record.
        maybe_completed: Whether it may have completed unseen, so that it must keep its key.
        answers: Its answers so far, by their wordings' keys.
        decision: The Decision that a try has just got, until that is saved.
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
    p_value: float = 1.0
    decision_id: str | None = None
    error_code: str | None = None
    error_message: str | None = None
    judged_at: float | None = None
    was_refused: bool = False
    maybe_completed: bool = False
    is_new: bool = True
    has_failed_record: bool = False
    asked: tuple[int, ...] = ()
    rows: int = 1
    answers: Mapping[str, object] = MappingProxyType({})
    decision: Decision | None = None


def key_for_next_try(item: JobItem) -> JobItem:
    """The item as it is sent next. A refusal may be stored under its key, with no record."""
    if item.was_refused and not item.maybe_completed:
        return with_new_key(item)
    return item


def with_new_key(item: JobItem) -> JobItem:
    """The item as a new request. It must be saved before it is sent."""
    return item._replace(
        generation=item.generation + 1,
        key_number=0,
        decision_id=None,
        was_refused=False,
        maybe_completed=False,
    )


def with_request(item: JobItem, asked: tuple[int, ...]) -> JobItem:
    """The item with other questions to be asked. With none, it is complete."""
    return item._replace(
        asked=asked,
        status="pending" if asked else "completed",
        key_number=0,
        tried=0,
        p_value=1.0,
        decision_id=None,
        error_code=None,
        error_message=None,
        was_refused=False,
        maybe_completed=False,
        has_failed_record=False,
    )


def is_stuck(item: JobItem, ended: CreateResult) -> bool:
    """Whether a try has met the error of the try before it, which its key can only repeat."""
    error = ended.result
    if not isinstance(error, DecisionsError) or ended.cause is Cause.NOT_ALLOWED:
        return False
    if ended.cause is Cause.REFUSED:
        return item.was_refused
    is_the_same = code_of(error) == item.error_code
    return is_the_same and ended.is_stuck and not isinstance(error, NotFoundError)


def after_try(item: JobItem, ended: CreateResult, wordings: Wordings, now: float) -> JobItem:
    """The item after a try. Only an answer undoes a failure. Only a new key is surely unpaid."""
    result = ended.result
    item = item._replace(
        key_number=max(item.key_number, ended.key_number),
        tried=item.tried + 1,
        was_refused=ended.cause is Cause.REFUSED,
        maybe_completed=item.maybe_completed or ended.maybe_completed,
    )
    if isinstance(result, Decision):
        keys = (wordings[number].answer_key for number in item.asked)
        new_answers = dict(zip(keys, (answer.result for answer in result.answers), strict=True))
        answers = new_answers | dict(item.answers)
        return with_request(item, wordings.lacking(answers))._replace(
            answers=answers, decision=result, judged_at=seconds_of(result.completed_at) or now
        )
    if result.decision_id:
        item = item._replace(
            decision_id=result.decision_id, has_failed_record=ended.has_failed_record
        )
    return item._replace(
        status="failed" if kind_of(result) is Kind.BAD_INPUT else item.status,
        judged_at=item.judged_at if item.answers else now,
        error_code=code_of(result),
        error_message=result.message,
    )
