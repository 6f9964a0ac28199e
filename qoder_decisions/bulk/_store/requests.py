"""Which requests a run sends, in which order, and what came of them. Every method blocks."""

import json
from collections.abc import Iterable
from contextlib import closing
from typing import Any, NamedTuple

import orjson
from attrs import asdict

from ..._records import Context
from .._tries import JobItem, with_request
from .._wordings import Wordings
from .database import Database
from .schema import CURRENT, MEMBERS, UNFINISHED

BATCH_ROWS, BATCH_BYTES = 256, 4 << 20
_MOST_HELD_BACK, _LEAST_STEP = 50, 5

# In the order of JobItem's fields.
_ITEM = """items.number, ifnull(key_id, id), revision, session_id, generation, key_number, status,
    tried, p_value, decision_id, error_code, error_message, judged_at, was_refused,
    maybe_completed, asked, answers"""
# Steps of the golden ratio spread evenly over any length.
_SCATTERED = "place * 2654435761 % 4294967296"
_HAS_PAYLOAD = "EXISTS (SELECT * FROM payloads WHERE payloads.item = items.number)"

_RELATIVES = """items AS own CROSS JOIN items AS other WHERE own.number = ? AND (
    other.number = own.copied_from OR other.copied_from = ifnull(own.copied_from, own.number))"""


class Due(NamedTuple):
    """An item that a run is to send, with its place in the run's order, and what is judged."""

    place: int
    payload: bytes
    item: JobItem


