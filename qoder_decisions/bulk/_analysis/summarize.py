"""A job's figures, from passes over it, its labels and its baseline."""

import math
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from attrs import evolve

from ..._errors import invalid
from ..._wire.limits import check_whole
from .._columns import normalize_name
from .._keys import is_content_id
from .._selection import Selection, as_texts
from .._selection.conditions import Split
from .._selection.time_range import TimeRange, gaps_in
from .._store.snapshot import Result, Version, snapshot
from .history import History
from .labels import Labelled, Labels
from .sampling import Sampling
from .summary import Comparison, Group, Summary, Window
from .tally import Tally

MAX_GROUPS = 1000

_Key = tuple[str, ...]


class Counts:
    """The tallies of a selection and of its groups, each with that of its baseline.

    Attributes:
        whole: The tally of all selected items.
        whole_baseline: The same for the baseline, once it is counted.
        samplings: Whether each question's labels are a random sample, once they are counted.
        history: The answers of each day.
    """

    def __init__(
        self, selection: Selection, baseline: Selection | None, splits: Sequence[Split], top: int
    ) -> None:
        self._selection, self._baseline, self._splits = selection, baseline, splits
        self._has_other_job = baseline is not None and baseline.view is not selection.view
        self.whole = Tally(selection.view.questions, top)
        self._groups: dict[_Key, Tally] = {}
        new_baseline = partial(Tally, (baseline or selection).view.questions)
        self.whole_baseline = new_baseline()
        self._baseline_groups: defaultdict[_Key, Tally] = defaultdict(new_baseline)
        self.samplings: dict[str, Sampling] = {}
        by = tuple(split.column.name for split in splits)
        columns = tuple(split.column.name for split in splits if split.is_column)
        questions = tuple(split.question for split in splits if split.question)
        self.history = History(self._without_time(by), by, columns, questions)

    def count_job(self) -> None:
        # Each day is a span of time, so its items stay in it though they come back later.
        selection = self._selection
        by_time = any(split.is_time for split in self._splits)
        has_past = selection.span.is_all_time and (by_time or selection.view.has_several_days())
        for version in selection:
            old, key = self._in_baseline(version), self._key(version)
            self.whole.add(version, old and old.result)
            if not has_past:
                self._add_to_history(version, self._without_time(key) if by_time else key)
            if self._splits and not (has_past and by_time):
                self._add_to_group(key, version, old)
        for version in selection.day_by_day() if has_past else ():
            key = self._key(version)
            self._add_to_history(version, self._without_time(key))
            if by_time:
                self._add_to_group(key, version, self._in_baseline(version))
        for version in self._selected_by_former_answers():
            self._add_to_history(version, self._key_without_time(version))

    def count_labels(self, labels: Labels, *, assume_random: bool) -> None:
        self._add_labels(labels.population(), is_in_population=True)
        self._add_labels(labels.others(), is_in_population=False)
        self.samplings = labels.samplings(assume_random=assume_random)

    def count_baseline(self) -> None:
        wanted = set(map(self._without_time, self._groups))
        for version in self._baseline or ():
            self.whole_baseline.add(version)
            self.whole_baseline.has_ids &= not is_content_id(version.result.id)
            if wanted and (key := self._key_without_time(version)) in wanted:
                self._baseline_groups[key].add(version)

    def comparison(self) -> Comparison | None:
        if self._baseline is None:
            return None
        comparison = self.whole.compare(self.whole_baseline, is_a_job=self._has_other_job)
        if not self._has_other_job:
            return comparison
        views = self._selection.view, self._baseline.view
        own, other = (sorted(map(normalize_name, view.state_columns or ())) for view in views)
        return evolve(
            comparison,
            coverage=self.whole_baseline.coverage(self._baseline.view.busy.values()),
            other_columns=bool(own and other) and own != other,
            job=self._baseline.view.path.name,
        )

    def groups(self) -> Iterable[Group]:
        for key, tally in sorted(self._groups.items()):
            comparison = None
            if self._baseline:
                baseline = self._baseline_groups[self._without_time(key)]
                tests = len(self._groups)
                comparison = tally.compare(baseline, tests, is_a_job=self._has_other_job)
            figures = tally.summaries(self.samplings)
            last_days = map(Split.last_day_of, self._splits, key)
            is_unfinished = any(day >= self.history.unfinished_from for day in last_days if day)
            yield Group(" / ".join(key), tally.coverage(), figures, comparison, key, is_unfinished)

    def _in_baseline(self, version: Version) -> Version | None:
        """The baseline's item that an answered item is paired with, if it has one."""
        baseline = self._baseline
        if baseline is None or not version.result.answers:
            return None
        old: Version | None = None
        if self._has_other_job:
            old = baseline.view.find(version.result.id) if version.is_current else None
        elif baseline.span == self._selection.span:  # The two selections may overlap.
            old = version
        return old if old and baseline.matches(old.result) else None

    def _add_to_history(self, version: Version, cell: _Key) -> None:
        """A group keeps its past when the question that makes it is reworded."""
        if version.former_answers and self.history.questions:
            cell = self._key_without_time(version.with_former_answers())
        self.history.add(version, cell)

    def _selected_by_former_answers(self) -> Iterator[Version]:
        """A selection keeps its past too, when a question in its conditions is reworded."""
        selection = self._selection
        if not any(one.question in selection.view.reworded_at for one in selection.conditions):
            return
        for version in evolve(selection, conditions=()).day_by_day():
            result = version.result
            is_left_out = result.status == "completed" and not selection.matches(result)
            if is_left_out and selection.matches(version.with_former_answers().result):
                yield version

    def _add_to_group(self, key: _Key, version: Version, old: Version | None) -> None:
        if key not in self._groups:
            if len(self._groups) == MAX_GROUPS:
                names = " and ".join(repr(split.column.name) for split in self._splits)
                raise invalid("by", f"{names} has more than {MAX_GROUPS:,} values")
            self._groups[key] = Tally(self.whole.questions)
        self._groups[key].add(version, self._in_same_group(old, key))

    def _add_labels(self, items: Iterable[Labelled], *, is_in_population: bool) -> None:
        for item in items:
            old = None
            if item.labels and self._has_other_job:
                old = self._in_baseline(item.version)
            self.whole.add_labels(item, old and old.result, is_in_population=is_in_population)
            if self._splits and (group := self._groups.get(key := self._key(item.version))):
                group.add_labels(
                    item, self._in_same_group(old, key), is_in_population=is_in_population
                )

    def _in_same_group(self, old: Version | None, key: _Key) -> Result | None:
        if old and self._key_without_time(old) == self._without_time(key):
            return old.result
        return None

    def _key(self, version: Version) -> _Key:
        return tuple([split.label_of(version) for split in self._splits])

    def _key_without_time(self, version: Version) -> _Key:
        """The baseline has other days, so a day is compared with all of them."""
        return tuple(split.label_of(version) for split in self._splits if not split.is_time)

    def _without_time(self, key: _Key) -> _Key:
        parts = zip(key, self._splits, strict=True)
        return tuple(label for label, split in parts if not split.is_time)


