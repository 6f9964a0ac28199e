"""The job file: its format, and how it is opened and locked."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from .._errors import DISK_FULL, JobError

APPLICATION_ID = 0x51444A42  # "QDJB"
FORMAT_VERSION = 1

SCHEMA = (
    """CREATE TABLE job (
        salt TEXT NOT NULL,
        base_url TEXT NOT NULL,
        questions BLOB NOT NULL,         -- as they are sent
        state_columns TEXT,              -- JSON, or null if no file was read yet
        input_path TEXT,                 -- from the job's folder, so that no export replaces it
        first_position INTEGER NOT NULL, -- the roster's earlier rows are no longer in the input
        running INTEGER NOT NULL         -- still set after a crash
    )""",
    # One row for each content that an id ever had, so that undoing an edit costs nothing.
    """CREATE TABLE items (
        number INTEGER PRIMARY KEY,
        fingerprint BLOB NOT NULL UNIQUE,
        revision TEXT NOT NULL,
        session_id TEXT,
        generation INTEGER NOT NULL DEFAULT 0,
        status TEXT NOT NULL,
        decision_id TEXT,
        answers TEXT,
        emulated INTEGER NOT NULL DEFAULT 0,
        error_code TEXT,
        error_message TEXT,
        turned_away INTEGER NOT NULL DEFAULT 0,  -- it ended on a 402 or 429 naming no record
        in_doubt INTEGER NOT NULL DEFAULT 0      -- this generation may have completed, unseen
    )""",
    # Kept apart, so that reports never read a state. An item that breaks a rule has none.
    "CREATE TABLE subjects (item INTEGER PRIMARY KEY, subject BLOB NOT NULL)",
    """CREATE TABLE roster (
        position INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        item INTEGER NOT NULL,
        columns TEXT NOT NULL
    )""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)

CURRENT = """roster CROSS JOIN items ON number = roster.item
    AND position >= (SELECT first_position FROM job)"""


def connect(path: Path, mode: str) -> sqlite3.Connection:
    uri = f"{path.resolve().as_uri()}?mode={mode}"
    return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)


def holds_job(db: sqlite3.Connection, path: Path) -> bool:
    """Say whether a database is a job or still blank, and raise if it is anything else."""
    application, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    blank = not (application or tables) and path.stat().st_size != 1  # SQLite overlooks one byte.
    if application != APPLICATION_ID and not blank:
        raise _not_a_job(path)
    if version > FORMAT_VERSION:
        raise JobError(f"{path} is a job of format {version}. Upgrade qoder-decisions to open it.")
    return bool(tables)


@contextmanager
def translate_sqlite_errors(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into ours."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_NOTADB:
            raise _not_a_job(path) from None
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise JobError(
                f"{path} cannot be written: {error}. The disk may be full. "
                "What was saved is safe; free some space and run again.",
                code=DISK_FULL,
            ) from error
        raise JobError(
            f"{path} cannot be used as a job file: {error}. Check its folder and permissions."
        ) from error


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the runner's lock, which the system releases however the process ends."""
    lock = Path(f"{path.resolve()}-lock")
    with closing(connect(lock, "rwc")) as db:
        try:
            db.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise JobError(f"{path} is already being run. Wait for that run, or stop it.") from None
        try:
            yield
        finally:
            with suppress(OSError):
                lock.unlink()


def _not_a_job(path: Path) -> JobError:
    return JobError(f"{path} is not a job file, and was left as it is. Name another file.")
