"""Whose fault a failure is. Nothing here does any I/O.

An item is failed when chance cannot explain its failures. For each failed try, the share of
failures among other items' first tries is the chance that this one was bad luck. The item
keeps the product of those chances. Retries are no part of the share, since bad rows crowd them.

An item that stays pending costs the next run a few tries, and one that is wrongly failed
leaves a hole for good. So a try that may have met an outage counts for nothing.
"""

import math
from typing import NamedTuple

from attrs import define

from .._calls.create_types import Cause, CreateResult
from .._errors import DecisionsError, Kind, UnexpectedReplyError, code_of, kind_of
from ._tries import JobItem

# Below these chances, an item is failed. Among many items, rarer luck will strike one.
_LEAST_CHANCE, _LEAST_CHANCE_AMONG_MANY = 1 / 5000, 1 / 20_000
_MANY = 100

_NEIGHBOURS = 50  # The first tries that a failed try is compared with, half of them later ones.
_NEIGHBOUR_SECONDS = 300  # A first try that is further off says nothing.
_LATER_TRIES = 10  # The latest of them show whether the service still works.
_STREAK = 5  # So many first tries that fail one after another are the service's fault.
_KEPT_TRIES = 10_000

# With nothing to compare it with, an item has as many tries in a run as a plain call has.
_BLIND_EVALUATIONS, _BLIND_RESENDS = 3, 6

_COIN_TOSS = 0.5
_LIMIT_SECONDS = 65  # A limit for each minute may refuse everything for so long.
_FEW_ITEMS = 20  # If no more than these are failing, waiting for an outage to end is not worth it.
_NEVER_AN_ITEMS_FAULT = {
    Kind.BAD_SETUP,
    Kind.QUOTA,
    Kind.RATE_LIMIT,
    Kind.IN_PROGRESS,
    Kind.NO_CONNECTION,
}

_Code = tuple[str, int | None]  # An error's code and its HTTP status.


def may_be_items_fault(error: DecisionsError) -> bool:
    """Whether an error can be about one item at all."""
    kind = kind_of(error)
    is_redirect = isinstance(error, UnexpectedReplyError) and kind is Kind.REJECTED
    is_busy_gateway = kind is Kind.UNAVAILABLE and error.code is None
    return not (kind in _NEVER_AN_ITEMS_FAULT or is_redirect or is_busy_gateway)


class FailedTry(NamedTuple):
    """A try that ended with an error.

    Attributes:
        item: The item after that try.
        try_index: How many first tries had begun before it.
    """

    item: JobItem
    try_index: int
    error: DecisionsError
    ended: CreateResult


class NextStep(NamedTuple):
    """After a failed try: the item as it now is, and whether this run tries it again."""

    item: JobItem
    try_again: bool


@define
class _FirstTry:
    number: int
    is_under_way: bool = True
    sent_at: float | None = None  # None if it says nothing about the service.
    has_failed: bool = False


@define
class _ItemFailures:
    """The failures of one item in this run.

    Attributes:
        was_suspect: Whether an earlier run had found that it fails while others work.
        code: Its latest error.
        since: When it first met that error.
        latest: When its latest POST was sent.
        counted: How many of its tries have counted against it.
        blind_tries: How many had nothing to be compared with.
        answers_before: How many answers the run had when its last try was weighed.
    """

    was_suspect: bool
    code: _Code | None = None
    since: float = 0.0
    latest: float = math.inf
    counted: int = 0
    blind_tries: int = 0
    answers_before: int = 0


