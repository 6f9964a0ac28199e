"""Rows from CSV, TSV and lists of ids, as people and spreadsheets save them."""

import csv
import re
from collections.abc import Collection, Generator, Iterator
from contextlib import closing, suppress
from itertools import islice
from typing import NamedTuple

from attrs import frozen

from .._columns import normalize_name
from .text import MAX_ROW, Text

SESSION_ID = re.compile(r"sess_[\w-]+")

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_FENCE = re.compile(r"```\w*\s*")
_SAMPLE_ROWS, _SAMPLE_SIZE, _TITLE_ROWS = 40, 1 << 20, 10


@frozen
class Table:
    """How a file is laid out. A column with no name is never sent."""

    text: Text
    separator: str
    spaced: bool  # Whether a space follows each separator.
    columns: list[str]
    first_line: int
    description: str

    def rows(self) -> Generator[tuple[int, dict[str, str]], None, None]:
        line, size = self.first_line, 0

        def feed() -> Iterator[str]:
            nonlocal size
            for piece in islice(self.text.lines(), self.first_line - 1, None):
                if (size := size + len(piece)) > MAX_ROW:
                    raise self.text.too_long(line)
                yield piece

        reader = csv.reader(
            feed(), delimiter=self.separator, skipinitialspace=self.spaced, strict=True
        )
        try:
            for cells in reader:
                if _holds_data(cells):
                    yield line, self._named(cells, line)
                line, size = self.first_line + reader.line_num, 0
        except csv.Error:
            problem = "a quote is never closed, or text follows its closing quote"
            raise self.text.error(line, problem) from None

    def _named(self, cells: list[str], line: int) -> dict[str, str]:
        row = dict.fromkeys(filter(None, self.columns), "")
        for index, cell in enumerate(cells):
            if index < len(self.columns) and self.columns[index]:
                row[self.columns[index]] = cell
            elif index and cell.strip():  # A first column without a name is a row index.
                raise self.text.error(
                    line,
                    f"cell {index + 1} has no header above it. Put quotes around text that holds "
                    f"{self.separator!r}, and an empty row under any title",
                )
        return row


class _Record(NamedTuple):
    line: int
    end: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


class _Guess(NamedTuple):
    """A reading of the first rows under one separator. The greatest `rank` wins."""

    rank: tuple[bool, float]
    separator: str
    records: list[_Record]
    header: int


