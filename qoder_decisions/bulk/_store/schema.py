"""The job file's format. Its SQL names are a stored format, so a change needs a migration.

An *item* is one content with its answers. A *member* says that an id had an item and some
columns, from one write of the file until another. Only `forget` removes either. Writes are
numbered, so that a sheet can name the job as it was. Times are seconds since the epoch.
"""

from .._keys import digest

APPLICATION_ID = 0x51444A42  # "QDJB"
FORMAT_VERSION = 4

TABLES = (
    """CREATE TABLE job (
        salt TEXT NOT NULL,
        base_url TEXT NOT NULL,
        rubric TEXT NOT NULL,           -- JSON: the numbers of the current wordings
        state_columns TEXT,             -- JSON, or null if no file was read yet
        column_order TEXT,              -- JSON: the fields that are sent first. Null is not set yet
        input_path TEXT,                -- from the job's folder, so that no export replaces it
        repeated INTEGER NOT NULL,      -- the rows of the input that only repeat an id
        write_number INTEGER NOT NULL,
        next_position INTEGER NOT NULL
    )""",
    """CREATE TABLE wordings (
        number INTEGER PRIMARY KEY,
        answer_key TEXT NOT NULL,
        question BLOB NOT NULL,         -- as it is sent
        reworded_at REAL                -- when it last took the place of another of its name
    )""",
    """CREATE TABLE items (
        number INTEGER PRIMARY KEY,
        content BLOB NOT NULL,          -- a hash of its revision and its payload
        revision TEXT NOT NULL,         -- for a listed Session, its turn
        session_id TEXT,
        judged_turn TEXT,               -- the turn that the judge read
        copied_from INTEGER,            -- the item that first had its answers, under another id
        added_at REAL,
        happened_at REAL,               -- its day, where that is not the day of `judged_at`
        judged_at REAL,

        answers TEXT,                   -- JSON, by the wordings' answer keys
        first_decision_id TEXT,
        later_decision_ids TEXT,        -- JSON, for the answers of other Decisions
        answered_in_write INTEGER,
        context TEXT,                   -- JSON, of its first Decision
        emulated INTEGER NOT NULL DEFAULT 0,

        -- Its latest request. `JobItem` explains these.
        status TEXT NOT NULL,
        asked TEXT NOT NULL,
        key_id TEXT,
        generation INTEGER NOT NULL DEFAULT 0,
        key_number INTEGER NOT NULL DEFAULT 0,
        tried INTEGER NOT NULL DEFAULT 0,
        p_value REAL NOT NULL DEFAULT 1,
        decision_id TEXT,
        error_code TEXT,
        error_message TEXT,
        was_refused INTEGER NOT NULL DEFAULT 0,
        maybe_completed INTEGER NOT NULL DEFAULT 0,
        is_queued INTEGER NOT NULL DEFAULT 0  -- a run may be sending it. It stays set in a crash
    )""",
    """CREATE TABLE members (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL,
        item INTEGER NOT NULL,
        content BLOB NOT NULL,          -- its item's, for the index
        columns TEXT NOT NULL,
        copies INTEGER NOT NULL DEFAULT 1,  -- equal rows with no id
        outside_sample INTEGER NOT NULL DEFAULT 0,
        first_write INTEGER NOT NULL,
        end_write INTEGER,              -- the first write in which it no longer held
        is_of_its_day INTEGER NOT NULL, -- it began before its item had answers, or on that day

        -- Only these two describe the present, and change.
        position INTEGER NOT NULL,      -- its place in the input
        has_left INTEGER NOT NULL DEFAULT 0  -- it is the last of an id that has left the input
    )""",
    # The Sessions whose turn had not finished when they were last seen.
    "CREATE TABLE busy (id TEXT PRIMARY KEY, status TEXT)",
    # The ranges of `updated_at` that were listed to their end, or that the user has skipped.
    """CREATE TABLE listings (
        filters BLOB NOT NULL, since REAL NOT NULL, until REAL NOT NULL, is_skipped INTEGER NOT NULL
    )""",
    "CREATE TABLE forgotten (mark BLOB PRIMARY KEY) WITHOUT ROWID",
)

PAYLOADS = "CREATE TABLE payloads (item INTEGER PRIMARY KEY, payload BLOB NOT NULL)"
"""What is sent. It is kept apart, so that reports never read a state."""

TIME = "ifnull(happened_at, judged_at)"
"""When an item took place."""

# These keep a nightly run fast, however long the job's past is.
INDEXES = (
    "CREATE INDEX items_by_content ON items (content)",
    f"CREATE INDEX items_by_time ON items ({TIME})",
    "CREATE INDEX unfinished_items ON items (number) WHERE status != 'completed'",
    "CREATE INDEX copied_items ON items (copied_from) WHERE copied_from IS NOT NULL",
    "CREATE INDEX members_by_id ON members (id, content)",
    "CREATE INDEX members_by_item ON members (item)",
    "CREATE UNIQUE INDEX present_members ON members (id) WHERE end_write IS NULL",
    "CREATE INDEX present_order ON members (position, copies, end_write) WHERE end_write IS NULL",
    "CREATE INDEX outside_the_sample ON members (id) WHERE outside_sample AND end_write IS NULL",
    "CREATE INDEX left_members ON members (id) WHERE has_left",
)

MEMBERS = "members CROSS JOIN items ON items.number = members.item"
CURRENT = "end_write IS NULL AND NOT outside_sample"
"""The members that are the job's items today."""
UNFINISHED = """items INDEXED BY unfinished_items CROSS JOIN members
    ON members.item = items.number AND status != 'completed'"""
"""The failed and pending items with their members. It does not read the others."""


def hash_of_filters(salt: str, filters: str) -> bytes:
    """A listing's filters may name a customer, so the job keeps only their hash."""
    return digest(["filters", salt], filters.encode())[:16]
