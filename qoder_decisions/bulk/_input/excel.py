"""Rows from a sheet of an Excel workbook, read as a table is."""

from collections.abc import Iterator
from datetime import date, time
from itertools import islice
from typing import Any

from ..._extras import needs_extra
from .._columns import as_text, columns_named
from .._errors import InputError
from .excel_limits import check_workbook
from .header import SAMPLE_ROWS, Record, guess_header, settle_header
from .options import NumberedRows, ReadOptions, Rows
from .source import MAX_ROW, Source
from .tables import Cells, describe, named_rows

with needs_extra("excel"):
    import python_calamine as calamine


def open_rows(source: Source, file_format: str, options: ReadOptions) -> Rows:
    source.unit = "row"
    sheet, sheet_count = _load(source, options.sheet)
    top = islice(_body(source, sheet, options.header or 1), SAMPLE_ROWS)
    records = [Record(number, number, cells) for number, cells in top]
    header = settle_header(source, records, guess_header(records, options), options, is_txt=False)

    def read() -> NumberedRows:
        return named_rows(source, _body(source, sheet, header.first_line), header, options)

    which = f"sheet {sheet.name!r}"
    if sheet_count > 1:
        which += f", one of {sheet_count}"
    return Rows(read, f"a workbook ({which}, {describe(header, source)})")


def _load(source: Source, wanted: str | None) -> tuple[calamine.CalamineSheet, int]:
    """The sheet to read, and how many the workbook has."""
    with source.open() as file:
        check_workbook(source, file)
        file.seek(0)
        try:
            with calamine.CalamineWorkbook.from_filelike(file) as workbook:
                name = _choose_sheet(source, workbook.sheets_metadata, wanted)
                return workbook.get_sheet_by_name(name), len(workbook.sheet_names)
        except calamine.CalamineError as error:
            raise InputError(f"{source.name} cannot be read as a workbook: {error}.") from None


def _choose_sheet(source: Source, sheets: list[calamine.SheetMetadata], wanted: str | None) -> str:
    sheets = [sheet for sheet in sheets if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is None:
        shown = calamine.SheetVisibleEnum.Visible
        found = [sheet.name for sheet in sheets if sheet.visible == shown]
    elif wanted in names:
        found = [wanted]
    else:
        found = columns_named(names, wanted)
    if not found:
        raise InputError(f"{source.name}: --sheet must be one of {', '.join(map(repr, names))}.")
    return found[0]


def _body(source: Source, sheet: calamine.CalamineSheet, first_row: int) -> Iterator[Cells]:
    if sheet.start is None:  # It is empty.
        return
    for number, values in islice(enumerate(sheet.iter_rows(), 1), first_row - 1, None):
        cells = list(map(_text, values))
        if sum(map(len, cells)) > MAX_ROW:
            raise source.too_long(number)
        if any(map(str.strip, cells)):
            yield number, cells


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return as_text(value)
    if isinstance(value, float):
        if value.is_integer():
            return str(int(value))
        return f"{value:.15g}"  # As Excel shows it: 0.1 + 0.2 is 0.3.
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value)
