"""Reading a sheet of labels, in whatever state a spreadsheet has left it."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..._questions import Value
from .._columns import ColumnError, as_text, find_column, from_csv_cell, normalize_name
from .._errors import InputError
from .._input.formats import read_table
from .._store.reader import Snapshot, snapshot
from .answers import LabelReader
from .labels import refuse_if_sent

ID = "id"

_WHOLE_NUMBER = re.compile(r"\+?(\d+)([.,]0+)?")
_ROUNDED_NUMBER = re.compile(r"\d([.,]\d+)?e\+\d+", re.IGNORECASE)


class _Row(NamedTuple):
    """Where a row is, its id as written, and its labels by question name."""

    place: str
    id: str
    labels: dict[str, Value]


def column_for(question: str) -> str:
    """The column that holds a question's labels."""
    if normalize_name(question) == ID:
        return f"answer.{question}"
    return question


def read_sheets(
    job: Path, view: Snapshot, paths: Sequence[Path], encoding: str
) -> dict[str, dict[str, Value]]:
    """For each id on the sheets, its labels by question name. Faults raise `InputError`."""
    labels: dict[str, dict[str, Value]] = {}
    for path in paths:
        rows = list(_read_rows(path, view, encoding))
        if view.input_file and path.resolve() == view.input_file.resolve():
            for name in {name for row in rows for name in row.labels}:
                refuse_if_sent(name, view)
        for row in _with_job_ids(job, rows):
            known = labels.setdefault(row.id, {})
            for name, label in row.labels.items():
                if known.setdefault(name, label) != label:
                    raise InputError(
                        f"{row.place}: the id {row.id!r} came earlier with another label "
                        f"for {name}. Keep one of them."
                    )
    return labels


def ids_on_sheet(path: Path, view: Snapshot) -> list[str]:
    """The ids on a sheet as `review` wrote it. A file that is no readable table has none."""
    try:
        ids = [cells.get(ID, "") for _, cells in _read_cells(path, view)]
    except InputError:
        return []
    if path.suffix.lower() == ".csv":
        return [from_csv_cell(item_id) for item_id in ids]
    return ids


def _read_cells(
    path: Path, view: Snapshot, encoding: str = "utf-8"
) -> Iterator[tuple[str, dict[str, str]]]:
    for place, cells in read_table(path, [ID, *map(column_for, view.questions)], encoding):
        yield place, {from_csv_cell(column): as_text(cell) for column, cell in cells.items()}


def _read_rows(path: Path, view: Snapshot, encoding: str) -> Iterator[_Row]:
    """The rows that have an id."""
    readers = {name: LabelReader(question) for name, question in view.questions.items()}
    columns: dict[str, str] = {}
    for place, cells in _read_cells(path, view, encoding):
        try:
            if not columns:
                id_column, columns = _find_columns(cells, readers)
            found = {
                name: readers[name].read(cells.get(column, "")) for name, column in columns.items()
            }
        except ValueError as error:
            raise InputError(f"{place}: {error}.") from None
        labels = {name: label for name, label in found.items() if label is not None}
        if item_id := cells.get(id_column, "").strip():
            yield _Row(place, item_id, labels)
        elif labels:
            raise InputError(f"{place}: this row has a label, but no id.")
    for name, column in columns.items():
        try:
            readers[name].check_numbers()
        except ValueError as error:
            raise InputError(f"{path}, column {column}: {error}.") from None


def _find_columns(header: Collection[str], names: Collection[str]) -> tuple[str, dict[str, str]]:
    """The id's column, and the column of each question that has one."""
    id_column = find_column(header, ID)
    columns = {}
    for name in names:
        # Two questions may differ only in letter case.
        candidates = [column for column in header if column == name or column not in names]
        if column := find_column(candidates, column_for(name)):
            columns[name] = column
    if id_column is None or not columns:
        raise ColumnError(
            f"a sheet needs the column {ID}, and one named after a question ({', '.join(names)}). "
            f"This has: {', '.join(header)}"
        )
    return id_column, columns


def _with_job_ids(job: Path, rows: list[_Row]) -> list[_Row]:
    """The rows, with each id as the job spells it."""
    # An item that has left the input is no mistake. Its label is just not used.
    with snapshot(job, earlier=True) as everything:
        if all(everything.find(row.id) for row in rows):
            return rows
        candidates: dict[str, set[str]] = {_loose(row.id): set() for row in rows}
        for result in everything.results():
            if (spelling := _loose(result.id)) in candidates:
                candidates[spelling].add(result.id)

    # Once a sheet has lost zeros, its 7 may be the job's 7 or the job's 007.
    numbers = [row.id for row in rows if row.id.isdecimal() and candidates[_loose(row.id)]]
    lost_zeros = any(number not in candidates[_loose(number)] for number in numbers)
    matched = []
    for row in rows:
        ids, written = candidates[_loose(row.id)], from_csv_cell(row.id)
        if written in ids and not (lost_zeros and written.isdecimal()):
            ids = {written}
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
    return f"the job has no item with the id {written!r}. Is this the sheet of another job?"
