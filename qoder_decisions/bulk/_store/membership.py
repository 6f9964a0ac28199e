"""Putting a run's input into the job file. Every method blocks.

The rows are gathered in the temporary table `input`. `merge` then compares them with the
job's members, ends those that no longer hold, and appends the new ones. `schema` says what
an item and a member are.
"""

import json
import re
import time
from collections.abc import Iterable
from datetime import datetime
from hashlib import sha256
from typing import Any, NamedTuple

from ..._errors import DecisionsError, code_of
from .._errors import InputError, option
from .._keys import forgotten_mark, state_in
from .database import Database
from .schema import MEMBERS, TIME

_SHORT_WORD = re.compile(r"[\w-]{1,40}")
_COPIED = """answers, first_decision_id, later_decision_ids, context, emulated, judged_at, status,
    asked, key_id, generation, key_number, tried, decision_id, maybe_completed"""


class InputRow(NamedTuple):
    """An item on its way into the file. One that cannot be judged has an error, and no payload.

    Attributes:
        content: The hash of what is judged.
        id_columns: The columns that gave its id. It is None if it was given no id at all.
        listed_at: The `updated_at` of a listed Session.
        other_content: The hash by which a format before 4 knew a listed Session.
    """

    id: str
    revision: str
    session_id: str | None
    columns: str
    origin: str
    content: bytes
    payload: bytes | None
    error: DecisionsError | None
    id_columns: tuple[str, ...] | None
    listed_at: float | None = None
    other_content: bytes | None = None


class KnownSession(NamedTuple):
    """What a job has of a Session: its latest version, with its columns as JSON."""

    revision: str
    judged_turn: str | None
    columns: str

    @property
    def updated_at(self) -> str | None:
        """When it was last listed as updated."""
        updated_at: str | None = json.loads(self.columns).get("updated_at")
        return updated_at


