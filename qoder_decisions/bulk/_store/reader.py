"""Reading a job of any format, even while it runs. It takes no lock, and changes nothing."""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import orjson
from attrs import frozen

from ..._questions import Value
from ..._records import Context, Failure
from ..._rubric import named_questions
from ..._wire.requests import PreparedQuestions
from .._errors import JobError
from .._items import Status
from .database import format_of, open_for_reading
from .schema import CURRENT, IN_INPUT, ITEMS

# NaN has no place in JSON output, so it is read as null.
_read_columns = json.JSONDecoder(parse_constant=lambda _: None).decode

_FIELDS = """id, status, decision_id, answers, error_code, error_message, session_id,
    columns, emulated"""
_SUBJECT = "(SELECT subject FROM subjects WHERE subjects.item = number)"
# A listed Session's revision is its `updated_at`. The Julian day 2440587.5 is the epoch.
_UPDATED_AT = """CASE WHEN session_id IS NOT NULL AND revision LIKE '____-__-__T%'
    THEN round((julianday(revision) - 2440587.5) * 86400, 3) END"""
_STILL_UNANSWERED = """replaced CROSS JOIN items ON number = replaced.item WHERE EXISTS (
    SELECT * FROM roster CROSS JOIN items AS latest ON latest.number = roster.item
    WHERE roster.id = replaced.id AND latest.status != 'completed')"""


@frozen(slots=False)
class Result:
    """One item of a job.

    Attributes:
        id: The item's id.
        status: "completed", "failed" or "pending".
        decision_id: Its latest Decision, if it has one.
        answers: The answers by question name. Empty unless it completed.
        error: Why its last try gave no answer, if it did not.
        session_id: The Session that is judged, or None for a state.
        columns: The extra columns, which are kept but not sent.
        emulated: Whether the emulator gave the answers.
    """

    id: str
    status: Status
    decision_id: str | None
    answers: Mapping[str, Value]
    error: Failure | None
    session_id: str | None
    columns: Mapping[str, Any]
    emulated: bool


def read_results(job: str | os.PathLike[str], *, earlier: bool = False) -> Iterator[Result]:
    """Yield a job's items in its input's order. Raises `JobError` if it cannot be read.

    Args:
        job: The job file. It may be unfinished, or running.
        earlier: Also yield the items that left the input or are outside the sample,
            and the old answer of an item whose new content has none yet.
    """
    with snapshot(job, earlier=earlier) as view:
        yield from view.results()


