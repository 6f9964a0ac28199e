"""Reading a job of any format, even while it runs. It takes no lock, and changes nothing."""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import orjson
from attrs import field, frozen

from ..._questions import Value
from ..._records import Context, Failure
from ..._rubric import named_questions
from ..._wire.requests import PreparedQuestions
from .._items import Status
from .database import open_for_reading
from .schema import CURRENT, IN_INPUT, ITEMS, TIME, UNANSWERED

# NaN has no place in JSON output, so it is read as null.
_read_columns = json.JSONDecoder(parse_constant=lambda _: None).decode

_FIELDS = f"""id, status, decision_id, answers, error_code, error_message, session_id,
    columns, emulated, judged_at, number, {TIME}"""
_LATEST = f"SELECT {_FIELDS}, {CURRENT} FROM {ITEMS}"
_PAST = f"SELECT {_FIELDS}, FALSE FROM history CROSS JOIN items ON number = item"
_PAST_ANSWERS = f"{_PAST} WHERE status = 'completed' AND item NOT IN (SELECT item FROM roster)"
_IN_SPAN = f"{TIME} >= :start AND {TIME} < :end AND saved_in_step <= :step"


@frozen(slots=False)
class Result:
    """One item of a job.

    Attributes:
        id: The item's id.
        status: "completed", "failed" or "pending".
        decision_id: Its latest Decision, if it has one.
        answers: The answers by question name. Empty unless it completed. A question that
            was added to the job later is missing.
        error: Why its last try gave no answer, if it did not.
        session_id: The Session that is judged, or None for a state.
        columns: The extra columns, which are kept but not sent.
        emulated: Whether the emulator gave the answers.
        judged_at: When it got its answers. Release 0.1 did not keep that.
    """

    id: str
    status: Status
    decision_id: str | None
    answers: Mapping[str, Value]
    error: Failure | None
    session_id: str | None
    columns: Mapping[str, Any]
    emulated: bool
    judged_at: datetime | None = field(default=None, eq=False)


class Version(NamedTuple):
    """One content that an id has or had.

    Attributes:
        result: What came of it.
        number: Its row in the job file.
        time: Its Session's `updated_at`, or else when it was judged. In seconds since the epoch.
        is_current: Whether it is one of the job's items today.
    """

    result: Result
    number: int
    time: float | None
    is_current: bool

    @property
    def age_order(self) -> tuple[float, int]:
        """Sorts the oldest first."""
        return self.time or 0, self.number


class Moment(NamedTuple):
    """A point in a job's own history.

    Attributes:
        step: The number of its latest write by then.
        first_position: Where its input began then.
    """

    step: int
    first_position: int


