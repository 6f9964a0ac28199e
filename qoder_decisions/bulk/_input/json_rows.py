"""Rows from JSON Lines or a JSON array, one in memory at a time."""

import json
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from attrs import define, field

from ..._wire.encoding import unique_keys
from .._columns import normalize_name
from .._errors import InputError
from .options import NumberedRows, ReadOptions, Rows
from .source import MAX_ROW, Source

_PIECE = 1 << 16
_SPACE = re.compile(r"\s*")

_CONSTANTS = {"NaN": None, "Infinity": float("inf"), "-Infinity": float("-inf")}
_DECODER = json.JSONDecoder(object_pairs_hook=unique_keys, parse_constant=_CONSTANTS.get)
_DECODER_WITH_NAN = json.JSONDecoder(object_pairs_hook=unique_keys)


@define
class _Outline:
    """What a file that is one object holds.

    Attributes:
        arrays: The keys of its arrays of objects.
        nested: How many of its values are arrays or objects of any kind.
        plain: How many of its values are neither.
        has_id: Whether it has an id of its own, as a row does.
        is_one_line: Whether it could also be a file of JSON Lines.
    """

    arrays: list[str] = field(factory=list)
    nested: int = 0
    plain: int = 0
    has_id: bool = False
    is_one_line: bool = True


def open_rows(source: Source, file_format: str, options: ReadOptions) -> Rows:
    decoder = _DECODER
    if options.as_in_0_1 or options.keeps_extra_nan:
        decoder = _DECODER_WITH_NAN
    with _scan(source, decoder) as scanner:
        start = scanner.peek()
        first_line = scanner.line
        outline = None
        if start == "{" and file_format != "jsonl" and not options.as_in_0_1:
            outline = _outline(scanner, options.id_column or "id")
    key = None
    if outline:
        key = _key_of_rows(source, first_line, outline, file_format, options.sheet)
    elif options.sheet is not None:
        raise InputError(f"{source.name}: --sheet needs a workbook, or one JSON object.")

    if key is not None:
        read = partial(_read_wrapped, source, decoder, key)
        return Rows(read, f"the JSON array {key!r}", same_columns=False)
    if start == "[":
        return Rows(partial(_read_array, source, decoder), "a JSON array", same_columns=False)
    return Rows(partial(_read_lines, source, decoder), "JSON Lines", same_columns=False)


def _outline(scanner: "_Scanner", id_column: str) -> _Outline | None:
    """Look through the first object. None if more follows it, as in JSON Lines."""
    outline = _Outline()
    first_line = scanner.line
    for key in scanner.members():
        if scanner.peek() == "[":
            outline.nested += 1
            if dict in {type(item) for _, item in scanner.elements()}:
                outline.arrays.append(key)
        elif isinstance(value := scanner.value(), dict):
            outline.nested += 1
        else:
            outline.plain += 1
            if normalize_name(key) == normalize_name(id_column) and value is not None:
                outline.has_id = True
    outline.is_one_line = scanner.line == first_line
    if scanner.peek():
        return None
    return outline


def _key_of_rows(
    source: Source, line: int, outline: _Outline, file_format: str, wanted: str | None
) -> str | None:
    """The key of the array that holds the rows, or None if the object itself is the one row."""
    arrays = outline.arrays
    if len(set(arrays)) < len(arrays):
        raise source.error(line, "the key of an array appears twice")
    if wanted in arrays:
        return wanted
    if outline.has_id and outline.is_one_line and file_format == "json" and wanted is None:
        return None
    may_be_lines = outline.is_one_line and file_format != "json"
    if len(arrays) == 1 and wanted is None and not may_be_lines:
        return arrays[0]
    as_one_row = "If the whole object is one row, put it between [ and ]"
    if outline.is_one_line:
        as_one_row = "If the whole object is one row, pass --format jsonl"
    if arrays:
        choices = " or ".join(f"--sheet {key}" for key in arrays)
        raise source.error(line, f"say which array holds the rows: {choices}. {as_one_row}")
    if wanted is not None:
        raise source.error(line, f"there is no array of objects named {wanted!r}")
    if outline.nested and not (outline.plain and may_be_lines):
        raise source.error(
            line,
            "the file must be an array of rows, or have one row a line. "
            f'From pandas, save it with orient="records". {as_one_row}',
        )
    return None


