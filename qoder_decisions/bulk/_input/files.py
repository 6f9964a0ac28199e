"""Input files as items."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from ..._errors import invalid
from ..._wire.limits import check_optional
from .._items import Item
from .formats import FORMATS, open_rows
from .items import ItemReader
from .source import ReadOptions, Source, column_names


def read_items(
    path: str | os.PathLike[str],
    *,
    id_column: str | Sequence[str] | None = None,
    state_columns: Sequence[str] | None = None,
    encoding: str | None = None,
    strip_control: bool = False,
    format: str | None = None,
    header: int | None = None,
    sheet: str | None = None,
    quotes: Literal["csv", "text"] | None = None,
    all_rows: bool = False,
) -> "InputFile":
    """Open a table, a JSON file or a list of Session ids, to be read lazily.

    With a `session_id` column, each row is that Session. Otherwise each row is a state.


    Args:
        path: A file, a folder of Parquet files, a pipe, or "-" for standard input. Text may
            be packed with gzip.
        id_column: The column that identifies a row, or several that do so together.
            The default is `id`, if there is one.
        state_columns: The columns to send, in the order for a new job; `a.b` is a nested
            field. The default is all but the id. The others are kept as extra columns.
        encoding: The encoding of a text file. By default it is UTF-8, or what its
            byte-order mark says.
        strip_control: Remove terminal codes and control characters from states.
        format: "csv", "tsv", "txt", "json", "jsonl", "xlsx" or "parquet". By default the
            file's name tells, or else its first bytes.
        header: The line of a table's header, from 1. With 0 there is none, and the
            columns are named `column_1`, `column_2` and so on.
        sheet: The sheet of a workbook, by default the first. In a JSON object, the path
            of the array that holds the rows, such as "results.rows".
        quotes: "csv" if quotes enclose cells, "text" if they are ordinary characters.
        all_rows: Also accept hidden rows, and those that look like totals, units or
            a repeated header.

    Raises:
        InputError: The file is broken, or can be read in two ways. This may also be
            raised while the items are read.
        ModuleNotFoundError: The format needs the extra `excel` or `parquet`.
    """
    for name, text in ("path", os.fspath(path)), ("encoding", encoding), ("sheet", sheet):
        if text == "":
            raise invalid(name, "is empty")
    check_optional(header, "header", 0)
    if format not in (None, *FORMATS):
        raise invalid("format", f"must be one of {', '.join(FORMATS)}")
    if quotes not in (None, "csv", "text"):
        raise invalid("quotes", "must be csv or text")
    options = ReadOptions(
        id_columns=column_names(id_column, "id_column"),
        state_columns=column_names(state_columns, "state_columns"),
        strip_control=strip_control,
        format=format,
        header=header,
        sheet=sheet,
        quotes=quotes,
        all_rows=all_rows,
    )
    return InputFile(Source(Path(path), encoding), options)


class InputFile:
    """The items of a file, as `read_items` returns them. It can be iterated many times.

    Attributes:
        description: How the file is read, in a sentence or two.
    """

    description: str

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self._source = source
        self._reader = ItemReader(open_rows(source, options), source, options)
        self.description = self._reader.description

    def __iter__(self) -> Iterator[Item]:
        return self._reader.items()
