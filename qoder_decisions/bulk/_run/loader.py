"""Bringing a run's input into the job: from a file, a listing or any iterable."""

from collections.abc import AsyncGenerator

from ..._calls.api import Api
from ..._calls.hooks import Attempt
from ..._calls.paging import Paginator
from ..._errors import ServiceError
from ..._wire.requests import PreparedQuestions
from .._check import InputCheck
from .._errors import InputError
from .._input.files import InputFile
from .._items import Sources, as_item, as_session, iterate
from .._store.background import BackgroundStore
from .._store.roster import InputRow
from .._store.writer import BATCH_BYTES, BATCH_ROWS
from .spans import span_of
from .status import Progress

_RUNNING = {"running", "rescheduling", "canceling"}


class Loader:
    """Puts items into an open job. A listing waits out an outage for `patience` seconds."""

    def __init__(
        self,
        store_thread: BackgroundStore,
        api: Api,
        questions: PreparedQuestions,
        patience: float,
        progress: Progress,
    ) -> None:
        self._call, self._store = store_thread.call, store_thread.store
        self._api, self._patience = api.patient(patience, self._tell_of_wait), patience
        self._progress = progress
        self._busy: dict[str, str | None] = {}  # Each Session's status, by its id.
        self._column_order: list[str] | None = None
        self._check = InputCheck(questions, self._store.roster.has_sent_field)

    async def load(self, items: Sources, *, keep_earlier: bool) -> None:
        """Add the items to the job's input, or make them its whole input."""
        roster = self._store.roster
        sources = await self._note_source(items)
        if keep_earlier:
            sources = self._with_sessions(sources, await self._call(roster.busy))
        await self._add(sources)
        self._check.finish()
        if self._column_order is None and not self._busy and not keep_earlier:
            name = items._name if isinstance(items, InputFile) else "The input"
            raise InputError(f"{name} has no rows, so the job was left as it is.")
        if not isinstance(items, Paginator):
            await self._call(self._store.set_copies, self._progress.repeated)
        await self._call(roster.set_busy, self._busy)
        unknown = {str(status) for status in self._busy.values()} - _RUNNING
        self._progress.unknown_statuses = tuple(sorted(unknown))
        if not keep_earlier:
            await self._call(roster.drop_earlier)
            await self._call(roster.pass_on_answers)

    async def _note_source(self, items: Sources) -> Sources:
        """Note in the job where its input comes from, and return the input as the job reads it."""
        if isinstance(items, InputFile):
            file = items._for_job(self._store.first_format, self._store.state_columns or ())
            await self._call(self._store.set_input_file, file._path, file._state_columns)
            return file
        if isinstance(items, Paginator):
            if span := span_of(items):
                await self._call(self._store.add_span, *span)
            return Api.patient_listing(items, self._patience, self._tell_of_wait)
        return items

    async def _with_sessions(self, items: Sources, ids: set[str]) -> AsyncGenerator[object, None]:
        """The items, and then those of these Sessions that they lack.

        The `updated_at` of a Session may not move when its turn ends. Then no later
        listing would have it.
        """
        async for source in iterate(items):
            if session := as_session(source):
                ids.discard(session.id)
            yield source
        for session_id in sorted(ids):
            async for session in Paginator(self._api.sessions({"search": session_id})):
                if session.id == session_id:
                    yield session

    async def _add(self, items: Sources) -> None:
        add = self._store.roster.add
        batch: list[InputRow] = []
        size = 0
        async for source in iterate(items):
            session = as_session(source)
            if session and not session.at_rest:
                self._busy[session.id] = session.status
                continue
            item = as_item(session or source)
            if self._column_order is None:
                self._column_order = await self._call(
                    self._store.settle_column_order, item._column_order
                )
            row = InputRow.of(item, self._check, self._column_order, is_listed=bool(session))
            batch.append(row)
            size += len(row.subject or b"") + len(row.columns)
            if len(batch) == BATCH_ROWS or size > BATCH_BYTES:
                self._progress.repeated += await self._call(add, batch)
                batch, size = [], 0
        self._progress.repeated += await self._call(add, batch)

    def _tell_of_wait(self, attempt: Attempt) -> None:
        progress = self._progress
        progress.stop_waiting()
        if attempt.next == "resend":
            reply = attempt.status_code or "no reply"
            progress.delayed_by = ServiceError(f"The listing of Sessions gets {reply}.")
            progress.seconds_waited = attempt.elapsed
            progress.report()
