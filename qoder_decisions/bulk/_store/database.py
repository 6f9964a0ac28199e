"""Opening and locking a job file, and explaining why that failed."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

from .._errors import DISK_FULL, JobError
from .migrations import migrate
from .schema import APPLICATION_ID, FORMAT_VERSION

_OLDEST_SQLITE = (3, 33)
_OWNER_ONLY = 0o600

_FULL_DISK = "The disk may be full. What was saved is safe; free some space and run again."
_LOCAL_DISK = "A job file must be on a local disk, not in a network folder."
_PERMISSIONS = "Check its folder and permissions."
_ADVICE = {
    sqlite3.SQLITE_BUSY: "Another program has it open. Close that program, and try again.",
    sqlite3.SQLITE_CORRUPT: (
        "The file is damaged. Restore a copy, together with its -wal file if it has one."
    ),
    sqlite3.SQLITE_PROTOCOL: _LOCAL_DISK,
    sqlite3.SQLITE_IOERR_LOCK: _LOCAL_DISK,
    sqlite3.SQLITE_IOERR_SHMOPEN: _LOCAL_DISK,
    sqlite3.SQLITE_IOERR_SHMMAP: _LOCAL_DISK,
    sqlite3.SQLITE_IOERR: _FULL_DISK,
    sqlite3.SQLITE_FULL: _FULL_DISK,
}


class Database(sqlite3.Connection):
    """A connection, with the short queries that all of the store makes."""

    def value(self, query: str, *values: object) -> Any:
        """Return the first cell that a query gives, or None if it gives no row."""
        row = self.execute(query, values).fetchone()
        return row and row[0]

    def exists(self, query: str, *values: object) -> bool:
        return bool(self.value(f"SELECT EXISTS ({query})", *values))


def connect(path: Path, mode: str) -> Database:
    """Open a database. `mode` is SQLite's: "rw", or "rwc" to create a missing one."""
    full = path.resolve()
    if full.drive and not full.drive.endswith(":"):  # It names a server, as in \\server\share.
        raise JobError(f"{path} cannot be used. {_LOCAL_DISK}")
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise JobError(
            f"Job files need SQLite {'.'.join(map(str, _OLDEST_SQLITE))} or later, and this Python "
            f"has {sqlite3.sqlite_version}. Use a newer build of Python, such as uv's or conda's."
        )
    if mode == "rwc":
        with suppress(OSError):  # It exists, or SQLite will say what is wrong.
            full.touch(_OWNER_ONLY, exist_ok=False)  # Its -wal and -shm files get the same mode.
    uri = f"file:{quote(os.fsencode(full))}?mode={mode}"
    return sqlite3.connect(
        uri, uri=True, isolation_level=None, check_same_thread=False, factory=Database
    )


@contextmanager
def open_for_reading(path: Path) -> Iterator[Database]:
    """Open a job of any format in one transaction, so that a runner's later writes are not seen."""
    if not path.is_file():
        raise JobError(f"There is no job file at {path}.")
    with translate_sqlite_errors(path), ExitStack() as stack:
        source = path.resolve()
        if _needs_a_copy(source):
            source = _copy_into(Path(stack.enter_context(TemporaryDirectory())), source)
        db = stack.enter_context(closing(connect(source, "rw")))
        db.execute("BEGIN")
        version = format_of(db, path)
        if not version:
            raise JobError(f"{path} is not a job file, or is still reading its first input.")
        if version < FORMAT_VERSION:  # A reader changes no file.
            folder = stack.enter_context(TemporaryDirectory())
            original, db = db, stack.enter_context(closing(connect(Path(folder, "job"), "rwc")))
            original.backup(db)
            original.close()
            db.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY; BEGIN")
            migrate(db, version)
        db.execute("PRAGMA query_only = ON")
        yield db


def format_of(db: Database, path: Path) -> int:
    """Return a job's format, or 0 for a blank database. Raise if it is anything else."""
    application, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    # SQLite takes a file of one byte for an empty database.
    is_blank = not application and not tables and path.stat().st_size != 1
    if is_blank:
        return 0
    if application != APPLICATION_ID:
        raise _not_a_job(path)
    if version > FORMAT_VERSION:
        raise JobError(f"{path} is a job of format {version}. Upgrade qoder-decisions to open it.")
    return int(version)


@contextmanager
def translate_sqlite_errors(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into a `JobError` with advice that fits."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0)
        family = code & 0xFF
        if family == sqlite3.SQLITE_NOTADB:
            raise _not_a_job(path) from None
        advice = _ADVICE.get(code) or _ADVICE.get(family, _PERMISSIONS)
        message = f"{path} cannot be used as a job file: {error}. {advice}"
        raise JobError(message, code=DISK_FULL if advice == _FULL_DISK else None) from error


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the runner's lock, which the system releases however the process ends.

    It is SQLite's lock on the file JOB-lock. That file is never deleted, or one runner could
    hold the lock of the deleted file while another holds that of a new one.
    """
    with closing(connect(Path(f"{path.resolve()}-lock"), "rwc")) as db:
        try:
            db.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise JobError(f"{path} is already being run. Wait for that run, or stop it.") from None
        yield


def _needs_a_copy(path: Path) -> bool:
    """Even a reader needs a -shm file beside the job, which it may be unable to make."""
    can_write = os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
    return not can_write and not Path(f"{path}-shm").exists()


def _copy_into(folder: Path, path: Path) -> Path:
    try:
        for part in path, Path(f"{path}-wal"):
            if part.exists():
                shutil.copyfile(part, folder / part.name)
    except OSError as error:
        raise JobError(f"{path} cannot be read: {error.strerror}.") from error
    return folder / path.name


def _not_a_job(path: Path) -> JobError:
    return JobError(f"{path} is not a job file, and was left as it is. Name another file.")