class Membership:
    """Who is in a job.

    Attributes:
        first_position: The position of this run's first row.
        last_old_item: The number of the last item from before this run.
        rows: How many rows this run's input has had.
        repeated: How many of those only repeated an earlier row's id.
        forgotten: How many were left out, since `forget` has removed them.
    """

    def __init__(self, db: Database) -> None:
        self._db, self._now = db, time.time()
        self.rows = self.repeated = self.forgotten = 0
        job = db.execute("SELECT salt, write_number, next_position, rubric FROM job").fetchone()
        self._salt, self._write_number, self.first_position, self._rubric = job
        self.last_old_item: int = db.value("SELECT ifnull(max(number), 0) FROM items")
        self._has_marks = self._db.exists("SELECT * FROM forgotten")
        db.execute(
            """CREATE TEMP TABLE input (position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,
            item, content, columns, listed_at, copies DEFAULT 1, outside_sample DEFAULT 0)"""
        )

    def add(self, rows: Iterable[InputRow]) -> None:
        """Gather rows. Raise `InputError` if one id comes with two contents."""
        for row in rows:
            self.rows += 1
            if self._has_marks and self._is_forgotten(row):
                self.forgotten += 1
                continue
            query = "SELECT item, content, columns, listed_at FROM input WHERE id = ?"
            if earlier := self._db.execute(query, (row.id,)).fetchone():
                self._add_again(row, *earlier)
            else:
                self._put(row)

    def merge(self, *, keep_earlier: bool, sample: int | None) -> None:
        """Make the gathered rows the job's input, or with `keep_earlier` a part of it."""
        db, values = self._db, {"write": self._write_number, "first": self.first_position}
        values |= {"now": self._now, "midnight": _midnight_before(self._now)}
        if self.last_old_item and not keep_earlier:
            self._take_over_departed_items(values)
        if sample is not None:
            self._take_sample(sample, keep_earlier)
        elif keep_earlier:  # With no sample, the rest of every earlier one is scored.
            db.execute(
                """INSERT OR IGNORE INTO input (id, item, content, columns, copies)
                SELECT id, item, content, columns, copies FROM members
                WHERE outside_sample AND end_write IS NULL ORDER BY position"""
            )
        if not keep_earlier:
            db.execute(
                """UPDATE members SET end_write = :write, has_left = TRUE
                WHERE end_write IS NULL AND id NOT IN (SELECT id FROM input)""",
                values,
            )
        db.execute(
            "UPDATE members SET has_left = FALSE WHERE has_left AND id IN (SELECT id FROM input)"
        )
        # Without this table, the update below would read every member for each row of the input.
        db.execute(
            """CREATE TEMP TABLE compared AS
            SELECT number AS member, input.position AS new_position,
                (input.item, input.columns, input.copies, input.outside_sample)
                = (old.item, old.columns, old.copies, old.outside_sample) AS is_same
            FROM input CROSS JOIN members AS old ON old.id = input.id AND end_write IS NULL"""
        )
        db.execute(
            """UPDATE members SET position = iif(is_same, :first + new_position, position),
                end_write = iif(is_same, NULL, :write)
            FROM compared WHERE number = member""",
            values,
        )
        db.execute(
            f"""INSERT INTO members (id, item, content, columns, copies, outside_sample,
                first_write, is_of_its_day, position)
            SELECT id, item, input.content, columns, copies, outside_sample,
                :write, answers IS NULL OR ifnull({TIME}, 0) >= :midnight, :first + position
            FROM input CROSS JOIN items ON number = item
            WHERE NOT EXISTS (SELECT * FROM members WHERE id = input.id AND end_write IS NULL)""",
            values,
        )
        db.execute(
            """UPDATE job
            SET next_position = :first + (SELECT ifnull(max(position), 0) + 1 FROM input)""",
            values,
        )

    def known_sessions(self, ids: Iterable[str]) -> dict[str, KnownSession]:
        query = f"""SELECT revision, judged_turn, columns FROM {MEMBERS}
            WHERE id = ? AND end_write IS NULL"""
        known = {}
        for session_id in ids:
            if row := self._db.execute(query, (session_id,)).fetchone():
                known[session_id] = KnownSession(*row)
        return known

    def has_sent_field(self, name: str) -> bool:
        """Tell whether an item of an earlier run has a field of this name in its state."""
        field = f"{json.dumps(name, ensure_ascii=False)}:".encode(errors="replace")
        query = "SELECT * FROM payloads WHERE item <= ? AND instr(payload, ?)"
        return self._db.exists(query, self.last_old_item, field)

    def _is_forgotten(self, row: InputRow) -> bool:
        contents = filter(None, [row.content, row.other_content])
        marks = (forgotten_mark(self._salt, row.id, content) for content in contents)
        return any(
            self._db.exists("SELECT * FROM forgotten WHERE mark = ?", mark) for mark in marks
        )

    def _put(self, row: InputRow) -> None:
        self._db.execute(
            "INSERT INTO input (id, item, content, columns, listed_at) VALUES (?, ?, ?, ?, ?)",
            (row.id, self._item_for(row), row.content, row.columns, row.listed_at),
        )

    def _add_again(
        self, row: InputRow, item: int, content: bytes, columns: str, listed_at: float | None
    ) -> None:
        if row.listed_at is not None:  # A Session can change between two pages of a listing.
            if row.listed_at > (listed_at or 0):
                self._db.execute("DELETE FROM input WHERE id = ?", (row.id,))
                if item > self.last_old_item:
                    self._delete_item(item)
                self._put(row)
        elif content != row.content or json.loads(columns) != json.loads(row.columns):
            raise InputError(
                f"{row.origin or 'The input'}: the id {row.id!r} came earlier with other "
                f"content. {self._how_to_tell_apart(row, item, columns)}."
            )
        elif row.id_columns is None:
            self._db.execute("UPDATE input SET copies = copies + 1 WHERE id = ?", (row.id,))
        else:
            self.repeated += 1

    def _how_to_tell_apart(self, row: InputRow, item: int, columns: str) -> str:
        """Offer a column with a short value, such as a run's number, in which two rows differ."""
        payload = self._db.value("SELECT payload FROM payloads WHERE item = ?", item)
        before = (state_in(payload) or {}) | json.loads(columns)
        after = (state_in(row.payload) or {}) | json.loads(row.columns)
        names = [
            name
            for name, cell in after.items()
            if cell != before.get(name) and _SHORT_WORD.fullmatch(str(cell))
        ]
        if not names or not row.id_columns:
            return "Give each row an id of its own"
        best = max(names, key=lambda name: str(after[name]).isdecimal())
        return f"If {best} tells them apart, pass {option('id_column', [*row.id_columns, best])}"

    def _item_for(self, row: InputRow) -> int:
        """Return the item that an id had with this content, or else a new one."""
        query = "SELECT item FROM members WHERE id = ? AND content = ? ORDER BY number DESC"
        if self.last_old_item and (found := self._db.value(query, row.id, row.content)):
            return int(found)
        number = self._db.execute(
            """INSERT INTO items
            (content, revision, session_id, added_at, happened_at, status, asked, key_id)
            VALUES (:content, :revision, :session_id, :now, :listed_at, 'pending', :rubric, :id)""",
            row._asdict() | {"now": self._now, "rubric": self._rubric},
        ).lastrowid
        assert number
        if row.error:
            self._db.execute(
                "UPDATE items SET status = 'failed', error_code = ?, error_message = ?,"
                " judged_at = ? WHERE number = ?",
                (code_of(row.error), row.error.message, self._now, number),
            )
        else:
            self._db.execute("INSERT INTO payloads VALUES (?, ?)", (number, row.payload))
        return number

    def _take_over_departed_items(self, values: dict[str, Any]) -> None:
        """Let each new row take over an item of the same content that has left the input.

        The item keeps its answers or its key, so that a change of ids costs nothing.
        An answer of an earlier day is copied to today, so that its own day keeps it.
        """
        self._db.execute(
            """CREATE TEMP TABLE takeovers AS WITH new AS (
                SELECT position, item, content,
                    row_number() OVER (PARTITION BY content ORDER BY position) AS rank
                FROM input WHERE item > :last AND item IN (SELECT item FROM payloads)
            ), departed AS (
                SELECT number, content, row_number() OVER (
                    PARTITION BY content ORDER BY answers IS NULL, number DESC) AS rank
                FROM items WHERE content IN (SELECT content FROM new) AND number <= :last
                AND number NOT IN (SELECT item FROM input)
            )
            SELECT position, item AS new, number AS old
            FROM new JOIN departed USING (content, rank)""",
            {"last": self.last_old_item},
        )
        for position, new, old in self._db.execute("SELECT * FROM takeovers"):
            was_copied = self._db.execute(
                f"""UPDATE items SET ({_COPIED}, copied_from) = (
                    SELECT {_COPIED}, ifnull(copied_from, number) FROM items WHERE number = :old),
                    happened_at = ifnull(happened_at, :now), answered_in_write = :write
                WHERE number = :new AND (SELECT answers IS NOT NULL AND {TIME} < :midnight
                    FROM items WHERE number = :old)""",
                values | {"new": new, "old": old},
            ).rowcount
            if not was_copied:
                self._delete_item(new)
                self._db.execute("UPDATE input SET item = ? WHERE position = ?", (old, position))

    def _take_sample(self, size: int, keep_earlier: bool) -> None:
        """Leave all but `size` rows out. A nightly job draws each version of a Session anew.

        A row goes by its first id, so that a change of ids keeps the sample.
        """

        def rank(item_id: str, revision: str) -> bytes:
            version = f"/{revision}" if keep_earlier and revision else ""
            return sha256(f"sample/{self._salt}/{item_id}{version}".encode()).digest()

        self._db.create_function("rank_in_sample", 2, rank)
        self._db.execute(
            """UPDATE input SET outside_sample = TRUE
            WHERE NOT (:keep AND (
                SELECT tried OR answers IS NOT NULL FROM items WHERE number = item))
            AND position NOT IN (
                SELECT position FROM input CROSS JOIN items ON number = item
                ORDER BY rank_in_sample(ifnull(key_id, id), revision) LIMIT :size)""",
            {"size": size, "keep": keep_earlier},
        )

    def _delete_item(self, number: int) -> None:
        self._db.execute("DELETE FROM items WHERE number = ?", (number,))
        self._db.execute("DELETE FROM payloads WHERE item = ?", (number,))


def _midnight_before(moment: float) -> float:
    local = datetime.fromtimestamp(moment)
    return local.replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
