"""Writing an output file without harm to any other."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ._errors import JobError


def checked_output(
    out: Path, *sources: Path, suffixes: tuple[str, ...] = (".csv", ".jsonl")
) -> Path:
    if out.suffix.lower() not in suffixes:
        raise JobError(f"{out}: the name must end in {' or '.join(suffixes)}.")
    if not out.parent.is_dir() or out.is_dir():
        raise JobError(f"{out} cannot be written: it is a folder, or its folder does not exist.")
    for source in sources:
        if out.resolve() == source.resolve():
            raise JobError(f"Writing {out} would destroy {source}. Name another file.")
    return out


@contextmanager
def atomic_write(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """Write a file whole or not at all."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise JobError(f"{path} cannot be written: {error.strerror}.") from error
    finally:
        draft.unlink(missing_ok=True)
