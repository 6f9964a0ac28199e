"""The count of evaluations. Its cap trusts no clock: only a record's id proves a replay."""

import math
from collections import OrderedDict
from collections.abc import Iterable

_MOST_RECORDS = 20_000  # To forget a record is safe: its replay then counts as paid.


class EvaluationBudget:
    """What one run has paid, and may still have to pay. A plain call has its own.

    A key can cost one evaluation. It is open from before its POST until its cost is known.

    Attributes:
        evaluations: What was paid for, without the records that only look like replays.
            This is the number to report. The cap counts those records too.
    """

    def __init__(self, limit: int | None = None) -> None:
        self.evaluations = 0
        self._limit = math.inf if limit is None else limit
        self._paid = 0
        # Both hold the number of records that had been seen by then, which puts them in order.
        self._opened_at: dict[str, int] = {}
        self._seen_at: OrderedDict[str, int] = OrderedDict()
        self._records_seen = 0

    @property
    def is_used_up(self) -> bool:
        """Whether no other key may be opened just now."""
        return self._paid + len(self._opened_at) >= self._limit

    def is_open(self, key: str) -> bool:
        return key in self._opened_at

    def open(self, key: str) -> bool:
        """Hold a place for a key that is about to be sent. Return False if none is left."""
        if key not in self._opened_at:
            if self._limit < math.inf and self.is_used_up:
                return False
            self._opened_at[key] = self._records_seen
        return True

    def release(self, key: str) -> None:
        """Close a key that has cost nothing."""
        self._opened_at.pop(key, None)

    def charge(self, key: str, *, looks_like_replay: bool) -> None:
        """Close a key that may have cost an evaluation."""
        self.release(key)
        self._paid += 1
        if not looks_like_replay:
            self.evaluations += 1

    def add_known(self, record_ids: Iterable[str]) -> None:
        """Note records that exist. A key that is opened from now on cannot start them."""
        for record_id in record_ids:
            self._records_seen += 1
            self._seen_at.setdefault(record_id, self._records_seen)
            if len(self._seen_at) > _MOST_RECORDS:
                self._seen_at.popitem(last=False)

    def is_known_replay(self, record_id: str | None, key: str) -> bool:
        """Whether it is proven that no POST of this key in this run has started the record."""
        if not self.is_open(key):
            return True
        return self._seen_at.get(record_id or "", math.inf) <= self._opened_at[key]
