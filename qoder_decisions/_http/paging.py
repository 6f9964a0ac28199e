"""Cursor paging: lazy, in either direction, in constant memory."""

from collections.abc import AsyncGenerator, Callable, Mapping
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

from attrs import evolve

from .._errors import UnexpectedReplyError, invalid
from .._records import Page
from .._wire.encoding import MAX_BYTES
from .._wire.limits import MAX_PAGE_SIZE, check_whole, checked_id
from .._wire.replies import usable_id
from .._wire.requests import MAX_REPLY_BYTES, Request
from .call import Call, Settings

T = TypeVar("T")


class Paginator(Generic[T]):
    """A listing. Iterate over it for records, or over `pages()` for pages.

    Each iteration starts from the beginning, and holds nothing open between pages.
    """

    def __init__(
        self,
        settings: Settings,
        path: str,
        filters: Mapping[str, str],
        parse: Callable[[Any], Page[T]],
        *,
        after_id: str | None,
        before_id: str | None,
        page_size: int,
        max_items: int | None,
        timeout: float | None,
    ) -> None:
        if after_id is not None and before_id is not None:
            raise invalid("before_id", "cannot be given together with after_id")
        check_whole(page_size, "page_size", 1, MAX_PAGE_SIZE)
        if max_items is not None:
            check_whole(max_items, "max_items", 0)
        self._forward = before_id is None
        self._direction = "after_id" if self._forward else "before_id"
        start = after_id if self._forward else before_id
        self._start = None if start is None else checked_id(start, self._direction)
        self._settings, self._timeout = settings, timeout
        self._path, self._filters, self._parse = path, filters, parse
        self._page_size, self._max_items = page_size, max_items

    async def __aiter__(self) -> AsyncGenerator[T, None]:
        async for page in self.pages():
            for record in page.data:
                yield record

    async def pages(self) -> AsyncGenerator[Page[T], None]:
        """Yield each page. Raises `UnexpectedReplyError` if the cursor stalls or circles."""
        cursor = landmark = self._start
        remaining, count = self._max_items, 0
        while remaining != 0:
            page = await self._fetch(cursor, min(self._page_size, remaining or MAX_PAGE_SIZE))
            following = usable_id(page.last_id if self._forward else page.first_id)
            if page.has_more and following and following in (cursor, landmark):
                raise UnexpectedReplyError(f"The listing came back to the cursor {following}.")
            if remaining is not None:
                nearest = page.data[:remaining] if self._forward else page.data[-remaining:]
                page, remaining = evolve(page, data=nearest), remaining - len(nearest)
            yield page
            if not page.has_more or remaining == 0:
                return
            if following is None:
                raise UnexpectedReplyError("The listing has more records, but no cursor for them.")
            cursor, count = following, count + 1
            if count.bit_count() == 1:  # Brent's method finds a circle of any length.
                landmark = cursor

    async def _fetch(self, cursor: str | None, limit: int) -> Page[T]:
        query = {**self._filters, "limit": str(limit)}
        if cursor is not None:
            query[self._direction] = cursor
        room = MAX_REPLY_BYTES + limit * MAX_BYTES
        request = Request("GET", f"{self._path}?{urlencode(query)}", max_reply_bytes=room)
        return await Call(self._settings, self._timeout).fetch(request, self._parse)
