"""A sheet for people to label: a random draw of what was judged, without the judge's answers."""

import csv
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeGuard

from ..._blocking import Client, async_side, portal_for
from ..._client import AsyncClient
from ..._errors import ConfigurationError
from ..._wire.limits import check_whole
from .._analysis.draw import draw
from .._analysis.sheet import ID, column_for, is_blank_sheet
from .._columns import as_text, csv_cell, normalize_name
from .._errors import InputError, JobError
from .._input.formats import read_table
from .._safe_write import atomic_write, checked_output
from .._store.reader import Snapshot, snapshot
from .review_messages import JudgedSession, read_transcripts

SIZE = 100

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
        JobError: No item has completed, or `path` holds anything other than a blank sheet.
        ConfigurationError: The draw has Sessions, and there is no client that can find them.
    """
    check_whole(size, "size", 1)
    job, path = Path(job), Path(path)
    checked_output(path, job, suffixes=(".csv", ".xlsx"))
    with snapshot(job) as view:
        order: list[str] = []
        if view.input_path:
            source = job.resolve().parent / view.input_path
            checked_output(path, source)
            order = _columns_of(source)
        _refuse_unless_blank(path, view)
        drawn = draw(view, size)
        if not drawn:
            raise JobError(f"{job} has no completed items, so there is nothing to label.")
        shown = {item.id: _as_columns(view.state_of(item.id) or {}) for item in drawn}
        sessions = [
            JudgedSession(item.id, item.session_id, item.decision_id, view.context_of(item.id))
            for item in drawn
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

    label_columns = [column_for(name) for name in view.questions]
    header, rows = _table(shown, order, label_columns)
    if path.suffix.lower() == ".xlsx":
        from .review_excel import write_excel  # It needs an extra.

        write_excel(path, header, rows, view.questions)
    else:
        _write_csv(path, header, rows, label_columns)
    return len(rows)


def _refuse_unless_blank(path: Path, view: Snapshot) -> None:
    if path.exists() and path.stat().st_size and not is_blank_sheet(path, view):
        raise JobError(
            f"{path} has labels, or is not a sheet of this job's questions. "
            "It was left as it is. Name another file."
        )


def _columns_of(source: Path) -> list[str]:
    """A job sorts a state's fields by name, which can put a reply before its request."""
    if source.is_file():
        with suppress(InputError, ModuleNotFoundError):  # The order is only a convenience.
            for _, row in read_table(source):
                return list(row)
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


def _write_csv(path: Path, header: list[str], rows: list[list[str]], labels: list[str]) -> None:
    blanks = [""] * len(labels)
    # Excel takes a CSV file for UTF-8 only if it starts with a byte-order mark.
    with atomic_write(path, "utf-8-sig") as file:
        writer = csv.writer(file)
        writer.writerow(map(csv_cell, header + labels))
        writer.writerows(map(csv_cell, row + blanks) for row in rows)
