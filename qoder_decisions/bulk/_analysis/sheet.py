"""Reading a sheet of labels, in whatever state a spreadsheet has left it."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from ..._errors import invalid
from ..._questions import Value
from .._answers import LabelReader
from .._columns import (
    COLUMNS_OF_AN_EXPORT,
    PROVENANCE_COLUMN,
    ColumnError,
    as_text,
    find_column,
    from_csv_cell,
    normalize_name,
)
from .._errors import InputError
from .._input import read_table
from .._input.source import Uncalculated, Unreadable
from .._safe_write import is_same_file
from .._store.snapshot import Snapshot
from .sampling import Provenance, short_hash

ID = "id"

_WHOLE_NUMBER = re.compile(r"\+?(\d+)([.,]0+)?")
_ROUNDED_NUMBER = re.compile(r"\d([.,]\d+)?e\+\d+", re.IGNORECASE)
_DATE_OR_CUT_NUMBER = re.compile(
    r"\d{15}0+|\d+[-/. ][^\W\d]{3,4}\.?([-/. ]\d+)?|[^\W\d]{3}[-/. ]\d\d|\d+([-/.]\d+){2}|.*\d月.*"
)


class SheetRow(NamedTuple):
    """Where a row is, its id, its labels by question name, and its provenance if it has one."""

    place: str
    id: str
    labels: dict[str, Value]
    provenance: Provenance | None


def column_for(question: str) -> str:
    """The column that holds a question's labels."""
    if normalize_name(question) in map(normalize_name, (ID, PROVENANCE_COLUMN)):
        return f"answer.{question}"
    return question


def read_sheet(path: Path, view: Snapshot, encoding: str | None = None) -> list[SheetRow]:
    """A sheet's rows, with each id as the job spells it. Faults raise `InputError`."""
    rows = list(_read_rows(path, view, encoding))
    if view.input_file and is_same_file(path, view.input_file):
        for name in {name for row in rows for name in row.labels}:
            refuse_if_sent(name, view)
    return _with_job_ids(view, rows)


def refuse_if_sent(column: str, view: Snapshot) -> None:
    """Refuse labels that the judge could read. With no named columns, the first state tells."""
    first = next(view.current(), None)
    sent = [*(view.state_columns or ()), *((first and view.state_of(first)) or ())]
    if normalize_name(column) in map(normalize_name, sent):
        raise invalid(
            "The label column",
            f"{column!r} was sent to the judge, so agreement with it would mean nothing. "
            "Score into a new job, with --state-columns naming only what the judge should read",
        )


def _read_rows(path: Path, view: Snapshot, encoding: str | None) -> Iterator[SheetRow]:
    """The rows that have an id."""
    readers = {name: LabelReader(question) for name, question in view.questions.items()}
    header: list[str] = []
    columns: dict[str, str] = {}
    for place, row in read_table(path, [ID, *map(column_for, view.questions)], encoding):
        cells = {from_csv_cell(column): as_text(cell) for column, cell in row.items()}
        try:
            if list(cells) != header:  # Each sheet of a workbook has its own.
                header = list(cells)
                id_column, columns = _find_columns(cells, readers, needs_labels=not columns)
                provenance_column = find_column(cells, PROVENANCE_COLUMN) or PROVENANCE_COLUMN
            for column in id_column, *columns.values():
                _check_readable(column, cells[column])
            found = {name: readers[name].read(cells[column]) for name, column in columns.items()}
            cell = cells.get(provenance_column, "").strip()
            provenance = Provenance.read(cell) if cell else None
        except ValueError as error:
            raise InputError(f"{place}: {error}.") from None
        labels = {name: label for name, label in found.items() if label is not None}
        if item_id := _id_in(cells.get(id_column, ""), provenance):
            yield SheetRow(place, item_id, labels, provenance)
        elif labels:
            raise InputError(f"{place}: this row has a label, but no id.")
    for name, column in columns.items():
        try:
            readers[name].check_numbers()
        except ValueError as error:
            raise InputError(f"{path}, column {column}: {error}.") from None


