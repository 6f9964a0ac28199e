"""A runner's reads and writes of its job file, and the thread that does them."""

import asyncio
import json
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import anyio

from ..._wire.requests import PreparedQuestions
from .._columns import any_place, is_row_number
from .._errors import JobError, option
from .._tries import JobItem
from .._wordings import Wordings, each_encoded
from .database import connect, format_of, locked, translate_sqlite_errors
from .membership import Membership
from .migrations import migrate
from .requests import Requests
from .schema import CURRENT, UNFINISHED, hash_of_filters
from .snapshot import Snapshot, names_in, read_wordings

_WAIT_FOR_THE_DISK = "PRAGMA synchronous = FULL"  # A saved answer outlives a power cut.

T = TypeVar("T")


class Store:
    """A job file, open and locked.

    Between `open` and `commit_input` all is one transaction, with the job's creation or
    migration. So a kill, a broken input or a dry run leaves the file as it was.

    Attributes:
        salt: The job's own text, from which its keys follow.
        state_columns: The columns of a file that it sends, if it has read one.
        wordings: Its questions.
        membership: Where the input goes.
        requests: What is to be sent, and what came of it.
    """

    salt: str
    state_columns: list[str] | None
    wordings: Wordings
    membership: Membership
    requests: Requests

    def __init__(self, path: Path, *, is_dry_run: bool) -> None:
        self.path = path
        self._is_dry_run = is_dry_run
        self._resources = ExitStack()
        self._is_committed = False

    def open(self, questions: PreparedQuestions | None, base_url: str, run_id: str | None) -> None:
        """Open the job, or create it. With no questions it keeps its own."""
        path = self.path
        if self._is_dry_run and path.parent.is_dir() and not path.exists():
            path = Path(self._resources.enter_context(TemporaryDirectory()), path.name)
        self._resources.enter_context(locked(path))
        if not path.exists():
            self._resources.callback(self._remove_unless_committed, path)
        db = self._db = self._resources.enter_context(closing(connect(path, "rwc")))
        version = format_of(db, path)
        db.executescript(f"PRAGMA journal_mode = WAL; {_WAIT_FOR_THE_DISK}; BEGIN IMMEDIATE")
        migrate(db, version)
        if not version:
            if questions is None:
                raise JobError(f"{self.path} is a new job, so it needs --rubric (questions=).")
            db.execute(
                """INSERT INTO job (salt, base_url, rubric, repeated, write_number, next_position)
                VALUES (?, ?, '[]', 0, 0, 1)""",
                (run_id or os.urandom(16).hex(), base_url),
            )
        self.salt = self._db.value("SELECT salt FROM job")
        if run_id not in (None, self.salt):
            raise self._made_with(f"no run id, or another one than {run_id!r}")
        self.state_columns = names_in(db, "state_columns")
        self._bind_to(base_url)
        db.execute("UPDATE job SET write_number = write_number + 1")
        self.wordings = read_wordings(db)
        if questions is not None:
            self._take_rubric(questions)
        self.membership = Membership(db)
        self.requests = Requests(db, self.wordings, has_run_id=run_id is not None)

    def close(self) -> None:
        self._resources.close()

    def view(self) -> Snapshot:
        """Return the job as this run sees it."""
        return Snapshot(self.path, self._db)

    def set_input_file(self, path: Path | None, columns: list[str] | None) -> None:
        """Note the input file and its state columns. Refuse other columns than before."""
        old_columns = self.state_columns
        if columns is not None:
            if old_columns is not None and sorted(_fields(old_columns)) != sorted(_fields(columns)):
                difference = f"{old_columns}, not {columns} (see --state-columns)"
                raise self._made_with(f"other state columns: {difference}")
            self._db.execute("UPDATE job SET state_columns = ?", (json.dumps(columns),))
        if path:
            with suppress(ValueError):  # It is on another drive, or its name is not text.
                relative = os.path.relpath(path.resolve(), self.path.resolve().parent)
                self._db.execute("UPDATE job SET input_path = ?", (relative,))

    def settle_column_order(self, wanted: Sequence[str], is_named: bool) -> list[str]:
        """Return the order of a state's fields. A job with items refuses to be given another.

        The job's order is None until it is set, and empty if it sends its fields sorted.

        Args:
            wanted: The order of this input.
            is_named: Whether the user has named it, so that it is not just the file's.
        """
        order = names_in(self._db, "column_order")
        is_empty = not self._db.exists("SELECT * FROM payloads")
        if is_named and order is not None and not is_empty:
            own = order or sorted(wanted)
            if _fields(wanted) != _fields(own) and sorted(_fields(wanted)) == sorted(_fields(own)):
                raise self._made_with(f"another order of columns: {option('state_columns', own)}")
        if is_empty or (is_named and order != []):
            order = list(wanted)
            self._db.execute("UPDATE job SET column_order = ?", (json.dumps(order),))
        return order or []

    def add_listing(self, filters: str, since: float, until: float, is_skipped: bool) -> None:
        """Note that the Sessions updated in a range were listed to the end, or are not wanted."""
        row = hash_of_filters(self.salt, filters), since, until, is_skipped
        self._db.execute("INSERT INTO listings VALUES (?, ?, ?, ?)", row)

    def note_left_out(self, busy: Mapping[str, str | None]) -> None:
        """Note the input's repeated rows, and the status of each Session that is left for later."""
        self._db.execute("UPDATE job SET repeated = ?", (self.membership.repeated,))
        self._db.execute("DELETE FROM busy")
        self._db.executemany("INSERT INTO busy VALUES (?, ?)", busy.items())

    def commit_input(self) -> None:
        self._db.execute("COMMIT")
        self._is_committed = True
        # The checkpoint puts the salt in the main file, should that be copied on its own.
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def counts(self) -> dict[str, int]:
        """Count the job's rows, as `JobStatus` names them."""
        rows = self._db.execute(
            f"""SELECT status, sum(copies) FROM {UNFINISHED} WHERE {CURRENT} GROUP BY status
            UNION ALL SELECT 'outside_sample', total(copies) FROM members
                WHERE outside_sample AND end_write IS NULL"""
        )
        counts = {name: int(count) for name, count in rows}
        # To count the answers themselves would read the job's whole past.
        present = self._db.value("SELECT total(copies) FROM members WHERE end_write IS NULL")
        counts["completed"] = int(present) - sum(counts.values())
        counts["earlier"] = self._db.value("SELECT count(*) FROM members WHERE has_left")
        counts["busy"] = self._db.value("SELECT count(*) FROM busy")
        counts["newly_failed"] = self._db.value(
            f"""SELECT ifnull(sum(copies), 0) FROM {UNFINISHED}
            WHERE {CURRENT} AND status = 'failed' AND items.number > ?""",
            self.membership.last_old_item,
        )
        return counts

    def save_items(self, items: Iterable[JobItem]) -> None:
        """Commit some items as they now are."""
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            self._db.execute("UPDATE job SET write_number = write_number + 1")
            self.requests.save(items)

    def _take_rubric(self, questions: PreparedQuestions) -> None:
        """Make these the current questions. One that the job knows keeps its first spelling."""
        wordings, db = self.wordings, self._db
        before = {wordings[n].question.name: wordings[n].answer_key for n in wordings.rubric}
        rubric = []
        for encoded in each_encoded(questions.encoded):
            wording = wordings.find(encoded)
            if wording is None:
                wording = wordings.add(encoded)
                db.execute("INSERT INTO wordings VALUES (?, ?, ?, NULL)", wording)
            if before.get(wording.question.name, wording.answer_key) != wording.answer_key:
                query = "UPDATE wordings SET reworded_at = ? WHERE number = ?"
                db.execute(query, (time.time(), wording.number))
            rubric.append(wording.number)
        wordings.rubric = tuple(rubric)
        db.execute("UPDATE job SET rubric = ?", (json.dumps(rubric),))

    def _bind_to(self, base_url: str) -> None:
        """A job belongs to the service that holds its first record."""
        old_url = self._db.value("SELECT base_url FROM job")
        if base_url == old_url:
            return
        has_record = "SELECT * FROM items WHERE ifnull(first_decision_id, decision_id) IS NOT NULL"
        if self._db.exists(has_record):
            raise self._made_with(f"another service: {old_url}, not {base_url}")
        self._db.execute("UPDATE job SET base_url = ?", (base_url,))

    def _remove_unless_committed(self, new_file: Path) -> None:
        if not self._is_committed:
            new_file.unlink(missing_ok=True)

    def _made_with(self, difference: str) -> JobError:
        return JobError(
            f"{self.path} was made with {difference}. Undo that, or name a new job file."
        )


