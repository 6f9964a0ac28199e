"""Scoring without a file: items in, outcomes out."""

import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager

import anyio

from ..._blocking import Client
from ..._client import AsyncClient
from ..._errors import DecisionsError
from ..._rubric import Questions, prepare_questions
from .._items import Outcome, Sources, as_item, iterate
from .._keys import id_of, key_of, subject_of
from .sender import CONCURRENCY, PacedOperation, Sender, task_group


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
    """Score items, and give each one's `Outcome` as it ends.

    An item is an `Item`, a `Session`, a Session's id, or a state. No more than
    `concurrency` are in hand at once, unread outcomes included, and leaving the
    block cancels them. The same `run_id` replays the same Decisions.
    """
    sender = Sender(client, prepare_questions(questions), concurrency, max_rate)
    salt = os.urandom(16).hex() if run_id is None else run_id
    writer, reader = anyio.create_memory_object_stream[Outcome | Exception]()

    async def work(source: object) -> None:
        item = as_item(source)
        try:
            subject = subject_of(item)
            body = sender.questionnaire.body(subject)
            key = key_of(salt, id_of(item, subject), item.revision, 0, body)
            outcome = Outcome(item, await PacedOperation(sender, body, key).run())
        except DecisionsError as error:
            outcome = Outcome(item, error=error)
        await writer.send(outcome)

    async def feed() -> None:
        with writer:
            try:
                await sender.each(iterate(items), work)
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
