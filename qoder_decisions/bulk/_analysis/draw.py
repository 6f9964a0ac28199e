"""The job's own random draw of items to label, and whether some labels follow it.

The draw is an order of all items, which follows from the job's salt. A sheet of N items
holds the first N that completed. So the start of a sheet is a random sample too, and so is
its part in any group or span of time.
"""

import heapq
from collections.abc import Container, Iterable
from hashlib import sha256
from typing import NamedTuple

from .._store.reader import Result, Snapshot

_LAST = b"\xff" * 33

# The least share of a sheet that must have labels, from its top to its last label.
_FILLED_OF_A_DRAW = 1 / 3
_FILLED_OF_A_WHOLE_JOB = 0.9  # With no draw, the person's choice is all that picks the items.


def draw(view: Snapshot, size: int) -> list[Result]:
    """The first `size` completed items of the draw."""
    completed = (result for result in view.results() if result.status == "completed")
    return heapq.nsmallest(size, completed, key=lambda result: _rank(view.salt, result.id))


def _rank(salt: str, item_id: str) -> bytes:
    # This must never change, or the sheets that people have filled in stop being a draw.
    return sha256(f"review\n{salt}\n{item_id}".encode()).digest()


class Sampling(NamedTuple):
    """Why the labelled items are no random sample, if so, and how many were skipped."""

    problem: str | None = None
    skipped: int = 0


class DrawCheck:
    """Watches the completed items go by, to tell whether the labelled ones follow the draw."""

    def __init__(self, salt: str, names: Iterable[str]) -> None:
        self._salt = salt
        self._names = list(names)
        self._last_labelled = dict.fromkeys(self._names, b"")
        self._first_unlabelled = dict.fromkeys(self._names, _LAST)
        self._on_sheet: list[bytes] = []
        self._first_off_sheet = self._first_unlisted = _LAST

    def add(self, item_id: str, labelled: Container[str], on_sheet: bool) -> None:
        """Note an item. `labelled` names the questions for which it has a label."""
        rank = _rank(self._salt, item_id)
        if on_sheet:
            self._on_sheet.append(rank)
        elif rank < self._first_off_sheet:
            self._first_off_sheet = rank
        for name in self._names:
            if name in labelled:
                if rank > self._last_labelled[name]:
                    self._last_labelled[name] = rank
            elif rank < self._first_unlabelled[name]:
                self._first_unlabelled[name] = rank

    def add_unlisted(self, item_id: str) -> None:
        """Note an item that is on no sheet and has no label, as nearly all of a large job are."""
        rank = _rank(self._salt, item_id)
        if rank < self._first_unlisted:  # Only the first of them in the draw matters.
            self._first_unlisted = rank
            self.add(item_id, (), on_sheet=False)

    def sampling(self, name: str, labelled: int) -> Sampling:
        """Judge the `labelled` items of one question."""
        last = self._last_labelled[name]
        if last < self._first_unlabelled[name]:
            return Sampling()
        if last > self._first_off_sheet:
            return Sampling(
                "the labelled items are not the job's own random draw, "
                "or the job has gained items since the draw"
            )
        reached = sum(rank <= last for rank in self._on_sheet)
        skipped = reached - labelled
        is_whole_job = self._first_off_sheet == _LAST
        needed = _FILLED_OF_A_WHOLE_JOB if is_whole_job else _FILLED_OF_A_DRAW
        if labelled < needed * reached:
            return Sampling(f"too many items were skipped ({skipped:,} of {reached:,})", skipped)
        return Sampling(None, skipped)
