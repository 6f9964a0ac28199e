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

# A listed Session's revision is its `updated_at`. The Julian day 2440587.5 is the epoch.
UPDATED_AT = """CASE WHEN session_id IS NOT NULL AND revision LIKE '____-__-__T%'
    THEN round((julianday(revision) - 2440587.5) * 86400, 3) END"""
TIME = "ifnull(updated_at, judged_at)"
"""When an item took place. `updated_at` is its Session's, or when it took over an answer."""

# Every content that an id had before its latest, with the columns of that time.
_HISTORY = (
    """CREATE TABLE {schema}.history (
        item INTEGER PRIMARY KEY,
        id TEXT NOT NULL,
        columns TEXT NOT NULL,
        replaced_in_step INTEGER NOT NULL DEFAULT 0
    )""",
    "CREATE INDEX {schema}.history_by_id ON history (id)",
    "INSERT INTO history (item, id, columns) SELECT item, id, columns FROM replaced",
    # Older formats kept a Session's earlier answers without columns. They borrow a later one's.
    """INSERT OR IGNORE INTO history (item, id, columns)
    SELECT old.number, roster.id,
        replace(ifnull(replaced.columns, roster.columns), later.revision, old.revision)
    FROM items AS old CROSS JOIN roster ON roster.id = old.session_id
    LEFT JOIN replaced USING (id)
    CROSS JOIN items AS later ON later.number = ifnull(replaced.item, roster.item)
    WHERE old.number != roster.item""",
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
    *(statement.format(schema="main") for statement in _HISTORY),
    "DROP TABLE replaced",
    # Writes are numbered, so that a sheet can name the job as it was, with no clock.
    "ALTER TABLE job ADD COLUMN step INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE items ADD COLUMN saved_in_step INTEGER NOT NULL DEFAULT 0",
    # The order in which a state's fields are sent, as JSON. Other fields follow, sorted.
    "ALTER TABLE job ADD COLUMN column_order TEXT NOT NULL DEFAULT '[]'",
    # How many rows of the latest input only repeated an earlier one.
    "ALTER TABLE job ADD COLUMN copies INTEGER NOT NULL DEFAULT 0",
    # The job's earlier questions. An item names one if it may have been paid for with it.
    "CREATE TABLE rubrics (number INTEGER PRIMARY KEY, questions BLOB NOT NULL)",
    "ALTER TABLE items ADD COLUMN rubric INTEGER",
    # When it entered the job, so that an item that was never sent has an age too.
    "ALTER TABLE items ADD COLUMN added_at REAL",
    # With these, one night costs the same however long the job's past is.
    "ALTER TABLE items ADD COLUMN updated_at REAL",
    f"UPDATE items SET updated_at = {UPDATED_AT} WHERE session_id IS NOT NULL",
    f"CREATE INDEX items_by_time ON items ({TIME})",
    "CREATE INDEX unanswered_items ON items (number) WHERE status != 'completed'",
    "CREATE INDEX roster_by_item ON roster (item)",
    "CREATE INDEX outside_the_sample ON roster (position) WHERE outside_sample",
    "PRAGMA user_version = 3",
)

# A reader changes no file. These make an older one look like the current format.
_FORMAT_1_AS_2 = (
    "CREATE TEMP VIEW roster AS SELECT *, 0 AS outside_sample FROM main.roster",
    "CREATE TEMP TABLE replaced (id, item, columns)",
    "CREATE TEMP TABLE busy (id)",
    "CREATE TEMP TABLE windows (filters, since, until)",
)
_LATER_COLUMNS = {
    "job": (", 1 AS first_format", ", 0 AS step, 0 AS copies, '[]' AS column_order"),
    "items": (
        ", NULL AS judged_at, NULL AS context",
        f", 0 AS saved_in_step, {UPDATED_AT} AS updated_at, NULL AS added_at",
    ),
}

ITEMS = "roster CROSS JOIN items ON number = roster.item"
"""Every id with its latest content."""

IN_INPUT = "+position >= (SELECT first_position FROM job)"  # The + lets SQLite use other indexes.
CURRENT = f"{IN_INPUT} AND NOT outside_sample"
"""Which of those are the job's items today."""

UNANSWERED = "item IN (SELECT number FROM items WHERE status != 'completed')"
"""Which of those have no answer. It does not read the others."""


def migrate(db: sqlite3.Connection, version: int) -> None:
    """Bring a file to the current format, in the caller's transaction. 0 is a blank file."""
    db.create_function("content_hash", 2, content_hash)
    for step in (_FORMAT_1, _FORMAT_2, _FORMAT_3)[version:]:
        for statement in step:
            db.execute(statement)


def show_as_current(db: sqlite3.Connection, version: int) -> None:
    """Let one connection read a file of an older format as if it were migrated."""
    if version == FORMAT_VERSION:
        return
    for table, columns in _LATER_COLUMNS.items():
        missing = "".join(columns[version - 1 :])
        db.execute(f"CREATE TEMP VIEW {table} AS SELECT *{missing} FROM main.{table}")
    for statement in (*(_FORMAT_1_AS_2 if version == 1 else ()), *_HISTORY):
        db.execute(statement.format(schema="temp"))
