"""The `export` command."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

from ..bulk import Result
from ..bulk._export import write
from ..bulk._results import Snapshot
from ._meter import Meter
from ._output import FILE, count, say

_ROWS_PER_DRAW = 2000


@click.command()
@click.argument("job", type=FILE)
@click.option("--out", type=FILE, required=True, help="A .csv or .jsonl file.")
@click.option("--earlier", is_flag=True, help="Include items that the input no longer has.")
def export(job: Path, out: Path, earlier: bool) -> None:
    """Write a job's results to a file. The job may be unfinished, or running."""
    rows = export_with_progress(job, out, earlier)
    if rows["failed"]:
        say(f"{rows['failed']:,} failed, with the reason in each row.")
    if rows["pending"]:
        say(f"{rows['pending']:,} pending. Let the score command finish, then export again.")


def export_with_progress(job: Path, out: Path, earlier: bool = False) -> Counter[str]:
    """Return the number of rows that have each status."""
    meter, rows = Meter("Reading the job"), Counter[str]()

    def counted(view: Snapshot) -> Iterator[Result]:
        total = view.count()
        meter.start()
        for done, result in enumerate(view.results()):
            if done % _ROWS_PER_DRAW == 0:
                meter.draw(done, total, rows["failed"])
            rows[result.status] += 1
            yield result

    with meter.shown():
        write(job, out, earlier, counted)
    say(f"Wrote {count(rows.total(), 'row')} to {out}.")
    return rows
