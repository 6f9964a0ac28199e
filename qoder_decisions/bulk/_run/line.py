"""The items that wait for a try in one run: new ones in the job file, and repeats."""

from collections import deque

from .._store.background import BackgroundStore
from .._store.writer import Due
from .._tries import JobItem


class Line:
    """Gives the items of a run in their order. A repeat waits here without its state."""

    def __init__(self, store_thread: BackgroundStore) -> None:
        self._store_thread = store_thread
        self._batch: deque[Due] = deque()
        self._turn = 0
        self._is_scattered = False
        self._repeats: deque[tuple[JobItem, float]] = deque()

    async def has_new(self) -> bool:
        """Whether an item has had no try in this run."""
        if not self._batch:
            thread = self._store_thread
            self._batch.extend(await thread.call(thread.store.due, self._turn))
        return bool(self._batch)

    def take_new(self) -> Due:
        """The item that `has_new` has found."""
        due = self._batch.popleft()
        self._turn = due.turn
        return due

    async def scatter(self) -> None:
        """From now on, take new items from all over the input."""
        if not self._is_scattered:
            self._is_scattered = True
            self._batch.clear()
            await self._store_thread.call(self._store_thread.store.scatter, self._turn)

    def add_repeat(self, item: JobItem, not_before: float = 0) -> None:
        self._repeats.append((item, not_before))

    @property
    def repeats(self) -> int:
        """How many items wait for another try."""
        return len(self._repeats)

    @property
    def first_repeat_at(self) -> float:
        """When a repeat may first be sent, in the event loop's time."""
        return min((not_before for _, not_before in self._repeats), default=0)

    async def take_repeat(self, now: float) -> Due | None:
        """The next repeat. If its time has not come, it goes to the back."""
        item, not_before = self._repeats.popleft()
        if not_before > now:
            self.add_repeat(item, not_before)
            return None
        thread = self._store_thread
        return Due(self._turn, await thread.call(thread.store.payload_of, item.number), item)
