"""Which reader a source needs."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from attrs import evolve

from .._columns import columns_named
from .._errors import InputError
from .options import ReadOptions, Rows
from .source import Source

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


def open_rows(source: Source, options: ReadOptions) -> Rows:
    """Open a source by its format, by its name, or else by its first bytes."""
    suffix = source.suffix.removeprefix(".")
    file_format = options.format or _OTHER_SUFFIXES.get(suffix, suffix)
    if source.is_folder:
        reader = "parquet"
    elif not file_format:
        reader = _reader_by_content(source, options)
    elif file_format in _READERS:
        reader = _READERS[file_format]
    else:
        raise InputError(
            f"{source.name}: save it as .csv, .tsv, .txt, .json, .jsonl, .xlsx or .parquet. "
            "If it is one of these, say which with --format."
        )
    for flag, value, readers in (
        ("--header", options.header, ("delimited", "excel")),
        ("--quotes", options.quotes, ("delimited",)),
        ("--sheet", options.sheet, ("excel", "json_rows")),
    ):
        if value is not None and reader not in readers:
            raise InputError(f"{source.name}: {flag} does not apply to this kind of file.")
    module = import_module(f".{reader}", __package__)
    rows: Rows = module.open_rows(source, file_format, options)
    return rows


def read_table(
    path: str | os.PathLike[str], known: Sequence[str] = (), encoding: str = "utf-8"
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield a table's rows, each with its place. A `known` name marks the header.

    A workbook's other sheets follow, if they have the first known name and one more.
    """
    source = Source(Path(path), encoding)
    suffix = source.suffix.removeprefix(".")
    if _OTHER_SUFFIXES.get(suffix, suffix) not in ("", *FORMATS):
        raise InputError(f"{source.name}: save it as .xlsx or .csv, and name that file.")
    options = ReadOptions(state_columns=tuple(known), all_rows=True)
    rows = open_rows(source, options)
    for line, row in rows.read():
        if not isinstance(row, dict):
            raise source.error(line, "this is not a row of a table")
        yield source.place(line), row
    for name in rows.other_sheets if known else ():
        if other := _sheet_with(source, evolve(options, sheet=name), known):
            yield from ((f"{source.place(line)} of {name!r}", row) for line, row in other.read())


def _sheet_with(source: Source, options: ReadOptions, known: Sequence[str]) -> Rows | None:
    with suppress(InputError):  # It is no table, as a sheet of notes is not.
        rows = open_rows(source, options)
        _, first_row = next(rows.read(), (0, {}))
        has_first, *has_others = (columns_named(first_row, name) for name in known)
        if has_first and any(has_others):
            return rows
    return None


def _reader_by_content(source: Source, options: ReadOptions) -> str:
    if source.start().startswith(b"PK\x03\x04"):
        return "excel"
    if source.start().startswith(b"PAR1\x15"):
        return "parquet"
    if not options.dialect.finds_json and source.path:
        return "delimited"
    if _JSON_START.match(source.first_text()):
        return "json_rows"
    return "delimited"
