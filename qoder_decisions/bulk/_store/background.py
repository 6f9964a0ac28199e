"""The store in a thread of its own, so that a slow disk never stalls the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import anyio

from .._tries import JobItem
from .database import translate_sqlite_errors
from .writer import Store

T = TypeVar("T")


class BackgroundStore:
    """A `Store`, and the one thread that keeps its calls in order."""

    def __init__(self, path: Path, *, is_dry_run: bool) -> None:
        self.store = Store(path, is_dry_run=is_dry_run)
        self._thread = ThreadPoolExecutor(1, "qoder-job")
        self._unsaved: list[JobItem] = []
        self._saving = asyncio.Lock()

    async def call(self, function: Callable[..., T], *args: object) -> T:
        """Call one of the store's methods. SQLite's errors become a `JobError`."""
        with translate_sqlite_errors(self.store.path):
            return await asyncio.get_running_loop().run_in_executor(self._thread, function, *args)

    async def save(self, item: JobItem) -> None:
        """Commit an item, together with all that gathered during the last write."""
        batch = self._unsaved
        batch.append(item)
        async with self._saving:
            if batch is self._unsaved:
                self._unsaved = []
                await self.call(self.store.save_items, batch)

    async def close(self) -> None:
        """Close the file after the calls under way, even if this task is cancelled."""
        closed = asyncio.get_running_loop().run_in_executor(self._thread, self.store.close)
        self._thread.shutdown(wait=False)
        with anyio.CancelScope(shield=True):
            await asyncio.shield(closed)