class Snapshot:
    """A job as it stood at one moment.

    Attributes:
        path: The job file.
        questions: The questions by name.
        salt: The job's own random text, from which its keys and its draws follow.
        base_url: The service that it runs against.
        input_file: The full path of its input file, if it has one.
        state_columns: The names of the columns that are sent, if a file was read.
        column_order: The order in which they are sent. It is empty if they are sorted.
        first_format: The format that the job began in.
        moment: Where it stands in its own history.
        copies: How many rows of its input only repeat an earlier one.
        busy: How many Sessions the last listing left for later.
        outside_sample: How many rows of the input a sample leaves out.
    """

    def __init__(self, path: Path, db: sqlite3.Connection) -> None:
        self.path, self._db = path, db
        self.salt: str = self._of_job("salt")
        self.base_url: str = self._of_job("base_url")
        self.first_format: int = self._of_job("first_format")
        self.moment = Moment(self._of_job("step"), self._of_job("first_position"))
        self.copies: int = self._of_job("copies")
        self.questions = named_questions(PreparedQuestions.read(self._of_job("questions")))
        self.state_columns: list[str] | None = json.loads(self._of_job("state_columns") or "null")
        self.column_order: list[str] = json.loads(self._of_job("column_order"))
        self.input_file: Path | None = None
        if input_path := self._of_job("input_path"):
            self.input_file = path.resolve().parent / input_path
        self.busy: int = self._value("SELECT count(*) FROM busy")
        self.outside_sample: int = self._value(
            f"SELECT count(*) FROM roster WHERE {IN_INPUT} AND outside_sample"
        )

    def current(self) -> Iterator[Version]:
        """The job's items, in the input's order."""
        return self._read(f"{_LATEST} WHERE {CURRENT} ORDER BY position")

    def current_at(self, moment: Moment) -> Iterator[Version]:
        """The answered items as they were then, though they may have changed or left since."""
        was_saved = "saved_in_step <= :step"
        then = moment._asdict()
        yield from self._read(
            f"{_PAST_ANSWERS} AND {was_saved} AND replaced_in_step > :step", **then
        )
        yield from self._read(
            f"""{_LATEST} WHERE {was_saved} AND position IN (
                SELECT min(position) FROM roster
                WHERE position >= :first_position AND NOT outside_sample GROUP BY item)
            ORDER BY position""",
            **then,
        )

    def with_earlier(self) -> Iterator[Version]:
        """The latest content of every id. Where that has no answer, the last one that had."""
        yield from self._read(
            f"""{_PAST} WHERE item IN (
                SELECT max(item) FROM history CROSS JOIN items ON number = item
                WHERE status = 'completed' AND id IN (SELECT id FROM roster WHERE {UNANSWERED})
                GROUP BY id)"""
        )
        yield from self._read(f"{_LATEST} ORDER BY position")

    def between(self, start: float, end: float, step: float) -> Iterator[Version]:
        """Each id's last answer of each day in a span, and the current items there with none."""
        span = {"start": start, "end": end, "step": step}
        in_span = f"item IN (SELECT number FROM items WHERE {_IN_SPAN})"
        for version in self._read(f"{_PAST_ANSWERS} AND {in_span}", **span):
            if self._is_last_of_its_day(version, start, end, step):
                yield version
        # An id that has left the input may have passed its item on to another.
        yield from self._read(
            f"""{_LATEST} WHERE (status = 'completed' OR {CURRENT})
            AND position IN (SELECT max(position) FROM roster WHERE {in_span} GROUP BY item)
            ORDER BY position""",
            **span,
        )

    def undated(self) -> Iterator[Version]:
        """The current items with no time: those never tried, and those that 0.1 has judged."""
        undated = f"item IN (SELECT number FROM items WHERE {TIME} IS NULL)"
        return self._read(f"{_LATEST} WHERE {CURRENT} AND {undated} ORDER BY position")

    def unanswered(self) -> Iterator[Version]:
        """The current items that are failed or pending."""
        return self._read(f"{_LATEST} WHERE {CURRENT} AND {UNANSWERED} ORDER BY position")

    def every_version(self) -> Iterator[Version]:
        """All that the job holds, from the end of its input backwards."""
        yield from self._read(f"{_LATEST} ORDER BY position DESC")
        yield from self._read(f"{_PAST} ORDER BY item DESC")

    def versions_of(self, item_id: str) -> list[Version]:
        """Every content that an id has had, with the latest first."""
        return list(
            self._read(f"{_LATEST} WHERE id = :id UNION ALL {_PAST} WHERE id = :id", id=item_id)
        )

    def find(self, item_id: str) -> Version | None:
        """The current item with this id, if there is one."""
        return next(self._read(f"{_LATEST} WHERE id = :id AND {CURRENT}", id=item_id), None)

    def state_of(self, version: Version) -> dict[str, Any] | None:
        """What was judged. A Session has no state, nor has an item that broke a rule."""
        query = "SELECT subject FROM subjects WHERE item = ?"
        row = self._db.execute(query, (version.number,)).fetchone()
        body: dict[str, dict[str, Any]] = json.loads(b"{%b}" % row[0]) if row else {}
        return body.get("state")

    def added_at(self, version: Version) -> float | None:
        """When it entered the job. Releases before 0.3 did not keep that."""
        added: float | None = self._value(
            "SELECT added_at FROM items WHERE number = ?", version.number
        )
        return added

    def first_added_at(self) -> float:
        """The earliest of those times, or else when the file was last written."""
        return float(self._value("SELECT min(added_at) FROM items") or self.path.stat().st_mtime)

    def has_id(self, item_id: str) -> bool:
        """Whether the job holds anything about an id, if only that it was busy."""
        is_busy = self._value("SELECT count(*) FROM busy WHERE id = ?", item_id)
        return bool(is_busy or self.versions_of(item_id))

    def revision_of(self, version: Version) -> str:
        return str(self._value("SELECT revision FROM items WHERE number = ?", version.number))

    def context_of(self, version: Version) -> Context | None:
        """Which of a Session's events the judge read, if that is known."""
        context = self._value("SELECT context FROM items WHERE number = ?", version.number)
        return Context(**json.loads(context)) if context else None

    def listed_spans(self, filters: str) -> list[tuple[float, float]]:
        """The spans that were listed with these filters or with none, the earliest first."""
        query = "SELECT since, until FROM windows WHERE filters IN (?, '{}') ORDER BY since"
        return self._db.execute(query, (filters,)).fetchall()

    def _is_last_of_its_day(self, version: Version, start: float, end: float, step: float) -> bool:
        assert version.time is not None
        midnight = datetime.combine(date.fromtimestamp(version.time), datetime.min.time())
        that_day = {
            "start": max(start, midnight.timestamp()),
            "end": min(end, (midnight + timedelta(days=1)).timestamp()),
        }
        last = self._db.execute(
            f"""SELECT number FROM (
                SELECT item, TRUE AS is_latest FROM roster WHERE id = :id
                UNION ALL SELECT item, FALSE FROM history WHERE id = :id
            ) CROSS JOIN items ON number = item WHERE status = 'completed' AND {_IN_SPAN}
            ORDER BY is_latest DESC, {TIME} DESC, number DESC LIMIT 1""",
            {"id": version.result.id, "step": step, **that_day},
        )
        return bool(last.fetchone() == (version.number,))

    def _read(self, query: str, **values: object) -> Iterator[Version]:
        return map(_version, self._db.execute(query, values))

    def _of_job(self, column: str) -> Any:
        return self._value(f"SELECT {column} FROM job")

    def _value(self, query: str, *values: object) -> Any:
        return self._db.execute(query, values).fetchone()[0]


@contextmanager
def snapshot(job: str | os.PathLike[str]) -> Iterator[Snapshot]:
    """Open a job for reading. Raises `JobError` if it cannot be read."""
    with open_for_reading(Path(job)) as db:
        yield Snapshot(Path(job), db)


def _version(row: tuple[Any, ...]) -> Version:
    item_id, status, decision_id, answers, code, message, session_id, columns = row[:8]
    emulated, judged_at, number, time, is_current = row[8:]
    result = Result(
        item_id,
        status,
        decision_id,
        orjson.loads(answers or "{}"),
        Failure(code, message) if code else None,
        session_id,
        _read_columns(columns),
        bool(emulated),
        datetime.fromtimestamp(judged_at, UTC) if answers and judged_at is not None else None,
    )
    return Version(result, number, time, is_current)
