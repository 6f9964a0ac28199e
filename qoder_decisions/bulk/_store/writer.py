"""A runner's reads and writes of its job file. Every method blocks."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from ..._calls.hooks import log
from ..._wire.requests import PreparedQuestions
from .._errors import JobError, option
from .._tries import JobItem
from .database import connect, format_of, locked
from .roster import Roster
from .schema import CURRENT, FORMAT_VERSION, IN_INPUT, ITEMS, UNANSWERED, migrate

BATCH_ROWS, BATCH_BYTES = 256, 4 << 20

_MOST_HELD_BACK, _LEAST_STEP = 50, 5
_WAIT_FOR_THE_DISK = "PRAGMA synchronous = FULL"  # A saved answer outlives a power cut.
_KEEP_THEIR_RUBRIC = (
    "%s: %d of the unanswered items may have been paid for, so they are not asked the new "
    "questions. In a job with a run id, that is true of all."
)

# In the order of JobItem's fields.
_ITEM = """number, ifnull(key_id, id), revision, session_id, generation, link, status, tried,
    chance, decision_id, error_code, error_message, judged_at, turned_away, in_doubt,
    rubric, NOT (tried OR in_doubt)"""
# Steps of the golden ratio spread evenly over any length.
_SCATTERED = "turn * 2654435761 % 4294967296"


class Due(NamedTuple):
    """An item in the line of a run, with what is judged."""

    turn: int
    subject: bytes
    item: JobItem


class Store:
    """A job file, open and locked.

    Between `open` and `commit_input` all is one transaction, with the job's creation or
    migration. So a kill, a broken input or a dry run leaves the file as it was.

    Attributes:
        salt: The job's own text, from which its keys follow.
        first_format: The format that the job began in.
        state_columns: The columns of a file that it sends, if it has read one.
        roster: Where the input goes.
    """

    salt: str
    first_format: int
    state_columns: list[str] | None
    roster: Roster

    def __init__(self, path: Path, *, is_dry_run: bool) -> None:
        self.path = path
        self._is_dry_run = is_dry_run
        self._resources = ExitStack()
        self._is_provisional = False
        self._rubrics: dict[int | None, PreparedQuestions] = {}  # None is the latest.
        self._last_in_order = 0  # The turns after this one are those that were held back.

    def open(self, questions: PreparedQuestions, base_url: str, run_id: str | None) -> None:
        """Open the job, or create it. Refuse another service, or a changed question."""
        path = self.path
        if self._is_dry_run and path.parent.is_dir() and not path.exists():
            path = Path(self._resources.enter_context(TemporaryDirectory()), path.name)
        self._resources.enter_context(locked(path))
        self._is_provisional = not path.exists() and path == self.path
        self._resources.callback(self._drop_if_provisional)
        db = self._db = self._resources.enter_context(closing(connect(path, "rwc")))
        version = format_of(db, path)
        db.executescript(f"PRAGMA journal_mode = WAL; {_WAIT_FOR_THE_DISK}; BEGIN IMMEDIATE")
        migrate(db, version)
        if not version:
            db.execute(
                "INSERT INTO job (salt, base_url, questions, first_position, running, first_format)"
                " VALUES (?, ?, ?, 1, 0, ?)",
                (run_id or os.urandom(16).hex(), base_url, questions.encoded, FORMAT_VERSION),
            )
        self.salt, self.first_format = db.execute("SELECT salt, first_format FROM job").fetchone()
        if run_id not in (None, self.salt):
            raise self._made_with(f"no run id, or another one than {run_id!r}")
        self.state_columns = json.loads(self._value("SELECT state_columns FROM job") or "null")
        self._bind_to(base_url)
        # After a crash, anything that was due may have been in flight.
        db.execute(
            "UPDATE items SET in_doubt = 1"
            " WHERE (SELECT running FROM job) AND status != 'completed'"
        )
        self._take_rubric(questions)
        db.execute("UPDATE job SET running = 1, step = step + 1")
        self.roster = Roster(db, may_be_paid_for=run_id == self.salt)

    def close(self) -> None:
        self._resources.close()

    def questions_of(self, item: JobItem) -> PreparedQuestions:
        """An item's questions, as the job first spelt them. Its key depends on that."""
        return self._rubrics[item.rubric]

    def set_input_file(self, path: Path | None, columns: list[str] | None) -> None:
        """Note the input file and its state columns. Refuse other columns than before."""
        old_columns = self.state_columns
        if columns is not None:
            if old_columns is not None and _as_in_0_2(old_columns) != _as_in_0_2(columns):
                raise self._made_with(f"other state columns: {old_columns}, not {columns}")
            self._db.execute("UPDATE job SET state_columns = ?", (json.dumps(columns),))
        if path:
            with suppress(ValueError):  # It is on another drive, or its name is not text.
                relative = os.path.relpath(path.resolve(), self.path.resolve().parent)
                self._db.execute("UPDATE job SET input_path = ?", (relative,))

    def settle_column_order(self, wanted: Sequence[str]) -> list[str]:
        """Return the order of a state's fields. A job with items refuses another than its own."""
        if not self._value("SELECT EXISTS (SELECT * FROM subjects)"):
            self._db.execute("UPDATE job SET column_order = ?", (json.dumps(wanted),))
        order: list[str] = json.loads(self._value("SELECT column_order FROM job"))
        own = order or sorted(wanted)
        # The formats before 3 had no order to set, so their commands name the columns in any.
        if wanted and list(wanted) != own and self.first_format >= 3:
            raise self._made_with(f"another order of columns: {option('state_columns', own)}")
        return order

    def set_copies(self, count: int) -> None:
        """Note how many rows of the input only repeat an earlier one."""
        self._db.execute("UPDATE job SET copies = ?", (count,))

    def add_span(self, filters: str, since: float, until: float) -> None:
        """Note that the Sessions updated in this span were listed to the end."""
        self._db.execute("INSERT INTO windows VALUES (?, ?, ?)", (filters, since, until))

    def commit_input(self) -> None:
        # The checkpoint puts the salt in the main file, should that be copied on its own.
        self._db.execute("COMMIT")
        self._is_provisional = False
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def counts(self) -> dict[str, Any]:
        """The items by status, and the rows that are `earlier`, `outside_sample` or `busy`."""
        rows = self._db.execute(
            f"""SELECT status, count(*) FROM {ITEMS} WHERE {CURRENT} AND {UNANSWERED}
                GROUP BY status
            UNION ALL SELECT 'earlier', count(*) FROM roster
                WHERE position < (SELECT first_position FROM job)
            UNION ALL SELECT 'outside_sample', count(*) FROM roster
                WHERE {IN_INPUT} AND outside_sample
            UNION ALL SELECT 'busy', count(*) FROM busy"""
        )
        counts = dict(rows)
        # To count the answers themselves would read the job's whole past.
        unanswered_or_out = sum(counts.values()) - counts["busy"]
        counts["completed"] = self._value("SELECT count(*) FROM roster") - unanswered_or_out
        return counts

    def select_due(self, retry_failed: bool, limit: int | None) -> int:
        """Line up the items that this run sends, and count them.

        Those tried least go first, so that bad items block no others. Then this run's
        input goes before a backlog. A few from all over the line go last, so that bad items
        at its end are followed by answers, and do not look like an outage.
        """
        db = self._db
        db.execute("CREATE TEMP TABLE due (turn INTEGER PRIMARY KEY AUTOINCREMENT, place)")
        count = db.execute(
            f"""INSERT INTO due (place) SELECT position FROM {ITEMS}
            WHERE {CURRENT} AND {UNANSWERED} AND (status = 'pending' OR :retry_failed)
            AND EXISTS (SELECT * FROM subjects WHERE subjects.item = number) AND id NOT IN busy
            ORDER BY tried, position < :start, position LIMIT ifnull(:limit, -1)""",
            {"retry_failed": retry_failed, "start": self.roster.start, "limit": limit},
        ).rowcount
        self._last_in_order = count
        held_back = f"FROM due WHERE turn <= {count} AND turn % ? = 0"
        step = max(count // _MOST_HELD_BACK, _LEAST_STEP)
        db.execute(
            f"INSERT INTO due (place) SELECT place {held_back} ORDER BY {_SCATTERED}", (step,)
        )
        db.execute(f"DELETE {held_back}", (step,))
        return count

    def scatter(self, after: int) -> None:
        """Line up the items after a turn anew, so that neighbours are far apart."""
        last = self._value("SELECT max(turn) FROM due")
        self._db.execute(
            f"""INSERT INTO due (place) SELECT place FROM due WHERE turn > ?
            ORDER BY turn > ?, {_SCATTERED}""",
            (after, self._last_in_order),
        )
        self._db.execute("DELETE FROM due WHERE turn <= ?", (last,))

    def count_due_and_sent(self) -> int:
        """How many items in the line an earlier run has sent, or may have."""
        query = f"""SELECT count(*) FROM due CROSS JOIN {ITEMS}
            WHERE position = place AND (tried OR in_doubt)"""
        return int(self._value(query))

    def due(self, after: int) -> list[Due]:
        """The next batch to send, from just after a turn."""
        query = f"""SELECT turn, subject, {_ITEM} FROM due CROSS JOIN {ITEMS}
            CROSS JOIN subjects ON subjects.item = number
            WHERE position = place AND turn > ? ORDER BY turn"""
        batch: list[Due] = []
        size = 0
        with closing(self._db.execute(query, (after,))) as rows:
            for turn, subject, *fields in rows:
                batch.append(Due(turn, subject, JobItem(*fields)))
                size += len(subject)
                if len(batch) == BATCH_ROWS or size > BATCH_BYTES:
                    break
        return batch

    def payload_of(self, number: int) -> bytes:
        """What is judged of one item."""
        return bytes(self._value("SELECT subject FROM subjects WHERE item = ?", number))

    def save_items(self, items: Iterable[JobItem]) -> None:
        """Commit some items as they now are."""
        with self._transaction() as db:
            db.execute("UPDATE job SET step = step + 1")
            db.executemany(
                """UPDATE items SET generation = :generation, link = :key_number, status = :status,
                tried = :tried, chance = :chance, judged_at = :judged_at,
                decision_id = :decision_id, answers = :answers, context = :context,
                emulated = :emulated, error_code = :error_code, error_message = :error_message,
                turned_away = :was_refused, in_doubt = :in_doubt,
                saved_in_step = (SELECT step FROM job) WHERE number = :number""",
                (item._asdict() for item in items),
            )

    def finish(self) -> None:
        """Note that every request of this run is accounted for."""
        self._db.execute("UPDATE job SET running = 0")

    def _take_rubric(self, questions: PreparedQuestions) -> None:
        """Take added questions. An item that may have been paid for keeps its bytes."""
        db = self._db
        old = PreparedQuestions.read(self._value("SELECT questions FROM job"))
        if change := _rubric_change(old, questions):
            raise self._made_with(f"another rubric: {change}")
        if len(questions.questions) > len(old.questions):
            number = db.execute("INSERT INTO rubrics (questions) VALUES (?)", (old.encoded,))
            kept = db.execute(
                """UPDATE items SET rubric = ? WHERE status != 'completed' AND rubric IS NULL
                AND (in_doubt OR decision_id IS NOT NULL)""",
                (number.lastrowid,),
            )
            if kept.rowcount:
                log.warning(_KEEP_THEIR_RUBRIC, self.path, kept.rowcount)
            db.execute("UPDATE job SET questions = ?", (questions.encoded,))
        rubrics = db.execute("SELECT * FROM rubrics UNION ALL SELECT NULL, questions FROM job")
        self._rubrics = {number: PreparedQuestions.read(encoded) for number, encoded in rubrics}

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

    def _value(self, query: str, *values: object) -> Any:
        return self._db.execute(query, values).fetchone()[0]

    def _drop_if_provisional(self) -> None:
        if self._is_provisional:
            self.path.unlink(missing_ok=True)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield self._db


def _as_in_0_2(columns: list[str]) -> list[str]:
    """That release took `a.-1` for `a.1`, and stored it so."""
    return sorted(name.replace(".-", ".") for name in columns)


def _rubric_change(old: PreparedQuestions, new: PreparedQuestions) -> str:
    """How a rubric differs from the job's, in words. Added questions are no difference."""
    before = {question.name: question.to_dict() for question in old.questions}
    after = {q.name: q.to_dict() for q in new.questions if q.name in before}
    changes = [f"{name!r} was removed" for name in before if name not in after]
    for name, question in after.items():
        if fields := [key for key in question if question[key] != before[name].get(key)]:
            changes.append(f"{name!r} has different {' and '.join(fields)}")
    if not changes and list(before) != list(after):
        return "the order has changed"
    return "; ".join(changes)
