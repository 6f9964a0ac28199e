"""Scoring without a file: items in, outcomes out."""

import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from functools import partial

import anyio

from ..._blocking import Client
from ..._calls.link import Link
from ..._client import AsyncClient
from ..._errors import DecisionsError
from ..._records import Decision
from ..._rubric import Questions, prepare_questions
from .._items import Item, Outcome, Sources, as_item, iterate
from .._keys import id_of, key_of, subject_of
from .._tasks import task_group
from .sender import CONCURRENCY, Sender, Work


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
    the client's timeout, the remaining items end as pending.

    Args:
        client: The client to send with.
        items: An iterable or async iterable of `Item`s, Sessions, Session ids or states.
        questions: A list of questions, or a Rubric class.
        run_id: A stream with the same `run_id` and items replays the same Decisions.
        concurrency: The most items in hand at once, unread outcomes included.
        max_rate: The most new evaluations to ask for in a second.
    """
    prepared = prepare_questions(questions)
    sender = Sender(client, concurrency, max_rate)
    salt = os.urandom(16).hex() if run_id is None else run_id
    writer, reader = anyio.create_memory_object_stream[Outcome | Exception]()

    async def score(item: Item, body: bytes, key: str) -> None:
        operation = sender.operation(prepared, body, key, Link(is_unused=run_id is None))
        result = (await sender.send(operation, item.session_id)).result
        if isinstance(result, Decision):
            await writer.send(Outcome(item, result))
        else:
            await writer.send(Outcome(item, error=result))

    async def work() -> AsyncGenerator[Work, None]:
        async for source in iterate(items):
            item = as_item(source)
            try:
                subject = subject_of(item)
                body = prepared.body(subject)
                key = key_of(salt, id_of(item, subject), item.revision, 0, body)
            except DecisionsError as error:
                yield Work(partial(writer.send, Outcome(item, error=error)), 0)
            else:
                yield Work(partial(score, item, body, key), len(body))

    async def feed() -> None:
        with writer:
            try:
                await sender.run_all(work())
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
