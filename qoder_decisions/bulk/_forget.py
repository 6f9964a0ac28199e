"""Removing people's data from a job."""

import os
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path

from .._errors import invalid
from ._columns import as_text
from ._selection import Selection, as_texts
from ._selection.conditions import Condition, split_condition
from ._selection.time_range import TimeRange
from ._store.erase import erase
from ._store.snapshot import Result, Snapshot, Version, snapshot


def forget(
    job: str | os.PathLike[str],
    ids: str | Sequence[str] | None = None,
    *,
    where: str | Sequence[str] = (),
    since: date | None = None,
    until: date | None = None,
    dry_run: bool = False,
) -> int:
    """Remove items from a job, and return how many there were. Nothing is sent.

    Every version of an item goes, also if it has left the input. With `since` or `until`,
    only its versions in that span go. A row that came from another id stays, if its own
    column does not match `where`. Later runs leave the removed versions out, unless they
    were selected by time alone.

    Args:
        job: The job file.
        ids: Remove only items with these ids. A Session's id names every row that judges it.
        where: Conditions such as "identity=idn_7", which must all hold. An item matches by its
            latest version, or by a value that a column once had. If only an earlier content
            matches, as with "status=failed" for a row that was mended, only that content goes.
        since: Remove only what is from this datetime or date on. With no zone it is local.
        until: Remove only what is from before this one.
        dry_run: Count the items, and change nothing.

    Raises:
        InvalidRequestError: There is no selection, or an id or `where` matches nothing.
        JobError: The job cannot be changed, or is being run.
    """
    wanted, conditions = as_texts(ids, "ids"), as_texts(where, "where")
    span = TimeRange.of(since, until)
    if ids is not None and not wanted:
        raise invalid("ids", "is empty. Name an item, or leave the argument out")
    if not wanted and not conditions and span.is_all_time:
        raise invalid("forget", "needs a selection: ids, where, since or until")

    named = set(wanted)

    def is_named(result: Result) -> bool:
        return not named or result.id in named or result.session_id in named

    def matching(view: Snapshot) -> Iterator[Version]:
        selection = Selection.of(view, conditions)
        results = filter(is_named, (version.result for version in view.every_version()))
        for item_id in {result.id for result in results if selection.matches(result)}:
            versions = [one for one in view.versions_of(item_id) if is_named(one.result)]
            yield from _meant_among(versions, selection)

    def choose(view: Snapshot) -> Iterator[Version]:
        # An item with no time of its own is no newer than the first that has one.
        undated = None if span.since else view.first_added_at()
        for version in matching(view):
            if span.holds(version.time or view.added_at(version) or undated):
                yield version

    with snapshot(job) as view:
        unknown = named - view.busy.keys()
        for version in view.every_version() if unknown else ():
            unknown -= {version.result.id, version.result.session_id}
        if unknown:
            raise invalid("The id", f"{min(unknown)!r} is not in {job}. Nothing was removed")
        tests = Selection.of(view, conditions).conditions
        if conditions and not any(matching(view)):
            among = "none of those ids" if wanted else f"no item of {job}"
            problem = f"{' and '.join(conditions)!r} matches {among}. Nothing was removed"
            raise invalid("The condition", problem)
        chosen = {version.result.id for version in choose(view)}
        whole_ids = wanted if span.is_all_time else None
        count = len(chosen | (view.busy.keys() & (whole_ids or ())))
    if count and not dry_run:
        erase(
            Path(job),
            choose,
            may_be_meant=lambda version: not _is_contradicted(version.result, tests),
            whole_ids=whole_ids,
            leaves_marks=bool(wanted or conditions),
        )
    return count


def _meant_among(versions: list[Version], selection: Selection) -> list[Version]:
    """Return those versions of one id that are to go. They are given with the newest first."""
    matching = [version for version in versions if selection.matches(version.result)]
    if not matching:
        return []
    if matching[0] is versions[0] or all(map(_says_whose_it_is, selection.conditions)):
        contents = {version.number for version in matching}
        return [v for v in versions if v.number in contents or not _is_another_row(v, selection)]
    newest_of_content = {version.number: version for version in reversed(versions)}
    return [version for version in versions if newest_of_content[version.number] in matching]


def _says_whose_it_is(condition: Condition) -> bool:
    """A column's value, such as a customer, holds for later versions too. An answer does not."""
    _, sign, value = split_condition(condition.text)
    return sign == "=" and value != "" and not condition.question and condition.name != "status"


def _is_another_row(version: Version, selection: Selection) -> bool:
    """Tell whether a row has come from another id, and a column says that it is not meant."""
    is_contradicted = _is_contradicted(version.result, selection.conditions)
    return is_contradicted and selection.view.has_had_another_id(version)


def _is_contradicted(result: Result, conditions: Sequence[Condition]) -> bool:
    return any(
        one.column and as_text(one.column.value_in(result)) and not one.holds(result)
        for one in conditions
    )
