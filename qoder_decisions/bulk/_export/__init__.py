"""A job's results as a file. Each format has a module with one `write` function."""

import os
from collections.abc import Callable, Sequence
from datetime import date
from importlib import import_module
from pathlib import Path

from ..._blocking import Client
from ..._client import AsyncClient
from .._safe_write import check_output_path
from .._selection.selection import Selection
from .._selection.time_range import TimeRange
from .._store.snapshot import snapshot
from .table import Results, ResultTable

# Imported on use, since two of them need an extra.
_WRITERS = {".csv": "csv_file", ".jsonl": "json_lines", ".xlsx": "excel", ".parquet": "parquet"}


def export(
    job: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    earlier: bool = False,
    with_state: bool = False,
    where: str | Sequence[str] = (),
    since: date | None = None,
    until: date | None = None,
    client: AsyncClient | Client | None = None,
) -> int:
    """Write a job to a file, whole or not at all, and return the number of rows.

    Args:
        job: The job file. It may be unfinished, or running.
        out: A `.csv`, `.jsonl`, `.xlsx` or `.parquet` file. The last two need the
            extra `excel` or `parquet`.
        earlier: Also write the items that left the input, as in `read_results`.
        with_state: Add the columns that were judged, under their own names. For a Session
            that is `messages`, which are read from the service.
        where: Conditions that must all hold, as in `read_results`.
        since: Only the items from this datetime or date on. With no zone it is local.
        until: Only the items before this one.
        client: Reads those messages. The call blocks, with either kind of client.

    Raises:
        ConfigurationError: Messages are needed, and there is no client that can find them.
        InvalidRequestError: A condition is malformed, or names nothing in the job.
        JobError: The job cannot be read, or the file cannot be written.
    """
    span = TimeRange.of(since, until)
    return write(
        Path(job), Path(out), where, span, earlier=earlier, with_state=with_state, client=client
    )


def write(
    job: Path,
    out: Path,
    where: str | Sequence[str],
    span: TimeRange,
    *,
    earlier: bool,
    with_state: bool,
    client: AsyncClient | Client | None,
    watch: Callable[[Results, int], Results] = lambda results, total: results,
) -> int:
    """Export a job. `watch` gets the results on their way to the file, and their number."""
    check_output_path(out, job)
    writer = import_module(f".{_WRITERS[out.suffix.lower()]}", __name__)
    with snapshot(job) as view:
        if view.input_file:
            check_output_path(out, view.input_file)
        selection = Selection.of(view, where, span, earlier=earlier)
        table = ResultTable(selection, with_state, client, watch)
        writer.write(table, out)
        return table.count
