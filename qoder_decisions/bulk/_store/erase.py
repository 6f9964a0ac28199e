"""Removing items from a job file, so that none of their bytes stay in it or beside it."""

from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

from .database import connect, format_of, locked, translate_sqlite_errors
from .schema import IN_INPUT, migrate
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


# An id that has left the input and passed its answer on may be the same row under an old name.
_CHOOSE_EARLIER_NAMES = f"""INSERT INTO chosen SELECT id, item FROM (
        SELECT id, item FROM roster WHERE NOT {IN_INPUT} UNION ALL SELECT id, item FROM history
    ) CROSS JOIN items AS earlier ON earlier.number = item WHERE item IN (
        SELECT donor.number FROM chosen CROSS JOIN items AS taker ON taker.number = chosen.item
        CROSS JOIN items AS donor ON donor.content = taker.content AND donor.number <= taker.number
        WHERE donor.number = taker.number OR donor.decision_id = taker.decision_id)"""


def erase(
    path: Path,
    choose: Callable[[Snapshot], Iterable[Version]],
    *,
    whole_ids: Iterable[str] | None,
) -> int:
    """Remove the versions that `choose` gives, and return how many ids they belong to.

    `whole_ids` is None if only a span of time goes. Else it has the ids that were named.
    """
    with translate_sqlite_errors(path), locked(path), closing(connect(path, "rw")) as db:
        db.execute("PRAGMA locking_mode = EXCLUSIVE")  # A reader would keep the old bytes alive.
        version = format_of(db, path)
        db.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = FULL; BEGIN IMMEDIATE")
        migrate(db, version)
        db.execute("CREATE TEMP TABLE chosen (id TEXT, item INTEGER)")
        rows = ((version.result.id, version.number) for version in choose(Snapshot(path, db)))
        db.executemany("INSERT INTO chosen VALUES (?, ?)", rows)
        (count,) = db.execute("SELECT count(DISTINCT id) FROM chosen").fetchone()
        if whole_ids is not None:
            db.execute(_CHOOSE_EARLIER_NAMES)
            db.executemany("INSERT INTO chosen VALUES (?, 0)", zip(whole_ids))  # They may be busy.
        for statement in _STATEMENTS:
            db.execute(statement)
        db.execute("COMMIT")
        db.execute("VACUUM")  # Old copies of a row may lie in unused parts of the file.
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return int(count)
