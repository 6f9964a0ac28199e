"""Whose fault a failure is. Nothing here does any I/O.

An item is failed when chance cannot explain its failures. For each failed try, the share of
failures among other items' first tries is the chance that this one was bad luck. The item
keeps the product of those chances. Repeats are no part of the share, since bad rows crowd them.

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
_WITNESSES = 10  # The latest of them show whether the service still works.
_STREAK = 5  # So many first tries that fail one after another are the service's fault.
_KEPT_TRIES = 10_000

# With nothing to compare it with, an item has as many tries in a run as a plain call has.
_BLIND_EVALUATIONS, _BLIND_RESENDS = 3, 6

_COIN_TOSS = 0.5
_NEVER_AN_ITEMS_FAULT = {
    Kind.BAD_SETUP,
    Kind.QUOTA,
    Kind.RATE_LIMIT,
    Kind.IN_PROGRESS,
    Kind.NO_CONNECTION,
}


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
        place: How many first tries had begun before it.
    """

    item: JobItem
    place: int
    error: DecisionsError
    ending: CreateResult


class Verdict(NamedTuple):
    """What follows from a failed try: the item as it now is, and whether this run repeats it."""

    item: JobItem
    try_again: bool


@define
class _FirstTry:
    number: int
    is_under_way: bool = True
    sent_at: float | None = None  # None if it says nothing about the service.
    has_failed: bool = False


@define
class _Trouble:
    """The failures of one item in this run.

    Attributes:
        was_suspect: Whether an earlier run had found that it fails while others work.
        code: Its latest error.
        since: When it first met that error.
        latest: When its latest POST was sent.
        counted: How many of its tries have counted against it.
        blind_tries: How many had nothing to be compared with.
    """

    was_suspect: bool
    code: tuple[str, int | None] | None = None
    since: float = 0.0
    latest: float = math.inf
    counted: int = 0
    blind_tries: int = 0


class Blame:
    """The first tries of a run, in the order of their beginning, and the items that fail."""

    def __init__(self) -> None:
        self.next_place = 0
        self._first_tries: dict[int, _FirstTry] = {}
        self._troubles: dict[int, _Trouble] = {}  # By the item's number.
        self._last_answered = -math.inf  # When the latest evaluation that completed was sent.

    def begin_first_try(self, item: JobItem) -> None:
        """Note that an item's first try in this run begins, at `next_place`."""
        self._first_tries[self.next_place] = _FirstTry(item.number)
        self._first_tries.pop(self.next_place - _KEPT_TRIES, None)
        self.next_place += 1

    def end_try(self, item: JobItem, place: int, ending: CreateResult) -> None:
        """Note how a try ended. `item` is as it was before that try."""
        error, sent_at = ending.result, ending.sent_at
        has_failed = False
        if not isinstance(error, DecisionsError):
            self._troubles.pop(item.number, None)
            if not ending.evaluations:  # A replay does not show that the judge works.
                sent_at = None
            self._last_answered = max(self._last_answered, sent_at or -math.inf)
        elif kind_of(error) is Kind.BAD_INPUT:
            self._troubles.pop(item.number, None)
            sent_at = None
        elif ending.cause is Cause.NOT_ALLOWED or sent_at is None:
            sent_at = None
        else:
            has_failed = True
            trouble = self._troubles.setdefault(item.number, _Trouble(is_suspect(item)))
            trouble.latest = sent_at
            if (code := (code_of(error), error.status_code)) != trouble.code:
                trouble.code, trouble.since = code, sent_at
        first = self._first_tries.get(place)
        if first and first.number == item.number:
            first.is_under_way, first.sent_at, first.has_failed = False, sent_at, has_failed

    def may_be_bad(self, item: JobItem) -> bool:
        """Whether an item has failed, and the service has worked since."""
        trouble = self._troubles.get(item.number)
        return is_suspect(item) or (trouble is not None and trouble.latest < self._last_answered)

    def is_in_a_streak(self, place: int) -> bool:
        """Whether several first tries around this place have failed one after another."""
        length = 0
        for first in self._between(place - _STREAK + 1, place + _STREAK):
            if first.is_under_way or first.sent_at is not None:
                length = length + 1 if first.has_failed else 0
            if length == _STREAK:
                return True
        return False

    def can_judge(self, failure: FailedTry) -> bool:
        """Whether all the first tries that a failure is compared with have ended."""
        end = failure.place + _NEIGHBOURS // 2
        if self.next_place < end:
            return False
        return not any(first.is_under_way for first in self._between(failure.place, end))

    def judge(self, failure: FailedTry, read_error: DecisionsError | None) -> Verdict:
        """Weigh a failed try. `read_error` is what a free read has just met, if anything."""
        item, _, error, ending = failure
        is_temporary = kind_of(error).is_temporary
        if _is_services_fault(failure, read_error):
            return Verdict(item, try_again=is_temporary)
        trouble = self._troubles[item.number]
        chance = self._chance_of(failure, trouble)
        trouble.counted += chance < 1
        item = item._replace(chance=item.chance * chance)
        if item.chance < (_LEAST_CHANCE if self.next_place < _MANY else _LEAST_CHANCE_AMONG_MANY):
            del self._troubles[item.number]
            return Verdict(item._replace(status="failed", chance=1.0), try_again=False)
        if chance == _COIN_TOSS or (chance == 1 and trouble.was_suspect):
            trouble.blind_tries += 1
        most_tries = _BLIND_EVALUATIONS if ending.has_failed_record else _BLIND_RESENDS
        only_replays = ending.has_failed_record and ending.is_stuck
        may_help = (is_temporary or chance < 1) and not only_replays
        return Verdict(item, try_again=may_help and trouble.blind_tries < most_tries)

    def _chance_of(self, failure: FailedTry, trouble: _Trouble) -> float:
        """The chance that a try failed by bad luck. It is 1 if the try counts for nothing."""
        neighbours = self._neighbours_of(failure)
        failed = sum(first.has_failed for first in neighbours)
        if failed > len(neighbours) / 2:
            return 1
        is_alone = len(self._troubles) == 1
        witnesses = [first for first in neighbours if (first.sent_at or 0) > trouble.since]
        if not witnesses and is_alone and failure.ending.has_failed_record:
            witnesses = neighbours[-1:]  # It is the last item, and the judge itself failed on it.
        witnesses = witnesses[-_WITNESSES:]
        still_works = sum(first.has_failed for first in witnesses) < len(witnesses) / 2
        # Its own failures are part of the share, which keeps a small job from judging too soon.
        share = (failed + trouble.counted + 1) / (len(neighbours) + trouble.counted + 2)
        if still_works and share < _COIN_TOSS:
            return share
        return _COIN_TOSS if is_alone else 1

    def _neighbours_of(self, failure: FailedTry) -> list[_FirstTry]:
        end = min(failure.place + _NEIGHBOURS // 2, self.next_place)
        sent_at = failure.ending.sent_at or 0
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
    return item.chance < 1 or item.status == "failed"


def _is_services_fault(failure: FailedTry, read_error: DecisionsError | None) -> bool:
    item, _, error, ending = failure
    kind = kind_of(error)
    is_wrong_url = kind is Kind.NOT_FOUND and item.session_id is None  # A state cannot be missing.
    if (
        is_wrong_url
        or ending.cause is Cause.NOT_ALLOWED
        or ending.sent_at is None
        or not may_be_items_fault(error)
    ):
        return True
    if read_error is None or ending.has_failed_record:  # Its record could be read.
        return False
    read_kind = kind_of(read_error)
    return read_kind is kind or (read_kind.is_temporary and read_kind is not Kind.RATE_LIMIT)
