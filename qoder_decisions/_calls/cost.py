"""What one create costs. A replay is free: a record's id can prove one, and times can hint."""

from collections.abc import Hashable
from datetime import datetime
from enum import Enum, auto
from urllib.parse import urlencode

from .._errors import DecisionsError
from .._records import Decision
from .._wire.limits import MAX_BYTES, MAX_PAGE_SIZE
from .._wire.replies import Reply, read_decisions, usable_id
from .._wire.requests import MAX_REPLY_BYTES, Request
from .budget import EvaluationBudget
from .call import Call

_LISTING_SECONDS = 5.0  # A listing that is long or hangs must not use up the call's deadline.
_MOST_PAGES = 100
_ROUNDING_SECONDS = 1.0  # Times may come in whole seconds.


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
