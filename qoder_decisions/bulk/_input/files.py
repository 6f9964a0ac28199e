"""Input files as items."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from attrs import evolve

from ..._errors import invalid
from ..._wire.limits import check_whole
from .._errors import InputError
from .._items import Item
from .dialect import AS_IN_0_1, FOR_A_JOB
from .formats import FORMATS, open_rows
from .items import ItemReader
from .options import ReadOptions, column_names
from .source import Source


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

    A new job that is given the result itself leaves out pandas' index columns. Iterating
    over a text file keeps them, so give a job its input in the same way on every run.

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
    if header is not None:
        check_whole(header, "header", 0)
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
        self._options = options
        self._reader: ItemReader | InputError
        try:
            self._reader = _open(source, options)
            self.description = self._reader.description
        except InputError as refusal:
            # A job begun with 0.1 must still get its rows, and only the job knows if it is one.
            if not self._was_read_by_0_1():
                raise
            self._reader = refusal
            self.description = str(refusal)

    def __iter__(self) -> Iterator[Item]:
        yield from self._checked_reader()

    @property
    def _name(self) -> str:
        return self._source.name

    @property
    def _path(self) -> Path | None:
        """The file, unless the input is a pipe."""
        return self._source.path

    @property
    def _state_columns(self) -> list[str] | None:
        """What a job must find unchanged on a resume."""
        return self._checked_reader().state_columns

    def _for_job(self, first_format: int, sent_columns: Sequence[str]) -> "InputFile":
        """This input, as read by a job that began in `first_format` and has sent some columns."""
        options = evolve(self._options, sent_columns=tuple(sent_columns))
        if first_format == 1:
            options = evolve(options, dialect=AS_IN_0_1)
        elif self._source.is_text:
            options = evolve(options, dialect=FOR_A_JOB)
        file = self if options == self._options else InputFile(self._source, options)
        file._checked_reader()
        return file

    def _checked_reader(self) -> ItemReader:
        if isinstance(self._reader, InputError):
            raise self._reader
        return self._reader

    def _was_read_by_0_1(self) -> bool:
        if self._source.is_text and self._options.dialect != AS_IN_0_1:
            with suppress(InputError):
                _open(self._source, evolve(self._options, dialect=AS_IN_0_1))
                return True
        return False


def _open(source: Source, options: ReadOptions) -> ItemReader:
    return ItemReader(open_rows(source, options), source, options)
