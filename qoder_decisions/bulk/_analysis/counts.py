"""The passes over a job, its labels and its baseline. Neither job is held in memory."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

from attrs import evolve

from ..._errors import invalid
from .._columns import normalize_name
from .._keys import is_content_id
from .._selection.selection import Selection
from .._store.snapshot import Result, Version
from .draw import Sampling
from .grouping import Split
from .history import History
from .labels import Labelled, Labels
from .summary import Comparison, Group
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
        self.history = History(tuple(split.column.name for split in splits if not split.is_time))

    def count_job(self) -> None:
        # Each day is a span of time, so its items stay in it though they come back later.
        selection = self._selection
        by_time = any(split.is_time for split in self._splits)
        has_past = selection.span.is_all_time and (by_time or selection.view.has_several_days())
        for version in selection:
            old, key = self._in_baseline(version), self._key(version)
            _add(self.whole, version, old)
            if not has_past:
                self.history.add(version, self._without_time(key) if by_time else key)
            if self._splits and not (has_past and by_time):
                self._add_to_group(key, version, old)
        for version in selection.day_by_day() if has_past else ():
            key = self._key(version)
            self.history.add(version, self._without_time(key))
            if by_time:
                self._add_to_group(key, version, self._in_baseline(version))

    def count_labels(self, labels: Labels, *, assume_random: bool) -> None:
        self._add_labels(labels.drawn_from(), is_in_draw=True)
        self._add_labels(labels.others(), is_in_draw=False)
        self.samplings = labels.samplings(assume_random=assume_random)

    def count_baseline(self) -> None:
        wanted = set(map(self._without_time, self._groups))
        for version in self._baseline or ():
            self.whole_baseline.add(version)
            self.whole_baseline.has_ids &= not is_content_id(version.result.id)
            if wanted and (key := self._baseline_key(version)) in wanted:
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
            coverage=self.whole_baseline.coverage(self._baseline.view.busy),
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

    def _add_to_group(self, key: _Key, version: Version, old: Version | None) -> None:
        if key not in self._groups:
            if len(self._groups) == MAX_GROUPS:
                names = " and ".join(repr(split.column.name) for split in self._splits)
                raise invalid("by", f"{names} has more than {MAX_GROUPS:,} values")
            self._groups[key] = Tally(self.whole.questions)
        _add(self._groups[key], version, self._in_same_group(old, key))

    def _add_labels(self, items: Iterable[Labelled], *, is_in_draw: bool) -> None:
        for item in items:
            old = None
            if item.labels and self._has_other_job:
                old = self._in_baseline(item.version)
            self.whole.add_labels(item, _result_of(old), is_in_draw=is_in_draw)
            if self._splits and (group := self._groups.get(key := self._key(item.version))):
                old = self._in_same_group(old, key)
                group.add_labels(item, _result_of(old), is_in_draw=is_in_draw)

    def _in_same_group(self, old: Version | None, key: _Key) -> Version | None:
        return old if old and self._baseline_key(old) == self._without_time(key) else None

    def _key(self, version: Version) -> _Key:
        return tuple([split.label_of(version) for split in self._splits])

    def _baseline_key(self, version: Version) -> _Key:
        """The baseline has other days, so a day is compared with all of them."""
        return tuple(split.label_of(version) for split in self._splits if not split.is_time)

    def _without_time(self, key: _Key) -> _Key:
        parts = zip(key, self._splits, strict=True)
        return tuple(label for label, split in parts if not split.is_time)


def _add(tally: Tally, version: Version, old: Version | None) -> None:
    tally.add(version)
    if old:
        tally.add_pair(old.result, version.result)


def _result_of(version: Version | None) -> Result | None:
    return version.result if version else None
