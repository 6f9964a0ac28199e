"""Cursor paging: lazy, and in either direction."""

from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from contextlib import aclosing
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

from attrs import evolve, field, frozen

from .._errors import NotFoundError, UnexpectedReplyError, invalid
from .._records import Page
from .._wire.limits import MAX_BYTES, MAX_PAGE_SIZE, check_optional, check_whole, checked_id
from .._wire.replies import usable_id
from .._wire.requests import MAX_REPLY_BYTES, Request
from .._wire.sessions import SESSIONS_PATH, SessionBookmark
from .call import Call, Settings

T = TypeVar("T")

_LOST_CURSOR = (
    "The cursor {} is not in this listing: its record has expired or was archived, or it is "
    "outside the filters or this token's scope. Start again with no cursor."
)


@frozen
class Listing(Generic[T]):
    """What to list, and how. The arguments of the client's methods are checked here.

    Attributes:
        is_filtered: Whether `parse` drops records, so that a page is never made smaller.
        session_filters: The arguments of a listing of Sessions.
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
    is_filtered: bool = False
    session_filters: Mapping[str, object] | None = None

    def __attrs_post_init__(self) -> None:
        if self.after_id is not None and self.before_id is not None:
            raise invalid("before_id", "cannot be given together with after_id")
        for name, cursor in ("after_id", self.after_id), ("before_id", self.before_id):
            if cursor is not None:
                checked_id(cursor, name)
        check_whole(self.page_size, "page_size", 1, MAX_PAGE_SIZE)
        check_optional(self.max_items, "max_items", 0)


class Paginator(Generic[T]):
    """A listing. Iterate over it for records, or over `pages()` for pages.

    Awaiting it gives the first page. Each iteration starts from the beginning, and holds
    nothing open between pages. Records come in the order of the walk, so the last one that
    you handled is a safe cursor. A page keeps the service's order.
    """

    def __init__(self, listing: Listing[T]) -> None:
        self._listing = listing
        self._is_forward = listing.before_id is None

    async def __aiter__(self) -> AsyncGenerator[T, None]:
        async for page in self.pages():
            for record in self._in_walking_order(page):
                yield record
            del page  # As in `pages`.

    def __await__(self) -> Generator[Any, None, Page[T]]:
        return self._first_page().__await__()

    async def _first_page(self) -> Page[T]:
        async with aclosing(self.pages()) as pages:
            return await anext(pages, Page((), has_more=False))

    def _in_walking_order(self, page: Page[T]) -> tuple[T, ...]:
        return page.data if self._is_forward else page.data[::-1]

    async def pages(self) -> AsyncGenerator[Page[T], None]:
        """Yield each page. Raises `UnexpectedReplyError` if the cursor stalls or circles."""
        listing = self._listing
        cursor = listing.after_id or listing.before_id
        seen = {cursor}
        filters = listing.filters
        bookmark: Any = None
        if listing.path == SESSIONS_PATH and self._is_forward:
            bookmark = SessionBookmark(is_ascending=filters.get("order") == "asc")
        remaining = listing.max_items
        while remaining != 0:
            try:
                page = await self._fetch(filters, cursor, remaining)
            except NotFoundError as error:
                if not (rest := bookmark and bookmark.filters_to_go_on()):
                    if cursor:
                        error.message = _LOST_CURSOR.format(cursor)
                    raise
                filters, cursor, seen = {**filters, **rest}, None, set()
                continue
            cursor = usable_id(page.last_id if self._is_forward else page.first_id)
            if page.has_more and cursor and cursor in seen:
                raise UnexpectedReplyError(f"The listing came back to the cursor {cursor}.")
            seen.add(cursor)
            if bookmark:
                page = evolve(page, data=bookmark.take(page.data))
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
        self, filters: Mapping[str, str], cursor: str | None, remaining: int | None
    ) -> Page[T]:
        listing, limit = self._listing, self._listing.page_size
        if remaining and not listing.is_filtered:
            limit = min(limit, remaining)
        query = {**filters, "limit": str(limit)}
        if cursor is not None:
            query["after_id" if self._is_forward else "before_id"] = cursor
        room = MAX_REPLY_BYTES + limit * MAX_BYTES
        request = Request("GET", f"{listing.path}?{urlencode(query)}", max_reply_bytes=room)
        return await Call(listing.settings, listing.timeout).fetch(request, listing.parse)
