"""Rows from JSON Lines or a JSON array, one in memory at a time."""

import json
import re
from collections.abc import Generator
from contextlib import closing
from typing import Any

from ..._wire.encoding import unique_keys
from .text import MAX_ROW, Text

Rows = Generator[tuple[int, Any], None, None]

_PIECE = 1 << 16
_SPACE = re.compile(r"\s*")
_decoder = json.JSONDecoder(object_pairs_hook=unique_keys)


def is_array(text: Text) -> bool:
    with closing(text.pieces(_PIECE)) as pieces:
        return next(filter(None, map(str.strip, pieces)), "").startswith("[")


def read_lines(text: Text) -> Rows:
    for number, line in enumerate(text.lines(), 1):
        if line.strip() == "{":
            raise text.error(number, "the file must be an array of rows, or have one row a line")
        if line.strip():
            try:
                row = _decoder.decode(line.strip())
            except (ValueError, RecursionError) as error:
                raise text.error(number, _problem(error)) from None
            yield number, row


def read_array(text: Text) -> Rows:
    with closing(text.pieces(_PIECE)) as pieces:
        scanner = _Scanner(text, pieces)
        scanner.take("[")
        while scanner.peek() != "]":
            yield scanner.line, scanner.value()
            if scanner.peek() != "]":
                scanner.take(",")
        scanner.take("]")
        if scanner.peek():
            raise text.error(scanner.line, "there is more after the array's end")


class _Scanner:
    def __init__(self, text: Text, pieces: Generator[str, None, None]) -> None:
        self.line = 1
        self._text, self._pieces = text, pieces
        self._buffer, self._at = "", 0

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
            raise self._text.error(self.line, "the array lacks a comma or its closing bracket")
        self._at += 1

    def value(self) -> Any:
        while True:
            try:
                value, end = _decoder.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                # A fault with a whole line after it is not one of a row read only in part.
                certain = "\n" in self._buffer[error.pos : -1]
                if not certain and len(self._buffer) - self._at > MAX_ROW:
                    raise self._text.too_long(self.line) from None
                line = self.line + self._buffer.count("\n", self._at, error.pos)
                if certain or not self._read_more():
                    raise self._text.error(line, _problem(error)) from None
            except (ValueError, RecursionError) as error:
                raise self._text.error(self.line, _problem(error)) from None
            else:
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
            if (wanted := wanted - len(piece)) <= 0:
                break
        self._buffer, self._at = "".join(parts), 0
        return len(parts) > 1


def _problem(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "the row is nested too deeply"
    if isinstance(error, json.JSONDecodeError):
        return f"this is not valid JSON ({error.msg.removesuffix(' at')})"
    return str(error)
