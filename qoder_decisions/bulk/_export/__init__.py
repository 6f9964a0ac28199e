"""A job's results as a file. Each format has a module with one `write` function."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import date
from importlib import import_module
from pathlib import Path

from ..._blocking import Client
from ..._client import AsyncClient
from .._columns import PROVENANCE_COLUMN
from .._errors import InputError, JobError
from .._input import read_table
from .._safe_write import check_output_path
from .._selection import selected
from .table import ResultTable

# Imported on use, since two of them need an extra.
_WRITERS = {".csv": "text", ".jsonl": "text", ".xlsx": "excel", ".parquet": "parquet"}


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
    check_output_path(Path(out), Path(job))
    with selected(job, where, since, until, earlier=earlier) as selection:
        table = ResultTable(selection, with_state, client)
        write(table, Path(out))
        return table.count


def write(table: ResultTable, out: Path) -> None:
    """Write results in the format that the file's name asks for."""
    check_export_path(out, *table.selection.view.files)
    import_module(f".{_WRITERS[out.suffix.lower()]}", __name__).write(table, out)


def check_export_path(out: Path, *sources: Path) -> None:
    """Raise `JobError` unless an export can go there, and destroys no source and no labels."""
    check_output_path(out, *sources)
    header: Collection[str] = ()
    if out.suffix.lower() in (".csv", ".xlsx") and out.is_file():
        with suppress(InputError):  # Latin-1 reads any bytes, and our names are ASCII.
            _, header = next(read_table(out, [PROVENANCE_COLUMN], "latin-1"), ("", ()))
    if PROVENANCE_COLUMN in header:
        raise JobError(f"{out} is a sheet for labels, and was left as it is. Name another file.")
