"""Finding a table's header and its rows. A table that could be read in two ways is refused.

Nothing here changes what is read. Each message names the option that settles it.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from attrs import frozen

from .._columns import normalize_name
from .._errors import InputError, option
from .source import ReadOptions, Source

_SENTENCE = re.compile(r"\s\S+\s+\S+\.$|[!。！]$")
_LONG_TEXT = re.compile(r"\S(\s+\S+){3}|[\u0e00-\u0e7f\u3040-\u9fff，]{7}|[?？]$")
_DIGITS = re.compile(r"\d+")
_QUESTION = re.compile(r"[?？]$")
_USUAL_NAME = re.compile(
    r"message|text|content|body|subject|title|name|comment|note|description|feedback"
    r"|question|answer|reply|prompt|response|input|output"
    # Content, description, details, note, name.
    r"|\w*([内內]容|描述|[详詳]情|备注|備註|名[称稱])",
    re.IGNORECASE,
)
_ID_LENGTH = 8
Cells = tuple[int, list[str]]
"""A row that is not empty, with its line."""

_YEAR = re.compile(r"(19|20)\d\d")

SAMPLE_ROWS = 40
SESSION_ID = re.compile(r"sess_[\w-]+")
POSSIBLE_ID = re.compile(r"[A-Za-z0-9][\w.:-]*(?<![.:])", re.ASCII)
"""One word that could be a Session's id. A sentence in Chinese has no spaces either."""

_TITLE_ROWS = 10


class Record(NamedTuple):
    """A row that is not empty, from its first `line` to its last, `end`."""

    line: int
    end: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]

    def touches(self, below: "Record") -> bool:
        """Whether no empty line lies between the two."""
        return self.end + 1 == below.line


class Guess(NamedTuple):
    """Where the header seems to be.

    Attributes:
        named: Whether it holds a name that we look for, such as `id`.
        fit: The share of the rows under it that are as wide. It is 0 for one column.
        position: Its place among the records.
    """

    named: bool
    fit: float
    position: int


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
    _refuse_unclear_place(source, records, guess, is_txt)
    _refuse_unclear_names(source, records, guess)
    return header


def _has_only_names(record: Record) -> bool:
    patterns = _DIGITS, _SENTENCE, _LONG_TEXT
    return not any(pattern.search(cell) for cell in record.filled for pattern in patterns)


def _looks_like_row(record: Record, below: list[Record]) -> bool:
    """Whether it holds a sentence, only long text, or a value like those under it."""
    if all(map(_USUAL_NAME.fullmatch, record.filled)) or _is_survey(record, below):
        return False
    if any(map(_SENTENCE.search, record.filled)) or all(map(_LONG_TEXT.search, record.filled)):
        return True
    if len(record.cells) == 1:
        return False
    rows = [other for other in below if other.cells != record.cells]
    return any(
        _is_one_of(cell.strip(), _column_of(rows, index)) for index, cell in enumerate(record.cells)
    )


def _is_survey(record: Record, below: list[Record]) -> bool:
    """Whether it holds only questions, and the rows under it hold answers."""
    if not below or not all(map(_QUESTION.search, record.filled)):
        return False
    if len(record.filled) > 1:
        return not all(map(_QUESTION.search, below[0].filled))
    # One question above sentences may well be the first of a list of messages.
    answers = _column_of(below, 0)
    return not any(_SENTENCE.search(cell) or _LONG_TEXT.search(cell) for cell in answers)


def _is_one_of(cell: str, values: list[str]) -> bool:
    """Whether the values include the cell, or all have its form, as T-1 and T-20 do."""
    if cell in values:
        return not _USUAL_NAME.fullmatch(cell)
    if not values or not _DIGITS.search(cell):
        return False
    if len(cell) >= _ID_LENGTH and all(len(value) == len(cell) for value in values):
        return True
    return len({_DIGITS.sub("0", value) for value in [cell, *values]}) == 1


def _column_of(records: list[Record], index: int) -> list[str]:
    cells = [record.cells[index].strip() for record in records if index < len(record.cells)]
    return list(filter(None, cells))


def _refuse_unclear_place(
    source: Source, records: list[Record], guess: Guess, is_txt: bool
) -> None:
    """Refuse a header that starts with a number, is one phrase, or has a row right above it."""
    header, below = records[guess.position], records[guess.position + 1 :]
    first, *others = header.filled
    if not guess.named:
        if others and first.isdecimal() and not others[0].isdecimal():
            raise no_header(source, header.line)
        set_apart = below and not header.touches(below[0])
        if not others and " " in first and (set_apart or is_txt):
            raise source.error(
                header.line,
                "this may be a header, a title or a row",
                f"Name the header's line with {option('header')}, or give 0 if there is none",
            )
    if guess.position and not _is_title(records[guess.position - 1], header, guess.named):
        raise _header_or_title(source, records[guess.position - 1], header)


def _is_title(above: Record, header: Record, named: bool) -> bool:
    if not above.touches(header):
        return True
    if named:
        return len(above.filled) < len(header.filled) or len(header.filled) == 1
    return len(above.cells) == len(header.cells)  # A spreadsheet pads its title with separators.


def _refuse_unclear_names(source: Source, records: list[Record], guess: Guess) -> None:
    """Refuse a header that looks like a row, or like a title above the real header."""
    header, below = records[guess.position], records[guess.position + 1 :]
    if below and _looks_like_title(header, below):
        raise _header_or_title(source, header, below[0])
    if not guess.named and _looks_like_row(header, below):
        raise no_header(source, header.line)


def _looks_like_title(record: Record, below: list[Record]) -> bool:
    """Whether only names come next, and it holds a number or is set apart from a table."""
    if not _has_only_names(below[0]):
        return False
    if any(cell[0].isdecimal() for cell in record.filled[1:]):
        return not _has_numbers_as_names(record, below[0])
    if record.touches(below[0]) or len(below) == 1:
        return False
    if normalize_name(record.filled[0]) == "id" and _has_only_names(record):
        return False
    return below[0].touches(below[1]) and not _has_only_names(below[1])


def _has_numbers_as_names(record: Record, below: Record) -> bool:
    """Whether it is a header such as `id,1st,2nd` or `company,2023,2024`."""
    if not record.touches(below) or len(record.filled) < max(len(below.filled), 3):
        return False
    first, *others = record.filled
    years = list(filter(_YEAR.fullmatch, others))
    return normalize_name(first) == "id" or len(years) > 1


def no_header(source: Source, line: int) -> InputError:
    return source.error(
        line,
        "this looks like a row, not a header",
        f"Pass {option('header', 0)} if there is no header, "
        f"or {option('header', line)} if this is it",
    )


def _header_or_title(source: Source, upper: Record, lower: Record) -> InputError:
    return source.error(
        upper.line,
        f"this may be the header, or a title above the header on {source.unit} {lower.line}",
        f"Say which is the header: {option('header', upper.line)} "
        f"or {option('header', lower.line)}",
    )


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
        if record.cells[column] != "ID" or not any(map(_SENTENCE.search, record.filled)):
            return False
        return all(map(_is_code, _column_of(below, column)))
    if _looks_like_row(record, below):
        return True
    # With no row above that could be the header, this one is it.
    if len(records[0].filled) < len(record.filled) - 1 or len(records[index - 1].filled) < 2:
        return False
    others = _column_of([*records[1:index], *below], column)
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
