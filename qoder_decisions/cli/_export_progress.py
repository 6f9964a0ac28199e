"""An export with a progress bar."""

from collections import Counter
from pathlib import Path

from .._client import AsyncClient
from .._report.words import count
from ..bulk._export import write
from ..bulk._export.table import Results
from ..bulk._selection.span import Span
from ._meter import Meter
from ._output import print_line
from ._signals import exit_on_stop_signals

_ROWS_PER_DRAW = 2000


def export_with_progress(
    job: Path,
    out: Path,
    where: tuple[str, ...],
    span: Span,
    *,
    earlier: bool,
    with_state: bool,
    client: AsyncClient | None,
) -> Counter[str]:
    """Export a job, and return the number of rows that have each status."""
    meter = Meter("Reading the job")
    rows = Counter[str]()

    def watch(results: Results, total: int) -> Results:
        for done, (result, state) in enumerate(results):
            if done % _ROWS_PER_DRAW == 0:
                meter.draw(done, total, rows["failed"])
            rows[result.status] += 1
            yield result, state

    with exit_on_stop_signals(), meter.shown():
        write(
            job,
            out,
            where,
            span,
            earlier=earlier,
            with_state=with_state,
            client=client,
            watch=watch,
        )
    print_line(f"Wrote {count(rows.total(), 'row')} to {out}.")
    return rows
