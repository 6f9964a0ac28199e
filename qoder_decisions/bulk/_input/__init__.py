"""Input files as items.

A `Source` gives the bytes. A format's module turns them into numbered `Rows`: to add a
format, write its `open_rows` and list it in `_READERS`. `items` then finds each row's id,
Session and state, in the same way for all formats.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Literal

import orjson
from attrs import evolve

from ..._errors import invalid
from ..._wire.limits import check_optional
from .._columns import columns_named
from .._errors import InputError, option
from .._items import Item
from .items import ItemReader
from .source import NumberedRows, ReadOptions, Rows, Source, column_names

# Imported on use, since two of them need an extra.
_READERS = {
    "csv": "delimited",
    "tsv": "delimited",
    "txt": "delimited",
    "json": "json_rows",
    "jsonl": "json_rows",
    "xlsx": "excel",
    "parquet": "parquet",
}
FORMATS = tuple(_READERS)

_OTHER_SUFFIXES = {"tab": "tsv", "ndjson": "jsonl", "xlsm": "xlsx"}
# JSON under a comment or a code fence is broken JSON. It must not be scored as a table.
_JSON_START = re.compile(r'(\s|(#|//|/\*|```).*\n)*(\{\s*["}]|\[\s*[\[\]{"])')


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


def open_rows(source: Source, options: ReadOptions) -> Rows:
    """Open a source with the reader of its format. Refuse an option that this reader lacks."""
    file_format, reader = _choose_reader(source, options)
    for name, value, readers in (
        ("header", options.header, ("delimited", "excel")),
        ("all_rows", options.all_rows or None, ("delimited", "excel")),
        ("quotes", options.quotes, ("delimited",)),
        ("sheet", options.sheet, ("excel", "json_rows")),
        ("encoding", source.given_encoding, ("delimited", "json_rows")),
    ):
        if value is not None and reader not in readers:
            raise InputError(
                f"{source.name}: {option(name, value)} does not apply to this kind of file. "
                "Leave it out."
            )
    rows: Rows = import_module(f".{reader}", __package__).open_rows(source, file_format, options)
    return evolve(rows, read=partial(_within_limit, rows.read, source))


def _within_limit(read: Callable[[], NumberedRows], source: Source) -> NumberedRows:
    """Count what a reader hands on. A file can store one text, and use it in every row."""
    room = source.max_unpacked()
    for line, row in read():
        try:
            room -= len(orjson.dumps(row, default=repr))
        except orjson.JSONEncodeError:
            room -= 1  # Only JSON holds such values, and it spells each one out.
        if room < 0:
            raise source.too_packed("save it as JSON Lines")
        yield line, row


def read_table(
    path: str | os.PathLike[str], known: Sequence[str] = (), encoding: str | None = None
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield a table's rows, each with its place. A `known` name marks the header.

    Of a workbook, it reads every sheet that has the first known name and one more.
    """
    source = Source(Path(path), encoding)
    source.only_cure = "Keep one header above the rows, and save the sheet as .xlsx or .csv"
    suffix = source.suffix.removeprefix(".")
    if _OTHER_SUFFIXES.get(suffix, suffix) not in ("", *FORMATS):
        raise InputError(f"{source.name}: save it as .xlsx or .csv, and name that file.")
    options = ReadOptions(state_columns=tuple(known))
    _, reader = _choose_reader(source, options)
    options = evolve(options, all_rows=reader in ("delimited", "excel"))
    if reader != "delimited":
        source.given_encoding = None  # One encoding is given for all the sheets of a report.
    for sheet, rows in _tables(source, options, has_sheets=reader == "excel"):
        for line, row in rows.read():
            if not isinstance(row, dict):
                raise source.error(line, "this is not a row of a table")
            yield f"{source.place(line)} of {sheet!r}" if sheet else source.place(line), row


def _tables(source: Source, options: ReadOptions, *, has_sheets: bool) -> list[tuple[str, Rows]]:
    """The tables to read, each with the name of its sheet if there are several."""
    if not has_sheets:
        return [("", open_rows(source, options))]
    names = import_module(".excel", __package__).visible_sheets(source)
    tables = []
    for name in names if len(names) > 1 and options.state_columns else ():
        with suppress(InputError):  # It is no table, as a sheet of notes is not.
            rows = open_rows(source, evolve(options, sheet=name))
            _, first_row = next(rows.read(), (0, {}))
            has_first, *has_others = (columns_named(first_row, n) for n in options.state_columns)
            if has_first and any(has_others):
                tables.append((name, rows))
    return tables or [("", open_rows(source, evolve(options, sheet=names[0])))]


def _choose_reader(source: Source, options: ReadOptions) -> tuple[str, str]:
    """Return the format and its reader: as it was given, by the name, or by the first bytes."""
    suffix = source.suffix.removeprefix(".")
    file_format = options.format or _OTHER_SUFFIXES.get(suffix, suffix)
    if source.is_folder and options.format not in (None, "parquet"):
        raise InputError(f"{source.name} is a folder, and only Parquet is read from one.")
    if source.is_folder:
        return "parquet", "parquet"
    if not file_format:
        return file_format, _reader_by_content(source)
    if file_format not in _READERS:
        raise InputError(
            f"{source.name}: save it as .csv, .tsv, .txt, .json, .jsonl, .xlsx or .parquet. "
            f"If it is one of these, say which with {option('format')}."
        )
    return file_format, _READERS[file_format]


def _reader_by_content(source: Source) -> str:
    if source.start().startswith(b"PK\x03\x04"):
        return "excel"
    if source.start().startswith(b"PAR1\x15"):
        return "parquet"
    if _JSON_START.match(source.first_text()):
        return "json_rows"
    return "delimited"