def summarize(
    job: str | os.PathLike[str],
    *,
    by: str | Sequence[str] | None = None,
    baseline: str | os.PathLike[str] | None = None,
    top: int = 10,
    labels: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None,
    encoding: str | None = None,
    label_columns: Mapping[str, str] | None = None,
    assume_random: bool = False,
    since: date | None = None,
    until: date | None = None,
    against: timedelta | None = None,
    where: str | Sequence[str] = (),
    versus: str | Sequence[str] = (),
) -> Summary:
    """Summarize a job, finished or not. Nothing is sent.

    An item's time is its Session's `updated_at`, or else the time when it was judged.
    In a span of time, an item counts once for each day on which it has an answer.

    Args:
        job: The job file.
        by: Split the job by an extra column, a question, "day" or "week" (in local time).
            Several names give crossed groups.
        baseline: Another job to compare with. `where` applies to it, and `since` does not.
        top: How many lowest, changed and disagreeing items to list for each question.
        labels: A sheet of people's labels, as `review` writes it, or several sheets.
            Where they differ, the first one counts.
        encoding: The encoding that CSV sheets were saved in, if it is not UTF-8.
        label_columns: Labels in the input's extra columns, as `{question name: column}`.
        assume_random: Take the labelled items for a random sample, though `review` did
            not draw them. Corrected figures are wrong if they are not one.
        since: Cover only the items from this datetime or date on. With no zone it is local.
        until: Cover only the items before this one.
        against: Compare with this job's own items in a period of this length, ending at `since`.
        where: Conditions that must all hold, such as "template=support" or "completion<0.5".
        versus: Compare with this job's own items, with these conditions in place of those
            of `where` on the same names.

    Raises:
        InvalidRequestError: An argument is wrong, or names no column or question of the job.
        InputError: A label or its id is unknown.
        JobError: A job cannot be read.
    """
    check_whole(top, "top", 0)
    if encoding is not None and not labels:
        raise invalid("encoding", "(--encoding) applies to sheets of labels, and none is given")
    if assume_random and not (labels or label_columns):
        raise invalid("assume_random", "(--assume-random) applies to labels, and none is given")
    span, names, versus = TimeRange.of(since, until), as_texts(by, "by"), as_texts(versus, "versus")
    earlier_span = None if against is None else span.before(against)
    if sum([baseline is not None, against is not None, bool(versus)]) > 1:
        problem = "(--against), baseline (--baseline) and versus (--versus) each name a baseline"
        raise invalid("against", f"{problem}. Give one of them")
    if isinstance(labels, str | os.PathLike):
        labels = [labels]

    with ExitStack() as stack:
        view = stack.enter_context(snapshot(job))
        selection, other = Selection.of(view, where, span), None
        if baseline is not None:
            other = Selection.of(stack.enter_context(snapshot(baseline)), where)
        elif earlier_span:
            other = evolve(selection, span=earlier_span)
        elif versus:
            other = selection.versus(versus)

        if other and _is_the_same(selection, other):
            raise invalid("The baseline", "is these same items, so nothing could have changed")
        selection = evolve(selection, keeps_unplaced=True)
        other = other and evolve(other, keeps_unplaced=True)
        counts = _count_job(selection, other, names, top)
        if labels or label_columns:
            sheets = [Path(path) for path in labels or ()]
            source = Labels(selection, sheets, encoding, label_columns or {})
            counts.count_labels(source, assume_random=assume_random)
        counts.count_baseline()
        whole, whole_baseline = counts.whole, counts.whole_baseline
        has_answers = whole.coverage().completed and whole_baseline.coverage().completed
        if has_answers and whole.emulated != whole_baseline.emulated:
            problem = "cannot be compared: one job has the emulator's answers, and one a model's"
            raise invalid("baseline", f"(--baseline) {problem}")
        listings = [(start, end) for start, end, is_skipped in view.listings() if not is_skipped]
        counts.history.unfinished_from = _first_unfinished_day(span, listings)
        counts.history.reworded = {
            name: date.fromtimestamp(seconds) for name, seconds in view.reworded_at.items()
        }
        window = None
        if not span.is_all_time:
            baseline_since = earlier_span.since if earlier_span else None
            whole_span = TimeRange(baseline_since or span.since, span.until)
            gaps = gaps_in(whole_span, listings, view.first_listed_at())
            undated = selection.count_undated()
            window = Window(span.since, span.until, baseline_since, undated, gaps)
        return Summary(
            coverage=whole.coverage(view.busy.values()),
            questions=whole.summaries(counts.samplings),
            by=" / ".join(names) if names else None,
            groups=tuple(counts.groups()),
            baseline=counts.comparison(),
            emulated=whole.emulated or whole_baseline.emulated,
            outside_sample=view.outside_sample,
            window=window,
            where=selection.where,
            baseline_where=other.where if other else (),
            copies=view.repeated,
            history=counts.history,
        )


def _is_the_same(one: Selection, other: Selection) -> bool:
    is_same_job = one.view.path.samefile(other.view.path)
    return is_same_job and (one.span, set(one.where)) == (other.span, set(other.where))


def _first_unfinished_day(span: TimeRange, listings: list[tuple[float, float]]) -> date:
    listed_until = max((until for _, until in listings), default=math.inf)
    return date.fromtimestamp(max(min(time.time(), span.seconds[1], listed_until), 0))


def _count_job(
    selection: Selection, baseline: Selection | None, by: Sequence[str], top: int
) -> Counts:
    def count(splits: list[Split]) -> Counts:
        counts = Counts(selection, baseline, splits, top)
        counts.count_job()
        return counts

    splits = [Split(name, selection.view) for name in by]
    for split in splits:
        split.check()
    counts = count(splits)
    if not any(split.is_mistaken for split in splits):
        return counts
    return count([Split(s.column.name, selection.view, is_column=s.is_mistaken) for s in splits])