class FailureClassifier:
    """The first tries of a run, in the order of their beginning, and the items that fail."""

    def __init__(self) -> None:
        self.next_index = 0
        self._first_tries: dict[int, _FirstTry] = {}
        self._items: dict[int, _ItemFailures] = {}  # By the item's number.
        self._answers = 0
        self._passing_errors: set[_Code | None] = set()  # Items have completed after these.
        self._last_answered = -math.inf  # When the latest evaluation that completed was sent.

    def begin_first_try(self, item: JobItem) -> None:
        """Note that an item's first try in this run begins, at `next_index`."""
        self._first_tries[self.next_index] = _FirstTry(item.number)
        self._first_tries.pop(self.next_index - _KEPT_TRIES, None)
        self.next_index += 1

    def end_try(self, item: JobItem, try_index: int, ended: CreateResult) -> None:
        """Note how a try ended. `item` is as it was before that try."""
        error, sent_at = ended.result, ended.sent_at
        has_failed = False
        if not isinstance(error, DecisionsError):
            if failures := self._items.pop(item.number, None):
                self._passing_errors.add(failures.code)
            if not ended.evaluations:  # A replay does not show that the judge works.
                sent_at = None
            self._answers += sent_at is not None
            self._last_answered = max(self._last_answered, sent_at or -math.inf)
        elif kind_of(error) is Kind.BAD_INPUT:
            self._items.pop(item.number, None)
            sent_at = None
        elif ended.cause is Cause.NOT_ALLOWED or sent_at is None:
            sent_at = None
        else:
            has_failed = True
            failures = self._items.setdefault(item.number, _ItemFailures(is_suspect(item)))
            failures.latest = sent_at
            if (code := (code_of(error), error.status_code)) != failures.code:
                failures.code, failures.since = code, sent_at
        first = self._first_tries.get(try_index)
        if first and first.number == item.number:
            first.is_under_way, first.sent_at, first.has_failed = False, sent_at, has_failed

    def may_be_bad(self, item: JobItem) -> bool:
        """Whether an item has failed, and the service has worked since."""
        failures = self._items.get(item.number)
        return is_suspect(item) or (failures is not None and failures.latest < self._last_answered)

    def is_in_a_streak(self, try_index: int) -> bool:
        """Whether several first tries around this one have failed one after another."""
        length = 0
        for first in self._between(try_index - _STREAK + 1, try_index + _STREAK):
            if first.is_under_way or first.sent_at is not None:
                length = length + 1 if first.has_failed else 0
            if length == _STREAK:
                return True
        return False

    def can_classify(self, failure: FailedTry) -> bool:
        """Whether all the first tries that a failure is compared with have ended."""
        end = failure.try_index + _NEIGHBOURS // 2
        if self.next_index < end:
            return False
        return not any(first.is_under_way for first in self._between(failure.try_index, end))

    def classify(self, failure: FailedTry, read_error: DecisionsError | None) -> NextStep:
        """Weigh a failed try. `read_error` is what a free read has just met, if anything."""
        item, _, error, ended = failure
        is_temporary = kind_of(error).is_temporary
        if _is_services_fault(failure, read_error) or self._may_be_a_limit(failure):
            return NextStep(item, try_again=is_temporary)
        failures = self._items[item.number]
        share = self._share_of_failures(failure, failures)
        is_blind = share is None and self._may_be_its_own_fault(failures)
        failures.answers_before = self._answers
        failures.blind_tries += is_blind
        counts = share is not None or is_blind
        if counts:
            failures.counted += 1
            item = item._replace(p_value=item.p_value * (share or _COIN_TOSS))
        if item.p_value < (_LEAST_CHANCE if self.next_index < _MANY else _LEAST_CHANCE_AMONG_MANY):
            del self._items[item.number]
            return NextStep(item._replace(status="failed", p_value=1.0), try_again=False)
        most_tries = _BLIND_EVALUATIONS if ended.has_failed_record else _BLIND_RESENDS
        only_replays = ended.has_failed_record and ended.is_stuck
        may_help = (is_temporary or counts) and not only_replays
        return NextStep(item, try_again=may_help and failures.blind_tries < most_tries)

    def _may_be_a_limit(self, failure: FailedTry) -> bool:
        """A gateway may refuse by dropping connections, and then drops every retry alike."""
        has_passed = self._items[failure.item.number].code in self._passing_errors
        silence = (failure.ended.sent_at or 0) - self._last_answered
        was_dropped = kind_of(failure.error) is Kind.NO_REPLY
        return was_dropped and has_passed and 0 < silence < _LIMIT_SECONDS

    def _may_be_its_own_fault(self, failures: _ItemFailures) -> bool:
        """Tell whether a try counts though the other items show nothing about it.

        While answers still come, and most tries fail, the service is the likelier cause.
        """
        if self._answers > failures.answers_before:
            return False
        if len(self._items) == 1:
            return True
        has_later_answer = failures.since < self._last_answered
        is_one_of_few = self._answers > 0 and len(self._items) <= _FEW_ITEMS
        return failures.was_suspect or has_later_answer or is_one_of_few

    def _share_of_failures(self, failure: FailedTry, failures: _ItemFailures) -> float | None:
        """Return the chance that a try failed by bad luck, if the service worked for others."""
        neighbours = self._neighbours_of(failure)
        failed = sum(first.has_failed for first in neighbours)
        if failed > len(neighbours) / 2:
            return None
        is_alone = len(self._items) == 1
        later_tries = [first for first in neighbours if (first.sent_at or 0) > failures.since]
        if not later_tries and is_alone and failure.ended.has_failed_record:
            later_tries = neighbours[-1:]  # It is the last item, and the judge itself failed on it.
        later_tries = later_tries[-_LATER_TRIES:]
        still_works = sum(first.has_failed for first in later_tries) < len(later_tries) / 2
        # Its own failures are part of the share, which keeps a small job from judging too soon.
        share = (failed + failures.counted + 1) / (len(neighbours) + failures.counted + 2)
        return share if still_works and share < _COIN_TOSS else None

    def _neighbours_of(self, failure: FailedTry) -> list[_FirstTry]:
        end = min(failure.try_index + _NEIGHBOURS // 2, self.next_index)
        sent_at = failure.ended.sent_at or 0
        return [
            first
            for first in self._between(end - _NEIGHBOURS, end)
            if first.number != failure.item.number
            and first.sent_at is not None
            and abs(first.sent_at - sent_at) < _NEIGHBOUR_SECONDS
        ]

    def _between(self, start: int, end: int) -> list[_FirstTry]:
        return [self._first_tries[n] for n in range(start, end) if n in self._first_tries]


def is_suspect(item: JobItem) -> bool:
    """Whether a failure has counted against an item."""
    return item.p_value < 1 or item.status == "failed"


def _is_services_fault(failure: FailedTry, read_error: DecisionsError | None) -> bool:
    item, _, error, ended = failure
    kind = kind_of(error)
    is_wrong_url = kind is Kind.NOT_FOUND and item.session_id is None  # A state cannot be missing.
    if (
        is_wrong_url
        or ended.cause is Cause.NOT_ALLOWED
        or ended.sent_at is None
        or not may_be_items_fault(error)
    ):
        return True
    if read_error is None or ended.has_failed_record:  # Its record could be read.
        return False
    read_kind = kind_of(read_error)
    return read_kind is kind or (read_kind.is_temporary and read_kind is not Kind.RATE_LIMIT)
