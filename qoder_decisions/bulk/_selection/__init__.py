"""The one way to select items, which reports, sheets, exports, `show` and `forget` share."""

import heapq
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date

from attrs import evolve, frozen

from ..._errors import invalid
from .._columns import as_text
from .._store.snapshot import JobVersion, Result, Snapshot, Version, snapshot
from .conditions import Condition, read_condition
from .time_range import TimeRange

_ALL_TIME = TimeRange()
_MOST_VALUES = 20


def read_results(
    job: str | os.PathLike[str],
    *,
    earlier: bool = False,
    where: str | Sequence[str] = (),
    since: date | None = None,
    until: date | None = None,
) -> Iterator[Result]:
    """Yield a job's items in its input's order.

    In a span of time, an item comes once for each day on which it has an answer.

    Args:
        job: The job file. It may be unfinished, or running.
        earlier: Also yield the items that left the input or are outside the sample,
            and the old answer of an item whose new content has none yet. A span always
            has their answers.
        where: Conditions that must all hold, such as "template=support" or "completion<0.5".
        since: Only the items from this datetime or date on. With no zone it is local.
        until: Only the items before this one.

    Raises:
        InvalidRequestError: A condition is malformed, or names nothing in the job.
        JobError: The job cannot be read.
    """
    with selected(job, where, since, until, earlier=earlier) as selection:
        for version in selection:
            yield version.result


@contextmanager
def selected(
    job: str | os.PathLike[str],
    where: str | Sequence[str] = (),
    since: date | None = None,
    until: date | None = None,
    *,
    earlier: bool = False,
) -> Iterator["Selection"]:
    """Open a job for reading, with the items that a user's arguments select."""
    span = TimeRange.of(since, until)
    with snapshot(job) as view:
        yield evolve(Selection.of(view, where, span), earlier=earlier)


@frozen
class Selection:
    """Some items of one job. Iterating gives their versions, and may be repeated.

    With no span, an item counts once. In a span, it counts once for each day on which it
    has an answer, with that day's last. So the past does not change when an item comes back.

    Attributes:
        view: The job.
        conditions: What must all hold.
        span: When the items took place.
        earlier: Whether the items that have left the input count too.
        job_version: See the job as it was then.
        keeps_unplaced: Whether to keep, with no answers, the unfinished items that a condition
            on an answer cannot place yet.
    """

    view: Snapshot
    conditions: tuple[Condition, ...] = ()
    span: TimeRange = _ALL_TIME
    earlier: bool = False
    job_version: JobVersion | None = None
    keeps_unplaced: bool = False

    @classmethod
    def of(
        cls, view: Snapshot, where: str | Sequence[str] = (), span: TimeRange = _ALL_TIME
    ) -> "Selection":
        """Check a user's conditions against a job."""
        conditions = tuple(read_condition(text, view) for text in as_texts(where, "where"))
        return cls(view, conditions, span)

    @property
    def where(self) -> tuple[str, ...]:
        """The conditions as they were written."""
        return tuple(condition.text for condition in self.conditions)

    def __iter__(self) -> Iterator[Version]:
        if not self.span.is_all_time:
            return self.day_by_day()
        if self.job_version:
            return self._matching(self.view.current_at(self.job_version))
        return self._matching(self.view.with_earlier() if self.earlier else self.view.current())

    def day_by_day(self) -> Iterator[Version]:
        """Each item's last answer of each day, also if there is no span."""
        write_number = (self.job_version or self.view.version).write_number
        yield from self._matching(self.view.between(*self.span.seconds, write_number))
        for version in self._matching(self.view.undated()):
            # An item that still has no answer is missing today. To leave it out would hide that.
            is_missing = version.result.status != "completed" and self.span.reaches_the_present
            if is_missing or self.span.is_all_time:
                yield version

    def count_undated(self) -> int:
        """How many answers are in no span, because they were kept with no time."""
        undated = self._matching(self.view.undated())
        return sum(version.result.status == "completed" for version in undated)

    def matches(self, result: Result) -> bool:
        """Whether every condition holds."""
        return all(condition.holds(result) for condition in self.conditions)

    def mistyped_values(self) -> Iterator[str]:
        """Say which values a column has, if no item of the job meets a condition on it."""
        for condition in self.conditions:
            results = (version.result for version in self.view.every_version())
            if condition.column and not any(map(condition.holds, results)):
                cells = (condition.column.value_in(v.result) for v in self.view.every_version())
                common = Counter(map(as_text, cells)).most_common(_MOST_VALUES)
                values = ", ".join(value or "(blank)" for value, _ in common)
                yield f"No item has {condition.text}. The most common values are: {values}."

    def versus(self, texts: Sequence[str]) -> "Selection":
        """The same, with these conditions in place of those on the same names."""
        new = [read_condition(text, self.view) for text in texts]
        names = {condition.name for condition in new}
        kept = [condition for condition in self.conditions if condition.name not in names]
        return evolve(self, conditions=(*kept, *new))

    def _matching(self, versions: Iterator[Version]) -> Iterator[Version]:
        for version in versions:
            if not self.conditions or self.matches(version.result):
                yield version
            elif self.keeps_unplaced and self._may_come_to_match(version.result):
                yield version._replace(result=evolve(version.result, answers={}))

    def _may_come_to_match(self, result: Result) -> bool:
        return result.status != "completed" and all(
            condition.holds(result) or condition.question not in (None, *result.answers)
            for condition in self.conditions
        )


def newest(
    versions: Iterable[Version], limit: int, first_by: Callable[[Version], float] = lambda _: 0
) -> tuple[list[Version], int]:
    """The newest few, with the newest first, and how many there are in all.

    Those with a higher `first_by` come before all others.
    """
    kept: list[tuple[float, tuple[float, int], int, Version]] = []
    total = 0
    for total, version in enumerate(versions, 1):
        keep = heapq.heappush if len(kept) < limit else heapq.heappushpop
        keep(kept, (first_by(version), version.age_order, total, version))
    return [version for *_, version in sorted(kept, reverse=True)], total


def as_texts(value: str | Sequence[str] | None, name: str) -> tuple[str, ...]:
    """An argument that is one text, or a list of them."""
    if isinstance(value, str):
        return (value,)
    if value is None:
        return ()
    if not isinstance(value, list | tuple | set) or not all(isinstance(v, str) for v in value):
        raise invalid(name, "must be text, or a list of texts")
    return tuple(value)
