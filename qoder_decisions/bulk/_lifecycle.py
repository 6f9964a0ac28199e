"""The life of an item, for jobs and streams alike. The store only applies what is decided here.

An item starts as pending. An answer makes it completed. It becomes failed only if a
failure is its own, since a failure that every item would meet says nothing about this one.
`RULES` says, for each kind of error, what can show that it is the item's own.

An item keeps its key, so that whatever it was paid for is replayed. It gets a new one in
two cases only:

    Its last reply was             And                                 When
    ---------------------------    --------------------------------    ------------------
    a 402 or 429 with no record    it cannot have completed unseen     before its next try
    an error that its key          `needs_new_key` holds               with `retry_failed`
    repeats for ever
"""

import math
from array import array
from bisect import bisect_right
from collections.abc import Iterable
from enum import Flag, IntEnum, auto
from typing import Literal, NamedTuple

from attrs import define

from .._calls.link import Link
from .._errors import DecisionsError, Kind, NotFoundError, UnexpectedReplyError, code_of, kind_of

Status = Literal["completed", "failed", "pending"]
_Symptom = tuple[Kind, int | None]

MAX_CONSECUTIVE_FAILURES = 5
"""So many items that fail one after another show a fault of the service."""

FEW_ITEMS = 10
RUNS_TO_FAIL = 3


class Proof(Flag):
    """What can show that a failure is the item's own."""

    NONE = 0
    THE_ERROR = auto()  # The error says so itself.
    OTHERS_MEANWHILE = auto()  # Another item was answered between its first and last POST.
    ALONE = auto()  # The items next to it were answered.
    ALONE_TWICE = auto()  # The same, and it failed again later.
    THREE_RUNS = auto()  # It recurred in three runs, with too few items to tell in another way.


class Rule(NamedTuple):
    """What a job does about one kind of error."""

    proof: Proof
    waits_it_out: bool  # Whether it goes on trying, for as long as its patience lasts.


RULES = {
    Kind.BAD_INPUT: Rule(Proof.THE_ERROR, False),
    Kind.UNUSABLE: Rule(Proof.ALONE | Proof.THREE_RUNS, False),
    Kind.NOT_FOUND: Rule(Proof.ALONE_TWICE | Proof.THREE_RUNS, False),
    Kind.REJECTED: Rule(Proof.ALONE_TWICE | Proof.THREE_RUNS, False),
    Kind.FORBIDDEN: Rule(Proof.ALONE_TWICE | Proof.THREE_RUNS, False),
    Kind.BAD_SETUP: Rule(Proof.NONE, False),
    Kind.QUOTA: Rule(Proof.NONE, False),
    Kind.FAULT: Rule(Proof.OTHERS_MEANWHILE | Proof.ALONE_TWICE | Proof.THREE_RUNS, True),
    Kind.UNAVAILABLE: Rule(Proof.OTHERS_MEANWHILE, True),
    Kind.NO_REPLY: Rule(Proof.THREE_RUNS, True),
    Kind.TIMED_OUT: Rule(Proof.THREE_RUNS, True),
    Kind.IN_PROGRESS: Rule(Proof.NONE, True),
    Kind.RATE_LIMIT: Rule(Proof.NONE, True),
    Kind.NO_CONNECTION: Rule(Proof.NONE, True),
}

# These codes speak of one input, so they need less proof than other faults.
_CODES_ABOUT_THE_INPUT = ("decision_invalid_upstream_response", "decision_context_read_failed")


class ItemToSend(NamedTuple):
    """An item on its way to the service, with what earlier tries have shown."""

    turn: int
    position: int
    number: int
    id: str
    revision: str
    session_id: str | None
    generation: int
    link: int
    status: Status
    tried: int
    failed_runs: int
    decision_id: str | None
    error_code: str | None
    refused_without_record: bool
    may_have_completed: bool
    subject: bytes


class ItemUpdate(NamedTuple):
    """What one try has shown of an item."""

    number: int
    status: Status
    link: int
    judged_at: float
    decision_id: str | None = None
    answers: str | None = None
    context: str | None = None
    emulated: bool = False
    error_code: str | None = None
    error_message: str | None = None
    refused_without_record: bool = False
    may_have_completed: bool = False


