"""A runner's reads and writes of its job file. Every method blocks."""

import json
import os
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ..._errors import InvalidRequestError
from ..._wire.requests import PreparedQuestions
from .._errors import InputError, JobError
from .._items import Item
from .._keys import content_id, digest, id_of, subject_of
from .._lifecycle import Due, Ending
from .database import connect, format_of, locked
from .schema import CURRENT, ITEMS, migrate

BATCH_ROWS, BATCH_BYTES = 256, 4 << 20

_DUE = f"""{ITEMS} CROSS JOIN subjects ON subjects.item = number
    WHERE {CURRENT} AND (status = 'pending' OR status = 'failed' AND :retry_failed)
    AND id NOT IN (SELECT value FROM json_each(:busy))"""


class Entry(NamedTuple):
    """An item on its way into the file."""

    id: str
    revision: str
    session_id: str | None
    columns: str
    origin: str
    fingerprint: bytes
    subject: bytes | None
    error_code: str | None
    error_message: str | None

    @classmethod
    def of(cls, item: Item) -> "Entry":
        try:
            subject = content = subject_of(item)
            code = message = None
        except InvalidRequestError as error:
            subject, content = None, ascii((item.state, item.session_id)).encode()
            code, message = error.code, error.message
        item_id = id_of(item, content) if subject or item.id is not None else content_id(content)
        columns = json.dumps(dict(item.columns), default=str) if item.columns else "{}"
        fingerprint = digest([item_id, item.revision], content)
        session_id = item.session_id if subject else None
        return cls(
            item_id, item.revision, session_id, columns, item.origin, fingerprint, subject,
            code, message,
        )  # fmt: skip


