"""Going through a workbook's XML before calamine loads it.

Calamine holds a sheet in memory as a full grid, with a copy of its text in every cell.
A file of a few kB can ask for many GB in that way, and the process would be killed.
The same pass notes what calamine does not tell: formulas, errors and hidden cells.
"""

import posixpath
import re
import zlib
from array import array
from collections import Counter
from functools import lru_cache
from typing import IO, BinaryIO
from xml.parsers import expat
from zipfile import BadZipFile, ZipFile, ZipInfo

from attrs import define, field

from .._errors import InputError
from .source import Source, Uncalculated, Unreadable

MAX_BYTES = 256 << 20
MAX_CELLS = 5_000_000

_BLOCK = 1 << 16
_MIN_CELL_BYTES = len("<c><v>1</v></c>")
_TRUE = ("1", "true")
_CELL_NAME = re.compile(r"([A-Za-z]{1,7})([0-9]{1,10})")


@define
class CellFlags:
    """What a sheet has besides its values. A cell is its row and its column, from 1.

    Attributes:
        unreadable: The cells with an error, or with a formula that has no saved value.
        stand_ins: The formulas whose saved value is 0 or blank, as some writers leave it.
        hidden_rows: The rows that are hidden or filtered out.
        hidden_columns: The ranges of columns that are hidden.
    """

    unreadable: dict[tuple[int, int], type[Unreadable]] = field(factory=dict)
    stand_ins: list[tuple[int, int]] = field(factory=list)
    hidden_rows: set[int] = field(factory=set)
    hidden_columns: list[range] = field(factory=list)


def check_workbook(source: Source, file: BinaryIO) -> dict[str, CellFlags]:
    """Return each sheet's flags. Raise `InputError` unless it is a workbook within the limits."""
    try:
        with ZipFile(file) as archive:
            return _measure(source, archive)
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


def _measure(source: Source, archive: ZipFile) -> dict[str, CellFlags]:
    contents = _Contents()
    # The links say which parts hold cells, whatever the names of those parts end in.
    links = [part for part in archive.infolist() if _path_of(part).endswith(".rels")]
    _read_parts(source, archive, links, contents)
    others = [
        part
        for part in archive.infolist()
        if _path_of(part).endswith(".xml") or _path_of(part) in contents.linked_paths.values()
    ]
    _read_parts(source, archive, others, contents)
    if contents.shared_text_size() > MAX_BYTES:
        raise _TooLarge(f"{MAX_BYTES >> 20} MiB of text in its cells")
    return contents.flags_by_sheet()


def _read_parts(
    source: Source, archive: ZipFile, parts: list[ZipInfo], contents: "_Contents"
) -> None:
    size = sum(part.file_size for part in parts)
    if size > MAX_BYTES:
        raise _TooLarge(f"{MAX_BYTES >> 20} MiB of data once it is unpacked")
    if size > source.max_unpacked():
        raise source.too_packed("save the sheet as .csv")
    for part in parts:
        # A part that is longer than it says fails its checksum here.
        if part.file_size > MAX_CELLS * _MIN_CELL_BYTES:
            with archive.open(part) as xml:
                _count_cells(xml)
        with archive.open(part) as xml:
            contents.read(xml, part)


def _path_of(part: ZipInfo | str) -> str:
    """A part's full path, in one spelling."""
    name = part if isinstance(part, str) else part.filename
    return posixpath.normpath(name.replace("\\", "/").lower()).lstrip("/")


def _count_cells(xml: IO[bytes]) -> None:
    """Refuse a huge sheet ten times sooner than parsing would."""
    cells = 0
    while block := xml.read(_BLOCK):
        cells += block.count(b"</c>")
        if cells > MAX_CELLS:
            raise _TooLarge(f"{MAX_CELLS:,} cells on a sheet")


