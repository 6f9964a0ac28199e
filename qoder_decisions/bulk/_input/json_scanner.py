"""Walking through a JSON document of any size. Its errors name their line."""

import json
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from ..._wire.encoding import unique_keys
from .source import MAX_ROW, NumberedRows, Source

_CONSTANTS = {"NaN": None, "Infinity": float("inf"), "-Infinity": float("-inf")}
DECODER = json.JSONDecoder(object_pairs_hook=unique_keys, parse_constant=_CONSTANTS.get)


_PIECE = 1 << 16
_SPACE = re.compile(r"\s*")


@contextmanager
def scan(source: Source) -> Iterator["Scanner"]:
    with closing(source.pieces(_PIECE)) as pieces:
        yield Scanner(source, pieces)


class Scanner:
    """Walks through a JSON document, with only the value that it is at in memory."""

    def __init__(self, source: Source, pieces: Iterator[str]) -> None:
        self.line = 1
        self._source = source
        self._pieces = pieces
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
                value, end = DECODER.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                # A fault with a whole line after it is not one of a row read only in part.
                certain = "\n" in self._buffer[error.pos : -1]
                if not certain and len(self._buffer) - self._at > MAX_ROW:
                    raise self._source.too_long(self.line) from None
                line = self.line + self._buffer.count("\n", self._at, error.pos)
                if certain or not self._read_more():
                    raise self._source.error(line, problem_of(error)) from None
            except (ValueError, RecursionError) as error:
                raise self._source.error(self.line, problem_of(error)) from None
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
        """Double what has been read, so that a long row is parsed only a few times."""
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


def problem_of(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "the row is nested too deeply"
    if isinstance(error, json.JSONDecodeError):
        return f"this is not valid JSON ({error.msg.removesuffix(' at')})"
    return str(error)