class Requests:
    """The requests of one run. Making it notes those that a crash has cut off.

    With a run id, a lost job file may have sent any of them.
    """

    def __init__(self, db: Database, wordings: Wordings, *, has_run_id: bool) -> None:
        self._db, self._wordings, self._has_run_id = db, wordings, has_run_id
        self._last_in_order = 0  # The places after this one are those that were held back.
        # After a crash, anything that was queued may have been in flight.
        db.execute(
            """UPDATE items SET maybe_completed = TRUE, is_queued = FALSE
            WHERE status != 'completed' AND is_queued"""
        )

    def plan(self, first_position: int, last_old_item: int) -> int:
        """Give each item of the input, and each unfinished one, the questions that it lacks.

        Args:
            first_position: Where the input begins.
            last_old_item: Later items are new. Unless they are copies, they are to be asked all.

        Returns:
            How many of them have answers, and are asked again.
        """
        self._db.execute(
            f"""CREATE TEMP TABLE planned AS
            SELECT members.number FROM {MEMBERS}
                WHERE {CURRENT} AND position >= :first AND (item <= :last OR answers IS NOT NULL)
            UNION SELECT members.number FROM {UNFINISHED} WHERE {CURRENT} AND item <= :last""",
            {"first": first_position, "last": last_old_item},
        )
        rows = self._db.execute(
            f"""SELECT {_ITEM} FROM planned CROSS JOIN {MEMBERS}
            WHERE members.number = planned.number AND {_HAS_PAYLOAD}"""
        )
        asked_again = 0
        for stored in map(_as_item, rows):
            item = stored
            if item.answers and self._wordings.lacking(item.answers):
                item = self._with_request_of_a_copy(self._with_answers_of_copies(item))
            lacking = self._wordings.lacking(item.answers)
            asked_again += bool(lacking and item.answers)
            if (planned := _planned(item, lacking)) != stored:
                self.save([planned])
        return asked_again

    def _with_answers_of_copies(self, item: JobItem) -> JobItem:
        """An item may have been asked more while it stood under another id."""
        relatives = self._db.execute(
            f"""SELECT other.answers, other.later_decision_ids
            FROM {_RELATIVES} AND other.later_decision_ids IS NOT NULL""",
            (item.number,),
        )
        for answers, decision_ids in relatives.fetchall():
            item = item._replace(answers=json.loads(answers) | dict(item.answers))
            self._add_answers(item, json.loads(decision_ids))
        return item

    def _with_request_of_a_copy(self, item: JobItem) -> JobItem:
        """What it lacks may have been paid for under another id. Then that request goes first."""
        query = f"""SELECT other.asked, other.generation, other.key_number, other.decision_id
            FROM {_RELATIVES} AND other.maybe_completed AND NOT own.maybe_completed"""
        for asked, generation, key_number, decision_id in self._db.execute(query, (item.number,)):
            request = with_request(item, tuple(json.loads(asked)))
            if set(request.asked) & set(self._wordings.lacking(item.answers)):
                return request._replace(
                    generation=generation,
                    key_number=key_number,
                    decision_id=decision_id,
                    maybe_completed=True,
                )
        return item

    def select_due(self, first_position: int, retry_failed: bool, limit: int | None) -> int:
        """Put the items that this run sends in order, and count them.

        Those tried least go first, so that bad items block no others. Then this run's
        input goes before older items. A few evenly spaced items go last, so that bad items at
        the end are followed by answers, and do not look like an outage.
        """
        db = self._db
        db.execute("CREATE TEMP TABLE due (place INTEGER PRIMARY KEY AUTOINCREMENT, member, rows)")
        count = db.execute(
            f"""INSERT INTO due (member, rows) SELECT min(members.number), sum(copies)
            FROM {UNFINISHED} WHERE {CURRENT} AND (status = 'pending' OR :retry_failed)
            AND {_HAS_PAYLOAD} AND id NOT IN (SELECT id FROM busy) GROUP BY item
            ORDER BY tried, min(position) < :first, min(position) LIMIT ifnull(:limit, -1)""",
            {"retry_failed": retry_failed, "first": first_position, "limit": limit},
        ).rowcount
        self._last_in_order = count
        held_back = f"FROM due WHERE place <= {count} AND place % ? = 0"
        step = (max(count // _MOST_HELD_BACK, _LEAST_STEP),)
        db.execute(
            f"INSERT INTO due (member, rows) SELECT member, rows {held_back} ORDER BY {_SCATTERED}",
            step,
        )
        db.execute(f"DELETE {held_back}", step)
        return count

    def scatter(self, after: int) -> None:
        """Put the items after a place in a new order, in which neighbours are far apart."""
        last = self._db.value("SELECT max(place) FROM due")
        self._db.execute(
            f"""INSERT INTO due (member, rows) SELECT member, rows FROM due WHERE place > ?
            ORDER BY place > ?, {_SCATTERED}""",
            (after, self._last_in_order),
        )
        self._db.execute("DELETE FROM due WHERE place <= ?", (last,))

    def count_due_and_sent(self) -> int:
        """Count the due items that an earlier run has sent, or may have."""
        query = f"""SELECT count(*) FROM due CROSS JOIN {MEMBERS}
            WHERE members.number = member AND (tried OR maybe_completed OR ?)"""
        return int(self._db.value(query, self._has_run_id))

    def take_batch(self, after: int) -> list[Due]:
        """Return the next batch to send, from just after a place, and note that it is queued."""
        query = f"""SELECT place, payload, rows, {_ITEM} FROM due CROSS JOIN {MEMBERS}
            CROSS JOIN payloads ON payloads.item = items.number
            WHERE members.number = member AND place > ? ORDER BY place"""
        batch: list[Due] = []
        size = 0
        with closing(self._db.execute(query, (after,))) as found:
            for place, payload, rows, *fields in found:
                item = _as_item(fields)
                maybe_completed = item.maybe_completed or (self._has_run_id and not item.tried)
                is_new = not (item.tried or maybe_completed)
                item = item._replace(rows=rows, maybe_completed=maybe_completed, is_new=is_new)
                batch.append(Due(place, payload, item))
                size += len(payload)
                if len(batch) == BATCH_ROWS or size > BATCH_BYTES:
                    break
        numbers = ",".join(str(due.item.number) for due in batch)
        self._db.execute(f"UPDATE items SET is_queued = TRUE WHERE number IN ({numbers})")
        return batch

    def payload_of(self, number: int) -> bytes:
        return bytes(self._db.value("SELECT payload FROM payloads WHERE item = ?", number))

    def save(self, items: Iterable[JobItem]) -> None:
        """Write some items as they now are, in the caller's transaction."""
        for item in items:
            if item.decision:
                self._save_decision(item)
            self._db.execute(
                """UPDATE items SET status = :status, asked = :wordings, generation = :generation,
                key_number = :key_number, tried = :tried, p_value = :p_value,
                judged_at = :judged_at, decision_id = :decision_id, error_code = :error_code,
                error_message = :error_message, was_refused = :was_refused,
                maybe_completed = :maybe_completed, is_queued = is_queued AND :status != 'completed'
                WHERE number = :number""",
                item._asdict() | {"wordings": json.dumps(item.asked)},
            )

    def set_time(self, number: int, time: float | None) -> None:
        """Give a later time to a listed Session that has no answers yet."""
        self._db.execute(
            "UPDATE items SET happened_at = :time"
            " WHERE number = :number AND answers IS NULL AND happened_at < :time",
            {"number": number, "time": time},
        )

    def finish(self) -> None:
        """Note that every request of this run is accounted for."""
        self._db.execute(
            "UPDATE items SET is_queued = FALSE WHERE status != 'completed' AND is_queued"
        )

    def _save_decision(self, item: JobItem) -> None:
        decision = item.decision
        assert decision
        context = decision.context or Context()
        is_first = self._db.execute(
            """UPDATE items SET answers = ?, first_decision_id = ?, context = ?, judged_turn = ?,
            emulated = ?, answered_in_write = (SELECT write_number FROM job)
            WHERE number = ? AND answers IS NULL""",
            (
                orjson.dumps(item.answers).decode(),
                decision.id,
                json.dumps(asdict(context)),
                context._turn_id,
                decision.emulated,
                item.number,
            ),
        ).rowcount
        if not is_first:
            self._add_answers(item, dict.fromkeys(item.answers, decision.id))

    def _add_answers(self, item: JobItem, decision_ids: dict[str, str]) -> None:
        """Store the answers that an answered item lacks in the file. Its day stays."""
        query = "SELECT answers, ifnull(later_decision_ids, '{}') FROM items WHERE number = ?"
        stored, later = map(json.loads, self._db.execute(query, (item.number,)).fetchone())
        later |= {key: decision_ids[key] for key in decision_ids if key not in stored}
        self._db.execute(
            """UPDATE items SET answers = ?, later_decision_ids = ?,
            happened_at = ifnull(happened_at, judged_at) WHERE number = ?""",
            (json.dumps(dict(item.answers) | stored), json.dumps(later), item.number),
        )


def _as_item(row: Any) -> JobItem:
    *fields, asked, answers = row
    return JobItem(*fields)._replace(
        asked=tuple(orjson.loads(asked)), answers=orjson.loads(answers or "{}")
    )


def _planned(item: JobItem, lacking: tuple[int, ...]) -> JobItem:
    """Return an item with its next request. One that may have been paid for goes first."""
    if not lacking:
        return item._replace(status="completed")  # Its request is kept, in case it is due again.
    is_same_request = item.status != "completed" and set(item.asked) == set(lacking)
    if is_same_request:
        return item
    if item.maybe_completed:
        return item._replace(status="pending") if item.status == "completed" else item
    return with_request(item, lacking)
