"""Reading a job, even while it runs. It takes no token and no lock."""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import orjson
from attrs import frozen

from ..._questions import Value
from ..._records import Failure
from ..._rubric import named_questions
from ..._wire.requests import PreparedQuestions
from .._errors import JobError
from .._items import Status
from .schema import connect, holds_job, translate_sqlite_errors

_SELECT = """SELECT id, status, decision_id, answers, error_code, error_message, session_id,
    columns, emulated FROM roster CROSS JOIN items ON number = item WHERE position >= ?"""
_columns = json.JSONDecoder(parse_constant=lambda _: None)  # NaN has no place in JSON output.


@frozen(slots=False)
class Result:
    """One item of a job. `answers` are by question name, and empty unless it completed."""

    id: str
    status: Status
    decision_id: str | None
    answers: Mapping[str, Value]
    error: Failure | None
    session_id: str | None
    columns: Mapping[str, Any]
    emulated: bool


def read_results(job: str | os.PathLike[str], *, earlier: bool = False) -> Iterator[Result]:
    """Yield a job's items in its input's order. `earlier` adds those it no longer has."""
    with snapshot(job, earlier=earlier) as view:
        yield from view.results()


class Snapshot:
    """A job as it stood at one moment."""

    def __init__(self, db: sqlite3.Connection, earlier: bool) -> None:
        query = "SELECT questions, first_position, input_path FROM job"
        encoded, first, self.input_path = db.execute(query).fetchone()
        self.questions = named_questions(PreparedQuestions.read(encoded))
        self._db, self._first = db, 0 if earlier else first

    def results(self) -> Iterator[Result]:
        return map(_result, self._db.execute(f"{_SELECT} ORDER BY position", (self._first,)))

    def count(self) -> int:
        query = "SELECT count(*) FROM roster WHERE position >= ?"
        return int(self._db.execute(query, (self._first,)).fetchone()[0])

    def find(self, item_id: str) -> Result | None:
        row = self._db.execute(f"{_SELECT} AND id = ?", (self._first, item_id)).fetchone()
        return None if row is None else _result(row)


@contextmanager
def snapshot(job: str | os.PathLike[str], *, earlier: bool = False) -> Iterator[Snapshot]:
    path = Path(job)
    if not path.is_file():
        raise JobError(f"There is no job file at {path}.")
    with translate_sqlite_errors(path), closing(connect(path, "rw")) as db:
        db.executescript("PRAGMA query_only = ON; BEGIN")
        if not holds_job(db, path):
            raise JobError(f"{path} is not a job file, or is still reading its first input.")
        yield Snapshot(db, earlier)


def _result(row: tuple[Any, ...]) -> Result:
    item_id, status, decision_id, answers, code, message, session_id, columns, emulated = row
    return Result(
        item_id,
        status,
        decision_id,
        orjson.loads(answers) if answers else {},
        Failure(code, message) if code else None,
        session_id,
        _columns.decode(columns),
        bool(emulated),
    )
