"""Putting a run's input into the job file. Every method blocks."""

import json
import math
import re
import sqlite3
import time
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from hashlib import sha256
from typing import Any, NamedTuple

from ..._errors import InvalidRequestError, invalid
from .._check import InputCheck, stored_columns
from .._errors import InputError, option
from .._items import Item
from .._keys import content_hash, content_id, digest, id_of
from .schema import CURRENT, IN_INPUT, ITEMS, UNANSWERED, UPDATED_AT

_SHORT_WORD = re.compile(r"[\w-]{1,40}")


class InputRow(NamedTuple):
    """An item on its way into the file. One that breaks a rule has an error, and no subject."""

    id: str
    revision: str
    session_id: str | None
    columns: str
    origin: str
    fingerprint: bytes
    subject: bytes | None
    error: InvalidRequestError | None
    is_listed: bool
    id_columns: tuple[str, ...]

    @classmethod
    def of(
        cls, item: Item, check: InputCheck, column_order: Sequence[str], *, is_listed: bool
    ) -> "InputRow":
        """Build an item's row. `is_listed` says that it comes from a listing of Sessions."""
        _check_revision(item)
        subject = session_id = error = None
        try:
            subject = content = check.payload_of(item, column_order)
            session_id, item_id = item.session_id, id_of(item, content)
        except InvalidRequestError as broken:
            error, content = broken, ascii((item.state, item.session_id)).encode()
            item_id = content_id(content) if item.id is None else str(item.id)
        return cls(
            id=item_id,
            revision=item.revision,
            session_id=session_id,
            columns=stored_columns(item),
            origin=item.origin,
            fingerprint=digest([item_id, item.revision], content),
            subject=subject,
            error=error,
            is_listed=is_listed,
            id_columns=item._id_columns,
        )


def _check_revision(item: Item) -> None:
    """Refuse a revision that the file cannot hold. It can hold numbers and dates, as text."""
    revision: object = item.revision
    if isinstance(revision, str):
        return
    is_nan = isinstance(revision, float) and math.isnan(revision)
    if is_nan or not isinstance(revision, int | float | date):
        raise invalid(
            "revision", f"must be text, not {revision!r}. Leave it out if an item has none"
        )


def _cells(subject: bytes | None, columns: str) -> dict[str, Any]:
    state: dict[str, Any] = json.loads(b"{%b}" % (subject or b"")).get("state", {})
    return state | dict(json.loads(columns))


class _Listed(NamedTuple):
    """What the roster holds for an id."""

    position: int
    number: int
    columns: str
    revision: str


