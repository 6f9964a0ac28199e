"""The first rows of a table, and whether one looks like names or like data."""

import re
from typing import NamedTuple

SENTENCE = re.compile(r"\s\S+\s+\S+\.$|[!。！]$")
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


def has_only_names(record: Record) -> bool:
    patterns = _DIGITS, SENTENCE, _LONG_TEXT
    return not any(pattern.search(cell) for cell in record.filled for pattern in patterns)


def looks_like_row(record: Record, below: list[Record]) -> bool:
    """Whether it holds a sentence, only long text, or a value like those under it."""
    if all(map(_USUAL_NAME.fullmatch, record.filled)) or _is_survey(record, below):
        return False
    if any(map(SENTENCE.search, record.filled)) or all(map(_LONG_TEXT.search, record.filled)):
        return True
    if len(record.cells) == 1:
        return False
    rows = [other for other in below if other.cells != record.cells]
    return any(
        _is_one_of(cell.strip(), column_of(rows, index)) for index, cell in enumerate(record.cells)
    )


def _is_survey(record: Record, below: list[Record]) -> bool:
    """Whether it holds only questions, and the rows under it hold answers."""
    if not below or not all(map(_QUESTION.search, record.filled)):
        return False
    if len(record.filled) > 1:
        return not all(map(_QUESTION.search, below[0].filled))
    # One question above sentences may well be the first of a list of messages.
    answers = column_of(below, 0)
    return not any(SENTENCE.search(cell) or _LONG_TEXT.search(cell) for cell in answers)


def _is_one_of(cell: str, values: list[str]) -> bool:
    """Whether the values include the cell, or all have its form, as T-1 and T-20 do."""
    if cell in values:
        return not _USUAL_NAME.fullmatch(cell)
    if not values or not _DIGITS.search(cell):
        return False
    if len(cell) >= _ID_LENGTH and all(len(value) == len(cell) for value in values):
        return True
    return len({_DIGITS.sub("0", value) for value in [cell, *values]}) == 1


def column_of(records: list[Record], index: int) -> list[str]:
    cells = [record.cells[index].strip() for record in records if index < len(record.cells)]
    return list(filter(None, cells))