def _read_lines(source: Source, decoder: json.JSONDecoder) -> NumberedRows:
    for number, line in enumerate(source.lines(), 1):
        line = line.strip()
        if line == "{":
            raise source.error(number, "the file must be an array of rows, or have one row a line")
        if not line:
            continue
        try:
            row = decoder.decode(line)
        except (ValueError, RecursionError) as error:
            raise source.error(number, _problem(error)) from None
        yield number, row


def _read_array(source: Source, decoder: json.JSONDecoder) -> NumberedRows:
    with _scan(source, decoder) as scanner:
        yield from scanner.elements()
        if scanner.peek():
            raise source.error(scanner.line, "there is more after the array's end")


def _read_wrapped(source: Source, decoder: json.JSONDecoder, wanted: str) -> NumberedRows:
    with _scan(source, decoder) as scanner:
        for key in scanner.members():
            if scanner.peek() != "[":
                scanner.value()
                continue
            for line, value in scanner.elements():
                if key == wanted:
                    yield line, value


@contextmanager
def _scan(source: Source, decoder: json.JSONDecoder) -> Iterator["_Scanner"]:
    with closing(source.pieces(_PIECE)) as pieces:
        yield _Scanner(source, pieces, decoder)


class _Scanner:
    """Walks through a JSON document, with only the value that it is at in memory."""

    def __init__(self, source: Source, pieces: Iterator[str], decoder: json.JSONDecoder) -> None:
        self.line = 1
        self._source = source
        self._pieces = pieces
        self._decoder = decoder
        self._buffer = ""
        self._at = 0

    def elements(self) -> NumberedRows:
        """Yield the values of the array that starts here."""
        self.take("[")
        while self.peek() != "]":
            yield self.line, self.value()
            if self.peek() != "]":
                self.take(",")
        self.take("]")

    def members(self) -> Iterator[str]:
        """Yield the keys of the object that starts here. The caller reads each one's value."""
        self.take("{")
        while self.peek() == '"':
            key = self.value()
            self.take(":")
            self.peek()
            yield key
            if self.peek() != "}":
                self.take(",")
        self.take("}")

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            space = _SPACE.match(self._buffer, self._at)
            assert space
            self._move_to(space.end())
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def take(self, mark: str) -> None:
        if self.peek() != mark:
            problem = "the array lacks a comma or its closing bracket"
            if mark in ":}":
                problem = f"this is not valid JSON (Expecting {mark!r})"
            raise self._source.error(self.line, problem)
        self._at += 1

    def value(self) -> Any:
        while True:
            try:
                value, end = self._decoder.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                # A fault with a whole line after it is not one of a row read only in part.
                certain = "\n" in self._buffer[error.pos : -1]
                if not certain and len(self._buffer) - self._at > MAX_ROW:
                    raise self._source.too_long(self.line) from None
                line = self.line + self._buffer.count("\n", self._at, error.pos)
                if certain or not self._read_more():
                    raise self._source.error(line, _problem(error)) from None
            except (ValueError, RecursionError) as error:
                raise self._source.error(self.line, _problem(error)) from None
            else:
                # A number may go on in the next piece.
                is_whole = not isinstance(value, int | float) or len(self._buffer) - end > 2
                if is_whole or not self._read_more():
                    self._move_to(end)
                    return value

    def _move_to(self, end: int) -> None:
        self.line += self._buffer.count("\n", self._at, end)
        self._at = end

    def _read_more(self) -> bool:
        """Double what is in hand, so that a long row is parsed only a few times."""
        parts = [self._buffer[self._at :]]
        wanted = min(len(parts[0]), MAX_ROW - len(parts[0])) + _PIECE
        for piece in self._pieces:
            parts.append(piece)
            wanted -= len(piece)
            if wanted <= 0:
                break
        if len(parts) == 1:
            return False
        self._buffer = "".join(parts)
        self._at = 0
        return True


def _problem(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "the row is nested too deeply"
    if isinstance(error, json.JSONDecodeError):
        return f"this is not valid JSON ({error.msg.removesuffix(' at')})"
    return str(error)
