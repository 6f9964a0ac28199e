"""An input file's text, with each fault placed on its line."""

import re
from collections.abc import Generator
from pathlib import Path

from attrs import frozen

from .._errors import InputError

MAX_ROW = 8 << 20
"""In characters: a state of 1 MiB, with room for escapes and for columns that ride along."""

_UNDECODED = re.compile("[\udc80-\udcff]")


@frozen
class Text:
    path: Path
    encoding: str

    def place(self, line: int) -> str:
        return f"{self.path}, line {line}"

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.place(line)}: {problem}.")

    def too_long(self, line: int) -> InputError:
        return self.error(line, f"the row is longer than {MAX_ROW:,} characters, or never ends")

    def lines(self) -> Generator[str, None, None]:
        for number, line in enumerate(self.pieces(MAX_ROW + 1), 1):
            if len(line) > MAX_ROW:
                raise self.too_long(number)
            yield line

    def pieces(self, size: int) -> Generator[str, None, None]:
        """Yield lines, cutting those that are longer than `size`."""
        number = 1
        try:
            with self.path.open(encoding=self.encoding, errors="surrogateescape") as file:
                piece = file.readline(size).removeprefix("\ufeff")
                while piece:
                    if not piece.isascii() and _UNDECODED.search(piece):
                        raise UnicodeError
                    yield piece
                    number += piece.endswith("\n")
                    piece = file.readline(size)
        except UnicodeError:
            raise self.misencoded(number) from None
        except LookupError:
            raise InputError(f"--encoding {self.encoding} is not a known encoding.") from None
        except OSError as error:
            raise InputError(f"{self.path} cannot be read: {error.strerror}.") from None

    def misencoded(self, line: int) -> InputError:
        return self.error(
            line,
            f"the text is not {self.encoding}. Name its encoding with --encoding, "
            "such as gb18030, cp1252 or utf-16",
        )
