"""An input's bytes and text, from a file or a pipe, with each fault placed on its line."""

import gzip
import io
import json
import re
import sys
import weakref
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO, cast

from .._errors import InputError

MAX_ROW = 8 << 20
"""In characters: a state of 1 MiB, with room for escapes and for extra columns."""

_ALWAYS_UNPACKED = 64 << 20
_MAX_RATIO = 200
_BLOCK = 1 << 16
_GZIP_START = b"\x1f\x8b"
_UNDECODED = re.compile("[\udc80-\udcff]")


class Source:
    """An input that can be read from its start many times, though a pipe is read only once.

    Attributes:
        name: What messages call it.
        path: The file, or None for a pipe.
        is_folder: Whether it is a folder of Parquet files, and has no bytes of its own.
        suffix: The end of its name in lower case, not counting `.gz`.
        encoding: The encoding of its text.
        unit: What its rows are counted in: "line" or "row".
    """

    def __init__(self, path: Path, encoding: str) -> None:
        self.name = str(path)
        self.path: Path | None = path
        self.suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        self.encoding = encoding
        self.unit = "line"
        self._pipe: _Pipe | None = None
        self._is_gzip = False
        self.is_folder = self.name != "-" and path.is_dir()
        if self.is_folder:
            return
        with self._translate_errors():
            if self.name == "-":
                self.name = "standard input"
                self._pipe = _Pipe(None)
            elif not path.is_file() or self.name.startswith(("/dev/stdin", "/dev/fd/")):
                self._pipe = _Pipe(path)
        if self._pipe:
            self.path = None
        if self.start().startswith(_GZIP_START):
            self._check_gzip()
        elif path.suffix.lower() == ".gz":
            raise InputError(f"{self.name} is not a gzip file. If it is plain text, rename it.")
        if encoding == "utf-8":  # A byte-order mark may say otherwise.
            self.encoding = json.detect_encoding(self.start()).removesuffix("-sig")

    @property
    def is_text(self) -> bool:
        """False once it has been opened as a workbook or as Parquet."""
        return self.unit == "line"

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """The bytes from their start, unpacked."""
        with self._translate_errors(), self._open_packed() as file:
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
            with (
                self.open() as file,
                io.TextIOWrapper(file, self.encoding, errors="surrogateescape") as text,
            ):
                piece = text.readline(size).removeprefix("\ufeff")
                while piece:
                    if not piece.isascii() and _UNDECODED.search(piece):
                        raise UnicodeError
                    yield piece
                    number += piece.endswith("\n")
                    piece = text.readline(size)
        except UnicodeError:
            raise self.misencoded(number) from None
        except LookupError:
            raise InputError(f"--encoding {self.encoding} is not a known encoding.") from None

    def max_unpacked(self) -> int:
        """The most bytes that a compressed file of this size may hold."""
        return max(_ALWAYS_UNPACKED, _MAX_RATIO * self.packed_size())

    def packed_size(self) -> int:
        with self._translate_errors(), self._open_packed() as file:
            return file.seek(0, io.SEEK_END)

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"

    def error(self, line: int, problem: object) -> InputError:
        return InputError(f"{self.place(line)}: {problem}.")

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
            f"the text is not {self.encoding}. Name its encoding with --encoding, "
            "such as gb18030, cp1252 or utf-16",
        )

    def _open_packed(self) -> BinaryIO:
        if self._pipe:
            return io.BufferedReader(_PipeReader(self._pipe), _BLOCK)
        return open(self.name, "rb")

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


class _Pipe:
    """A pipe, or standard input. What has been read of it is kept in a file with no name."""

    def __init__(self, path: Path | None) -> None:
        files = ExitStack()
        weakref.finalize(self, files.close)
        if path:
            self._pipe: BinaryIO = files.enter_context(path.open("rb"))
        elif sys.stdin:
            self._pipe = sys.stdin.buffer
        else:
            raise OSError("it is closed")
        self._copy = files.enter_context(TemporaryFile())  # noqa: SIM115 - closed with `self`
        self._size = 0
        self._ended = False

    def read_at(self, position: int, size: int) -> bytes:
        while self._size <= position and not self._ended:
            self._copy_more()
        self._copy.seek(position)
        return self._copy.read(size)

    def size(self) -> int:
        while not self._ended:
            self._copy_more()
        return self._size

    def _copy_more(self) -> None:
        block = self._pipe.read(_BLOCK)
        self._copy.seek(self._size)
        self._size += self._copy.write(block)
        self._ended = not block


class _PipeReader(io.RawIOBase):
    """One pass over a `_Pipe`, which behaves like a file."""

    def __init__(self, pipe: _Pipe) -> None:
        self._pipe = pipe
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._pipe.read_at(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_CUR:
            offset += self._position
        elif whence == io.SEEK_END:
            offset += self._pipe.size()
        if offset < 0:
            raise OSError("it is too short")
        self._position = offset
        return offset