class Roster:
    """The ids of a job, each with its latest content.

    Attributes:
        start: The position of this run's first row.
        may_be_paid_for: Whether new items may have been sent from a job file that was lost.
    """

    def __init__(self, db: sqlite3.Connection, *, may_be_paid_for: bool) -> None:
        self._db = db
        self.may_be_paid_for = may_be_paid_for
        (self.start,) = db.execute(
            "SELECT max(first_position, (SELECT ifnull(max(position), 0) + 1 FROM roster)) FROM job"
        ).fetchone()
        (self._last_old_item,) = db.execute("SELECT ifnull(max(number), 0) FROM items").fetchone()
        self._next_position, self._now = self.start, time.time()

    def add(self, rows: Iterable[InputRow]) -> int:
        """Add rows, and return how many only repeat an earlier row of this run."""
        repeated = 0
        for row in rows:
            number, old = self._number_of(row), self._find(row.id)
            if old is None or old.position < self.start:
                self._put(row, number, old)
                continue
            repeated += 1
            if row.is_listed:  # A Session can change between two pages of a listing.
                if row.revision > old.revision:
                    self._put(row, number, old)
            elif old.number != number or json.loads(old.columns) != json.loads(row.columns):
                raise InputError(
                    f"{row.origin or 'The input'}: the id {row.id!r} came earlier with other "
                    f"content. {self._how_to_tell_apart(row, old)}."
                )
        return repeated

    def _how_to_tell_apart(self, row: InputRow, old: _Listed) -> str:
        """Offer a column with a short value, such as a run's number, in which two rows differ."""
        query = "SELECT subject FROM subjects WHERE item = ?"
        (old_subject,) = self._db.execute(query, (old.number,)).fetchone() or (None,)
        before, after = _cells(old_subject, old.columns), _cells(row.subject, row.columns)
        names = [
            name
            for name, cell in after.items()
            if cell != before.get(name) and _SHORT_WORD.fullmatch(str(cell))
        ]
        if not names or not row.id_columns:
            return "Give each row an id of its own"
        best = max(names, key=lambda name: str(after[name]).isdecimal())
        return f"If {best} tells them apart, pass {option('id_column', [*row.id_columns, best])}"

    def has_sent_field(self, name: str) -> bool:
        """Whether an item of an earlier run has a field of this name in its state."""
        query = "SELECT 1 FROM subjects WHERE item <= ? AND instr(subject, ?)"
        field = f"{json.dumps(name, ensure_ascii=False)}:".encode(errors="replace")
        return self._db.execute(query, (self._last_old_item, field)).fetchone() is not None

    def drop_earlier(self) -> None:
        """Make this run's rows the whole input."""
        self._db.execute("UPDATE job SET first_position = ?", (self.start,))

    def pass_on_answers(self) -> None:
        """Let each new row take over an item of the same content that has left the input.

        The item keeps its answer or its key, so that a change of ids costs nothing.
        An answer of an earlier day is copied to today, so that its own day keeps it.
        """
        if not self._last_old_item:
            return
        pairs = self._db.execute(
            f"""WITH new AS (
                SELECT position, number, fingerprint, content,
                    row_number() OVER (PARTITION BY content ORDER BY position) AS rank
                FROM {ITEMS} WHERE {IN_INPUT} AND number > :last
            ), left_over AS (
                SELECT number, content, row_number() OVER (
                    PARTITION BY content ORDER BY answers IS NULL, number DESC) AS rank
                FROM items WHERE content IN (SELECT content FROM new) AND number <= :last
                AND number NOT IN (SELECT item FROM roster WHERE {IN_INPUT})
            )
            SELECT position, new.number, fingerprint, left_over.number
            FROM new JOIN left_over USING (content, rank) ORDER BY position""",
            {"last": self._last_old_item},
        )
        midnight = datetime.combine(date.today(), datetime.min.time()).timestamp()
        for position, new, fingerprint, old in pairs.fetchall():
            copied = self._db.execute(
                """UPDATE items SET status = old.status, decision_id = old.decision_id,
                    answers = old.answers, context = old.context, emulated = old.emulated,
                    judged_at = old.judged_at, updated_at = ifnull(items.updated_at, :now),
                    tried = old.tried, saved_in_step = (SELECT step FROM job)
                FROM items AS old WHERE items.number = :new AND old.number = :old
                AND old.status = 'completed'
                AND ifnull(old.updated_at, old.judged_at) < :midnight""",
                {"new": new, "old": old, "now": self._now, "midnight": midnight},
            )
            if copied.rowcount:
                continue
            self._db.execute("DELETE FROM items WHERE number = ?", (new,))
            self._db.execute("DELETE FROM subjects WHERE item = ?", (new,))
            self._db.execute("DELETE FROM history WHERE item = ?", (old,))
            self._db.execute(
                "UPDATE items SET fingerprint = ? WHERE number = ?", (fingerprint, old)
            )
            self._db.execute("UPDATE roster SET item = ? WHERE position = ?", (old, position))

    def has_lost_all_answers(self) -> bool:
        """Whether the job has answers, and none of them is for a row of its input."""
        answers = "SELECT * FROM items WHERE status = 'completed'"
        in_use = f"SELECT * FROM {ITEMS} WHERE {IN_INPUT} AND status = 'completed'"
        query = f"SELECT EXISTS ({answers}) AND NOT EXISTS ({in_use})"
        return bool(self._db.execute(query).fetchone()[0])

    def busy(self) -> set[str]:
        """The Sessions that were still running when they were last seen."""
        return {session_id for (session_id,) in self._db.execute("SELECT id FROM busy")}

    def set_busy(self, ids: Iterable[str]) -> None:
        """Note the Sessions that are still running, and so are left for later."""
        self._db.execute("DELETE FROM busy")
        self._db.executemany("INSERT OR IGNORE INTO busy VALUES (?)", zip(ids))

    def draw_sample(self, size: int | None, salt: str, keep_tried: bool) -> None:
        """Leave all but `size` of this run's rows out of the job, or with None take all in.

        With `keep_tried`, what an earlier run has drawn and sent stays in.
        """
        if size is None:
            self._db.execute("UPDATE roster SET outside_sample = 0 WHERE outside_sample")
            return

        def rank(item_id: str) -> bytes:
            return sha256(f"sample/{salt}/{item_id}".encode()).digest()

        self._db.create_function("rank_in_sample", 1, rank)
        self._db.execute(
            """UPDATE roster SET outside_sample = 1
            WHERE position >= :start
            AND NOT (:keep_tried AND (SELECT tried FROM items WHERE number = item))
            AND position NOT IN (
                SELECT position FROM roster WHERE position >= :start
                ORDER BY rank_in_sample(id) LIMIT :size)""",
            {"start": self.start, "size": size, "keep_tried": keep_tried},
        )

    def count_newly_failed(self) -> int:
        """How many new items of this run break an input rule, and are not outside the sample."""
        query = f"""SELECT count(*) FROM {ITEMS}
            WHERE {CURRENT} AND {UNANSWERED} AND +number > ? AND status = 'failed'"""
        return int(self._db.execute(query, (self._last_old_item,)).fetchone()[0])

    def _find(self, item_id: str) -> _Listed | None:
        row = self._db.execute(
            f"SELECT position, number, columns, revision FROM {ITEMS} WHERE id = ?",
            (item_id,),
        ).fetchone()
        return row and _Listed(*row)

    def _put(self, row: InputRow, number: int, old: _Listed | None) -> None:
        if old and old.number != number:
            self._db.execute(
                "INSERT OR REPLACE INTO history SELECT ?, ?, ?, step FROM job",
                (old.number, row.id, old.columns),
            )
        self._db.execute(
            "INSERT OR REPLACE INTO roster (position, id, item, columns) VALUES (?, ?, ?, ?)",
            (self._next_position, row.id, number, row.columns),
        )
        self._next_position += 1

    def _number_of(self, row: InputRow) -> int:
        """The number of a row's content, which is stored if it is new."""
        query = "SELECT number FROM items WHERE fingerprint = ?"
        if found := self._db.execute(query, (row.fingerprint,)).fetchone():
            return int(found[0])
        content = row.subject and content_hash(str(row.revision), row.subject)
        keys = row.fingerprint, row.id, row.revision, row.session_id
        number = self._db.execute(
            """INSERT INTO items
            (fingerprint, key_id, revision, session_id, status, in_doubt, content, added_at)
            VALUES (?, ?, ?, ?, 'pending', ?, ?, ?)""",
            (*keys, self.may_be_paid_for, content, self._now),
        ).lastrowid
        assert number
        if row.session_id and row.revision:
            query = f"UPDATE items SET updated_at = {UPDATED_AT} WHERE number = ?"
            self._db.execute(query, (number,))
        if row.error:
            self._db.execute(
                "UPDATE items SET status = 'failed', error_code = ?, error_message = ?,"
                " judged_at = ? WHERE number = ?",
                (row.error.code, row.error.message, self._now, number),
            )
        else:
            self._db.execute("INSERT INTO subjects VALUES (?, ?)", (number, row.subject))
        return number
