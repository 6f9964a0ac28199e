"""Writing an output file without harm to any other."""

import errno
import glob
import io
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import BinaryIO, TextIO
from uuid import uuid4

from .._errors import needs_extra
from ._errors import DISK_FULL, JobError

EXPORT_SUFFIXES = (".csv", ".jsonl", ".xlsx", ".parquet")

_EXTRA_AND_MODULE = {".xlsx": ("excel", "xlsxwriter"), ".parquet": ("parquet", "pyarrow")}
_DEAD_AFTER_SECONDS = 3600
NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def check_output_path(
    out: Path, *sources: Path, suffixes: tuple[str, ...] = EXPORT_SUFFIXES
) -> None:
    """Check that `out` can be written, and is none of the `sources`.

    Raises `JobError`, or `ModuleNotFoundError` if its format needs a missing extra.
    """
    suffix = out.suffix.lower()
    if suffix not in suffixes:
        raise JobError(f"{out}: the name must end in {' or '.join(suffixes)}.")
    if not out.parent.is_dir() or out.is_dir():
        raise JobError(f"{out} cannot be written: it is a folder, or its folder does not exist.")
    for source in sources:
        if is_same_file(out, source):
            raise JobError(f"Writing {out} would destroy {source}. Name another file.")
        if source.is_dir() and out.resolve().is_relative_to(source.resolve()):
            raise JobError(f"{out} would become a part of the input {source}. Name another file.")
    if suffix in _EXTRA_AND_MODULE:
        extra, module = _EXTRA_AND_MODULE[suffix]
        with needs_extra(extra):
            import_module(module)


def is_same_file(first: Path, second: Path) -> bool:
    """Ask the disk, which may ignore letter case. A missing file has only its name."""
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()


@contextmanager
def atomic_write(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """Write a text file whole or not at all."""
    with atomic_write_bytes(path) as file:
        text = io.TextIOWrapper(file, encoding, errors="backslashreplace", newline="")
        yield text
        text.detach()


@contextmanager
def atomic_write_bytes(path: Path) -> Iterator[BinaryIO]:
    """Write a binary file whole or not at all. A file that it replaces passes on its mode."""
    draft = path.with_name(f".{path.name}.{uuid4().hex}.tmp")
    _remove_dead_drafts(path)
    with explain_write_errors(path):
        try:
            with draft.open("xb") as file:
                # The file may be new, and some file systems have no modes.
                with suppress(OSError):
                    shutil.copymode(path, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def explain_write_errors(path: Path) -> Iterator[None]:
    """Turn an `OSError` into a `JobError`, whose code tells a full disk."""
    try:
        yield
    except OSError as error:
        problem = f"{path} cannot be written: {error.strerror or error}."
        if error.errno in NO_SPACE:
            raise JobError(f"{problem} Free some space.", code=DISK_FULL) from error
        if isinstance(error, PermissionError) and os.name == "nt":
            problem += " If it is open in Excel or another program, close it."
        raise JobError(problem) from error


def _remove_dead_drafts(path: Path) -> None:
    """Remove the drafts of this file that killed processes have left."""
    for draft in path.parent.glob(f".{glob.escape(path.name)}.*.tmp"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > _DEAD_AFTER_SECONDS:
                draft.unlink()
