"""The rows under a header, whether the cells come from text or from a workbook."""

from collections.abc import Iterator

from .._errors import option
from .header import Cells, Header, doubt_rows
from .source import NumberedRows, ReadOptions, Source


def named_rows(
    source: Source, body: Iterator[Cells], header: Header, options: ReadOptions
) -> NumberedRows:
    """Yield each row as a dict. Raises `InputError` at one that may not be data."""
    columns = header.columns
    if not options.all_rows and header.line is not None and len(columns) > 1:
        body = doubt_rows(source, body, columns)
    all_named = all(columns)
    for line, cells in body:
        if all_named and len(cells) == len(columns):
            row = dict(zip(columns, cells))  # noqa: B905 - checked above
        else:
            row = _uneven_row(source, line, cells, columns)
        yield line, row


def describe(header: Header, source: Source) -> str:
    if header.line is None:
        return "no header"
    return f"header on {source.unit} {header.line}"


def _uneven_row(source: Source, line: int, cells: list[str], columns: list[str]) -> dict[str, str]:
    row = dict.fromkeys(filter(None, columns), "")
    for index, cell in enumerate(cells):
        if index < len(columns) and columns[index]:
            row[columns[index]] = cell
        elif index and cell.strip():  # A first column without a name is a row index.
            raise source.error(
                line,
                f"cell {index + 1} has no header above it",
                "Give its column a name, put quotes around text that holds the separator, "
                f"or name the header's line with {option('header')}",
            )
    return row
