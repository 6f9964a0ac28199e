"""Removing items from a job file, so that none of their bytes stay in it or beside it."""

import sqlite3
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

from .._errors import JobError
from .database import connect, format_of, locked, translate_sqlite_errors
from .schema import migrate
from .snapshot import Snapshot, Version

_STATEMENTS = (
    "DELETE FROM roster WHERE (id, item) IN chosen",
    "DELETE FROM history WHERE (id, item) IN chosen",
    "DELETE FROM busy WHERE id IN (SELECT id FROM chosen) AND id NOT IN (SELECT id FROM roster)",
    # This also removes the old contents whose ids an older format did not keep.
    """DELETE FROM items WHERE number NOT IN (SELECT item FROM roster)
    AND number NOT IN (SELECT item FROM history)""",
    "DELETE FROM subjects WHERE item NOT IN (SELECT number FROM items)",
    # An answer that another id has taken over needs no key any more.
    "UPDATE items SET key_id = NULL WHERE status = 'completed' AND (key_id, number) IN chosen",
)


def erase(path: Path, choose: Callable[[Snapshot], Iterable[Version]], *, dry_run: bool) -> int:
    """Remove the versions that `choose` gives, and return how many ids they belong to."""
    with translate_sqlite_errors(path), locked(path), closing(connect(path, "rw")) as db:
        version = format_of(db, path)
        db.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = FULL; BEGIN IMMEDIATE")
        migrate(db, version)
        db.execute("CREATE TEMP TABLE chosen (id TEXT, item INTEGER)")
        rows = ((version.result.id, version.number) for version in choose(Snapshot(path, db)))
        db.executemany("INSERT INTO chosen VALUES (?, ?)", rows)
        (count,) = db.execute("SELECT count(DISTINCT id) FROM chosen").fetchone()
        if not dry_run:
            for statement in _STATEMENTS:
                db.execute(statement)
            db.execute("COMMIT")
            _rewrite(db, path)
        return int(count)


def _rewrite(db: sqlite3.Connection, path: Path) -> None:
    """Old copies of a row may lie in unused parts of the file, and in its -wal file."""
    db.execute("VACUUM")
    is_blocked, _, _ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if is_blocked:
        raise JobError(
            f"The items were removed, but their bytes stay in {path} while another program "
            "reads it. Close that program, and run the same command again."
        )