def proof_for(error: DecisionsError, session_id: str | None) -> Proof:
    """What could show that this error is the item's own."""
    kind = kind_of(error)
    is_redirect = isinstance(error, UnexpectedReplyError) and kind is Kind.REJECTED
    is_wrong_url = kind is Kind.NOT_FOUND and session_id is None  # A state cannot be missing.
    is_gateway = kind is Kind.UNAVAILABLE and error.code is None
    if is_redirect or is_wrong_url or is_gateway:
        return Proof.NONE
    if error.code in _CODES_ABOUT_THE_INPUT:
        return RULES[kind].proof | Proof.ALONE
    return RULES[kind].proof


def status_in_stream(error: DecisionsError | None) -> Status:
    """A stream cannot wait for proof, so an item has failed only if no repeat could help."""
    if error is None:
        return "completed"
    if kind_of(error) in (Kind.BAD_INPUT, Kind.UNUSABLE):
        return "failed"
    return "pending"


def status_after(item: ItemToSend, error: DecisionsError) -> Status:
    """An item's status just after an error. Only an answer undoes a failure."""
    if item.status == "failed" or kind_of(error) is Kind.BAD_INPUT:
        return "failed"
    return "pending"


def needs_new_key(item: ItemToSend, error: DecisionsError, link: Link) -> bool:
    """Whether an item has just met the error of its last try again, so that its key is stuck."""
    if link.refused_without_record:
        return item.refused_without_record
    if code_of(error) != item.error_code or isinstance(error, NotFoundError):
        return False
    kind = kind_of(error)
    if link.has_failed or kind in (Kind.BAD_INPUT, Kind.UNUSABLE):
        return True
    # A 5xx from the service itself, whose record cannot be read. One with no code may be a
    # gateway's, in front of a key that has completed.
    is_stored = error is link.last_post_error and bool(error.code or link.decision_id)
    return is_stored and kind in (Kind.FAULT, Kind.UNAVAILABLE)


def with_new_key(item: ItemToSend) -> ItemToSend:
    """The item as a new request, of which nothing is known yet."""
    return item._replace(
        generation=item.generation + 1,
        link=0,
        tried=0,
        decision_id=None,
        refused_without_record=False,
        may_have_completed=False,
    )


@define(eq=False)
class FailedTry:
    """A try that ended with an error, while it is open whose fault that was.

    Attributes:
        item: The item, without its subject.
        order: Which try of the run it was.
        error: How it ended.
        proof: What could show that the error is the item's own.
        first_post: When it first met this error.
        last_post: When its last POST was sent.
        was_cut_short: Whether it was put aside before it had had all of its retries.
        is_stuck: Whether sending the same key again could only replay the failure.
        is_suspect: Whether it has failed before, in this run or another, while the service worked.
        is_alone: Whether the items next to it were answered.
        is_own: Whether the error is proven to be the item's own.
    """

    item: ItemToSend
    order: int
    error: DecisionsError
    proof: Proof
    first_post: float
    last_post: float
    was_cut_short: bool
    is_stuck: bool
    is_suspect: bool
    is_alone: bool = False
    is_own: bool = False

    @property
    def kind(self) -> Kind:
        return kind_of(self.error)

    @property
    def symptom(self) -> _Symptom:
        """What two failures must share to count as the same one."""
        return self.kind, self.error.status_code


class _Mark(IntEnum):
    UNDER_WAY = 0
    ANSWERED = 1
    FAILED = 2
    SAYS_NOTHING = 3


