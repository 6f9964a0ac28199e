"""Finding a table's header among its first rows."""

import re
from collections.abc import Collection

from attrs import frozen

from .._columns import normalize_name
from .._errors import option
from .doubts import doubt_header, doubt_layout
from .options import ReadOptions
from .records import SENTENCE, Guess, Record, column_of, looks_like_row
from .source import Source

SAMPLE_ROWS = 40
SESSION_ID = re.compile(r"sess_[\w-]+")
POSSIBLE_ID = re.compile(r"[A-Za-z0-9][\w.:-]*(?<![.:])", re.ASCII)
"""One word that could be a Session's id. A sentence in Chinese has no spaces either."""

_TITLE_ROWS = 10


@frozen
class Header:
    """A table's columns. One with no name is never sent.

    Attributes:
        columns: The names, from left to right.
        line: The header's line, or None if the table has none.
        first_line: Where the rows begin.
    """

    columns: list[str]
    line: int | None
    first_line: int


def guess_header(records: list[Record], options: ReadOptions) -> Guess:
    """Guess from the first records. With `options.header`, they start at the header."""
    if not records:
        return Guess(False, 0, 0)
    top = records[:_TITLE_ROWS]
    if options.header is not None:
        top = records[:1]
    named = _find_named(records, len(top), options)
    if named is not None:
        return Guess(True, _fit(records, named), named)
    index = _first_wide(top)
    fit = _fit(records, index)
    if index and fit <= 0.5:  # One column, whose text holds the separator.
        return Guess(False, 0, 0)
    return Guess(False, fit, index)


def settle_header(
    source: Source, records: list[Record], guess: Guess, options: ReadOptions, *, is_txt: bool
) -> Header:
    """Turn a guess into a header, or raise `InputError` if the table reads in two ways."""
    if options.header == 0:
        width = max((len(record.cells) for record in records), default=1)
        return Header([f"column_{number + 1}" for number in range(width)], None, 1)
    if options.header is not None:
        if not records or records[0].line != options.header:
            raise source.error(
                options.header, f"{option('header')} points here, but there is nothing"
            )
        return _header_from(source, records[0])
    if not records:
        return Header(["session_id"], None, 1)

    any_word = is_txt and not guess.named and not guess.fit
    start = _start_of_ids(records, any_word)
    if start is not None and not (guess.named and guess.fit):
        return Header(["session_id"], None, records[start].line)

    header = _header_from(source, records[guess.position])
    doubt_layout(source, records, guess, is_txt)
    doubt_header(source, records, guess)
    return header


def _header_from(source: Source, record: Record) -> Header:
    columns = [" ".join(cell.split()) for cell in record.cells]
    seen = set()
    for name in filter(None, columns):
        if "\0" in name:
            raise source.misencoded(record.line)
        if SESSION_ID.fullmatch(name):
            problem = "the header is missing; name the ids' column session_id"
            raise source.error(record.line, problem)
        if name in seen:
            raise source.error(
                record.line,
                f"the header {name!r} appears twice",
                f"Rename one, or name the real header's line with {option('header')}, 0 for none",
            )
        seen.add(name)
    return Header(columns, record.line, record.end + 1)


def _fit(records: list[Record], index: int) -> float:
    width = len(records[index].cells)
    if width == 1:
        return 0
    body = records[index + 1 :]
    return (sum(len(record.cells) == width for record in body) + 0.5) / (len(body) + 1)


def _find_named(records: list[Record], among: int, options: ReadOptions) -> int | None:
    """The first of the top records that holds a name that we look for."""
    wanted = {normalize_name(name) for name in options.state_columns}
    known = {normalize_name("session_id"), normalize_name(options.id_name), *wanted}
    for names in wanted, known:  # A title may well hold "ID", but hardly a state column's name.
        for index in range(among):
            if _names_columns(records, index, names):
                return index
    return None


def _names_columns(records: list[Record], index: int, known: Collection[str]) -> bool:
    """Whether a record holds a known name. "ID" may be a value: it is Indonesia's code."""
    cells = records[index].cells
    for column, cell in enumerate(cells):
        name = normalize_name(cell)
        if name not in known:
            continue
        if name != "id":
            return True
        if column and _most_filled_above(records, index) >= len(cells):
            continue
        if not _is_id_a_value(records, index, column):
            return True
    return False


def _most_filled_above(records: list[Record], index: int) -> int:
    """The most cells that a record fills, from this one up to the nearest empty line."""
    most = 0
    while index and records[index - 1].touches(records[index]):
        index -= 1
        most = max(most, len(records[index].filled))
    return most


def _is_id_a_value(records: list[Record], index: int, column: int) -> bool:
    """Whether its record looks like a row, or its column holds other codes of two letters."""
    record, below = records[index], records[index + 1 :]
    if index == 0:
        if record.cells[column] != "ID" or not any(map(SENTENCE.search, record.filled)):
            return False
        return all(map(_is_code, column_of(below, column)))
    if looks_like_row(record, below):
        return True
    # With no row above that could be the header, this one is it.
    if len(records[0].filled) < len(record.filled) - 1 or len(records[index - 1].filled) < 2:
        return False
    others = column_of([*records[1:index], *below], column)
    return bool(others) and all(map(_is_code, others))


def _is_code(cell: str) -> bool:
    return len(cell) == 2 and cell.isalpha()


def _first_wide(records: list[Record]) -> int:
    """The first record that fills more than its first cell, and is not a title set apart."""
    for index, record in enumerate(records):
        if not any(map(str.strip, record.cells[1:])):
            continue
        if index + 1 == len(records) or not record.cells[0]:
            return index
        below = records[index + 1]
        if record.touches(below) or len(record.filled) >= len(below.filled):
            return index
    return 0


def _start_of_ids(records: list[Record], any_word: bool) -> int | None:
    """Where a bare list of Session ids starts, under any title or header."""
    for start, record in enumerate(records[:_TITLE_ROWS]):
        word = record.filled[0]
        is_session = SESSION_ID.fullmatch(word)
        if not is_session and not (any_word and len(word.split()) == 1):
            continue
        rest = records[start:]
        if start and len(records[start - 1].filled) > 1:
            return None
        if any(len(other.filled) > 1 or not other.cells[0].strip() for other in rest):
            return None
        if is_session:
            return start
        words = [other.filled[0] for other in rest]
        if words[1:] and all(map(SESSION_ID.fullmatch, words[1:])):
            return start + 1
        look_like_ids = start == 0 and all(map(POSSIBLE_ID.fullmatch, words))
        if look_like_ids:
            return start
    return None
