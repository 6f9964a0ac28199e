"""The items that wait for a try in one run: new ones in the job file, and retries."""

from collections import deque

from .._store.background import BackgroundStore
from .._store.requests import Due
from .._tries import JobItem


class WorkQueue:
    """Gives the items of a run in their order. A retry waits here without its state."""

    def __init__(self, store_thread: BackgroundStore) -> None:
        self._store_thread = store_thread
        self._batch: deque[Due] = deque()
        self._place = 0
        self._is_scattered = False
        self._retries: deque[tuple[JobItem, float]] = deque()

    async def has_new(self) -> bool:
        """Whether an item has had no try in this run."""
        if not self._batch:
            thread = self._store_thread
            self._batch.extend(await thread.call(thread.store.requests.due, self._place))
        return bool(self._batch)

    def take_new(self) -> Due:
        """The item that `has_new` has found."""
        due = self._batch.popleft()
        self._place = due.place
        return due

    async def scatter(self) -> None:
        """From now on, take new items from all over the input."""
        if not self._is_scattered:
            self._is_scattered = True
            self._batch.clear()
            await self._store_thread.call(self._store_thread.store.requests.scatter, self._place)

    def add_retry(self, item: JobItem, not_before: float = 0) -> None:
        self._retries.append((item, not_before))

    @property
    def retries(self) -> int:
        """How many items wait for another try."""
        return len(self._retries)

    @property
    def first_retry_at(self) -> float:
        """When a retry may first be sent, in the event loop's time."""
        return min((not_before for _, not_before in self._retries), default=0)

    async def take_retry(self, now: float) -> Due | None:
        """The next retry. If its time has not come, it goes to the back."""
        item, not_before = self._retries.popleft()
        if not_before > now:
            self.add_retry(item, not_before)
            return None
        thread = self._store_thread
        return Due(
            self._place, await thread.call(thread.store.requests.payload_of, item.number), item
        )
