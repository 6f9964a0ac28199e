"""Scoring without a file: items in, outcomes out."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from functools import partial

import anyio

from ..._blocking import Client, async_side
from ..._calls.cost import EvaluationBudget
from ..._calls.create_types import Cause, CreateRequest, PriorState
from ..._client import AsyncClient
from ..._errors import DecisionsError, InvalidRequestError
from ..._records import Decision, Session
from ..._rubric import Questions, prepare_questions
from ..._wire.limits import checked_line
from .._check import InputCheck
from .._input import InputFile
from .._items import Item, Outcome, Sources, as_item, as_session, iterate
from .._keys import id_of, key_of, order_of
from .._tasks import CONCURRENCY, Pool, Work, task_group
from .sender import Patience, Sender, StopSwitch

_QUIET_SECONDS = 1.0  # Trouble from before so long with nothing to send is taken to be over.


@asynccontextmanager
async def stream(
    client: AsyncClient | Client,
    items: Sources,
    *,
    questions: Questions,
    run_id: str | None = None,
    concurrency: int = CONCURRENCY,
    max_rate: float | None = None,
) -> AsyncGenerator[AsyncIterator[Outcome], None]:
    """Score items, and give each one's `Outcome` as it ends. Use it with `async with`.

    Leaving the block cancels the items under way. If nothing is answered for as long as
    the client's timeout, the remaining items end as pending. So does a Session whose turn
    has not finished.

    Args:
        client: The client to send with.
        items: An iterable or async iterable of `Item`s, Sessions, Session ids or states.
        questions: A list of questions, or a Rubric class.
        run_id: A stream with the same `run_id` and items replays the same Decisions.
        concurrency: The most items under way at once, unread outcomes included.
        max_rate: The most new evaluations to ask for in a second.

    Raises:
        InputError: The input is refused. A file or a list is checked whole before anything
            is sent, and any other iterable item by item.
    """
    prepared = prepare_questions(questions)
    api = async_side(client)._api
    pool, patience = Pool(concurrency), Patience(api.settings.timeout)
    sender = Sender(api, max_rate, EvaluationBudget(), patience, StopSwitch())
    if run_id is not None:
        checked_line(run_id, "run_id", 256)
    if isinstance(items, InputFile | list | tuple):
        await asyncio.to_thread(InputCheck(prepared).check_all, items)
    check = InputCheck(prepared)
    salt = os.urandom(16).hex() if run_id is None else run_id
    prior = PriorState(knows_all_records=run_id is None, may_change_key=run_id is None)
    writer, reader = anyio.create_memory_object_stream[Outcome | Exception]()
    under_way, last_ended = 0, sender.clock()

    async def score(item: Item, session: str | Session | None, body: bytes, key: str) -> None:
        nonlocal under_way, last_ended
        found = await sender.look_at(session) if session else None
        if isinstance(found, DecisionsError):
            await writer.send(Outcome(item, error=found))
            return
        if found and isinstance(session, Session):  # It goes by its turn, as in a job.
            _, turn = found
            key = key_of(salt, session.id, turn.id or "", 0, body)
        if not under_way and sender.clock() - last_ended > _QUIET_SECONDS:
            patience.renew()
        under_way += 1
        send = partial(sender.send, prior=prior, session_id=item.session_id)
        ended = await send(CreateRequest(prepared, body, key))
        while ended.cause is Cause.NEEDS_NEW_KEY:
            ended = await send(CreateRequest(prepared, body, os.urandom(16).hex()))
        under_way, last_ended = under_way - 1, sender.clock()
        if isinstance(ended.result, Decision):
            outcome = Outcome(item, ended.result)
        else:
            outcome = Outcome(item, error=ended.result)
        if outcome.status != "pending":
            patience.renew()
        await writer.send(outcome)

    async def work() -> AsyncGenerator[Work, None]:
        async for source in iterate(items):
            item = as_item(source)
            try:
                payload = check.payload_of(item, order_of(item))
                body = prepared.body(payload)
                key = key_of(salt, id_of(item, payload), item.revision, 0, body)
            except InvalidRequestError as error:
                yield Work(partial(writer.send, Outcome(item, error=error)), 0)
            else:
                session = as_session(source) or item.session_id
                yield Work(partial(score, item, session, body, key), len(body))
                await sender.wait_until_free()

    async def feed() -> None:
        with writer:
            try:
                await pool.run_all(work())
            except Exception as error:  # It follows the last outcome, which it must not cut off.
                await writer.send(error)

    async def outcomes() -> AsyncGenerator[Outcome, None]:
        async for value in reader:
            if isinstance(value, Exception):
                raise value
            yield value

    with writer, reader:
        async with task_group() as group, aclosing(outcomes()) as iterator:
            group.start_soon(feed)
            yield iterator
            group.cancel_scope.cancel()
