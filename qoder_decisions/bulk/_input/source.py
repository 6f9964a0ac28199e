"""What a format's reader is given: an input's bytes and text, and the user's options."""

import gzip
import io
import json
import shutil
import sys
import weakref
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, BinaryIO, Literal, cast

from attrs import define, frozen

from ..._errors import invalid
from .._errors import InputError, option

MAX_ROW = 8 << 20
"""In characters: a state of 1 MiB, with room for escapes and for extra columns."""

_ALWAYS_UNPACKED = 64 << 20
_MAX_RATIO = 200
_BLOCK = 1 << 16
_GZIP_START = b"\x1f\x8b"


@define
class Places:
    """Names the rows of an input in messages.

    Attributes:
        name: What messages call the input.
        unit: What its rows are counted in: "line" or "row".
        only_cure: What to advise in place of any option, for a command that has none.
    """

    name: str
    unit: str = "line"
    only_cure: str = ""

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"

    def error(self, line: int, problem: object, cure: str = "") -> InputError:
        """Build the error for a row. A `cure` names the options that would settle it."""
        if cure:
            problem = f"{problem}. {self.only_cure or cure}"
        return InputError(f"{self.place(line)}: {problem}.")


class Source(Places):
    """An input that can be read from its start many times. A pipe is copied to a file first.

    Attributes:
        path: The file, or None for a pipe.
        is_folder: Whether it is a folder of Parquet files, and has no bytes of its own.
        suffix: The end of its name in lower case, not counting `.gz`.
        given_encoding: The encoding that the user named, if any.
        encoding: The encoding of its text.
    """

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        is_stdin = str(path) == "-"
        super().__init__("standard input" if is_stdin else str(path))
        self.path: Path | None = path
        self.suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        self.given_encoding = encoding
        self.is_folder = not is_stdin and path.is_dir()
        self._file, self._is_gzip = path, False
        if self.is_folder:
            return
        if is_stdin or not path.is_file() or self.name.startswith(("/dev/stdin", "/dev/fd/")):
            self.path, self._file = None, self._copy_of_pipe(None if is_stdin else path)
        if self.start().startswith(_GZIP_START):
            self._check_gzip()
        elif path.suffix.lower() == ".gz":
            raise InputError(f"{self.name} is not a gzip file. If it is plain text, rename it.")
        self.encoding = encoding or json.detect_encoding(self.start()).removesuffix("-sig")

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """The bytes from their start, unpacked."""
        with self._translate_errors(), self._file.open("rb") as file:
            if self._is_gzip:
                with gzip.GzipFile(fileobj=file) as unpacked:
                    yield cast(BinaryIO, unpacked)
            else:
                yield file

    def start(self) -> bytes:
        """The first bytes, which tell a format."""
        with self.open() as file:
            return file.read(1024)

    def first_text(self) -> str:
        """The first lines, or the start of them."""
        with closing(self.pieces(1024)) as pieces:
            return "".join(islice(pieces, 100))

    def lines(self) -> Generator[str, None, None]:
        """Yield the lines, with every kind of line end as a line feed."""
        for number, line in enumerate(self.pieces(MAX_ROW + 1), 1):
            if len(line) > MAX_ROW:
                raise self.too_long(number)
            yield line

    def pieces(self, size: int) -> Generator[str, None, None]:
        """Yield the lines, cutting those that are longer than `size`."""
        number = 1
        try:
            with self.open() as file, io.TextIOWrapper(file, self.encoding) as text:
                while piece := text.readline(size):
                    yield piece.removeprefix("\ufeff")  # Files that were joined have several.
                    number += piece.endswith("\n")
        except UnicodeDecodeError as error:
            raise self.misencoded(number + error.object.count(b"\n", 0, error.start)) from None
        except UnicodeError:
            raise self.misencoded(number) from None
        except LookupError:
            raise InputError(f"{self.encoding!r} is not a known encoding.") from None

    def max_unpacked(self) -> int:
        """The most bytes that a compressed file of this size may hold."""
        return max(_ALWAYS_UNPACKED, _MAX_RATIO * self.packed_size())

    def packed_size(self) -> int:
        with self._translate_errors():
            files = self._file.rglob("*") if self.is_folder else [self._file]
            return sum(file.stat().st_size for file in files)

    def too_long(self, line: int) -> InputError:
        return self.error(line, f"the row is longer than {MAX_ROW:,} characters, or never ends")

    def too_packed(self, advice: str) -> InputError:
        return InputError(
            f"{self.name} unpacks to more than {_ALWAYS_UNPACKED >> 20} MiB and "
            f"{_MAX_RATIO} times its size. If that is right, {advice}."
        )

    def misencoded(self, line: int) -> InputError:
        return self.error(
            line,
            f"the text is not {self.encoding}. Name its encoding with {option('encoding')}, "
            "such as gb18030, cp1252 or utf-16",
        )

    def _copy_of_pipe(self, pipe: Path | None) -> Path:
        """Copy a pipe, or standard input, to a file that lasts as long as this object."""
        with self._translate_errors():
            copy = Path(mkdtemp(), "input")
            weakref.finalize(self, shutil.rmtree, copy.parent, ignore_errors=True)
            if pipe is None and sys.stdin is None:
                raise OSError("it is closed")
            with (
                pipe.open("rb") if pipe else nullcontext(sys.stdin.buffer) as source,
                copy.open("wb") as file,
            ):
                shutil.copyfileobj(source, file)
        return copy

    def _check_gzip(self) -> None:
        """Unpack it all, which is quick beside parsing, so that a cut file gives no row."""
        self._is_gzip = True
        limit = self.max_unpacked()
        with self.open() as file:
            while file.read(_BLOCK):
                if file.tell() > limit:
                    raise self.too_packed("unpack it first, or pipe it through gunzip")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise InputError(f"{self.name} is cut short or damaged.") from None
        except OSError as error:
            raise InputError(f"{self.name} cannot be read: {error.strerror or error}.") from None


