"""The job's own random draw of items to label, and whether some labels follow it.

The draw is an order of all items, which follows from the job's salt. A sheet of N items
holds the first N of its selection that completed. So the start of a sheet is a random sample
too, and so is its part in any group or span of time.
"""

import heapq
from hashlib import sha256
from typing import NamedTuple

from .._selection.selection import Selection
from .._selection.span import Span
from .._store.snapshot import Version

_LAST = b"\xff" * 33

# The least share of a sheet that must have labels, from its top to its last label.
_FILLED_OF_A_DRAW = 1 / 3
_FILLED_OF_A_WHOLE_JOB = 0.9  # With no draw, the person's choice is all that picks the items.


def draw(selection: Selection, size: int) -> list[Version]:
    """The first `size` completed items of the draw."""
    salt = selection.view.salt
    completed = (version for version in selection if version.result.answers and not version.copy)
    return heapq.nsmallest(size, completed, key=lambda version: rank(salt, version.result.id))


def rank(salt: str, item_id: str) -> bytes:
    """An item's place in the draw."""
    # This must never change, or the sheets that people have filled in stop being a draw.
    return sha256(f"review\n{salt}\n{item_id}".encode()).digest()


class Sampling(NamedTuple):
    """What some labels stand for.

    Attributes:
        problem: Why the labelled items are no random sample, if they are not.
        skipped: How many rows of the draw have no label.
        span: The time that they were drawn from.
        reach: The share of the report's items that could have been drawn.
    """

    problem: str | None = None
    skipped: int = 0
    span: Span = Span()
    reach: float = 1.0


class DrawCheck:
    """Watches one question's items go by, to tell whether the labelled ones follow the draw."""

    def __init__(self) -> None:
        self._labelled = 0
        self._last_labelled = b""
        self._first_unlabelled = self._first_off_sheet = _LAST
        self._on_sheet: list[bytes] = []

    def add(self, place: bytes, *, is_labelled: bool, is_on_sheet: bool) -> None:
        """Note an item, by its `rank`."""
        if is_on_sheet:
            self._on_sheet.append(place)
        elif place < self._first_off_sheet:
            self._first_off_sheet = place
        if is_labelled:
            self._labelled += 1
            self._last_labelled = max(self._last_labelled, place)
        elif place < self._first_unlabelled:
            self._first_unlabelled = place

    def sampling(self) -> Sampling:
        last = self._last_labelled
        if last < self._first_unlabelled:
            return Sampling()
        if last > self._first_off_sheet:
            return Sampling(
                "the labelled items are not the job's own random draw "
                "(another job may have drawn them, or this one has gained items since)"
            )
        reached = sum(place <= last for place in self._on_sheet)
        skipped = reached - self._labelled
        is_whole_job = self._first_off_sheet == _LAST
        needed = _FILLED_OF_A_WHOLE_JOB if is_whole_job else _FILLED_OF_A_DRAW
        if self._labelled < needed * reached:
            return Sampling(f"too many items were skipped ({skipped:,} of {reached:,})", skipped)
        return Sampling(None, skipped)
