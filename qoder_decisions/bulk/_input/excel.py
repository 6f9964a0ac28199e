"""Rows from a sheet of an Excel workbook, read as a table is."""

from collections.abc import Iterator
from contextlib import contextmanager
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
    with _open(source) as workbook:
        name, *other_names = _choose_sheets(source, workbook.sheets_metadata, options.sheet)
        sheet = workbook.get_sheet_by_name(name)
        top = islice(_body(source, sheet, options.header or 1), SAMPLE_ROWS)
        records = [Record(number, number, cells) for number, cells in top]
        guess = guess_header(records, options)
        if not guess.named:
            _refuse_cover_sheet(source, sheet, map(workbook.get_sheet_by_name, other_names))
    header = settle_header(source, records, guess, options, is_txt=False)

    def read() -> NumberedRows:
        return named_rows(source, _body(source, sheet, header.first_line), header, options)

    which = f"sheet {name!r}"
    if other_names:
        which += f", the first of {len(other_names) + 1}"
    return Rows(read, f"a workbook ({which}, {describe(header, source)})")


@contextmanager
def _open(source: Source) -> Iterator[calamine.CalamineWorkbook]:
    with source.open() as file:
        check_workbook(source, file)
        file.seek(0)
        try:
            with calamine.CalamineWorkbook.from_filelike(file) as workbook:
                yield workbook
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
                f"Say which to read: --sheet {first.name!r} or --sheet {other.name!r}."
            )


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
