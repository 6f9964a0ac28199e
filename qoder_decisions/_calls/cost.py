"""What creates cost: the budget of a run, and the cost of one create within it.

A replay is free. A record's id can prove one, and its times can hint at one. A cap trusts no clock.
"""

import math
from collections import OrderedDict
from collections.abc import Hashable, Iterable
from datetime import datetime
from enum import Enum, auto
from urllib.parse import urlencode

from .._errors import DecisionsError
from .._records import Decision
from .._wire.limits import MAX_BYTES, MAX_PAGE_SIZE
from .._wire.replies import Reply, read_decisions, usable_id
from .._wire.requests import MAX_REPLY_BYTES, Request
from .call import Call

_MOST_RECORDS = 20_000  # To forget a record is safe: its replay then counts as paid.

_LISTING_SECONDS = 5.0  # A listing that is long or hangs must not use up the call's deadline.
_MOST_PAGES = 100
_ROUNDING_SECONDS = 1.0  # Times may come in whole seconds.


class EvaluationBudget:
    """What one run has paid, and may still have to pay. A plain call has its own.

    A key can cost one evaluation. It is open from before its POST until its cost is known.

    Attributes:
        evaluations: What was paid for, without the records that only look like replays.
            This is the number to report. The cap counts those records too.
    """

    def __init__(self, limit: int | None = None) -> None:
        self.evaluations = 0
        self._limit = math.inf if limit is None else limit
        self._paid = 0
        # Both hold the number of records that had been seen by then, which puts them in order.
        self._opened_at: dict[str, int] = {}
        self._seen_at: OrderedDict[str, int] = OrderedDict()
        self._records_seen = 0

    @property
    def is_used_up(self) -> bool:
        """Whether no other key may be opened just now."""
        return self._paid + len(self._opened_at) >= self._limit

    def is_open(self, key: str) -> bool:
        return key in self._opened_at

    def open(self, key: str) -> bool:
        """Hold a place for a key that is about to be sent. Return False if none is left."""
        if key not in self._opened_at:
            if self._limit < math.inf and self.is_used_up:
                return False
            self._opened_at[key] = self._records_seen
        return True

    def release(self, key: str) -> None:
        """Close a key that has cost nothing."""
        self._opened_at.pop(key, None)

    def charge(self, key: str, *, looks_like_replay: bool) -> None:
        """Close a key that may have cost an evaluation."""
        self.release(key)
        self._paid += 1
        if not looks_like_replay:
            self.evaluations += 1

    def add_known(self, record_ids: Iterable[str]) -> None:
        """Note records that exist. A key that is opened from now on cannot start them."""
        for record_id in record_ids:
            self._records_seen += 1
            self._seen_at.setdefault(record_id, self._records_seen)
            if len(self._seen_at) > _MOST_RECORDS:
                self._seen_at.popitem(last=False)

    def is_known_replay(self, record_id: str | None, key: str) -> bool:
        """Whether it is proven that no POST of this key in this run has started the record."""
        if not self.is_open(key):
            return True
        return self._seen_at.get(record_id or "", math.inf) <= self._opened_at[key]


class Origin(Enum):
    """Whether a record was there before this create sent its key."""

    KNOWN_REPLAY = auto()  # Its id proves that it was.
    LIKELY_REPLAY = auto()  # Only its times say so.
    UNKNOWN = auto()
    NEW = auto()


class Listed(Enum):
    """How much of a listing was read."""

    COMPLETE = auto()
    PARTIAL = auto()
    UNAVAILABLE = auto()


