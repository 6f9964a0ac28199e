"""Removing people's data from a job."""

import os
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path

from .._errors import invalid
from ._selection.selection import Selection, as_texts
from ._selection.span import Span
from ._store.erase import erase
from ._store.snapshot import Snapshot, Version, snapshot


def forget(
    job: str | os.PathLike[str],
    ids: str | Sequence[str] = (),
    *,
    where: str | Sequence[str] = (),
    since: date | None = None,
    until: date | None = None,
    dry_run: bool = False,
) -> int:
    """Remove items from a job, and return how many there were. Nothing is sent.

    Every version of an item goes, also if it has left the input. With `since` or `until`,
    only its versions in that span go. An item that comes again is judged again.

    Args:
        job: The job file.
        ids: Remove only items with these ids.
        where: Conditions such as "identity=idn_7", which must all hold for some version.
        since: Remove only what is from this datetime or date on. With no zone it is local.
        until: Remove only what is from before this one.
        dry_run: Count the items, and change nothing.

    Raises:
        InvalidRequestError: There is no selection, or it names nothing that the job has.
        JobError: The job cannot be changed, or is being run.
    """
    wanted, conditions, span = as_texts(ids, "ids"), as_texts(where, "where"), Span.of(since, until)
    if not wanted and not conditions and span.is_all_time:
        raise invalid("forget", "needs a selection: ids, where, since or until")

    def choose(view: Snapshot) -> Iterator[Version]:
        selection = Selection.of(view, conditions)
        everything = (version.result for version in view.every_version())
        candidates = wanted or {result.id for result in everything if selection.matches(result)}
        for versions in map(view.versions_of, candidates):
            if any(selection.matches(version.result) for version in versions):
                yield from (one for one in versions if span.holds(one.time or view.added_at(one)))

    with snapshot(job):  # It refuses a file that is no job.
        pass
    return erase(Path(job), choose, whole_ids=wanted if span.is_all_time else None, dry_run=dry_run)