class _Contents:
    """Follows the XML: how far each sheet's values reach, and how often each text is used."""

    def __init__(self) -> None:
        self._lengths = array("L")  # Of each shared text, which cells name by its index.
        self._uses = Counter[int]()
        self._flags_by_path: dict[str, CellFlags] = {}
        self._sheet_links: dict[str, str] = {}  # Each sheet's name, with the id of its link.
        self.linked_paths: dict[str, str] = {}  # The workbook's parts, by the ids of their links.
        self._is_workbook_links = False
        self._is_uncalculated = False
        self._start_part(0)

    def read(self, xml: IO[bytes], part: ZipInfo) -> None:
        self._start_part(part.file_size)
        self._is_workbook_links = _path_of(part).endswith("workbook.xml.rels")
        self._folder = posixpath.dirname(posixpath.dirname(_path_of(part)))
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._on_element
        parser.CharacterDataHandler = self._on_text
        while block := xml.read(_BLOCK):
            parser.Parse(block)
        self._end_formula()
        self._flags_by_path[_path_of(part)] = self._flags

    def flags_by_sheet(self) -> dict[str, CellFlags]:
        found = {}
        for name, link in self._sheet_links.items():
            path = self.linked_paths.get(link, "")
            flags = found[name] = self._flags_by_path.get(path, CellFlags())
            if self._is_uncalculated:
                flags.unreadable |= dict.fromkeys(flags.stand_ins, Uncalculated)
        return found

    def shared_text_size(self) -> int:
        return sum(self._lengths[index] * uses for index, uses in self._uses.items())

    def _start_part(self, size: int) -> None:
        self._part_size = size
        self._row = self._column = self._height = self._width = 0
        self._in_shared_texts = self._in_value = False
        self._flags, self._cell_type = CellFlags(), ""
        self._formula_value: str | None = None  # Of the cell at hand, if it is a formula.

    def _on_element(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(":")[2]
        self._in_value = tag in ("v", "t")
        if self._formula_value is not None and tag in ("c", "row"):
            self._end_formula()
        if tag == "c":
            self._column += 1
            if place := _CELL_NAME.fullmatch(attributes.get("r", "")):
                self._column = _column_number(place[1])
                self._row = int(place[2])
            self._cell_type = attributes.get("t", "")
            if self._cell_type == "e":
                self._flags.unreadable[self._row, self._column] = Unreadable
        elif name in ("f", "x:f"):
            self._formula_value = ""
        elif tag in ("v", "is"):
            self._reach(self._row, self._column)
        elif tag == "dimension" and self._part_size > MAX_CELLS * _MIN_CELL_BYTES:
            # Small sheets often overstate their size. Believing a large one saves a long count.
            for letters, row in _CELL_NAME.findall(attributes.get("ref", "")):
                self._reach(int(row), _column_number(letters))
        elif tag == "row":
            self._row = int(attributes.get("r", self._row + 1))
            self._column = 0
            if attributes.get("hidden") in _TRUE:
                self._flags.hidden_rows.add(self._row)
        elif tag == "col" and attributes.get("hidden") in _TRUE:
            columns = range(int(attributes["min"]), int(attributes["max"]) + 1)
            self._flags.hidden_columns.append(columns)
        elif tag == "sst":
            self._in_shared_texts = True
            if int(attributes.get("uniqueCount", 0)) > MAX_CELLS:
                raise _TooLarge(f"{MAX_CELLS:,} texts")
        elif tag == "si":
            self._lengths.append(0)
        else:
            self._on_workbook_element(tag, attributes)

    def _on_workbook_element(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "calcPr":
            self._is_uncalculated = attributes.get("fullCalcOnLoad") in _TRUE
        elif tag == "sheet":
            links = [value for key, value in attributes.items() if key.endswith(":id")]
            self._sheet_links[attributes.get("name", "")] = "".join(links)
        elif tag == "Relationship" and self._is_workbook_links:
            path = _path_of(posixpath.join(self._folder, attributes["Target"]))
            kind = attributes.get("Type", "")
            if kind.endswith(("sheet", "/sharedStrings")) or "sheets/" in path:
                self.linked_paths[attributes["Id"]] = path

    def _end_formula(self) -> None:
        value, self._formula_value = self._formula_value, None
        if value == "" and self._cell_type != "str":
            self._flags.unreadable[self._row, self._column] = Uncalculated
        elif value in ("", "0"):
            self._flags.stand_ins.append((self._row, self._column))

    def _reach(self, row: int, column: int) -> None:
        self._height = max(self._height, row)
        self._width = max(self._width, column)
        if self._height * self._width > MAX_CELLS:
            raise _TooLarge(f"{MAX_CELLS:,} cells on a sheet, from A1 to its farthest value")

    def _on_text(self, text: str) -> None:
        if self._in_shared_texts and self._lengths:
            self._lengths[-1] += len(text.encode())
        elif self._cell_type == "s" and text.strip().isdecimal():
            self._uses[int(text)] += 1
        if self._formula_value is not None and self._in_value:
            self._formula_value += text[:2].strip()


@lru_cache(maxsize=1024)
def _column_number(letters: str) -> int:
    """A is 1, and AA is 27."""
    number = 0
    for letter in letters.upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number
