"""An export with a progress bar."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from .._report.words import count
from ..bulk._export import write
from ..bulk._store.reader import Result, Snapshot
from ._meter import Meter
from ._output import print_line

_ROWS_PER_DRAW = 2000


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
    print_line(f"Wrote {count(rows.total(), 'row')} to {out}.")
    return rows
