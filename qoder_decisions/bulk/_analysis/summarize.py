"""A job's figures."""

import math
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from datetime import date, timedelta
from pathlib import Path

from attrs import evolve

from ..._errors import invalid
from ..._wire.limits import check_whole
from .._selection.gaps import gaps_in
from .._selection.selection import Selection, as_texts
from .._selection.span import Span
from .._store.snapshot import snapshot
from .counts import Counts
from .grouping import Split
from .labels import Labels
from .summary import Summary, Window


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
    span, names, versus = Span.of(since, until), as_texts(by, "by"), as_texts(versus, "versus")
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
            gaps = gaps_in(Span(baseline_since or span.since, span.until), listings)
            undated = selection.count_undated()
            window = Window(span.since, span.until, baseline_since, undated, gaps)
        return Summary(
            coverage=whole.coverage(view.busy),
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


def _first_unfinished_day(span: Span, listings: list[tuple[float, float]]) -> date:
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
