"""Telling an old record from a new one.

Records' times may be far from the `Date` header's, and from ours. So a proof compares
records only with records, and the `Date` header is no more than a hint.
"""

from datetime import datetime
from urllib.parse import urlencode

from .._errors import DecisionsError
from .._records import Decision, Page
from .._retry import Age
from .._wire.limits import MAX_BYTES, MAX_PAGE_SIZE
from .._wire.replies import read_decisions
from .._wire.requests import MAX_REPLY_BYTES, Request
from .call import Call

_SECONDS = 5.0  # A listing that hangs must not use up the call's deadline.
_ROUNDING = 1.0  # Times may come in whole seconds.


class Marker:
    """The newest record at one moment. A record that is no newer was there by then."""

    def __init__(self, newest: Decision | None) -> None:
        self._newest = newest
        self._just_before: set[str] | None = None

    @classmethod
    async def fetch(cls, call: Call) -> "Marker | None":
        """Ask for the newest record, once. Return None if the listing cannot be had."""
        records = await _list(call, limit=1)
        if records is None:
            return None
        return cls(next(iter(records), None))

    async def covers(self, record: Decision, call: Call) -> bool:
        """Whether a record is proven to have been there when the marker was fetched."""
        newest = self._newest
        if newest is None or record.id == newest.id:
            return newest is not None
        lead = _seconds_between(record.created_at, newest.created_at)
        if lead != 0:
            return lead is not None and lead > 0
        # Equal times prove nothing, but the listing's order does.
        if self._just_before is None:
            records = await _list(call, limit=MAX_PAGE_SIZE, after_id=newest.id)
            self._just_before = {earlier.id for earlier in records or ()}
        return record.id in self._just_before

    def is_later_than(self, record: Decision, seconds: float) -> bool:
        """Whether the marker was made more than so many seconds after a record."""
        if self._newest is None:
            return False
        lead = _seconds_between(record.created_at, self._newest.created_at)
        return lead is not None and lead > seconds + _ROUNDING


def age_by_clock(record: Decision, call: Call) -> Age:
    """What the `Date` header of the call's last reply suggests of a record's age."""
    ago = _seconds_between(record.completed_at, getattr(call.reply, "date", None))
    length = _seconds_between(record.created_at, record.completed_at)
    if ago is None or ago < -_ROUNDING or (length or 0) < 0:
        return Age.UNKNOWN
    if ago <= call.elapsed + _ROUNDING:
        return Age.NEW
    if call.settings.memory.trusts_clock:
        return Age.LOOKS_OLD
    return Age.UNKNOWN


async def list_once(call: Call, **query: object) -> Page[Decision] | DecisionsError:
    """Ask for one page of Decisions, with no retry."""
    room = MAX_REPLY_BYTES + MAX_PAGE_SIZE * MAX_BYTES
    request = Request(
        "GET", f"/decisions?{urlencode(query)}", max_reply_bytes=room, max_seconds=_SECONDS
    )
    return await call.attempt(request, read_decisions)


async def _list(call: Call, **query: object) -> tuple[Decision, ...] | None:
    call.report("read")
    page = await list_once(call, **query)
    return None if isinstance(page, DecisionsError) else page.data


def _seconds_between(earlier: datetime | None, later: datetime | None) -> float | None:
    if earlier is None or later is None:
        return None
    return (later - earlier).total_seconds()
