"""How a job file of an earlier format is brought up to the current one, which `schema` describes.

Each step makes only what the next one reads, so indexes and the version come last.
Format 1 has these tables:

    job       salt, base_url, questions, state_columns, input_path, first_position, running
    items     number, fingerprint, revision, session_id, generation, status, decision_id, answers,
              emulated, error_code, error_message, turned_away, in_doubt
    subjects  item, subject: what is sent
    roster    position, id, item, columns: those before `first_position` have left the input
"""

import json
import sqlite3
from collections.abc import Iterable

from ..._records import Context
from .._keys import content_hash
from .._wordings import Wordings, each_encoded
from .schema import APPLICATION_ID, FORMAT_VERSION, INDEXES, PAYLOADS, TABLES, hash_of_filters

_FORMAT_2 = (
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
)

# A listed Session's revision is its `updated_at`. The Julian day 2440587.5 is the epoch.
_UPDATED_AT = """CASE WHEN session_id IS NOT NULL AND revision LIKE '____-__-__T%'
    THEN round((julianday(revision) - 2440587.5) * 86400, 3) END"""

# Every content that an id had before its latest, with the columns of that time.
_HISTORY = (
    """CREATE TABLE history (
        item INTEGER PRIMARY KEY,
        id TEXT NOT NULL,
        columns TEXT NOT NULL,
        replaced_in_step INTEGER NOT NULL DEFAULT 0
    )""",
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
    *_HISTORY,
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
    "ALTER TABLE items ADD COLUMN updated_at REAL",
    f"UPDATE items SET updated_at = {_UPDATED_AT} WHERE session_id IS NOT NULL",
)

_FORMAT_4 = (
    *(f"ALTER TABLE {name} RENAME TO old_{name}" for name in ("job", "items", "busy")),
    "ALTER TABLE subjects RENAME TO payloads",
    "ALTER TABLE payloads RENAME COLUMN subject TO payload",
    *TABLES,
    # The migration is a write of its own, so a sheet that is drawn later sees who had left.
    """INSERT INTO job SELECT salt, base_url, wordings_of(questions), state_columns,
        iif(first_format < 3, NULL, column_order), input_path, copies, step + 1,
        max(first_position, (SELECT ifnull(max(position), 0) + 1 FROM roster)) + 1
    FROM old_job""",
    """INSERT INTO items SELECT number,
        iif(payload IS NULL, fingerprint, content_hash(revision, payload)), revision, session_id,
        turn_in(context), NULL, added_at, iif(updated_at > 0, updated_at, NULL),
        iif(judged_at NOT BETWEEN 0 AND 7e9, added_at, judged_at),
        answers_by_wording(answers), iif(answers IS NULL, NULL, decision_id), NULL,
        iif(answers IS NULL, NULL, saved_in_step), context, emulated, status,
        wordings_of(ifnull((SELECT questions FROM rubrics WHERE rubrics.number = rubric),
            (SELECT questions FROM old_job))),
        key_id, generation, link, tried, chance, decision_id, error_code, error_message,
        turned_away, in_doubt AND answers IS NULL,
        status != 'completed' AND (SELECT running FROM old_job)
    FROM old_items LEFT JOIN payloads ON item = number""",
    """UPDATE items SET copied_from = first.number FROM (
        SELECT min(number) AS number, first_decision_id FROM items
        WHERE first_decision_id IS NOT NULL GROUP BY first_decision_id HAVING count(*) > 1
    ) AS first WHERE items.first_decision_id = first.first_decision_id
    AND items.number != first.number""",
    """INSERT INTO members
        (id, item, content, columns, first_write, end_write, is_of_its_day, position)
    SELECT id, item, content, columns, 0,
        iif(item IN (SELECT item FROM roster), 0, replaced_in_step), TRUE,
        (SELECT next_position - 1 FROM job)
    FROM history CROSS JOIN items ON number = item
    WHERE NOT EXISTS (SELECT * FROM roster WHERE roster.id = history.id AND roster.item = number)
    ORDER BY ifnull(happened_at, judged_at), number""",
    """INSERT INTO members (id, item, content, columns, outside_sample,
        first_write, end_write, is_of_its_day, position, has_left)
    SELECT id, item, content, columns, outside_sample,
        0, iif(position < first_position, step + 1, NULL), TRUE, position, position < first_position
    FROM roster CROSS JOIN items ON number = item CROSS JOIN old_job ORDER BY position""",
    "INSERT INTO busy SELECT id, NULL FROM old_busy",
    """INSERT INTO listings SELECT hash_of_filters(salt, filters), since, until, FALSE
    FROM windows CROSS JOIN job ORDER BY windows.rowid""",
    *(
        f"DROP TABLE {name}"
        for name in ("old_job", "old_items", "old_busy", "roster", "history", "rubrics", "windows")
    ),
)


def migrate(db: sqlite3.Connection, version: int) -> None:
    """Bring a file to the current format, in the caller's transaction. 0 is a blank file."""
    if version == FORMAT_VERSION:
        return
    if version == 0:
        _run(db, [*TABLES, PAYLOADS])
    else:
        for step in (_FORMAT_2, _FORMAT_3)[version - 1 :]:
            _run(db, step)
        _to_format_4(db)
    _run(db, INDEXES)
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _run(db: sqlite3.Connection, statements: Iterable[str]) -> None:
    for statement in statements:
        db.execute(statement)


def _to_format_4(db: sqlite3.Connection) -> None:
    # Until now a rubric could only grow, so each name has had one wording.
    wordings, rubrics = Wordings([], []), {}
    query = "SELECT questions FROM rubrics UNION ALL SELECT questions FROM job"
    for (questions,) in db.execute(query).fetchall():
        rubrics[questions] = [
            wordings.find(one, same_bytes=True) or wordings.add(one)
            for one in each_encoded(questions)
        ]
    everyone = {wording for rubric in rubrics.values() for wording in rubric}
    answer_keys = {wording.question.name: wording.answer_key for wording in everyone}

    def wordings_of(questions: bytes) -> str:
        return json.dumps([wording.number for wording in rubrics[questions]])

    def answers_by_wording(answers: str | None) -> str | None:
        by_name = json.loads(answers or "{}")
        return answers and json.dumps({answer_keys[name]: by_name[name] for name in by_name})

    def turn_in(context: str | None) -> str | None:
        return Context(**json.loads(context or "{}"))._turn_id

    for function in content_hash, wordings_of, answers_by_wording, turn_in, hash_of_filters:
        db.create_function(function.__name__, -1, function)
    _run(db, _FORMAT_4)
    db.executemany("INSERT INTO wordings VALUES (?, ?, ?, NULL)", sorted(everyone))
