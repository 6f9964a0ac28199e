"""Telling a replay from a new evaluation: with proof from a listing, or by a guess from times."""

from datetime import datetime
from urllib.parse import urlencode

from .._errors import DecisionsError
from .._records import Decision
from .._retry import Age
from .._wire.limits import MAX_BYTES, MAX_PAGE_SIZE
from .._wire.replies import Reply, read_decisions, usable_id
from .._wire.requests import MAX_REPLY_BYTES, Request
from .call import Call
from .ledger import Ledger

_LISTING_SECONDS = 5.0  # A listing that is long or hangs must not use up the call's deadline.
_MOST_PAGES = 100
_ROUNDING_SECONDS = 1.0  # Times may come in whole seconds.


def listing_request(**query: object) -> Request:
    """The request for one page of Decisions."""
    room = MAX_REPLY_BYTES + MAX_PAGE_SIZE * MAX_BYTES
    path = f"/decisions?{urlencode(query)}"
    return Request("GET", path, max_reply_bytes=room, max_seconds=_LISTING_SECONDS)


async def list_records(
    call: Call, ledger: Ledger, *, newer_than: str | None = None, pages: int = _MOST_PAGES
) -> bool | None:
    """Show the ledger the newest records, or those that follow one record.

    Return whether the listing's end was reached, or None if it gave an error.
    """
    until = call.clock() + min(_LISTING_SECONDS, call.remaining / 2)
    cursor = {"before_id": newer_than} if newer_than else {}
    for _ in range(min(pages, _MOST_PAGES)):
        call.report("read")
        page = await call.attempt(listing_request(limit=MAX_PAGE_SIZE, **cursor), read_decisions)
        if isinstance(page, DecisionsError):
            return None
        ledger.see(record.id for record in page.data)
        if not page.has_more:
            return True
        next_id = usable_id(page.first_id if newer_than else page.last_id)
        if next_id is None or call.clock() > until:
            break
        cursor = {"before_id" if newer_than else "after_id": next_id}
    return False


def guess_age(record: Decision, reply: Reply | None, seconds: float) -> Age:
    """What its times suggest of a record that has ended, so many `seconds` after our POST.

    Clocks can be wrong, so this may change a wait or a reported number, and never a cap.
    """
    length = _seconds_between(record.created_at, record.completed_at) or 0
    if length > seconds + _ROUNDING_SECONDS:
        return Age.LOOKS_OLD
    ended_ago = _seconds_between(record.completed_at, reply.date if reply else None)
    if ended_ago is None or ended_ago < -_ROUNDING_SECONDS or length < 0:
        return Age.UNKNOWN
    if ended_ago <= seconds + _ROUNDING_SECONDS:
        return Age.NEW
    if seconds / 2 < length <= seconds:  # We waited for as long as it ran, so the clock is off.
        return Age.UNKNOWN
    return Age.LOOKS_OLD


def _seconds_between(earlier: datetime | None, later: datetime | None) -> float | None:
    if earlier is None or later is None:
        return None
    return (later - earlier).total_seconds()