class Store:
    """Between `open` and `commit_input` all is one transaction, the job's creation included."""

    salt: str

    def __init__(self, path: Path) -> None:
        self.path = path
        self._resources = ExitStack()
        self._provisional = False

    def open(self, questionnaire: PreparedQuestions, base_url: str) -> None:
        self._resources.enter_context(locked(self.path))
        self._provisional = not self.path.exists()
        self._resources.callback(self._drop_if_provisional)
        db = self._db = self._resources.enter_context(closing(connect(self.path, "rwc")))
        version = format_of(db, self.path)
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; BEGIN IMMEDIATE")
        migrate(db, version)
        if not version:
            job = os.urandom(16).hex(), base_url, questionnaire.encoded
            db.execute("INSERT INTO job VALUES (?, ?, ?, NULL, NULL, 1, 0, 2)", job)
        (self.first_format,) = db.execute("SELECT first_format FROM job").fetchone()
        # After a crash, anything pending may have been in flight.
        db.execute(
            "UPDATE items SET in_doubt = 1 WHERE (SELECT running FROM job) AND status = 'pending'"
        )
        (self._start,) = db.execute("SELECT ifnull(max(position), 0) + 1 FROM roster").fetchone()

    def close(self) -> None:
        self._resources.close()

    def add(self, entries: Iterable[Entry]) -> int:
        """Put entries on the roster, and return how many only repeat an earlier one."""
        db, repeated = self._db, 0
        for entry in entries:
            row = db.execute("SELECT number FROM items WHERE fingerprint = ?", (entry.fingerprint,))
            (number,) = row.fetchone() or (self._insert(entry),)
            twin = db.execute(
                "SELECT item, columns FROM roster WHERE id = ? AND position >= ?",
                (entry.id, self._start),
            ).fetchone()
            if twin is None:
                db.execute(
                    "INSERT OR REPLACE INTO roster"
                    " VALUES ((SELECT ifnull(max(position), 0) + 1 FROM roster), ?, ?, ?, 0)",
                    (entry.id, number, entry.columns),
                )
            elif twin[0] != number or json.loads(twin[1]) != json.loads(entry.columns):
                raise InputError(
                    f"{entry.origin or 'The input'}: the id {entry.id!r} came earlier with other "
                    "content. Give each row an id of its own."
                )
            repeated += twin is not None
        return repeated

    def end_input(self, keep_earlier: bool, source: Path | None) -> None:
        db = self._db
        if not keep_earlier:
            db.execute("UPDATE job SET first_position = ?", (self._start,))
        if source:
            with suppress(ValueError):  # It is on another drive, or its name is not text.
                relative = os.path.relpath(source.resolve(), self.path.resolve().parent)
                db.execute("UPDATE job SET input_path = ?", (relative,))
        # A refusal may be stored under the old key, with no record to show it.
        db.execute(
            "UPDATE items SET generation = generation + 1, turned_away = 0"
            " WHERE turned_away AND NOT in_doubt"
        )
        db.execute("UPDATE job SET running = 1")

    def commit_input(self) -> None:
        # The checkpoint puts the salt in the main file, should that be copied on its own.
        self._db.execute("COMMIT")
        self._provisional = False
        self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def counts(self) -> Counter[str]:
        """The items by status, and as `earlier` those that the input no longer has."""
        return Counter(
            dict(
                self._db.execute(
                    f"SELECT status, count(*) FROM {ITEMS} WHERE {CURRENT} GROUP BY status"
                    " UNION ALL SELECT 'earlier', count(*) FROM roster, job"
                    " WHERE position < first_position"
                )
            )
        )

    def select(self, retry_failed: bool, busy: list[str]) -> int:
        """Say which items are due in this run, and count them. `busy` ids are left out."""
        self._selection = {"retry_failed": retry_failed, "busy": json.dumps(busy)}
        return int(self._db.execute(f"SELECT count(*) FROM {_DUE}", self._selection).fetchone()[0])

    def due(self, after: int) -> list[Due]:
        """The next batch to send, from just after a position."""
        query = (
            f"SELECT {', '.join(Due._fields)} FROM {_DUE} AND position > :after ORDER BY position"
        )
        batch: list[Due] = []
        size = 0
        with closing(self._db.execute(query, {"after": after, **self._selection})) as rows:
            for row in rows:
                batch.append(Due(*row))
                size += len(batch[-1].subject)
                if len(batch) == BATCH_ROWS or size > BATCH_BYTES:
                    break
        return batch

    def record(self, endings: list[Ending]) -> None:
        with self._transaction() as db:
            db.executemany(
                "UPDATE items SET status = ?2, decision_id = ?3, answers = ?4, emulated = ?5,"
                " error_code = ?6, error_message = ?7, turned_away = ?8, "
                " in_doubt = in_doubt OR ?9, judged_at = ?10, context = ?11"
                " WHERE number = ?1",
                endings,
            )

    def note(self, number: int, turned_away: bool, in_doubt: bool) -> None:
        """Keep what the next run must know of an item that was stopped on its way."""
        self._db.execute(
            "UPDATE items SET turned_away = ?, in_doubt = in_doubt OR ? WHERE number = ?",
            (turned_away, in_doubt, number),
        )

    def finish(self) -> None:
        """Note that every request of this run is accounted for."""
        self._db.execute("UPDATE job SET running = 0")

    def renew(self, number: int) -> None:
        """Make an item a new operation."""
        self._db.execute(
            "UPDATE items SET generation = generation + 1, status = 'pending', decision_id = NULL,"
            " error_code = NULL, error_message = NULL, turned_away = 0, in_doubt = 0"
            " WHERE number = ?",
            (number,),
        )

    def _drop_if_provisional(self) -> None:
        if self._provisional:
            self.path.unlink(missing_ok=True)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield self._db

    def _insert(self, entry: Entry) -> int | None:
        status = "pending" if entry.subject else "failed"
        error = entry.error_code, entry.error_message
        number = self._db.execute(
            "INSERT INTO items"
            " (fingerprint, revision, session_id, status, error_code, error_message)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            (entry.fingerprint, entry.revision, entry.session_id, status, *error),
        ).lastrowid
        if entry.subject:
            self._db.execute("INSERT INTO subjects VALUES (?, ?)", (number, entry.subject))
        return number

    def resume(self, asked: PreparedQuestions, base_url: str, columns: list[str] | None) -> None:
        """Refuse whatever would make the job's answers mean two things."""
        query = "SELECT salt, base_url, questions, state_columns FROM job"
        self.salt, old_url, encoded, old_columns = self._db.execute(query).fetchone()
        # The stored bytes go on being sent, since the keys depend on their spelling.
        self.questionnaire = PreparedQuestions.read(encoded)
        if change := _rubric_change(self.questionnaire, asked):
            difference = f"another rubric: {change}"
        elif base_url != old_url:
            difference = f"another service: {old_url}, not {base_url}"
        elif None not in (columns, old_columns) and columns != json.loads(old_columns):
            difference = f"other state columns: {json.loads(old_columns)}, not {columns}"
        else:
            if columns is not None:
                self._db.execute("UPDATE job SET state_columns = ?", (json.dumps(columns),))
            return
        raise JobError(
            f"{self.path} was made with {difference}. Undo that, or name a new job file."
        )


def _rubric_change(old: PreparedQuestions, new: PreparedQuestions) -> str:
    before, after = ({q.name: q.to_dict() for q in side.questions} for side in (old, new))
    changes = [f"{name!r} was removed" for name in before if name not in after]
    for name, question in after.items():
        if name not in before:
            changes.append(f"{name!r} was added")
        elif fields := [key for key in question if question[key] != before[name].get(key)]:
            changes.append(f"{name!r} has different {' and '.join(fields)}")
    return "; ".join(changes) or ("" if list(before) == list(after) else "the order has changed")
