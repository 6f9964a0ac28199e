"""Writing an output file without harm to any other."""

import io
import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from types import FrameType
from typing import BinaryIO, NoReturn, TextIO

from .._extras import needs_extra
from ._errors import JobError

EXPORT_SUFFIXES = (".csv", ".jsonl", ".xlsx", ".parquet")

_EXTRA_AND_MODULE = {".xlsx": ("excel", "xlsxwriter"), ".parquet": ("parquet", "pyarrow")}
_STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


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
        if out.resolve() == source.resolve():
            raise JobError(f"Writing {out} would destroy {source}. Name another file.")
    if suffix in _EXTRA_AND_MODULE:
        extra, module = _EXTRA_AND_MODULE[suffix]
        with needs_extra(extra):
            import_module(module)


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
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    with _exit_on_stop_signals():
        try:
            with draft.open("wb") as file:
                # The file may be new, and some file systems have no modes.
                with suppress(OSError):
                    shutil.copymode(path, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        except OSError as error:
            raise JobError(f"{path} cannot be written: {error.strerror or error}.") from error
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _exit_on_stop_signals() -> Iterator[None]:
    """Turn a signal that would kill the process into `SystemExit`, so that drafts are removed."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in _STOP_SIGNALS:
                if signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, _exit)
                    restore.callback(signal.signal, number, signal.SIG_DFL)
        yield


def _exit(number: int, frame: FrameType | None) -> NoReturn:
    raise SystemExit(128 + number)