@frozen(kw_only=True)
class ReadOptions:
    """The arguments of `read_items`."""

    id_columns: tuple[str, ...] = ()
    state_columns: tuple[str, ...] = ()
    strip_control: bool = False
    format: str | None = None
    header: int | None = None
    sheet: str | None = None
    quotes: Literal["csv", "text"] | None = None
    all_rows: bool = False

    @property
    def id_name(self) -> str:
        """The name that marks a header, or an object that is a row."""
        return self.id_columns[0] if self.id_columns else "id"


def column_names(given: str | Sequence[str] | None, argument: str) -> tuple[str, ...]:
    """Check an argument that names columns. An empty one never means the default."""
    if given is None:
        return ()
    names = tuple(map(str, [given] if isinstance(given, str | int) else given))
    if not names or not all(map(str.strip, names)):
        raise invalid(argument, "is empty, or has an empty name. Name a column, or leave it out")
    return names


class Unreadable(str):
    """A workbook's cell whose text is not what a person sees there. It matters if it is judged."""


class Uncalculated(Unreadable):
    """A formula with no saved value, or with a writer's stand-in for one."""

    problem = (
        "is a formula that was never calculated. Open the workbook in a spreadsheet, and save it. "
        "If it is meant as text, format the cell as text, or save the table as .csv"
    )


NumberedRows = Generator[tuple[int, Any], None, None]


@frozen
class Rows:
    """The rows of a source.

    Attributes:
        read: Yields each row with its line, from the first row on every call.
        description: How the source is read, such as "JSON Lines".
        same_columns: Whether all rows have the same columns, as in a table.
        hidden_columns: The columns that a person who opens the file does not see.
        has_unreadable: Whether some cell is `Unreadable`.
    """

    read: Callable[[], NumberedRows]
    description: str
    same_columns: bool = True
    hidden_columns: Sequence[str] = ()
    has_unreadable: bool = False
