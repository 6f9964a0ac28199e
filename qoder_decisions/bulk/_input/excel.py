"""Rows from a sheet of an Excel workbook, read as a table is."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice

from ..._extras import needs_extra
from .._columns import columns_named
from .._errors import InputError
from .cell_text import of_workbook_cell
from .excel_xml import Marks, check_workbook
from .header import SAMPLE_ROWS, guess_header, settle_header
from .options import ReadOptions, Rows, Uncalculated, Unreadable
from .records import Cells, Record
from .source import MAX_ROW, Source
from .tables import describe, named_rows

with needs_extra("excel"):
    import python_calamine as calamine


def open_rows(source: Source, file_format: str, options: ReadOptions) -> Rows:
    source.unit = "row"
    with _open(source) as (workbook, marks_by_sheet):
        name, *other_names = _choose_sheets(source, workbook.sheets_metadata, options.sheet)
        load = partial(workbook.get_sheet_by_name, load_merged_cells=True)
        sheet, marks = load(name), marks_by_sheet.get(name, Marks())
        top = (row for row in _body(source, sheet, marks, options.header or 1) if _has_data(row[1]))
        records = [Record(number, number, cells) for number, cells in islice(top, SAMPLE_ROWS)]
        guess = guess_header(records, options)
        if not guess.named:
            _refuse_cover_sheet(source, sheet, map(load, other_names))
    header = settle_header(source, records, guess, options, is_txt=False)

    def body() -> Iterator[Cells]:
        return _body(source, sheet, marks, header.first_line)

    warnings = []
    if marks.hidden_rows and (hidden := sum(number in marks.hidden_rows for number, _ in body())):
        warnings.append(
            f"the sheet hides or filters out {hidden:,} of its rows, which are read too"
        )
    which = f"sheet {name!r}"
    if other_names:
        which += f", the first of {len(other_names) + 1}"
    return Rows(
        read=lambda: named_rows(source, body(), header, options),
        description=f"a workbook ({which}, {describe(header, source)})",
        warnings=warnings,
        has_unreadable=bool(marks.unreadable),
        other_sheets=other_names,
    )


@contextmanager
def _open(source: Source) -> Iterator[tuple[calamine.CalamineWorkbook, dict[str, Marks]]]:
    with source.open() as file:
        marks = check_workbook(source, file)
        file.seek(0)
        try:
            with calamine.CalamineWorkbook.from_filelike(file) as workbook:
                yield workbook, marks
        except calamine.CalamineError as error:
            raise InputError(f"{source.name} cannot be read as a workbook: {error}.") from None


def _choose_sheets(
    source: Source, sheets: list[calamine.SheetMetadata], wanted: str | None
) -> list[str]:
    """The name of the `wanted` sheet, or else those of all that are not hidden."""
    sheets = [sheet for sheet in sheets if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is None:
        shown = calamine.SheetVisibleEnum.Visible
        found = [sheet.name for sheet in sheets if sheet.visible == shown]
    elif wanted in names:
        found = [wanted]
    else:
        found = columns_named(names, wanted)[:1]
    if not found:
        raise InputError(f"{source.name}: --sheet must be one of {', '.join(map(repr, names))}.")
    return found


def _refuse_cover_sheet(
    source: Source, first: calamine.CalamineSheet, others: Iterator[calamine.CalamineSheet]
) -> None:
    for other in others:
        if other.height * other.width > first.height * first.width:
            raise InputError(
                f"{source.name}: the first sheet has no id column, and a later one is larger. "
                f'Say which to read: --sheet "{first.name}" or --sheet "{other.name}".'
            )


def _body(
    source: Source, sheet: calamine.CalamineSheet, marks: Marks, first_row: int
) -> Iterator[Cells]:
    """The rows that have data of their own, or a formula that may give some."""
    if sheet.start is None:  # It is empty.
        return
    first_column = sheet.start[1] + 1
    unreadable: defaultdict[int, dict[int, type[Unreadable]]] = defaultdict(dict)
    for (row, column), kind in marks.unreadable.items():
        unreadable[row][column - first_column] = kind
    merged = _MergedCells(sheet)
    for number, cells in _texts(source, sheet, last_row=max(unreadable, default=0)):
        has_data = _has_data(cells)
        for index, kind in unreadable.get(number, {}).items():
            cells += [""] * (index + 1 - len(cells))
            if index >= 0:
                cells[index] = kind(cells[index])
                has_data |= kind is Uncalculated
        merged.fill_in(number, cells)
        if sum(map(len, cells)) > MAX_ROW:
            raise source.too_long(number)
        if has_data and number >= first_row:
            yield number, cells


def _texts(source: Source, sheet: calamine.CalamineSheet, last_row: int) -> Iterator[Cells]:
    """Every row from the first, up to `last_row` at least."""
    number = 0
    try:
        for number, values in enumerate(sheet.iter_rows(), 1):
            yield number, list(map(of_workbook_cell, values))
    except BaseException as error:
        # A panic in calamine is no Exception, and has no class that can be imported.
        if type(error).__name__ not in ("PanicException", "OverflowError", "ValueError"):
            raise
        problem = "a number is too large for its format of a date or time. Change that format"
        raise source.error(number + 1, problem) from None
    for further in range(number + 1, last_row + 1):
        yield further, [""]


def _has_data(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


class _MergedCells:
    """Gives each row of a merged range its value. A range's other columns stay blank."""

    def __init__(self, sheet: calamine.CalamineSheet) -> None:
        first_column = sheet.start[1] if sheet.start else 0
        self._starting: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
            self._starting[top + 1].append((left - first_column, bottom + 1))
        self._open: dict[int, tuple[int, str]] = {}  # By column: the last row, and the text.

    def fill_in(self, number: int, cells: list[str]) -> None:
        """Call this for every row, in order."""
        for index, (last_row, text) in self._open.items():
            if number <= last_row and index < len(cells):
                cells[index] = text
        for index, last_row in self._starting.get(number, ()):
            if 0 <= index < len(cells):
                self._open[index] = last_row, cells[index]