class OutageDetector:
    """Tells bad items from a bad service, by how the tries around them went.

    The order is that of starting, not of ending: a bad item ends late, having been retried.
    """

    def __init__(self) -> None:
        self._marks = bytearray()
        self._answered_at = array("d")  # When each answered evaluation began, if that is known.
        self._failures: list[FailedTry] = []
        self._alone_before: dict[int, _Symptom] = {}  # Both by the item's number.
        self._failed_at: dict[int, float] = {}
        self._latest_answer = -math.inf
        self.has_answers = False

    def start(self) -> int:
        """Note that a try begins, and return its place in the order."""
        self._marks.append(_Mark.UNDER_WAY)
        return len(self._marks) - 1

    def answered(self, order: int, earliest: float, latest: float) -> None:
        """Note an answer, whose evaluation began between the times `earliest` and `latest`."""
        self._marks[order] = _Mark.ANSWERED
        self.has_answers = True
        self._latest_answer = max(self._latest_answer, earliest)
        if earliest == latest:
            self._answered_at.append(earliest)

    def skip(self, order: int) -> None:
        """Note a try that says nothing about the service."""
        self._marks[order] = _Mark.SAYS_NOTHING

    def is_suspect(self, item: ItemToSend) -> bool:
        """Whether the item has failed before, in this run or another, while the service worked."""
        was_followed = self._latest_answer > self._failed_at.get(item.number, math.inf)
        return was_followed or self.has_failed_alone(item)

    def has_failed_alone(self, item: ItemToSend) -> bool:
        return item.failed_runs > 0 or item.number in self._alone_before

    def failed(self, failure: FailedTry) -> bool:
        """Note a failure, and say whether too many have now come one after another."""
        self._failures.append(failure)
        if Proof.THREE_RUNS in failure.proof:
            self._failed_at.setdefault(failure.item.number, failure.last_post)
        if self._alone_before.get(failure.item.number) == failure.symptom:
            self.skip(failure.order)
            return False
        self._marks[failure.order] = _Mark.FAILED
        length, _ = self._streak_around(failure.order)
        return length >= MAX_CONSECUTIVE_FAILURES

    def settle(self) -> list[FailedTry]:
        """Return the failures since the last call, each marked with what is now proven."""
        failures, self._failures = self._failures, []
        answered_at = sorted(self._answered_at) if failures else []
        for failure in failures:
            failure.is_own = bool(failure.proof & self._proofs_of(failure, answered_at))
            if failure.is_alone:
                self._alone_before[failure.item.number] = failure.symptom
        return failures

    def _proofs_of(self, failure: FailedTry, answered_at: list[float]) -> Proof:
        proofs = Proof.NONE
        if self._alone_before.get(failure.item.number) == failure.symptom:
            failure.is_alone = True
            return Proof.ALONE | Proof.ALONE_TWICE
        length, is_followed_by_answer = self._streak_around(failure.order)
        is_short_streak = length < MAX_CONSECUTIVE_FAILURES and self.has_answers
        # An answer from before an outage began says nothing of the failures in that outage.
        has_worked_since = self._latest_answer >= failure.first_post
        failure.is_alone = is_short_streak and is_followed_by_answer and has_worked_since
        if failure.was_cut_short:
            return proofs
        if is_short_streak:
            proofs |= Proof.ALONE
        # A 403 stops the run, so no answer follows it, and its second time is in a later run.
        if is_short_streak and failure.kind is Kind.FORBIDDEN:
            failure.is_alone = True
            if failure.item.error_code == code_of(failure.error):
                proofs |= Proof.ALONE_TWICE
        next_answer = bisect_right(answered_at, failure.first_post)
        if next_answer < len(answered_at) and answered_at[next_answer] < failure.last_post:
            proofs |= Proof.OTHERS_MEANWHILE
        return proofs

    def _streak_around(self, order: int) -> tuple[int, bool]:
        """The length of the streak of failures here, up to the limit, and if an answer follows."""
        before, _ = self._count_failures(range(order - 1, -1, -1))
        after, is_followed_by_answer = self._count_failures(range(order + 1, len(self._marks)))
        return before + 1 + after, is_followed_by_answer

    def _count_failures(self, orders: Iterable[int]) -> tuple[int, bool]:
        count = 0
        for order in orders:
            mark = self._marks[order]
            if mark == _Mark.FAILED:
                count += 1
            if mark in (_Mark.ANSWERED, _Mark.UNDER_WAY) or count >= MAX_CONSECUTIVE_FAILURES:
                return count, mark == _Mark.ANSWERED
        return count, False


def to_try_again(failures: list[FailedTry], *, is_stalled: bool) -> list[FailedTry]:
    """Which of a round's open failures the same run tries again.

    Args:
        failures: The failures that are not proven to be their items' own.
        is_stalled: Whether the round brought no answer, and was a second try or a small one.
    """
    waiting = [f for f in failures if RULES[f.kind].waits_it_out and not f.is_stuck]
    # Suspects, or so few, may well be bad items. Those are not worth a whole wait in every run.
    waiting = [f for f in waiting if not (f.is_suspect and _could_count(f))]
    if is_stalled and len(waiting) < FEW_ITEMS:
        waiting = [f for f in waiting if not _could_count(f)]
    alone = [f for f in failures if f.is_alone and Proof.ALONE_TWICE in f.proof]
    return list(dict.fromkeys([*waiting, *alone]))


def counts_as_failed_run(failure: FailedTry, items_due: int) -> bool:
    """Whether a failure that stays open at the end of a run counts toward `RUNS_TO_FAIL`."""
    return _could_count(failure) and (
        items_due < FEW_ITEMS or failure.is_alone or failure.is_suspect
    )


def _could_count(failure: FailedTry) -> bool:
    return Proof.THREE_RUNS in failure.proof and not failure.was_cut_short
