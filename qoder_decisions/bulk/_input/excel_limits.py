"""Measuring a workbook before calamine loads it.

Calamine holds a sheet in memory as a full grid, with a copy of its text in every cell.
A file of a few kB can ask for many GB in that way, and the process would be killed.
"""

import re
import zlib
from array import array
from collections import Counter
from functools import lru_cache
from typing import IO, BinaryIO
from xml.parsers import expat
from zipfile import BadZipFile, ZipFile

from .._errors import InputError
from .source import Source

MAX_BYTES = 256 << 20
MAX_CELLS = 5_000_000

_BLOCK = 1 << 16
_MIN_CELL_BYTES = len("<c><v>1</v></c>")
_CELL_NAME = re.compile(r"([A-Za-z]{1,7})([0-9]{1,10})")


def check_workbook(source: Source, file: BinaryIO) -> None:
    """Raise `InputError` unless the file is a workbook within the limits."""
    try:
        with ZipFile(file) as archive:
            _measure(source, archive)
    except _TooLarge as limit:
        raise InputError(f"{source.name} has more than {limit}. Save the sheet as .csv.") from None
    except InputError:
        raise
    except (BadZipFile, expat.ExpatError, zlib.error, RuntimeError, ValueError, LookupError):
        raise InputError(
            f"{source.name} is damaged, has a password, or is not an .xlsx workbook."
        ) from None


class _TooLarge(Exception):
    """Says which limit was passed."""


def _measure(source: Source, archive: ZipFile) -> None:
    parts = [
        part for part in archive.infolist() if part.filename.lower().endswith((".xml", ".rels"))
    ]
    size = sum(part.file_size for part in parts)
    if size > MAX_BYTES:
        raise _TooLarge(f"{MAX_BYTES >> 20} MiB of data once it is unpacked")
    if size > source.max_unpacked():
        raise source.too_packed("save the sheet as .csv")
    contents = _Contents()
    for part in parts:
        # A part that is longer than it says fails its checksum here.
        with archive.open(part) as xml:
            contents.read(xml, part.file_size)
    if contents.shared_text_size() > MAX_BYTES:
        raise _TooLarge(f"{MAX_BYTES >> 20} MiB of text in its cells")


class _Contents:
    """Follows the XML: how far each sheet's values reach, and how often each text is used."""

    def __init__(self) -> None:
        self._lengths = array("L")  # Of each shared text, which cells name by its index.
        self._uses = Counter[int]()
        self._start_part(0)

    def read(self, xml: IO[bytes], size: int) -> None:
        self._start_part(size)
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._on_element
        parser.CharacterDataHandler = self._on_text
        while block := xml.read(_BLOCK):
            parser.Parse(block)

    def shared_text_size(self) -> int:
        return sum(self._lengths[index] * uses for index, uses in self._uses.items())

    def _start_part(self, size: int) -> None:
        self._part_size = size
        self._row = self._column = self._height = self._width = 0
        self._in_shared_texts = self._expects_index = False

    def _on_element(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(":")[2]
        if tag == "c":
            self._column += 1
            if place := _CELL_NAME.fullmatch(attributes.get("r", "")):
                self._column = _column_number(place[1])
                self._row = int(place[2])
            self._expects_index = attributes.get("t") == "s"
        elif tag in ("v", "is"):
            self._reach(self._row, self._column)
        elif tag == "dimension" and self._part_size > MAX_CELLS * _MIN_CELL_BYTES:
            # Small sheets often overstate their size. Believing a large one saves a long count.
            for letters, row in _CELL_NAME.findall(attributes.get("ref", "")):
                self._reach(int(row), _column_number(letters))
        elif tag == "row":
            self._row = int(attributes.get("r", self._row + 1))
            self._column = 0
        elif tag == "sst":
            self._in_shared_texts = True
            if int(attributes.get("uniqueCount", 0)) > MAX_CELLS:
                raise _TooLarge(f"{MAX_CELLS:,} texts")
        elif tag == "si":
            self._lengths.append(0)

    def _reach(self, row: int, column: int) -> None:
        self._height = max(self._height, row)
        self._width = max(self._width, column)
        if self._height * self._width > MAX_CELLS:
            raise _TooLarge(f"{MAX_CELLS:,} cells on a sheet, from A1 to its farthest value")

    def _on_text(self, text: str) -> None:
        if self._in_shared_texts and self._lengths:
            self._lengths[-1] += len(text.encode())
        elif self._expects_index and text.strip().isdecimal():
            self._uses[int(text)] += 1


@lru_cache(maxsize=1024)
def _column_number(letters: str) -> int:
    """A is 1, and AA is 27."""
    number = 0
    for letter in letters.upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number
