"""A sheet for people to label: a random draw of what was judged, without the judge's answers."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeGuard
from zipfile import BadZipFile, ZipFile

from ..._blocking import Client, async_side, portal_for
from ..._client import AsyncClient
from ..._errors import ConfigurationError
from ..._questions import Question
from ..._wire.limits import check_whole
from .._analysis.draw import draw
from .._analysis.sheet import ID, column_for, ids_on_sheet
from .._columns import as_text, normalize_name
from .._errors import InputError, JobError
from .._export.csv_file import write_csv
from .._input.formats import read_table
from .._safe_write import check_output_path, explain_write_errors
from .._store.reader import Result, Snapshot, snapshot
from .messages import JudgedSession, read_transcripts

SIZE = 100

_PART_WITH_TIME = "docProps/core.xml"

Shown = dict[str, dict[str, str]]
"""For each id, what was judged, as text by column."""


def review(
    job: str | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    size: int = SIZE,
    client: AsyncClient | Client | None = None,
) -> int:
    """Write a sheet for people to label, and return its number of rows. It costs no evaluation.

    The sheet has `id`, what was judged, and an empty column for each question. Give it
    to `summarize(labels=)` when it is filled in. This function blocks, with either kind
    of client. In async code, run it with `asyncio.to_thread`.

    Args:
        job: The job file.
        path: A `.csv` file, or an `.xlsx` file, which needs the extra `excel`.
        size: How many completed items to draw at random. The same job always gives the
            same draw, and a larger size extends it.
        client: Reads the messages of Sessions. A job of states needs none.

    Raises:
        JobError: No item has completed, or `path` holds anything other than an untouched
            sheet of this job.
        ConfigurationError: The draw has Sessions, and there is no client that can find them.
    """
    check_whole(size, "size", 1)
    job, path = Path(job), Path(path)
    check_output_path(path, job, suffixes=(".csv", ".xlsx"))
    with snapshot(job) as view:
        order: list[str] = []
        if view.input_file:
            check_output_path(path, view.input_file)
            order = _columns_of(view.input_file)
        old_items = _items_on_old_sheet(path, view)
        drawn = draw(view, size)
        if not drawn:
            raise JobError(f"{job} has no completed items, so there is nothing to label.")
        needed = {item.id: item for item in [*drawn, *old_items]}.values()
        shown = {item.id: _as_columns(view.state_of(item.id) or {}) for item in needed}
        sessions = [
            JudgedSession(item.id, item.session_id, item.decision_id, view.context_of(item.id))
            for item in needed
            if item.session_id
        ]

    if sessions:
        if client is None:
            raise ConfigurationError(
                "The messages of Sessions come from the service. "
                "Set QODER_ACCESS_TOKEN, or in Python give a client."
            )
        read = partial(read_transcripts, async_side(client), sessions, view.base_url)
        for item_id, transcript in portal_for(client).call(read).items():
            shown[item_id]["messages"] = transcript

    def write(out: Path, items: list[Result]) -> None:
        _write_sheet(out, {item.id: shown[item.id] for item in items}, order, view.questions)

    if old_items:
        # People's work can be anywhere in a file: in a new column, on a new tab, in a comment.
        # So the old sheet must be exactly what we would write for its items.
        with explain_write_errors(path), TemporaryDirectory() as folder:
            untouched = Path(folder, path.name)
            write(untouched, old_items)
            if _content(path) != _content(untouched):
                raise _cannot_replace(path)
    write(path, drawn)
    return len(drawn)


def _items_on_old_sheet(path: Path, view: Snapshot) -> list[Result]:
    """The items of the sheet that is at `path` already. Any other file there is refused."""
    if not path.exists() or path.stat().st_size == 0:
        return []
    found = [view.find(item_id) for item_id in ids_on_sheet(path, view)]
    if not found or None in found:
        raise _cannot_replace(path)
    return [item for item in found if item]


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


def _write_sheet(
    path: Path, shown: Shown, order: list[str], questions: Mapping[str, Question[Any]]
) -> None:
    label_columns = [column_for(name) for name in questions]
    header, rows = _table(shown, order, label_columns)
    if path.suffix.lower() == ".xlsx":
        from .excel import write_excel  # It needs an extra.

        write_excel(path, header, rows, questions)
    else:
        blanks = [""] * len(label_columns)
        write_csv(path, header + label_columns, (row + blanks for row in rows))


def _columns_of(source: Path) -> list[str]:
    """A job sorts a state's fields by name, which can put a reply before its request."""
    if source.is_file():
        with suppress(InputError, ModuleNotFoundError):  # The order is only a convenience.
            _, first_row = next(read_table(source), ("", {}))
            return list(first_row)
    return []


def _as_columns(state: Mapping[str, Any]) -> dict[str, str]:
    return {name: _readable(value) for name, value in state.items()}


def _readable(value: object) -> str:
    """Nested data as indented lines, which are easier to read than JSON."""
    if not _has_parts(value):
        return as_text(value)
    if isinstance(value, dict):
        parts = [_field(name, item) for name, item in value.items()]
    else:
        parts = [f"• {_readable(item)}" for item in value]
    return "\n".join(part.replace("\n", "\n  ") for part in parts)


def _field(name: str, value: object) -> str:
    if _has_parts(value):
        return f"{name}:\n{_readable(value)}"
    return f"{name}: {as_text(value)}"


def _has_parts(value: object) -> TypeGuard[dict[str, object] | list[object]]:
    return isinstance(value, dict | list) and len(value) > 0


def _table(
    shown: Shown, order: list[str], label_columns: Collection[str]
) -> tuple[list[str], list[list[str]]]:
    """The header and the rows, up to the columns for labels."""
    present = {name for columns in shown.values() for name in columns}
    fields = [name for name in order if name in present] + sorted(present.difference(order))
    # A state's own column must never be read back as the id or as a label.
    taken = {normalize_name(name) for name in (ID, *label_columns, "")}
    header = [ID]
    for name in fields:
        while normalize_name(name) in taken:
            name = f"state.{name}"
        taken.add(normalize_name(name))
        header.append(name)
    rows = [
        [item_id, *(columns.get(name, "") for name in fields)] for item_id, columns in shown.items()
    ]
    return header, rows
