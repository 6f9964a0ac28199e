"""Reading a job of any format, even while it runs. It takes no lock, and changes nothing."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, NamedTuple

import orjson
from attrs import evolve, field, frozen

from ..._questions import Value
from ..._records import Context, Failure
from .._items import Status
from .._keys import state_in
from .._wordings import Wording, Wordings
from .database import Database, open_for_reading
from .schema import CURRENT, MEMBERS, TIME, UNFINISHED, hash_of_filters

# NaN has no place in JSON output, so it is read as null.
_read_columns = json.JSONDecoder(parse_constant=lambda _: None).decode

_IS_CURRENT = f"""({CURRENT}) OR EXISTS (SELECT * FROM members AS now
    WHERE now.id = members.id AND now.item = members.item
    AND now.end_write IS NULL AND NOT now.outside_sample)"""
_FIELDS = f"""id, status, ifnull(first_decision_id, decision_id), later_decision_ids, answers,
    error_code, error_message, session_id, columns, emulated, judged_at,
    items.number, {TIME}, {_IS_CURRENT}, members.number, copies"""
_ALL = f"SELECT {_FIELDS} FROM {MEMBERS}"
_HAS_OTHER_CONTENT = """EXISTS (SELECT * FROM members AS other
    WHERE other.id = members.id AND other.content != members.content)"""
_COPIES = 15  # The place of `copies` among the fields.
_OF_ITEMS = "items CROSS JOIN members ON members.item = items.number"
_IN_RANGE = f"{TIME} >= :start AND {TIME} < :end"

# An answer stands with the last member of its day, and an id has one answer a day: its last.
_ANSWERS_BY_DAY = f"""SELECT max(member) FROM (
        SELECT max(members.number) AS member, id, {TIME} AS time FROM {_OF_ITEMS}
        WHERE {_IN_RANGE} AND answered_in_write <= :write
        AND is_of_its_day AND first_write <= :write GROUP BY {TIME}, items.number
    ) GROUP BY id, date(time, 'unixepoch', 'localtime')"""


@frozen(slots=False)
class Result:
    """One item of a job.

    Attributes:
        id: The item's id.
        status: "completed", "failed" or "pending".
        decision_id: Its first completed Decision, or else its latest record, if it has one.
        answers: Its answers to the job's current questions, by name. A question that it was
            not asked, as it is worded now, is missing.
        error: Why its last try gave no answer, if it did not.
        session_id: The Session that is judged, or None for a state.
        columns: The extra columns, which are kept but not sent.
        emulated: Whether the emulator gave the answers.
        judged_at: When it got its newest answer, if that is known.
        decision_ids: The Decision that gave each answer, by question name.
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
    decision_ids: Mapping[str, str] = field(factory=dict, eq=False)


class Version(NamedTuple):
    """One content that an id has or had, with its columns of that time.

    Attributes:
        result: What came of it.
        number: Its item's row in the job file.
        time: Its Session's `updated_at`, or else when it was first judged, in seconds.
        is_current: Whether it is one of the job's items today.
        member: Its member's row in the job file.
        copy: Which of several equal rows with no id it is, from 0.
        may_repeat: Whether its id may come more than once in its selection.
        former_answers: Its answers to earlier wordings, by question name and answer key.
    """

    result: Result
    number: int
    time: float | None
    is_current: bool
    member: int
    copy: int = 0
    may_repeat: bool = False
    former_answers: Mapping[tuple[str, str], Value] = {}

    @property
    def key(self) -> tuple[str, int]:
        """What it shares with the versions that differ only in their columns."""
        return self.result.id, self.number

    @property
    def age_order(self) -> tuple[float, int]:
        """Sorts the oldest first."""
        return self.time or 0, self.number

    def with_former_answers(self) -> "Version":
        """The same, with an earlier wording's answer wherever the present one has none."""
        former = {name: answer for (name, _), answer in self.former_answers.items()}
        return self._replace(result=evolve(self.result, answers={**former, **self.result.answers}))


