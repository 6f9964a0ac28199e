"""A runner's reads and writes of its job file. Every method blocks."""

import json
import os
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from ..._wire.requests import PreparedQuestions
from .._errors import JobError
from .._lifecycle import ItemToSend, ItemUpdate
from .database import connect, format_of, locked
from .roster import Roster
from .schema import CURRENT, FORMAT_VERSION, IN_INPUT, ITEMS, migrate

BATCH_ROWS, BATCH_BYTES = 256, 4 << 20

# In the order of ItemToSend's fields.
_TO_SEND = """turn, position, number, id, revision, session_id, generation, link, status, tried,
    failed_runs, decision_id, error_code, turned_away, in_doubt, subject"""
_NEW_KEY = "generation = generation + 1, link = 0, turned_away = 0, in_doubt = 0"


class Store:
    """A job file, open and locked.

    Between `open` and `commit_input` all is one transaction, with the job's creation or
    migration. So a kill, a broken input or a dry run leaves the file as it was.

    Attributes:
        salt: The job's own text, from which its keys follow.
        questions: The questions as the job first sent them. Keys depend on their spelling.
        first_format: The format that the job began in.
        roster: Where the input goes.
    """

    salt: str
    questions: PreparedQuestions
    first_format: int
    roster: Roster

    def __init__(self, path: Path) -> None:
        self.path = path
        self._resources = ExitStack()
        self._is_provisional = False

    def open(self, questions: PreparedQuestions, base_url: str, run_id: str | None) -> None:
        """Open the job, or create it. Refuse one that has another rubric or service."""
        self._resources.enter_context(locked(self.path))
        self._is_provisional = not self.path.exists()
        self._resources.callback(self._drop_if_provisional)
        db = self._db = self._resources.enter_context(closing(connect(self.path, "rwc")))
        version = format_of(db, self.path)
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; BEGIN IMMEDIATE")
        migrate(db, version)
        if not version:
            db.execute(
                "INSERT INTO job (salt, base_url, questions, first_position, running, first_format)"
                " VALUES (?, ?, ?, 1, 0, ?)",
                (run_id or os.urandom(16).hex(), base_url, questions.encoded, FORMAT_VERSION),
            )
        job = db.execute("SELECT salt, questions, first_format FROM job").fetchone()
        self.salt, encoded, self.first_format = job
        self.questions = PreparedQuestions.read(encoded)
        if change := _rubric_change(self.questions, questions):
            raise self._made_with(f"another rubric: {change}")
        self._bind_to(base_url)
        # After a crash, anything that was due may have been in flight.
        db.execute(
            "UPDATE items SET in_doubt = 1"
            " WHERE (SELECT running FROM job) AND status != 'completed'"
        )
        db.execute("UPDATE job SET running = 1")
        self.roster = Roster(db, may_be_paid_for=run_id == self.salt)

    def close(self) -> None:
        self._resources.close()

    def set_input_file(self, path: Path | None, columns: list[str] | None) -> None:
        """Note the input file and its state columns. Refuse other columns than before."""
        old_columns = json.loads(self._value("SELECT state_columns FROM job") or "null")
        if columns is not None:
            if old_columns not in (None, columns):
                raise self._made_with(f"other state columns: {old_columns}, not {columns}")
            self._db.execute("UPDATE job SET state_columns = ?", (json.dumps(columns),))
        if path:
            with suppress(ValueError):  # It is on another drive, or its name is not text.
                relative = os.path.relpath(path.resolve(), self.path.resolve().parent)
                self._db.execute("UPDATE job SET input_path = ?", (relative,))

    def add_window(self, filters: str, since: float, until: float) -> None:
        """Note that the Sessions updated in this span were listed to the end."""
        self._db.execute("INSERT INTO windows VALUES (?, ?, ?)", (filters, since, until))

    def commit_input(self) -> None:
        # The checkpoint puts the salt in the main file, should that be copied on its own.
        self._db.execute("COMMIT")
        self._is_provisional = False
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def counts(self) -> Counter[str]:
        """The items by status, and the rows that are `earlier`, `outside_sample` or `busy`."""
        rows = self._db.execute(
            f"""SELECT status, count(*) FROM {ITEMS} WHERE {CURRENT} GROUP BY status
            UNION ALL SELECT 'earlier', count(*) FROM roster WHERE NOT {IN_INPUT}
            UNION ALL SELECT 'outside_sample', count(*) FROM roster
                WHERE {IN_INPUT} AND outside_sample
            UNION ALL SELECT 'busy', count(*) FROM busy"""
        )
        return Counter(dict(rows))

    def select_due(self, retry_failed: bool, limit: int | None) -> int:
        """Line up the items that this run sends, and count them.

        Those tried least go first, so that bad items block no others. Then this run's
        input goes before a backlog.
        """
        self._db.execute("CREATE TEMP TABLE due (turn INTEGER PRIMARY KEY AUTOINCREMENT, place)")
        self._renew_refused()
        return self._db.execute(
            f"""INSERT INTO due (place) SELECT position FROM {ITEMS}
            WHERE {CURRENT} AND (status = 'pending' OR status = 'failed' AND :retry_failed)
            AND number IN (SELECT item FROM subjects) AND id NOT IN busy
            ORDER BY tried, position < :start, position LIMIT ifnull(:limit, -1)""",
            {"retry_failed": retry_failed, "start": self.roster.start, "limit": limit},
        ).rowcount

    def select_again(self, positions: Iterable[int]) -> None:
        """Line up some items for another try, in place of all others."""
        with self._transaction() as db:
            db.execute("DELETE FROM due")
            db.executemany("INSERT INTO due (place) VALUES (?)", zip(positions))
            self._renew_refused()

    def scatter(self, after: int) -> None:
        """Line up the items after a turn anew, so that neighbours are far apart."""
        last = self._value("SELECT max(turn) FROM due")
        # Steps of the golden ratio spread evenly over any length.
        self._db.execute(
            f"""INSERT INTO due (place) SELECT place FROM due CROSS JOIN {ITEMS}
            WHERE position = place AND turn > ? ORDER BY tried, turn * 2654435761 % 4294967296""",
            (after,),
        )
        self._db.execute("DELETE FROM due WHERE turn <= ?", (last,))

    def any_due_was_sent(self) -> bool:
        """Whether an earlier run has sent an item in the line, or may have."""
        sent = f"""SELECT * FROM due CROSS JOIN {ITEMS}
            WHERE position = place AND (tried OR in_doubt)"""
        return bool(self._value(f"SELECT EXISTS ({sent})"))

    def due(self, after: int) -> list[ItemToSend]:
        """The next batch to send, from just after a turn."""
        query = f"""SELECT {_TO_SEND} FROM due CROSS JOIN {ITEMS}
            CROSS JOIN subjects ON subjects.item = number
            WHERE position = place AND turn > ? ORDER BY turn"""
        batch: list[ItemToSend] = []
        size = 0
        with closing(self._db.execute(query, (after,))) as rows:
            for row in rows:
                batch.append(ItemToSend(*row))
                size += len(batch[-1].subject)
                if len(batch) == BATCH_ROWS or size > BATCH_BYTES:
                    break
        return batch

    def save_updates(self, updates: Iterable[ItemUpdate]) -> None:
        """Commit what some tries have shown. Doubt lasts until the item gets a new key."""
        with self._transaction() as db:
            db.executemany(
                """UPDATE items SET status = :status, link = max(link, :link), tried = tried + 1,
                judged_at = :judged_at, decision_id = ifnull(:decision_id, decision_id),
                answers = :answers, context = :context, emulated = :emulated,
                error_code = :error_code, error_message = :error_message,
                turned_away = :refused_without_record, in_doubt = in_doubt OR :may_have_completed
                WHERE number = :number""",
                (update._asdict() for update in updates),
            )

    def save_failures(self, failed: Iterable[int], counted: Iterable[int]) -> None:
        """Mark some items as failed, and count a failed run against others."""
        with self._transaction() as db:
            db.executemany("UPDATE items SET status = 'failed' WHERE number = ?", zip(failed))
            count = "UPDATE items SET failed_runs = failed_runs + 1 WHERE number = ?"
            db.executemany(count, zip(counted))

    def assign_new_key(self, number: int) -> None:
        """Make an item a new request. This is committed before that is sent."""
        query = f"UPDATE items SET {_NEW_KEY}, decision_id = NULL WHERE number = ?"
        self._db.execute(query, (number,))

    def finish(self) -> None:
        """Note that every request of this run is accounted for."""
        self._db.execute("UPDATE job SET running = 0")

    def _renew_refused(self) -> None:
        # A refusal may be stored under the old key, with no record to show it.
        self._db.execute(f"UPDATE items SET {_NEW_KEY} WHERE turned_away AND NOT in_doubt")

    def _bind_to(self, base_url: str) -> None:
        """A job belongs to the service that holds its first record."""
        old_url = self._value("SELECT base_url FROM job")
        if base_url == old_url:
            return
        if self._value("SELECT EXISTS (SELECT * FROM items WHERE decision_id IS NOT NULL)"):
            raise self._made_with(f"another service: {old_url}, not {base_url}")
        self._db.execute("UPDATE job SET base_url = ?", (base_url,))

    def _made_with(self, difference: str) -> JobError:
        return JobError(
            f"{self.path} was made with {difference}. Undo that, or name a new job file."
        )

    def _value(self, query: str) -> Any:
        return self._db.execute(query).fetchone()[0]

    def _drop_if_provisional(self) -> None:
        if self._is_provisional:
            self.path.unlink(missing_ok=True)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield self._db


def _rubric_change(old: PreparedQuestions, new: PreparedQuestions) -> str:
    """How a rubric differs from the job's, in words. Empty if it does not."""
    before = {question.name: question.to_dict() for question in old.questions}
    after = {question.name: question.to_dict() for question in new.questions}
    changes = [f"{name!r} was removed" for name in before if name not in after]
    for name, question in after.items():
        if name not in before:
            changes.append(f"{name!r} was added")
        elif fields := [key for key in question if question[key] != before[name].get(key)]:
            changes.append(f"{name!r} has different {' and '.join(fields)}")
    if not changes and list(before) != list(after):
        return "the order has changed"
    return "; ".join(changes)
