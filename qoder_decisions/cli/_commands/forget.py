"""The `forget` command."""

from pathlib import Path
from typing import Any

import click

from ... import bulk
from ..._report.words import count
from .._options import with_selection
from .._output import FILE, print_line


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
    removed = bulk.forget(job, ids or None, dry_run=dry_run, **selection)
    items = count(removed, "item")
    if dry_run:
        print_line(f"Dry run: {items} would be removed. Nothing was changed.", "bold")
    else:
        print_line(f"Removed {items} from {job}.", "bold")
        print_line("Input files, exports, sheets and the service's records are as they were.")
        if ids or selection["where"]:
            print_line("Later runs leave these out. A new turn, text or id is new data.")
