"""The job file's format, and how an older file is brought up to it.

A new file is made in format 1 and then migrated, so every file takes the same steps.
The SQL names are a stored format, and never change.
"""

import sqlite3

from .._keys import content_hash

APPLICATION_ID = 0x51444A42  # "QDJB"
FORMAT_VERSION = 3

_FORMAT_1 = (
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
)

_FORMAT_2 = (
    # The format that the job began in. Its input is read by the rules of that time.
    "ALTER TABLE job ADD COLUMN first_format INTEGER NOT NULL DEFAULT 1",
    # Seconds since the epoch, and the Decision's `context` as JSON.
    "ALTER TABLE items ADD COLUMN judged_at REAL",
    "ALTER TABLE items ADD COLUMN context TEXT",
    # The runs in which it failed with too few other items to show whose fault that was.
    "ALTER TABLE items ADD COLUMN failed_runs INTEGER NOT NULL DEFAULT 0",
    # The first retry key that is not known to have failed, and how often it was tried.
    "ALTER TABLE items ADD COLUMN link INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE items ADD COLUMN tried INTEGER NOT NULL DEFAULT 0",
    "UPDATE items SET tried = 1 WHERE status != 'pending' OR error_code IS NOT NULL",
    "ALTER TABLE roster ADD COLUMN outside_sample INTEGER NOT NULL DEFAULT 0",
    # The last answered content of an id, from when its content changed.
    """CREATE TABLE replaced (
        id TEXT PRIMARY KEY,
        item INTEGER NOT NULL,
        columns TEXT NOT NULL
    )""",
    # The Sessions that were still running when they were last seen.
    "CREATE TABLE busy (id TEXT PRIMARY KEY)",
    # The spans of `updated_at` that were listed to their end, in seconds since the epoch.
    "CREATE TABLE windows (filters TEXT NOT NULL, since REAL NOT NULL, until REAL NOT NULL)",
    "PRAGMA user_version = 2",
)

_FORMAT_3 = (
    # The chance that its failures were all bad luck. It takes the place of `failed_runs`.
    "ALTER TABLE items ADD COLUMN chance REAL NOT NULL DEFAULT 1",
    # The id that its keys follow from, which stays when another id takes the item over.
    "ALTER TABLE items ADD COLUMN key_id TEXT",
    "UPDATE items SET key_id = id FROM replaced WHERE item = number",
    "UPDATE items SET key_id = id FROM roster WHERE item = number",
    # A hash of its revision and what is judged, without its id.
    "ALTER TABLE items ADD COLUMN content BLOB",
    "UPDATE items SET content = content_hash(revision, subject) FROM subjects WHERE item = number",
    "CREATE INDEX items_by_content ON items (content)",
    "PRAGMA user_version = 3",
)

ITEMS = "roster CROSS JOIN items ON number = roster.item"
"""Every id with its latest content."""

IN_INPUT = "position >= (SELECT first_position FROM job)"
CURRENT = f"{IN_INPUT} AND NOT outside_sample"
"""Which of those are the job's items today."""


def migrate(db: sqlite3.Connection, version: int) -> None:
    """Bring a file to the current format, in the caller's transaction. 0 is a blank file."""
    db.create_function("content_hash", 2, content_hash)
    for step in (_FORMAT_1, _FORMAT_2, _FORMAT_3)[version:]:
        for statement in step:
            db.execute(statement)
