"""Rows from a sheet of an Excel workbook, read as a table is."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from ..._errors import needs_extra
from .._columns import columns_named, normalize_name
from .._errors import InputError, option
from .cell_text import of_workbook_cell
from .excel_xml import CellFlags, check_workbook
from .header import SAMPLE_ROWS, Cells, Record, guess_header, settle_header
from .source import MAX_ROW, ReadOptions, Rows, Source, Uncalculated, Unreadable
from .tables import describe, named_rows

with needs_extra("excel"):
    import python_calamine as calamine


def open_rows(source: Source, file_format: str, options: ReadOptions) -> Rows:
    source.unit = "row"
    with _open(source) as (workbook, flags_by_sheet):

        def load(name: str) -> _Sheet:
            cells = workbook.get_sheet_by_name(name, load_merged_cells=True)
            return _Sheet(source, cells, flags_by_sheet.get(name, CellFlags()), options)

        name, *other_names = _choose_sheets(source, workbook.sheets_metadata, options.sheet)
        sheet = load(name)
        for other_name in other_names:
            _refuse_rival(source, sheet, load(other_name))
    header = settle_header(source, sheet.top, sheet.guess, options, is_txt=False)
    hidden_rows = set() if options.all_rows else sheet.flags.hidden_rows

    def body() -> Iterator[Cells]:
        for number, cells in sheet.rows(header.first_line):
            if number in hidden_rows:
                problem = "the sheet hides this row, or filters it out"
                cure = f"Delete the hidden rows, or pass {option('all_rows', True)} to score them"
                raise source.error(number, problem, cure)
            yield number, cells

    which = f"sheet {name!r}"
    if other_names:
        which += f", the first of {len(other_names) + 1}"
    return Rows(
        read=lambda: named_rows(source, body(), header, options),
        description=f"a workbook ({which}, {describe(header, source)})",
        hidden_columns=sheet.hidden_among(header.columns),
        has_unreadable=bool(sheet.flags.unreadable),
    )


def visible_sheets(source: Source) -> list[str]:
    """Return the names of the sheets that are not hidden."""
    with _open(source) as (workbook, _):
        return _choose_sheets(source, workbook.sheets_metadata, None)


class _Sheet:
    """One sheet.

    Attributes:
        flags: What it has besides its values.
        top: Its first rows that have data.
        guess: Which of those seems to be the header.
    """

    def __init__(
        self, source: Source, cells: calamine.CalamineSheet, flags: CellFlags, options: ReadOptions
    ) -> None:
        self._source, self._cells, self.flags = source, cells, flags
        self.name, self.size = cells.name, cells.height * cells.width
        self._first_column = cells.start[1] + 1 if cells.start else 1
        filled = (row for row in self.rows(options.header or 1) if _has_data(row[1]))
        self.top = [Record(number, number, texts) for number, texts in islice(filled, SAMPLE_ROWS)]
        self.guess = guess_header(self.top, options)

    @property
    def header_names(self) -> set[str]:
        if not self.top:
            return set()
        return set(map(normalize_name, self.top[self.guess.position].filled))

    def rows(self, first_row: int) -> Iterator[Cells]:
        """Yield the rows that have data of their own, or a formula that may give some."""
        source, sheet = self._source, self._cells
        if sheet.start is None:  # It is empty.
            return
        unreadable: defaultdict[int, dict[int, type[Unreadable]]] = defaultdict(dict)
        for (row, column), kind in self.flags.unreadable.items():
            unreadable[row][column - self._first_column] = kind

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

    def hidden_among(self, columns: list[str]) -> list[str]:
        return [
            name
            for number, name in enumerate(columns, self._first_column)
            if any(number in hidden for hidden in self.flags.hidden_columns)
        ]


@contextmanager
def _open(source: Source) -> Iterator[tuple[calamine.CalamineWorkbook, dict[str, CellFlags]]]:
    with source.open() as file:
        flags = check_workbook(source, file)
        file.seek(0)
        try:
            with calamine.CalamineWorkbook.from_filelike(file) as workbook:
                yield workbook, flags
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
        known = ", ".join(map(repr, names))
        raise InputError(f"{source.name}: {option('sheet')} must be one of {known}.")
    return found


def _refuse_rival(source: Source, first: _Sheet, other: _Sheet) -> None:
    """Refuse to choose the first sheet, if a later one may be meant as well or instead."""
    if first.header_names == other.header_names and len(other.top) > other.guess.position + 1:
        problem = "several sheets have the same header"
    elif not first.guess.named and other.size > first.size:
        problem = "the first sheet has no id column, and a later one is larger"
    else:
        return
    raise InputError(
        f"{source.name}: {problem}. Say which to read: "
        f"{option('sheet', first.name)} or {option('sheet', other.name)}."
    )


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