class Snapshot:
    """A job as it stood at one moment.

    Attributes:
        questions: The questions by name.
        salt: The job's own random text, from which its keys and its draws follow.
        base_url: The service that it runs against.
        input_file: The full path of its input file, if it has one.
        state_columns: The names of the columns that are sent, if a file was read.
        first_format: The format that the job began in.
        busy: How many Sessions the last listing left for later.
        outside_sample: How many rows of the input a sample leaves out.
    """

    def __init__(self, path: Path, db: sqlite3.Connection, version: int, earlier: bool) -> None:
        self._db, self._version = db, version
        job = db.execute("SELECT salt, base_url, questions, state_columns, input_path FROM job")
        self.salt, self.base_url, encoded, columns, input_path = job.fetchone()
        self.input_file: Path | None = None
        if input_path:
            self.input_file = path.resolve().parent / input_path
        self.questions = named_questions(PreparedQuestions.read(encoded))
        self.state_columns: list[str] | None = json.loads(columns or "null")
        if version == 1:
            self.first_format, self.busy, self.outside_sample = 1, 0, 0
            self._judged_at = self._context = "NULL"
            current = IN_INPUT
        else:
            self.first_format = self._value("SELECT first_format FROM job")
            self.busy = self._value("SELECT count(*) FROM busy")
            self.outside_sample = self._value(
                f"SELECT count(*) FROM roster WHERE {IN_INPUT} AND outside_sample"
            )
            self._judged_at, self._context = "judged_at", "context"
            current = CURRENT
        self._items = f"{ITEMS} WHERE {'TRUE' if earlier else current}"
        self._with_replaced = earlier and version > 1
        self._has_replaced = version > 1 and self._value("SELECT EXISTS (SELECT * FROM replaced)")

    def count(self) -> int:
        """How many results there are."""
        count: int = self._value(f"SELECT count(*) FROM {self._items}")
        if self._with_replaced:
            count += self._value(f"SELECT count(*) FROM {_STILL_UNANSWERED}")
        return count

    def results(self) -> Iterator[Result]:
        """The results, in the input's order."""
        return map(_result, self._rows(_FIELDS))

    def results_with_time(self) -> Iterator[tuple[Result, float | None]]:
        """Each result with its Session's `updated_at`, else the time when it was judged.

        Times are seconds since the epoch. Format 1 did not keep when an item was judged.
        """
        for row in self._rows(f"{_FIELDS}, coalesce({_UPDATED_AT}, {self._judged_at})"):
            yield _result(row[:-1]), row[-1]

    def results_with_state(self) -> Iterator[tuple[Result, dict[str, Any] | None]]:
        """Each result with its state. A Session has none, nor has an item that broke a rule."""
        for row in self._rows(f"{_FIELDS}, {_SUBJECT}"):
            yield _result(row[:-1]), _state(row[-1])

    def find(self, item_id: str) -> Result | None:
        """The result of one id, if the job has it."""
        row = self._row(_FIELDS, item_id)
        return row and _result(row)

    def state_of(self, item_id: str) -> dict[str, Any] | None:
        """The state of one id, if it has one."""
        row = self._row(_SUBJECT, item_id)
        return row and _state(row[0])

    def context_of(self, item_id: str) -> Context | None:
        """Which of a Session's events the judge read, if that is known."""
        row = self._row(self._context, item_id)
        if row is None or row[0] is None:
            return None
        return Context(**json.loads(row[0]))

    def was_judged_again(self, item_id: str) -> bool:
        """Whether a completed id had an earlier answer, to other content. Format 1 cannot tell."""
        if not self._has_replaced:
            return False
        query = """SELECT * FROM replaced JOIN roster USING (id)
            WHERE id = ? AND replaced.item != roster.item"""
        return self._db.execute(query, (item_id,)).fetchone() is not None

    def listed_spans(self, filters: str) -> list[tuple[float, float]]:
        """The spans that were listed with these filters or with none, the earliest first."""
        if self._version == 1:
            return []
        query = "SELECT since, until FROM windows WHERE filters IN (?, '{}') ORDER BY since"
        return self._db.execute(query, (filters,)).fetchall()

    def _rows(self, fields: str) -> Iterator[Sequence[Any]]:
        rows = self._db.execute(f"SELECT {fields} FROM {self._items} ORDER BY position")
        if self._with_replaced:
            return chain(self._db.execute(f"SELECT {fields} FROM {_STILL_UNANSWERED}"), rows)
        return rows

    def _row(self, fields: str, item_id: str) -> Any:
        query = f"SELECT {fields} FROM {self._items} AND id = ?"
        return self._db.execute(query, (item_id,)).fetchone()

    def _value(self, query: str) -> Any:
        return self._db.execute(query).fetchone()[0]


@contextmanager
def snapshot(job: str | os.PathLike[str], *, earlier: bool = False) -> Iterator[Snapshot]:
    """Open a job for reading. `earlier` is as in `read_results`."""
    path = Path(job)
    with open_for_reading(path) as db:
        version = format_of(db, path)
        if not version:
            raise JobError(f"{path} is not a job file, or is still reading its first input.")
        yield Snapshot(path, db, version, earlier)


def _result(row: Sequence[Any]) -> Result:
    item_id, status, decision_id, answers, code, message, session_id, columns, emulated = row
    return Result(
        item_id,
        status,
        decision_id,
        orjson.loads(answers or "{}"),
        Failure(code, message) if code else None,
        session_id,
        _read_columns(columns),
        bool(emulated),
    )


def _state(subject: bytes | None) -> dict[str, Any] | None:
    if subject is None:
        return None
    state: dict[str, Any] | None = json.loads(b"{%b}" % subject).get("state")
    return state
