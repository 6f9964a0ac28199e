"""The `export` command."""

from datetime import datetime
from pathlib import Path

import click

from ..._client import AsyncClient
from ...bulk._selection.time_range import TimeRange
from .._connect import with_optional_client
from .._options import GroupedCommand, with_selection
from .._output import FILE, print_line
from .._progress import export_with_progress


@click.command(cls=GroupedCommand)
@click.argument("job", type=FILE)
@click.option("--out", type=FILE, required=True, help="A .csv, .jsonl, .xlsx or .parquet file.")
@click.option("--earlier", is_flag=True, help="Include items that the input no longer has.")
@click.option("--with-state", is_flag=True, help="Add the columns or messages that were judged.")
@with_selection
@with_optional_client
def export(
    job: Path,
    out: Path,
    earlier: bool,
    with_state: bool,
    where: tuple[str, ...],
    since: datetime | None,
    until: datetime | None,
    client: AsyncClient | None,
) -> None:
    """Write a job's results to a file. The job may be unfinished, or running."""
    rows = export_with_progress(
        job,
        out,
        where,
        TimeRange.of(since, until),
        earlier=earlier,
        with_state=with_state,
        client=client,
    )
    if rows["failed"]:
        print_line(f"{rows['failed']:,} failed, with the reason in each row.")
    if rows["pending"]:
        print_line(f"{rows['pending']:,} pending. Let the score command finish, then export again.")
