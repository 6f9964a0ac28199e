"""The `forget` command."""

from pathlib import Path
from typing import Any

import click

from ... import bulk
from ..._report.words import count
from ...bulk._store.snapshot import snapshot
from .._output import FILE, print_line, print_warning
from .._selection_options import with_selection


@click.command()
@click.argument("job", type=FILE)
@click.argument("ids", metavar="[ID]...", nargs=-1)
@with_selection
@click.option("--dry-run", is_flag=True, help="Say how many items would go, and change nothing.")
def forget(job: Path, ids: tuple[str, ...], dry_run: bool, **selection: Any) -> None:
    """Remove items from a job, with every byte of them. It needs no token.

    Every version of an item goes, also if it has left the input. With --since or --until,
    only its versions in that span go: --until 90d removes all that is older than 90 days.
    """
    if not ids and not any(selection.values()):
        raise click.UsageError("Say what to remove, with ids, --where, --since or --until.")
    with snapshot(job) as view:
        unknown = [item_id for item_id in ids if not view.versions_of(item_id)]
    removed = bulk.forget(job, ids, dry_run=dry_run, **selection)
    items = count(removed, "item")
    if dry_run:
        print_line(f"Dry run: {items} would be removed. Nothing was changed.", "bold")
    else:
        print_line(f"Removed {items} from {job}.", "bold")
        print_line("Input files, exports, sheets and the service's records are as they were.")
        print_line("A later run takes an item in again if its input or listing still has it.")
    if unknown:
        print_warning(f"Warning: the job has no item with these ids: {', '.join(unknown)}.")
    elif selection["where"] and not removed:
        print_warning("Warning: no item matches. Check the values in --where.")
    if selection["since"] or selection["until"]:
        _warn_of_undated(job)


def _warn_of_undated(job: Path) -> None:
    with snapshot(job) as view:
        undated = sum(not (one.time or view.added_at(one)) for one in view.every_version())
    if undated:
        items = count(undated, "item")
        print_warning(f"Warning: kept, as an earlier release stored no time for them: {items}.")