class JobVersion(NamedTuple):
    """A point in a job's own history.

    Attributes:
        write_number: The number of its latest write by then.
        first_position: Where its input began then. Only the sheets of format 3 need this.
    """

    write_number: int
    first_position: int = 0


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
        reworded_at: When each question that has had another wording got its current one.
        version: Where it stands in its own history.
        repeated: How many rows of its input only repeat an earlier row's id.
        busy: The status of each Session that the last run left for later, by its id.
        outside_sample: How many rows of the input a sample leaves out.
    """

    def __init__(self, path: Path, db: Database) -> None:
        self.path, self._db = path, db
        self.salt: str = db.value("SELECT salt FROM job")
        self.base_url: str = db.value("SELECT base_url FROM job")
        self.version = JobVersion(db.value("SELECT write_number FROM job"))
        self.repeated: int = db.value("SELECT repeated FROM job")
        self.state_columns = names_in(db, "state_columns")
        self.column_order = names_in(db, "column_order") or []
        input_path = db.value("SELECT input_path FROM job")
        self.input_file: Path | None = input_path and path.resolve().parent / input_path
        self.busy: dict[str, str | None] = dict(db.execute("SELECT id, status FROM busy"))
        self.outside_sample: int = self._db.value(
            "SELECT ifnull(sum(copies), 0) FROM members WHERE outside_sample AND end_write IS NULL"
        )
        wordings = read_wordings(db)
        current = {str(wordings[n].question.name): wordings[n] for n in wordings.rubric}
        self.questions = {name: wording.question for name, wording in current.items()}
        self._answer_keys = [(name, wording.answer_key) for name, wording in current.items()]
        self._former_keys = [(str(one.question.name), one.answer_key) for one in wordings.former()]
        times = db.execute("SELECT number, reworded_at FROM wordings WHERE reworded_at")
        self.reworded_at: dict[str, float] = {
            str(wordings[n].question.name): when for n, when in times if n in wordings.rubric
        }

    @property
    def files(self) -> list[Path]:
        """The job file and its input, which no output may replace."""
        return [self.path, self.input_file] if self.input_file else [self.path]

    def current(self) -> Iterator[Version]:
        """The job's rows, in the input's order."""
        return self._rows(f"{_ALL} WHERE {CURRENT} ORDER BY position")

    def current_at(self, version: JobVersion) -> Iterator[Version]:
        """The answered rows as they were then, though they may have changed or left since."""
        return self._rows(
            f"""{_ALL} WHERE first_write <= :write_number AND answered_in_write <= :write_number
            AND (end_write IS NULL OR end_write > :write_number) AND NOT outside_sample
            AND position >= :first_position ORDER BY position""",
            **version._asdict(),
        )

    def with_earlier(self) -> Iterator[Version]:
        """The latest content of every id. Where that has no answer, the last one that had."""
        is_latest = "(end_write IS NULL OR has_left)"
        yield from self._rows(
            f"""{_ALL} WHERE members.number IN (
                SELECT max(members.number) FROM {MEMBERS} WHERE answers IS NOT NULL
                AND id IN (SELECT id FROM {UNFINISHED} WHERE {is_latest} AND answers IS NULL)
                GROUP BY id)"""
        )
        yield from self._rows(f"{_ALL} WHERE {is_latest} ORDER BY position")

    def between(self, start: float, end: float, write_number: int) -> Iterator[Version]:
        """Each id's last answer of each day in a range, and the current rows there with none."""
        return self._rows(
            f"""SELECT {_FIELDS}, {_HAS_OTHER_CONTENT} FROM {MEMBERS}
            WHERE members.number IN ({_ANSWERS_BY_DAY} UNION ALL
                SELECT members.number FROM {UNFINISHED}
                WHERE {CURRENT} AND answers IS NULL AND {_IN_RANGE} AND first_write <= :write)
            ORDER BY +end_write IS NULL, +position, members.number""",
            start=start,
            end=end,
            write=write_number,
        )

    def undated(self) -> Iterator[Version]:
        """The current rows with no time: those never tried, and answers kept with none."""
        return self._rows(
            f"""SELECT {_FIELDS} FROM {_OF_ITEMS}
            WHERE {TIME} IS NULL AND {CURRENT} ORDER BY +position"""
        )

    def unanswered(self) -> Iterator[Version]:
        """The current rows that are failed or pending."""
        return self._rows(f"SELECT {_FIELDS} FROM {UNFINISHED} WHERE {CURRENT} ORDER BY +position")

    def every_version(self) -> Iterator[Version]:
        """All that the job holds, the newest first."""
        return self._versions(f"{_ALL} ORDER BY members.number DESC")

    def versions_of(self, item_id: str) -> list[Version]:
        """All that an id has had, the newest first."""
        query = f"{_ALL} WHERE id = :id ORDER BY members.number DESC"
        return list(self._versions(query, id=item_id))

    def find(self, item_id: str) -> Version | None:
        """The current row with this id, if there is one."""
        return next(self._versions(f"{_ALL} WHERE id = :id AND {CURRENT}", id=item_id), None)

    def state_of(self, version: Version) -> dict[str, Any] | None:
        """What was judged. A Session has no state, nor has an item that broke a rule."""
        return state_in(
            self._db.value("SELECT payload FROM payloads WHERE item = ?", version.number)
        )

    def added_at(self, version: Version) -> float:
        """When it entered the job, or 0 if that is not known."""
        query = "SELECT added_at FROM items WHERE number = ?"
        return float(self._db.value(query, version.number) or 0)

    def first_added_at(self) -> float:
        """The earliest of those times, or else when the file was last written."""
        return float(self._db.value("SELECT min(added_at) FROM items") or self.path.stat().st_mtime)

    def has_had_another_id(self, version: Version) -> bool:
        """Whether the same content has also been in the job under another id."""
        query = f"""SELECT * FROM {_OF_ITEMS}
            WHERE items.content = (SELECT content FROM items WHERE number = ?) AND id != ?"""
        return self._db.exists(query, version.number, version.result.id)

    def revisions_of(self, version: Version) -> list[str]:
        """The names of its revision, the best first. A Session's may be a turn or a time."""
        query = "SELECT judged_turn, revision FROM items WHERE number = ?"
        turn, revision = self._db.execute(query, (version.number,)).fetchone()
        listed_at = version.result.session_id and version.result.columns.get("updated_at")
        return [turn or revision, revision, listed_at or revision]

    def has_several_days(self) -> bool:
        ends = f"SELECT (SELECT min({TIME}) FROM items), (SELECT max({TIME}) FROM items)"
        return len({date.fromtimestamp(end or 0) for end in self._db.execute(ends).fetchone()}) > 1

    def context_of(self, version: Version) -> Context | None:
        """Which of a Session's events the judge read, if that is known."""
        context = self._db.value("SELECT context FROM items WHERE number = ?", version.number)
        return Context(**json.loads(context)) if context else None

    def listings(self, filters: str | None = None) -> list[tuple[float, float, bool]]:
        """The ranges that were listed or skipped with some filters or with none, earliest first.

        The default is the filters of the latest listing.
        """
        latest = self._db.value("SELECT filters FROM listings ORDER BY rowid DESC")
        wanted = hash_of_filters(self.salt, filters) if filters else latest
        query = "SELECT since, until, is_skipped FROM listings WHERE filters IN (?, ?) ORDER BY 1"
        return self._db.execute(query, (wanted, hash_of_filters(self.salt, "{}"))).fetchall()

    def first_listed_at(self) -> float:
        """The start of its earliest listing, with any filters. With none, it is the present."""
        query = "SELECT max(ifnull(min(since), ?), 0) FROM listings"
        return float(self._db.value(query, time.time()))

    def _rows(self, query: str, **values: object) -> Iterator[Version]:
        """Yield each version as often as the input has it."""
        for row in self._db.execute(query, values):
            yield (version := self._version(row))
            for copy in range(1, row[_COPIES]):
                yield version._replace(copy=copy)

    def _versions(self, query: str, **values: object) -> Iterator[Version]:
        return map(self._version, self._db.execute(query, values))

    def _version(self, row: tuple[Any, ...]) -> Version:
        item_id, status, decision_id, later_ids, stored, code, message, session_id = row[:8]
        columns, emulated, judged_at, number, moment, is_current, member = row[8:_COPIES]
        answers, decision_ids, former = {}, {}, {}
        if stored:
            by_key, later = orjson.loads(stored), orjson.loads(later_ids) if later_ids else {}
            for name, key in self._answer_keys:
                if key in by_key:
                    answers[name], decision_ids[name] = by_key[key], later.get(key, decision_id)
            for name, key in self._former_keys:
                if key in by_key:
                    former[name, key] = by_key[key]
            if not is_current:  # What it lacks is no longer due.
                status = "completed"
        result = Result(
            item_id,
            status,
            decision_id,
            answers,
            Failure(code, message) if code and status != "completed" else None,
            session_id,
            _read_columns(columns),
            bool(emulated),
            datetime.fromtimestamp(judged_at, UTC) if stored and judged_at is not None else None,
            decision_ids,
        )
        may_repeat = row[_COPIES] > 1 or any(row[_COPIES + 1 :])
        return Version(result, number, moment, bool(is_current), member, 0, may_repeat, former)


@contextmanager
def snapshot(job: str | os.PathLike[str]) -> Iterator[Snapshot]:
    """Open a job for reading. Raises `JobError` if it cannot be read."""
    with open_for_reading(Path(job)) as db:
        yield Snapshot(Path(job), db)


def read_wordings(db: Database) -> Wordings:
    rows = db.execute("SELECT number, answer_key, question FROM wordings ORDER BY number")
    rubric = json.loads(db.value("SELECT rubric FROM job"))
    return Wordings([Wording(*row) for row in rows], rubric)


def names_in(db: Database, column: str) -> list[str] | None:
    """Return one of the job's lists of columns, or None if it is not set."""
    names: list[str] | None = json.loads(db.value(f"SELECT ifnull({column}, 'null') FROM job"))
    return names
