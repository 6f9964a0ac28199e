"""Results as an Excel workbook, in which text is never a formula or a link."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..._errors import needs_extra
from .._columns import CUT_MARK, as_text, valid_text
from .._errors import JobError
from .._safe_write import atomic_write_bytes
from .table import MAX_EXACT_INTEGER, ResultTable

with needs_extra("excel"):
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

MAX_CELL = 32_767

_MAX_ROWS = 1_048_575
_MAX_COLUMNS = 16_384
_COLUMN_WIDTH = 22


def write(table: ResultTable, path: Path) -> None:
    columns = table.columns()
    if table.count > _MAX_ROWS or len(columns) > _MAX_COLUMNS:
        raise JobError(
            f"{path} cannot be written: a sheet holds {_MAX_ROWS:,} rows and "
            f"{_MAX_COLUMNS:,} columns. Export to .csv or .parquet."
        )
    with new_workbook(path) as workbook:
        sheet = workbook.add_worksheet("Results")
        sheet.freeze_panes(1, 1)
        sheet.autofilter(0, 0, table.count, len(columns) - 1)
        sheet.set_column(0, len(columns) - 1, _COLUMN_WIDTH)
        bold = workbook.add_format({"bold": True})
        for index, column in enumerate(columns):
            write_cell(sheet, 0, index, column.name, bold)
        for number, row in enumerate(table.rows(), 1):
            for index, value in enumerate(row):
                write_cell(sheet, number, index, value)


@contextmanager
def new_workbook(path: Path) -> Iterator[Any]:
    """An XlsxWriter workbook, saved whole or not at all. Write each sheet's rows in order."""
    with atomic_write_bytes(path) as file, TemporaryDirectory() as scratch:
        # Packed in memory: after an error, XlsxWriter's archive would write to a closed file.
        packed = io.BytesIO()
        workbook = Workbook(packed, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        try:
            yield workbook
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None  # The OSError that it wraps.
        finally:
            for sheet in workbook.worksheets():
                sheet.row_data_fh.close()
        file.write(packed.getbuffer())


def write_cell(sheet: Any, row: int, column: int, value: object, style: Any = None) -> None:
    """Write a boolean or a number as such, and any other value as text, cut if need be."""
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value, style)
        return
    if isinstance(value, int | float) and abs(value) <= MAX_EXACT_INTEGER:
        sheet.write_number(row, column, value, style)
        return
    text = cut_to_fit(valid_text(as_text(value)), MAX_CELL, CUT_MARK)
    if not text:
        sheet.write_blank(row, column, None, style)
    elif text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would copy this into the file as XML. It escapes the parts of a rich string.
        parts = [text[0], text[1], text[2:]]
        if style:
            parts.append(style)
        sheet.write_rich_string(row, column, *parts)
    else:
        sheet.write_string(row, column, text, style)


def cut_to_fit(text: str, limit: int, mark: str) -> str:
    """The text in at most `limit` characters. If it is cut, it ends in `mark`."""
    units = text.encode("utf-16-le")  # Excel counts an emoji as two characters.
    if len(units) <= 2 * limit:
        return text
    kept = units[: 2 * (limit - len(mark))]
    return kept.decode("utf-16-le", errors="ignore") + mark
