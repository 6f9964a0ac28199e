"""Bringing a run's input into the job: from a file, a listing or any iterable."""

import json
import math
from collections.abc import AsyncGenerator
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import partial

from attrs import evolve

from ..._calls.api import Api
from ..._calls.hooks import Attempt
from ..._calls.paging import Paginator
from ..._calls.turns import read_turn
from ..._errors import (
    ContextUnavailableError,
    DecisionsError,
    InvalidRequestError,
    NotFoundError,
    ServiceError,
    invalid,
)
from ..._records import Session
from .._check import InputCheck, stored_columns
from .._columns import valid_text
from .._errors import InputError
from .._input import InputFile
from .._items import Item, Sources, as_item, as_session, columns_of, iterate, seconds_of
from .._keys import content_hash, content_id, digest, id_of, order_of
from .._selection.time_range import Listed, gaps_to_catch_up
from .._store.membership import InputRow, KnownSession
from .._store.requests import BATCH_BYTES, BATCH_ROWS
from .._store.writer import BackgroundStore
from .._tasks import for_each
from .status import Progress

_READERS = 32
# The service's clock may differ from ours. Listing a Session twice costs nothing.
_MARGIN_SECONDS = 300


class Loader:
    """Puts items into an open job. Its reads wait out an outage for `patience` seconds."""

    def __init__(
        self, store_thread: BackgroundStore, api: Api, patience: float, progress: Progress
    ) -> None:
        self._call, self._store = store_thread.call, store_thread.store
        self._api, self._patience, self._progress = api, patience, progress
        self._membership = self._store.membership
        rubric = self._store.wordings.prepared(self._store.wordings.rubric)
        self._check = InputCheck(rubric, self._membership.has_sent_field)
        self._column_order: list[str] | None = None
        self._were_busy: set[str] = set()
        self._busy: dict[str, str | None] = {}  # Each Session's status, by its id.

    async def load(
        self, items: Sources, *, keep_earlier: bool, sample: int | None, catch_up: bool | None
    ) -> None:
        """Add the items to the job's input, or make them its whole input."""
        api = Api.of_listing(items) if isinstance(items, Paginator) else self._api
        self._api = api.patient(self._patience, self._tell_of_wait)
        self._reads = self._api.for_many_reads()
        view = await self._call(self._store.view)
        self._were_busy = set(view.busy)
        self._has_listed = bool(await self._call(view.listings))
        name, sources = "The input", items
        if isinstance(items, InputFile):
            name, reader = items._source.name, items._reader
            await self._call(self._store.set_input_file, items._source.path, reader.state_columns)
            sources = reader.items(meant=self._store.state_columns or ())
        elif isinstance(items, Paginator):
            sources = self._listed(items, catch_up)

        unseen = await self._add(sources)
        if keep_earlier:
            await self._add(self._look_up(unseen))
        self._check.finish()
        if not (self._membership.rows or self._busy or keep_earlier):
            raise InputError(f"{name} has no rows, so the job was left as it is.")
        await self._call(partial(self._membership.merge, keep_earlier=keep_earlier, sample=sample))
        await self._call(self._store.note_left_out, self._busy)

    async def _listed(
        self, listing: Paginator[Session], catch_up: bool | None
    ) -> AsyncGenerator[object, None]:
        """Yield a listing's records, after those of the gaps that are to be caught up."""
        if (query := Api.session_query_of(listing)) is not None:
            tonight, note = Listed.of(query), self._store.add_listing
            earlier = await self._call(lambda: self._store.view().listings(tonight.filters))
            for since, until in gaps_to_catch_up(earlier, tonight) if catch_up is not None else ():
                await self._call(note, tonight.filters, since, until, not catch_up)
                if catch_up:
                    start = max(since - _MARGIN_SECONDS, min(earlier[0][0], since))
                    ends = (datetime.fromtimestamp(end, UTC) for end in (start, until))
                    async for session in self._api.sessions_updated_in(listing, *ends):
                        yield session
            await self._call(note, *tonight, False)
        async for record in self._api.listing_like(listing):
            yield record

    async def _look_up(self, ids: set[str]) -> AsyncGenerator[Session, None]:
        """Yield Sessions that were busy. Their `updated_at` may not move when their turn ends."""
        for session_id in sorted(ids):
            with suppress(NotFoundError):
                session = await self._reads.retrieve_session(session_id)
                if not session.archived_at:
                    yield session

    async def _add(self, sources: Sources) -> set[str]:
        """Add items in batches, and return the ids that were busy and are not among them."""
        unseen = set(self._were_busy)
        batch: list[InputRow | Session] = []
        size = 0
        async for source in iterate(sources):
            if session := as_session(source):
                batch.append(session)
                unseen.discard(session.id)
            else:
                batch.append(row := await self._row_of(as_item(source)))
                size += len(row.payload or b"") + len(row.columns)
            if len(batch) == BATCH_ROWS or size > BATCH_BYTES:
                await self._add_batch(batch)
                batch, size = [], 0
        await self._add_batch(batch)
        return unseen

    async def _add_batch(self, batch: list[InputRow | Session]) -> None:
        rows = [entry if isinstance(entry, InputRow) else None for entry in batch]
        sessions = {n: entry for n, entry in enumerate(batch) if _is_a_session(entry)}

        async def read(number: int) -> None:
            entry = sessions[number]
            old = known.get(entry.id)
            is_among_listed = bool(old.revision) if old else self._has_listed
            if isinstance(entry, Session):
                rows[number] = await self._row_of_session(entry, old)
            elif is_among_listed:
                rows[number] = await self._as_if_listed(entry, old)

        if sessions:
            ids = [session.id for session in sessions.values()]
            known = await self._call(self._membership.known_sessions, ids)
            await for_each(sessions, read, at_once=_READERS)
        await self._call(self._membership.add, filter(None, rows))

    async def _as_if_listed(self, row: InputRow, known: KnownSession | None) -> InputRow:
        """Among listed Sessions, an id gets its Session's turn and columns, and keeps its own."""
        listed = row
        if known and row.payload:  # This stands if the Session has gone.
            content = content_hash(known.revision, row.payload)
            listed = row._replace(revision=known.revision, content=content, columns=known.columns)
        with suppress(NotFoundError):
            session = await self._reads.retrieve_session(row.id)
            if not session.archived_at:
                while_busy = row._replace(columns=json.dumps(columns_of(session)))
                listed = await self._row_of_session(session, known) or while_busy
                self._busy.pop(row.id, None)  # An id stays pending instead.
        columns = json.loads(listed.columns) | json.loads(row.columns)
        return listed._replace(columns=json.dumps(columns))

    async def _row_of_session(
        self, session: Session, known: KnownSession | None
    ) -> InputRow | None:
        """Return the row for a listed Session's last turn, or None if that has not finished."""
        item = as_item(session)  # Its revision is its `updated_at`, until its turn is known.
        revision, error = item.revision, None
        is_unchanged = known and item.revision in (known.updated_at or "", known.revision)
        if known and is_unchanged and session.at_rest and session.id not in self._were_busy:
            revision = known.revision
        else:
            with suppress(NotFoundError):  # It has just gone. Sending it tells that for certain.
                turn, _ = await read_turn(self._reads, session)
                if turn is None or not turn.is_finished:
                    self._busy[session.id] = str(session.status)
                    return None
                is_known_by_time = known and is_unchanged and item.revision == known.revision
                if turn.id is None:
                    error = ContextUnavailableError(
                        "The Session has no messages.", code="decision_context_unavailable"
                    )
                elif known and (turn.id == known.judged_turn or is_known_by_time):
                    revision = known.revision
                else:
                    revision = turn.id
        self._busy.pop(session.id, None)
        # Its columns need no check, as we have chosen them. A title must not stop a run.
        row = await self._row_of(evolve(item, revision=revision, columns={}), error)
        row = row._replace(columns=json.dumps(item.columns))
        by_time = content_hash(item.revision, row.payload) if row.payload else None
        return row._replace(listed_at=seconds_of(session.updated_at), other_content=by_time)

    async def _row_of(self, item: Item, error: DecisionsError | None = None) -> InputRow:
        if self._column_order is None:
            order = order_of(item), bool(item._column_order)
            self._column_order = await self._call(self._store.settle_column_order, *order)
        revision, payload = _revision_of(item), None
        try:
            payload = self._check.payload_of(item, self._column_order)
            item_id, content = id_of(item, payload), content_hash(revision, payload)
        except InvalidRequestError as broken:
            error, spelling = broken, ascii((item.state, item.session_id)).encode()
            item_id = content_id(spelling) if item.id is None else str(item.id)
            content = digest([item_id, revision], spelling)
        if valid_text(item_id) != item_id:
            raise invalid("id", f"must be valid text, not {item_id!a}")
        has_id = item.session_id or (item._id_columns if item._is_row else item.id is not None)
        return InputRow(
            id=item_id,
            revision=revision,
            session_id=item.session_id if payload else None,
            columns=stored_columns(item),
            origin=item.origin,
            content=content,
            payload=payload,
            error=error,
            id_columns=item._id_columns if has_id else None,
        )

    def _tell_of_wait(self, attempt: Attempt) -> None:
        progress = self._progress
        progress.stop_waiting()
        if attempt.next == "resend":
            reply = attempt.status_code or "no reply"
            progress.wait_for(ServiceError(f"Reading Sessions gets {reply}."), attempt.elapsed)


def _is_a_session(entry: InputRow | Session) -> bool:
    """Tell whether it is a listed Session, or the id of one and nothing more."""
    return isinstance(entry, Session) or (entry.id == entry.session_id and not entry.revision)


def _revision_of(item: Item) -> str:
    """Refuse a revision that the file cannot hold. It can hold numbers and dates, as text."""
    revision: object = item.revision
    is_nan = isinstance(revision, float) and math.isnan(revision)
    if is_nan or not isinstance(revision, str | int | float | date):
        raise invalid("revision", f"must be text, not {revision!r}. Leave it out if there is none")
    return str(revision)
