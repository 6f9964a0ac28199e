"""Cursor paging: lazy, and in either direction."""

from collections import deque
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

from attrs import field, frozen

from .._errors import NotFoundError, UnexpectedReplyError, invalid
from .._records import Page
from .._wire.limits import MAX_BYTES, MAX_PAGE_SIZE, check_whole, checked_id
from .._wire.replies import usable_id
from .._wire.requests import MAX_REPLY_BYTES, Request
from .call import Call, Settings

T = TypeVar("T")

_SPARE_CURSORS = 10


@frozen(kw_only=True)
class Listing(Generic[T]):
    """What to list, and how. The arguments of the client's methods are checked here.

    Attributes:
        id_of: Gives a record's id, where a record can vanish while it serves as the cursor.
        is_filtered: Whether `parse` drops records, so that a page is never made smaller.
    """

    settings: Settings = field(repr=False)
    path: str
    filters: Mapping[str, str]
    parse: Callable[[Any], Page[T]]
    after_id: str | None = None
    before_id: str | None = None
    page_size: int = MAX_PAGE_SIZE
    max_items: int | None = None
    timeout: float | None = None
    id_of: Callable[[T], str] | None = None
    is_filtered: bool = False

    def __attrs_post_init__(self) -> None:
        if self.after_id is not None and self.before_id is not None:
            raise invalid("before_id", "cannot be given together with after_id")
        if self.after_id is not None:
            checked_id(self.after_id, "after_id")
        if self.before_id is not None:
            checked_id(self.before_id, "before_id")
        check_whole(self.page_size, "page_size", 1, MAX_PAGE_SIZE)
        if self.max_items is not None:
            check_whole(self.max_items, "max_items", 0)


class Paginator(Generic[T]):
    """A listing. Iterate over it for records, or over `pages()` for pages.

    Each iteration starts from the beginning, and holds nothing open between pages.
    """

    def __init__(self, listing: Listing[T]) -> None:
        self._listing = listing
        self._is_forward = listing.before_id is None

    async def __aiter__(self) -> AsyncGenerator[T, None]:
        async for page in self.pages():
            for record in page.data:
                yield record
            del page  # As in `pages`.

    async def pages(self) -> AsyncGenerator[Page[T], None]:
        """Yield each page. Raises `UnexpectedReplyError` if the cursor stalls or circles."""
        listing = self._listing
        cursor = listing.after_id or listing.before_id
        seen = {cursor}
        spares: deque[str] = deque(maxlen=_SPARE_CURSORS)
        remaining = listing.max_items
        while remaining != 0:
            page = await self._fetch(cursor, spares, remaining)
            cursor = usable_id(page.last_id if self._is_forward else page.first_id)
            if page.has_more and cursor and cursor in seen:
                raise UnexpectedReplyError(f"The listing came back to the cursor {cursor}.")
            seen.add(cursor)
            if listing.id_of and self._is_forward:
                spares.extend(filter(usable_id, map(listing.id_of, page.data)))
            if remaining is not None:
                page = self._nearest(page, remaining)
                remaining -= len(page.data)
            yield page
            if not page.has_more or remaining == 0:
                return
            if cursor is None:
                raise UnexpectedReplyError("The listing has more records, but no cursor for them.")
            del page  # The next page is read faster if this one's memory is free.

    def _nearest(self, page: Page[T], count: int) -> Page[T]:
        """A page cut to the records that are nearest to its cursor."""
        if len(page.data) <= count:
            return page
        kept: Any = page.data[:count] if self._is_forward else page.data[-count:]
        return Page(kept, has_more=True, first_id=kept[0].id, last_id=kept[-1].id)

    async def _fetch(
        self, cursor: str | None, spares: deque[str], remaining: int | None
    ) -> Page[T]:
        """Get the page after a cursor. If its record is gone, the one before it serves."""
        limit = self._listing.page_size
        if remaining and not self._listing.is_filtered:
            limit = min(limit, remaining)
        while True:
            try:
                return await self._fetch_after(cursor, limit)
            except NotFoundError:
                if cursor and cursor in spares:
                    spares.remove(cursor)
                if not spares:
                    raise
                cursor = spares[-1]

    async def _fetch_after(self, cursor: str | None, limit: int) -> Page[T]:
        listing = self._listing
        query = {**listing.filters, "limit": str(limit)}
        if cursor is not None:
            query["after_id" if self._is_forward else "before_id"] = cursor
        room = MAX_REPLY_BYTES + limit * MAX_BYTES
        request = Request("GET", f"{listing.path}?{urlencode(query)}", max_reply_bytes=room)
        return await Call(listing.settings, listing.timeout).fetch(request, listing.parse)
