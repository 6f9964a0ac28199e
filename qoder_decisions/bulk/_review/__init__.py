"""A sheet for people to label: a random sample of what was judged, without the judge's answers."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

from ..._blocking import Client
from ..._client import AsyncClient
from ..._wire.limits import check_whole
from .._analysis.labels import version_shown
from .._analysis.sampling import Provenance, sample
from .._analysis.sheet import ID, column_for, read_sheet
from .._columns import PROVENANCE_COLUMN, normalize_name
from .._errors import InputError, JobError
from .._evidence import Evidence, read_evidence
from .._export.text import write_csv
from .._input import read_table
from .._safe_write import check_output_path, explain_write_errors
from .._selection import selected
from .._store.snapshot import Snapshot, Version

SIZE = 100

_PART_WITH_TIME = "docProps/core.xml"


class _Row(NamedTuple):
    """An item on a sheet."""

    version: Version
    provenance: Provenance


def review(
    job: str | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    size: int = SIZE,
    client: AsyncClient | Client | None = None,
    where: str | Sequence[str] = (),
    since: date | None = None,
    until: date | None = None,
) -> int:
    """Write a sheet for people to label, and return its number of rows. It costs no evaluation.

    The sheet has `id`, what was judged, an empty column for each question, and `drawn_from`,
    which records the selection. Give it to `summarize(labels=)` when it is filled in. This
    function blocks, with either kind of client. In async code, run it with `asyncio.to_thread`.

    Args:
        job: The job file.
        path: A `.csv` file, or an `.xlsx` file, which needs the extra `excel`.
        size: How many completed items to draw at random. The same job always gives the
            same sample, and a larger size extends it.
        client: Reads the messages of Sessions. A job of states needs none.
        where: Draw only from the items that meet these conditions, as in `read_results`.
        since: Draw only from this datetime or date on. With no zone it is local.
        until: Draw only from before this one.

    Raises:
        JobError: No item has completed, or `path` holds anything other than an untouched
            sheet of this job.
        ConfigurationError: The sample has Sessions, and there is no client that can find them.
    """
    check_whole(size, "size", 1)
    with selected(job, where, since, until) as selection:
        view, path = selection.view, Path(path)
        check_output_path(path, *view.files, suffixes=(".csv", ".xlsx"))
        old_rows = _rows_of_old_sheet(path, view)
        rows = [_Row(one, Provenance.of(one, selection)) for one in sample(selection, size)]
        if not rows:
            raise JobError(f"{job} has no completed items in the selection, so none to label.")
        evidence = read_evidence(view, [row.version for row in rows + old_rows], client)
        if old_rows:
            # People's work can be anywhere in a file: in a new column, on a new tab, in a comment.
            # So the old sheet must be exactly what we would write for its items.
            with explain_write_errors(path), TemporaryDirectory() as folder:
                untouched = Path(folder, path.name)
                _write_sheet(untouched, view, old_rows, evidence)
                if _content(path) != _content(untouched):
                    raise _cannot_replace(path)
        _write_sheet(path, view, rows, evidence)
    return len(rows)


def _rows_of_old_sheet(path: Path, view: Snapshot) -> list[_Row]:
    """The items of the sheet that is at `path` already. Any other file there is refused."""
    if not path.exists() or path.stat().st_size == 0:
        return []
    rows = []
    with suppress(InputError):
        for row in read_sheet(path, view):
            if row.provenance and (version := version_shown(view, row.id, row.provenance)):
                rows.append(_Row(version, row.provenance))
    if not rows:
        raise _cannot_replace(path)
    return rows


def _cannot_replace(path: Path) -> JobError:
    return JobError(
        f"{path} has labels or other changes, or is not a sheet of this job as it is now. "
        "It was left as it is. Name another file."
    )


def _content(path: Path) -> object:
    """All that a sheet's file holds, except the time when it was made."""
    if path.suffix.lower() == ".csv":
        return path.read_bytes()
    try:
        with ZipFile(path) as workbook:
            parts = workbook.infolist()
    except BadZipFile:
        return None
    return {part.filename: part.CRC for part in parts if part.filename != _PART_WITH_TIME}


def _write_sheet(path: Path, view: Snapshot, rows: list[_Row], evidence: Evidence) -> None:
    label_columns = [column_for(name) for name in view.questions]
    shown = [evidence[row.version.number] for row in rows]
    fields = _in_order({name for columns in shown for name in columns}, view)
    header = _header(fields, label_columns)
    table = [
        [row.version.result.id, *(columns.get(name, "") for name in fields)]
        for row, columns in zip(rows, shown, strict=True)
    ]
    provenances = [row.provenance.text() for row in rows]
    if path.suffix.lower() == ".xlsx":
        from .excel import write_excel  # It needs an extra.

        write_excel(path, header, table, view.questions, provenances)
        return
    header += [*label_columns, PROVENANCE_COLUMN]
    blanks = [""] * len(label_columns)
    write_csv(
        path, header, ([*row, *blanks, last] for row, last in zip(table, provenances, strict=True))
    )


def _in_order(fields: set[str], view: Snapshot) -> list[str]:
    """As the judge read them. If the job sorts them, as in its input: a request, then its reply."""
    order = view.column_order
    if not order and view.input_file and view.input_file.is_file():
        with suppress(InputError, ModuleNotFoundError):  # The order is only a convenience.
            _, first_row = next(read_table(view.input_file), ("", {}))
            order = list(first_row)
    return [name for name in order if name in fields] + sorted(fields.difference(order))


def _header(fields: list[str], label_columns: Collection[str]) -> list[str]:
    """A state's own column must never be read back as the id, a label or the provenance."""
    taken = {normalize_name(name) for name in (ID, *label_columns, PROVENANCE_COLUMN, "")}
    header = [ID]
    for name in fields:
        while normalize_name(name) in taken:
            name = f"state.{name}"
        taken.add(normalize_name(name))
        header.append(name)
    return header