def open_table(text: Text, known: Collection[str]) -> Table:
    """Find the separator and the header. A `known` folded name gives the header away."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW + 1))
    sample = _sample(text)
    suffix = text.path.suffix.lower()
    separators = sorted(_SEPARATORS, key=lambda mark: mark != ("," if suffix == ".csv" else "\t"))
    if sample and (declared := _SEP_LINE.fullmatch(sample[0])):
        separators, sample[0] = [declared[1]], "\n"
    guesses = [_guess(sample, separator, known) for separator in separators]
    (named, fit), separator, records, at = max(guesses, key=lambda guess: guess.rank)

    start = _start_of_ids(records, any_word=suffix == ".txt" and not named and not fit)
    if not records or (start is not None and not (named and fit)):
        line = records[start or 0].line if records else len(sample) + 1
        return Table(text, separator, False, ["session_id"], line, f"a list from line {line}")

    header = records[at]
    columns = _columns(text, header)
    if not named:
        _refuse_doubtful_header(text, header, records[at + 1 :])
    if at and not _is_title(records[at - 1], header, named):
        raise text.error(
            records[at - 1].line,
            f"this may be the header, or a title above the header on line {header.line}. "
            "If it is a title, delete it or put an empty row under it; "
            f"if not, put quotes around text that holds {separator!r}",
        )
    spaced = f"{separator} " in sample[header.line - 1]
    layout = f"separated by {_SEPARATORS.get(separator, repr(separator))}" if fit else "one column"
    description = f"a table ({layout}, header on line {header.line})"
    return Table(text, separator, spaced, columns, header.end + 1, description)


def _holds_data(cells: list[str]) -> bool:
    """An empty row does not, nor the code fence around a table that was pasted from a chat."""
    return any(map(str.strip, cells)) and not (len(cells) == 1 and _FENCE.fullmatch(cells[0]))


def _sample(text: Text) -> list[str]:
    sample: list[str] = []
    size = 0
    with closing(text.lines()) as lines:
        while size < _SAMPLE_SIZE and (line := next(lines, "")):
            sample.append(line)
            size += len(line)
    return sample


def _guess(sample: list[str], separator: str, known: Collection[str]) -> _Guess:
    records: list[_Record] = []
    reader = csv.reader(sample, delimiter=separator, skipinitialspace=True)
    line = 1
    with suppress(csv.Error):
        for cells in reader:
            if _holds_data(cells):
                records.append(_Record(line, reader.line_num, cells))
            line = reader.line_num + 1
            if len(records) == _SAMPLE_ROWS:
                break
    top = records[:_TITLE_ROWS]
    named = next((at for at in range(len(top)) if _names_columns(top, at, known)), None)
    at = named if named is not None else _first_wide(top)
    width, body = len(records[at].cells) if records else 0, records[at + 1 :]
    fit = (sum(len(r.cells) == width for r in body) + 0.5) / (len(body) + 1) if width > 1 else 0
    if named is None and at and fit <= 0.5:  # One column, whose text holds this separator.
        at, fit = 0, 0
    return _Guess((named is not None, fit), separator, records, at)


def _names_columns(records: list[_Record], at: int, known: Collection[str]) -> bool:
    """Whether a row holds a known name, other than as a value under a row just as full."""
    record, filled_above = records[at], 0
    while at and records[at - 1].end + 1 == records[at].line:
        at -= 1
        filled_above = max(filled_above, len(records[at].filled))
    names = [normalize_name(cell) for cell in record.cells]
    if filled_above >= len(names):  # "id" is also Indonesia's code.
        names = [name for index, name in enumerate(names) if name != "id" or index == 0]
    return any(name in known for name in names)


def _refuse_doubtful_header(text: Text, header: _Record, body: list[_Record]) -> None:
    first, *others = header.filled
    if others and first.isdecimal() and not others[0].isdecimal():
        raise text.error(header.line, "this looks like a row; put a header above it")
    set_apart = body and body[0].line > header.end + 1
    if not others and " " in first and (set_apart or text.path.suffix.lower() == ".txt"):
        raise text.error(
            header.line,
            "this may be a header, a title or a row. Start the file with a header of one word, "
            "or name the column with --state-columns",
        )


def _first_wide(records: list[_Record]) -> int:
    """The first row that fills more than its first cell, and is not a title set apart."""
    for at, record in enumerate(records):
        below = records[min(at + 1, len(records) - 1)]
        set_apart = below.line > record.end + 1 and len(record.filled) < len(below.filled)
        if any(map(str.strip, record.cells[1:])) and not (set_apart and record.cells[0]):
            return at
    return 0


def _is_title(above: _Record, header: _Record, named: bool) -> bool:
    if header.line > above.end + 1:
        return True
    if named:
        return len(above.filled) < len(header.filled) or len(header.filled) == 1
    return len(above.cells) == len(header.cells)  # A spreadsheet pads its title with separators.


def _start_of_ids(records: list[_Record], any_word: bool) -> int | None:
    """Where a bare list of Session ids starts, under any title or header."""
    for start, record in enumerate(records[:_TITLE_ROWS]):
        word = record.filled[0]
        if SESSION_ID.fullmatch(word) or (any_word and not re.search(r"\s", word)):
            rest = records[start:]
            below_header = start and len(records[start - 1].filled) > 1
            if below_header or any(len(r.filled) > 1 or not r.cells[0].strip() for r in rest):
                return None
            if any_word and start + 1 < len(records) and not SESSION_ID.fullmatch(word):
                heading = all(SESSION_ID.fullmatch(r.filled[0]) for r in rest[1:])
                return start + heading
            return start
    return None


def _columns(text: Text, header: _Record) -> list[str]:
    columns = [" ".join(cell.split()) for cell in header.cells]
    seen = set()
    for name in filter(None, columns):
        if "\0" in name:
            raise text.misencoded(header.line)
        if SESSION_ID.fullmatch(name):
            raise text.error(header.line, "the header is missing; name the ids' column session_id")
        if name in seen:
            raise text.error(header.line, f"the header {name!r} appears twice")
        seen.add(name)
    return columns