def _fields(columns: Iterable[str]) -> list[str]:
    """The names of columns, as far as they tell contents apart."""
    return [any_place(name) for name in columns if not is_row_number(name)]


class BackgroundStore:
    """A `Store`, and the one thread that keeps its calls in order."""

    def __init__(self, path: Path, *, is_dry_run: bool) -> None:
        self.store = Store(path, is_dry_run=is_dry_run)
        self._thread = ThreadPoolExecutor(1, "qoder-job")
        self._unsaved: list[JobItem] = []
        self._saving = asyncio.Lock()

    async def call(self, function: Callable[..., T], *args: object) -> T:
        """Call one of the store's methods. SQLite's errors become a `JobError`."""
        with translate_sqlite_errors(self.store.path):
            return await asyncio.get_running_loop().run_in_executor(self._thread, function, *args)

    async def save(self, item: JobItem) -> None:
        """Commit an item, together with all that gathered during the last write."""
        batch = self._unsaved
        batch.append(item)
        async with self._saving:
            if batch is self._unsaved:  # Otherwise another task has written it meanwhile.
                self._unsaved = []
                await self.call(self.store.save_items, batch)

    async def close(self) -> None:
        """Close the file after the calls under way, even if this task is cancelled."""
        closed = asyncio.get_running_loop().run_in_executor(self._thread, self.store.close)
        self._thread.shutdown(wait=False)
        with anyio.CancelScope(shield=True):
            await asyncio.shield(closed)
