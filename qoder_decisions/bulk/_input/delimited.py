"""Rows from CSV, TSV and lists of ids, as people and spreadsheets save them."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice
from typing import Any

from attrs import evolve, frozen

from .._columns import COLUMNS_OF_AN_EXPORT, from_csv_cell
from .._errors import InputError, option
from .header import SAMPLE_ROWS, Cells, Header, Record, guess_header, no_header, settle_header
from .source import MAX_ROW, NumberedRows, ReadOptions, Rows, Source
from .tables import describe, named_rows

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_FENCE = re.compile(r"```\w*\s*")
_FAILED_DOWNLOAD = re.compile(r"\s*(<!doctype|<html|<\?xml|version https://git-lfs)", re.IGNORECASE)
_SAMPLE_SIZE = 1 << 20


class _QuoteError(InputError):
    """The quotes do not follow CSV's rules."""


@frozen
class _Table:
    """How a file is laid out. If it is `spaced`, a space follows each separator."""

    source: Source
    options: ReadOptions
    header: Header
    separator: str
    spaced: bool
    quoted: bool

    def rows(self) -> NumberedRows:
        body = self.body()
        if COLUMNS_OF_AN_EXPORT.issubset(self.header.columns):
            body = ((line, list(map(from_csv_cell, cells))) for line, cells in body)
        return named_rows(self.source, body, self.header, self.options)

    def body(self) -> Iterator[Cells]:
        first_line = line = self.header.first_line
        size = 0

        def lines() -> Iterator[str]:
            nonlocal size
            for text in islice(self.source.pieces(MAX_ROW + 1), first_line - 1, None):
                size += len(text)
                if size > MAX_ROW:
                    raise self.source.too_long(line)
                yield text

        reader = _reader(lines(), self.separator, self.quoted, spaced=self.spaced, strict=True)
        try:
            for cells in reader:
                if _holds_data(cells):
                    yield line, cells
                line = first_line + reader.line_num
                size = 0
        except csv.Error:
            problem = "a quote is never closed, or text follows its closing quote"
            cure = f"If quotes are plain text in this file, pass {option('quotes', 'text')}"
            raise _QuoteError(self.source.error(line, problem, cure).message) from None


def open_rows(source: Source, file_format: str, options: ReadOptions) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW + 1))
    if options.header is None and _FAILED_DOWNLOAD.match(source.first_text()):
        problem = "this is a web page, XML or a pointer of Git LFS, and no table"
        raise source.error(1, f"{problem}. Download or save the file again")
    table = _find_layout(source, file_format, options)
    if table.separator == "\t" and table.quoted and options.quotes is None:
        table = _settle_quotes(table)
    return Rows(table.rows, _describe(table))


def _find_layout(source: Source, file_format: str, options: ReadOptions) -> _Table:
    """Read the first rows with each separator, and take the reading that fits best."""
    is_txt = file_format == "txt"
    quoted = options.quotes != "text"
    separators = ["\t", ",", ";", "|"]  # The first wins a tie.
    if file_format == "csv":
        separators = [",", ";", "\t", "|"]
    elif is_txt and options.header == 0:  # One text a line, whatever commas or quotes it holds.
        separators = ["\t"]
        quoted = options.quotes == "csv"

    first_line = options.header or 1
    declared = _SEP_LINE.fullmatch(source.first_text().partition("\n")[0])
    if declared:
        separators = [declared[1]]
        first_line = options.header or 2

    sample = _sample(source, first_line)
    readings = {mark: _records(sample, first_line, mark, quoted) for mark in separators}
    guesses = {mark: guess_header(records, options) for mark, records in readings.items()}
    separator = max(separators, key=lambda mark: (guesses[mark].named, guesses[mark].fit))
    header = settle_header(source, readings[separator], guesses[separator], options, is_txt=is_txt)
    if header.line is None:
        header = evolve(header, first_line=max(header.first_line, first_line))
        return _Table(source, options, header, separator, spaced=False, quoted=quoted)

    spaced = f"{separator} " in sample[header.line - first_line]
    may_be_prose = is_txt and spaced and not guesses[separator].named
    if may_be_prose and options.header is None:
        raise no_header(source, header.line)
    return _Table(source, options, header, separator, spaced, quoted)


def _settle_quotes(table: _Table) -> _Table:
    """Excel and pandas put quotes around some cells of a TSV file. Most programs never do."""
    width = len(table.header.columns)
    ambiguous_line = 0
    has_text_of_many_lines = False
    try:
        for line, cells in table.body():
            lines = "\t".join(cells).split("\n")
            if len(lines) == 1:
                continue
            if width > 1 and all(text.count("\t") >= width - 1 for text in lines if text):
                ambiguous_line = ambiguous_line or line
            else:
                has_text_of_many_lines = True
    except _QuoteError:
        plain = evolve(table, quoted=False)
        if all(len(cells) >= width for _, cells in plain.body()):
            return plain
        raise
    if ambiguous_line and not has_text_of_many_lines:
        raise table.source.error(
            ambiguous_line,
            "a quote here either opens a cell of several lines, or is plain text",
            f"Say which: {option('quotes', 'csv')} or {option('quotes', 'text')}",
        )
    return table


def _describe(table: _Table) -> str:
    header = table.header
    if header.line is None and header.columns == ["session_id"]:
        return f"a list from line {header.first_line}"
    facts = ["one column", describe(header, table.source)]
    if len(header.columns) > 1:
        facts[0] = f"separated by {_SEPARATORS.get(table.separator, repr(table.separator))}"
    if not table.quoted:
        facts.append("quotes as plain text")
    return f"a table ({', '.join(facts)})"


def _reader(
    lines: Iterable[str], separator: str, quoted: bool, *, spaced: bool, strict: bool
) -> Any:
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(
        lines, delimiter=separator, quoting=quoting, skipinitialspace=spaced, strict=strict
    )


def _holds_data(cells: list[str]) -> bool:
    """An empty row does not, nor the code fence around a table that was pasted from a chat."""
    if len(cells) == 1 and _FENCE.fullmatch(cells[0]):
        return False
    return any(map(str.strip, cells))


def _sample(source: Source, first_line: int) -> list[str]:
    sample = []
    size = 0
    with closing(source.lines()) as lines:
        for line in islice(lines, first_line - 1, None):
            sample.append(line)
            size += len(line)
            if size >= _SAMPLE_SIZE:
                break
    return sample


def _records(sample: list[str], first_line: int, separator: str, quoted: bool) -> list[Record]:
    records: list[Record] = []
    reader = _reader(sample, separator, quoted, spaced=True, strict=False)
    line = first_line
    with suppress(csv.Error):
        for cells in reader:
            next_line = first_line + reader.line_num
            if _holds_data(cells):
                records.append(Record(line, next_line - 1, cells))
            if len(records) == SAMPLE_ROWS:
                break
            line = next_line
    return records