class Cost:
    """The evaluations of one create, within a budget that others may share.

    Attributes:
        evaluations: How many it is known to have started.
        listed: How the last listing ended, or None if it has made none.
    """

    def __init__(
        self, call: Call, owner: Hashable, budget: EvaluationBudget, knows_all_records: bool
    ) -> None:
        self.evaluations = 0
        self.listed: Listed | None = None
        self._call, self._owner, self._budget = call, owner, budget
        self._needs_no_listing = knows_all_records

    def settle(
        self,
        key: str,
        sent_at: float | None,
        record_id: str | None,
        record: Decision | None = None,
        *,
        is_free: bool = False,
    ) -> Origin:
        """Close a key whose evaluation has ended, and return where its record came from."""
        recent = self._call.settings.recent_keys
        is_first_sight = record is None or recent.is_first_sight(record.id)
        if self._budget.is_known_replay(record_id, key):
            origin = Origin.KNOWN_REPLAY
        elif not is_first_sight:
            origin = Origin.LIKELY_REPLAY
        elif self._needs_no_listing or self.listed is Listed.COMPLETE:
            origin = Origin.NEW
        elif record is None or sent_at is None:
            origin = Origin.UNKNOWN
        else:
            origin = _guess_origin(record, self._call.reply, self._call.clock() - sent_at)

        if is_free or origin is Origin.KNOWN_REPLAY:
            self._budget.release(key)
        else:
            self._budget.charge(key, looks_like_replay=origin is Origin.LIKELY_REPLAY)
        # A plain call also reports what an earlier one has started, and never saw.
        was_missed = is_first_sight and recent.is_uncounted(self._owner, key)
        if not is_free and (was_missed or origin in (Origin.NEW, Origin.UNKNOWN)):
            self.evaluations += 1
        return origin

    def leave_open(self, key: str) -> None:
        """Let the client's next call with this key report what it has cost."""
        if self._budget.is_open(key) and not self._call.is_bulk:
            self._call.settings.recent_keys.note_uncounted(self._owner, key)

    async def learn_records_after(self, record_id: str) -> None:
        """If others have been here, the records of the next retry keys follow this one."""
        if not self._needs_no_listing and self.listed is not Listed.UNAVAILABLE:
            self.listed = await list_records(self._call, self._budget, newer_than=record_id)


def listing_request(**query: object) -> Request:
    """The request for one page of Decisions."""
    room = MAX_REPLY_BYTES + MAX_PAGE_SIZE * MAX_BYTES
    path = f"/decisions?{urlencode(query)}"
    return Request("GET", path, max_reply_bytes=room, max_seconds=_LISTING_SECONDS)


async def list_records(
    call: Call, budget: EvaluationBudget, *, newer_than: str | None = None, pages: int = _MOST_PAGES
) -> Listed:
    """Show the budget the newest records, or those that follow one record."""
    until = call.clock() + min(_LISTING_SECONDS, call.remaining / 2)
    cursor = {"before_id": newer_than} if newer_than else {}
    for _ in range(min(pages, _MOST_PAGES)):
        call.report("read")
        page = await call.attempt(listing_request(limit=MAX_PAGE_SIZE, **cursor), read_decisions)
        if isinstance(page, DecisionsError):
            return Listed.UNAVAILABLE
        budget.add_known(record.id for record in page.data)
        if not page.has_more:
            return Listed.COMPLETE
        next_id = usable_id(page.first_id if newer_than else page.last_id)
        if next_id is None or call.clock() > until:
            break
        cursor = {"before_id" if newer_than else "after_id": next_id}
    return Listed.PARTIAL


def _guess_origin(record: Decision, reply: Reply | None, seconds: float) -> Origin:
    """What its times suggest of a record that has ended, so many `seconds` after our POST.

    Clocks can be wrong, so this may change a wait or a reported number, and never a cap.
    """
    length = _seconds_between(record.created_at, record.completed_at) or 0
    if length > seconds + _ROUNDING_SECONDS:
        return Origin.LIKELY_REPLAY
    ended_ago = _seconds_between(record.completed_at, reply.date if reply else None)
    if ended_ago is None or ended_ago < -_ROUNDING_SECONDS or length < 0:
        return Origin.UNKNOWN
    if ended_ago <= seconds + _ROUNDING_SECONDS:
        return Origin.NEW
    if seconds / 2 < length <= seconds:  # We waited for as long as it ran, so the clock is off.
        return Origin.UNKNOWN
    return Origin.LIKELY_REPLAY


def _seconds_between(earlier: datetime | None, later: datetime | None) -> float | None:
    if earlier is None or later is None:
        return None
    return (later - earlier).total_seconds()