def _id_in(cell: str, provenance: Provenance | None) -> str:
    """A provenance tells whether an apostrophe or a space belongs to the id."""
    for spelling in cell, from_csv_cell(cell):
        if _is_named(spelling, provenance):
            return spelling
    return cell.strip()


def _is_named(item_id: str, provenance: Provenance | None) -> bool:
    return provenance is not None and provenance.item == short_hash(item_id)


def _check_readable(column: str, cell: str) -> None:
    if isinstance(cell, Uncalculated):
        raise ValueError(f"{column} {Uncalculated.problem}")
    if isinstance(cell, Unreadable):
        raise ValueError(f"{column} holds an error such as #N/A")


def _find_columns(
    header: Collection[str], names: Collection[str], *, needs_labels: bool
) -> tuple[str, dict[str, str]]:
    """The id's column, and the column of each question that has one."""
    if COLUMNS_OF_AN_EXPORT.issubset(header) and PROVENANCE_COLUMN not in header:
        raise ColumnError(
            "this is an export, so it holds the judge's own answers. Draw a sheet with review. "
            "If a person has replaced the answers, delete the column decision_id"
        )
    id_column = find_column(header, ID)
    columns = {}
    for name in names:
        # Two questions may differ only in letter case.
        candidates = [column for column in header if column == name or column not in names]
        if column := find_column(candidates, column_for(name)):
            columns[name] = column
    if id_column is None or (needs_labels and not columns):
        raise ColumnError(
            f"a sheet needs the column {ID}, and one named after a question ({', '.join(names)}). "
            f"This has: {', '.join(header)}"
        )
    return id_column, columns


def _with_job_ids(view: Snapshot, rows: list[SheetRow]) -> list[SheetRow]:
    """The rows, with each id as the job spells it."""

    def is_intact(row: SheetRow) -> bool:
        """Its item may have left the input, or have been forgotten. That is no mistake."""
        is_ours = row.provenance is not None and row.provenance.is_from(view)
        return (is_ours and _is_named(row.id, row.provenance)) or bool(view.versions_of(row.id))

    if all(map(is_intact, rows)):
        return rows
    candidates: dict[str, set[str]] = {_loose(row.id): set() for row in rows}
    for version in view.every_version():
        if (spelling := _loose(version.result.id)) in candidates:
            candidates[spelling].add(version.result.id)

    # Once a sheet has lost zeros, its 7 may be the job's 7 or the job's 007.
    numbers = [row.id for row in rows if row.id.isdecimal() and candidates[_loose(row.id)]]
    lost_zeros = any(number not in candidates[_loose(number)] for number in numbers)
    matched = []
    for row in rows:
        ids, written = candidates[_loose(row.id)], from_csv_cell(row.id)
        if written in ids and not (lost_zeros and written.isdecimal()):
            ids = {written}
        ids = {one for one in ids if _is_named(one, row.provenance)} or ids
        if not ids and is_intact(row):
            continue
        if len(ids) != 1:
            raise InputError(f"{row.place}: {_id_problem(row.id, sorted(ids))}")
        matched.append(row._replace(id=next(iter(ids))))
    return matched


def _loose(item_id: str) -> str:
    """An id without what a spreadsheet may change: zeros, letter case and a first apostrophe."""
    text = item_id.strip().removeprefix("'")
    if number := _WHOLE_NUMBER.fullmatch(text):
        return number[1].lstrip("0") or "0"
    return text.casefold()


def _id_problem(written: str, candidates: list[str]) -> str:
    advice = "Use an .xlsx sheet, which keeps ids as text."
    if candidates:
        return f"the id {written!r} could be {' or '.join(map(repr, candidates))}. {advice}"
    if _ROUNDED_NUMBER.fullmatch(written):
        return f"the id {written!r} was rounded by a spreadsheet. {advice}"
    if _DATE_OR_CUT_NUMBER.fullmatch(written):
        return (
            f"the job has no item with the id {written!r}. A spreadsheet may have changed it, "
            f"into a date or by cutting it to 15 digits. {advice}"
        )
    return f"the job has no item with the id {written!r}. Is this the sheet of another job?"
