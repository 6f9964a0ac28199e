"""A job's figures, from one pass over its results and one over its baseline's."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from datetime import date, timedelta
from pathlib import Path

from attrs import evolve

from ..._errors import invalid
from ..._wire.limits import check_whole
from .._columns import normalize_name
from .._store.reader import Result, Snapshot, snapshot
from .labels import Labels
from .selection import DAY, Grouping, Span, read_window, timed_results
from .sheet import read_sheets
from .summary import Comparison, Group, Summary, Window
from .tally import Tally

MAX_GROUPS = 1000


def summarize(
    job: str | os.PathLike[str],
    *,
    by: str | None = None,
    baseline: str | os.PathLike[str] | None = None,
    top: int = 10,
    labels: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None,
    encoding: str = "utf-8",
    label_columns: Mapping[str, str] | None = None,
    assume_random: bool = False,
    since: date | None = None,
    until: date | None = None,
    against: timedelta | None = None,
) -> Summary:
    """Summarize a job, finished or not. Nothing is sent.

    An item's time is its Session's `updated_at`, or else the time when it was judged.

    Args:
        job: The job file.
        by: Split the job by this extra column, or by "day" (the local date).
        baseline: Another job to compare with. All of it counts, whatever `since` is.
        top: How many lowest, changed and disagreeing items to list for each question.
        labels: A sheet of people's labels, as `review` writes it, or several sheets.
        encoding: The encoding that CSV sheets were saved in.
        label_columns: Labels in the input's extra columns, as `{question name: column}`.
        assume_random: Take the labelled items for a random sample, though `review` did
            not draw them. Corrected figures are wrong if they are not one.
        since: Cover only the items from this datetime or date on. With no zone it is local.
        until: Cover only the items before this one.
        against: Compare with this job's own items in a period of this length, ending at `since`.

    Raises:
        InvalidRequestError: An argument is wrong, or names no column or question of the job.
        InputError: A label or its id is unknown.
        JobError: A job cannot be read.
    """
    check_whole(top, "top", 0)
    window = read_window(since, until, against)
    if against and baseline is not None:
        raise invalid("against", "and baseline each name a baseline. Give one of them")
    if isinstance(labels, str | os.PathLike):
        labels = [labels]

    with ExitStack() as stack:
        view = stack.enter_context(snapshot(job))
        other = None
        if baseline is not None:
            other = stack.enter_context(snapshot(baseline))
        sheet = read_sheets(Path(job), view, [Path(path) for path in labels or ()], encoding)

        def count(by_date: bool) -> _Counts:
            counts = _Counts(view, other, window, top)
            if by is not None:
                counts.split(by, by_date)
            if sheet or label_columns:
                counts.labels = Labels(view, sheet, label_columns or {}, assume_random)
            counts.count_job()
            return counts

        counts = count(by_date=normalize_name(by or "") == DAY)
        if counts.grouping and counts.grouping.by_date and counts.grouping.column.was_found:
            counts = count(by_date=False)  # The input has a column of that name, which wins.
        counts.check_columns()
        counts.count_baseline()
        return counts.summary()


class _Counts:
    """The tallies of a job and of its groups, each with that of its baseline."""

    def __init__(self, view: Snapshot, other: Snapshot | None, window: Window, top: int) -> None:
        self.grouping: Grouping | None = None
        self.labels: Labels | None = None
        self._view, self._other, self._window = view, other, window
        self._span = Span(window.since, window.until)
        self._undated = 0
        self._whole = Tally(view.questions, top)
        self._groups: dict[str, Tally] = {}
        self._baseline: Tally | None = None
        self._baseline_grouping: Grouping | None = None
        self._baseline_groups: dict[str, Tally] = {}

    def split(self, by: str, by_date: bool) -> None:
        self.grouping = Grouping(by, by_date=by_date)
        if not by_date:  # The baseline has other days, so each day is compared with all of it.
            self._baseline_grouping = Grouping(by, by_date=False)

    def count_job(self) -> None:
        grouping, span = self.grouping, self._span
        with_time = not span.is_all_time or bool(grouping and grouping.by_date)
        for result, seconds in timed_results(self._view, with_time):
            label = grouping.label_of(result, seconds) if grouping else None
            if span.holds(result, seconds):
                self._add(result, label)
            elif seconds is None and result.status == "completed":
                self._undated += 1

    def check_columns(self) -> None:
        grouping = self.grouping
        if self._groups and grouping and not (grouping.by_date or grouping.column.was_found):
            raise invalid("by", grouping.column.not_found())
        if self.labels and self._whole.coverage().completed:
            self.labels.check_columns()

    def count_baseline(self) -> None:
        if self._other:
            view, span = self._other, Span()
        elif self._window.baseline_since:
            view, span = self._view, Span(self._window.baseline_since, self._window.since)
        else:
            return
        baseline = self._baseline = Tally(view.questions)
        grouping = self._baseline_grouping
        if grouping:
            self._baseline_groups = {label: Tally(view.questions) for label in self._groups}
        for result, seconds in timed_results(view, with_time=not span.is_all_time):
            if not span.holds(result, seconds):
                continue
            baseline.add(result)
            if grouping and (group := self._baseline_groups.get(grouping.label_of(result, None))):
                group.add(result)

    def summary(self) -> Summary:
        samplings = {}
        if self.labels:
            for name, labelled in self._whole.labels.items():
                samplings[name] = self.labels.sampling(name, labelled.pairs.total())
        groups = tuple(
            Group(label, tally.coverage(), tally.summaries(samplings), self._compare_group(label))
            for label, tally in sorted(self._groups.items())
        )
        window = None
        if not self._span.is_all_time:
            window = evolve(self._window, undated=self._undated)
        return Summary(
            coverage=self._whole.coverage(self._view.busy),
            questions=self._whole.summaries(samplings),
            by=self.grouping.column.name if self.grouping else None,
            groups=groups,
            baseline=self._compare_whole(),
            emulated=any(tally.emulated for tally in (self._whole, self._baseline) if tally),
            outside_sample=self._view.outside_sample,
            window=window,
        )

    def _compare_whole(self) -> Comparison | None:
        if self._baseline is None:
            return None
        return self._whole.compare(self._baseline, self._other.busy if self._other else 0)

    def _compare_group(self, label: str) -> Comparison | None:
        if self._baseline is None:
            return None
        return self._groups[label].compare(self._baseline_groups.get(label, self._baseline))

    def _add(self, result: Result, label: str | None) -> None:
        group = None if label is None else self._group(label)
        self._whole.add(result)
        if group:
            group.add(result)
        if not result.answers:
            return
        if self.labels and (labels := self.labels.of(result)):
            was_judged_again = self._view.was_judged_again(result.id)
            self._whole.add_labels(result, labels, was_judged_again)
            if group:
                group.add_labels(result, labels, was_judged_again)
        # Each item is looked up in the baseline, so that neither job is held in memory.
        if self._other and (old := self._other.find(result.id)):
            self._whole.add_pair(old, result)
            if group and self._is_in_baseline_group(old, label):
                group.add_pair(old, result)

    def _group(self, label: str) -> Tally:
        if label not in self._groups:
            if self.grouping and len(self._groups) == MAX_GROUPS:
                name = self.grouping.column.name
                raise invalid("by", f"{name!r} has more than {MAX_GROUPS:,} values")
            self._groups[label] = Tally(self._view.questions)
        return self._groups[label]

    def _is_in_baseline_group(self, old: Result, label: str | None) -> bool:
        grouping = self._baseline_grouping
        return grouping is None or grouping.label_of(old, None) == label
