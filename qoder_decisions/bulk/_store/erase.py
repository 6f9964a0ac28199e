"""Removing items from a job file, so that none of their bytes stay in it or beside it."""

from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path

from .._keys import content_hash, forgotten_mark
from .database import connect, format_of, locked, translate_sqlite_errors
from .migrations import migrate
from .schema import MEMBERS
from .snapshot import Snapshot, Version

_CHOSEN = f"{MEMBERS} WHERE members.number IN chosen"

# An id that has left the input and passed its answers on may be the same row under an old name.
_EARLIER_NAMES = f"""SELECT members.number FROM {MEMBERS}
    JOIN (
        SELECT ifnull(copied_from, item) AS origin, max(members.number) AS last FROM {_CHOSEN}
        GROUP BY origin
    ) ON origin = ifnull(copied_from, item) AND members.number < last
    WHERE id IN (SELECT id FROM members WHERE has_left)"""

_MARK = f"""INSERT OR IGNORE INTO forgotten
    SELECT mark(id, items.content) FROM {_CHOSEN}
    UNION SELECT mark(id, content_hash(judged_turn, payload))
    FROM {MEMBERS} CROSS JOIN payloads ON payloads.item = items.number
    WHERE members.number IN chosen AND judged_turn IS NOT NULL"""

_DELETE = (
    "CREATE TEMP TABLE ids AS SELECT DISTINCT id FROM members WHERE number IN chosen",
    "DELETE FROM members WHERE number IN chosen",
    "DELETE FROM busy WHERE id IN ids AND id NOT IN (SELECT id FROM members)",
    # An id that has lost its newest versions is still found, as one that has left the input.
    """UPDATE members SET has_left = TRUE WHERE end_write IS NOT NULL
    AND number IN (SELECT max(number) FROM members WHERE id IN ids GROUP BY id)""",
    # This also removes the old contents whose ids an older format did not keep.
    "DELETE FROM items WHERE number NOT IN (SELECT item FROM members)",
    "DELETE FROM payloads WHERE item NOT IN (SELECT number FROM items)",
    # The number may be given to a new item, so copies that are left take their first for origin.
    """UPDATE items SET copied_from = nullif(first, number) FROM (
        SELECT copied_from AS gone, min(number) AS first FROM items
        WHERE copied_from NOT IN (SELECT number FROM items) GROUP BY gone
    ) WHERE copied_from = gone""",
    # An item that another id has taken over gets that id's keys.
    """UPDATE items SET key_id = (SELECT id FROM members WHERE item = items.number)
    WHERE key_id IN ids AND key_id NOT IN (SELECT id FROM members)""",
)


def erase(
    path: Path,
    choose: Callable[[Snapshot], Iterable[Version]],
    *,
    may_be_meant: Callable[[Version], bool],
    whole_ids: Iterable[str] | None,
    leaves_marks: bool,
) -> None:
    """Remove the versions that `choose` gives.

    Args:
        path: The job file.
        choose: Selects the versions.
        may_be_meant: Tells whether the same text under an earlier id goes too.
        whole_ids: None if only a range of time goes. Else the ids that were named.
        leaves_marks: Whether the versions stay out of later runs.
    """
    with translate_sqlite_errors(path), locked(path), closing(connect(path, "rw")) as db:
        db.execute("PRAGMA locking_mode = EXCLUSIVE")  # A reader would keep the old bytes alive.
        version = format_of(db, path)
        db.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = FULL; BEGIN IMMEDIATE")
        migrate(db, version)
        view = Snapshot(path, db)
        db.execute("CREATE TEMP TABLE chosen (member INTEGER)")
        db.executemany("INSERT INTO chosen VALUES (?)", ((one.member,) for one in choose(view)))
        if whole_ids is not None:
            if earlier := {member for (member,) in db.execute(_EARLIER_NAMES)}:
                found = [one for one in view.every_version() if one.member in earlier]
                meant = [(one.member,) for one in found if may_be_meant(one)]
                db.executemany("INSERT INTO chosen VALUES (?)", meant)
            db.executemany("DELETE FROM busy WHERE id = ?", zip(whole_ids))
        if leaves_marks:
            db.create_function("mark", 2, partial(forgotten_mark, view.salt))
            db.create_function("content_hash", 2, content_hash)
            db.execute(_MARK)
        for statement in _DELETE:
            db.execute(statement)
        db.execute("COMMIT")
        db.execute("VACUUM")  # Old copies of a row may lie in unused parts of the file.
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
