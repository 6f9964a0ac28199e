"""Removing people's data from a job."""

import asyncio
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest

import qoder_decisions as qd
from qoder_decisions import bulk
from qoder_decisions.bulk import Item

from ..support import items, until

pytestmark = pytest.mark.usefixtures("unpaced")


def ticket(name, customer, text):
    return Item(name, state={"text": text * 500}, columns={"customer": customer})


def bytes_beside(job):
    return b"".join(path.read_bytes() for path in job.parent.iterdir())


@pytest.fixture
async def tickets(run):
    kept = [ticket(f"kept-{n}", "other", f"Stays {n}.") for n in range(20)]
    await run(
        [
            ticket("secret-1", "secret", "First secret."),
            ticket("secret-2", "secret", "A secret."),
            *kept,
        ]
    )
    await run([ticket("secret-1", "renamed", "Second secret."), *kept])
    return kept


async def test_no_byte_of_any_version_is_left(emulator, tickets, run, job):
    assert bulk.forget(job, where="customer=secret", dry_run=True) == 2
    assert b"secret" in bytes_beside(job)
    assert bulk.forget(job, where="customer=secret") == 2
    assert b"secret" not in bytes_beside(job)
    status = await run(tickets)
    assert (status.completed, status.due, status.earlier) == (20, 0, 0)


async def test_an_id_that_passed_its_answer_on_goes_and_the_answer_stays(run, job):
    await run([Item("secret", state={"a": 1})])
    await run([Item("new", state={"a": 1})])
    assert bulk.forget(job, ["secret"]) == 1
    assert b"secret" not in bytes_beside(job)
    assert (await run([Item("new", state={"a": 1})])).due == 0


async def test_a_span_removes_only_what_is_in_it(emulator, client, run, job):
    for day, title in (1, "secret"), (9, "recent"):
        emulator.add_session(
            "sess_1", ["Hi."] * day, updated_at=datetime(2026, 3, day), title=title
        )
        await run(client.list_sessions())
    assert bulk.forget(job, until=datetime(2026, 3, 5)) == 1
    assert b"secret" not in bytes_beside(job)
    assert [result.columns["title"] for result in bulk.read_results(job)] == ["recent"]


async def test_a_job_that_has_forgotten_everything_takes_new_items(run, job):
    for _ in range(2):
        await run(items(3))
    assert bulk.forget(job, where="status=completed") == 3
    status = await run(items(4), keep_earlier=True)
    assert (status.completed, status.forgotten) == (1, 3)


async def test_what_is_refused(emulator, tickets, run, job):
    with pytest.raises(qd.InvalidRequestError, match="needs a selection"):
        bulk.forget(job, where=[])
    with pytest.raises(qd.InvalidRequestError, match="ids is empty"):
        bulk.forget(job, [], where="customer=secret")
    with pytest.raises(qd.InvalidRequestError, match="The names are"):
        bulk.forget(job, where="client!=secret")
    with pytest.raises(bulk.JobError, match="no job file"):
        bulk.forget(job.with_name("other.job"), "a")
    emulator.latency, before = 0.2, emulator.creates
    running = asyncio.create_task(run(items(1), keep_earlier=True))
    await until(lambda: emulator.creates > before)
    with pytest.raises(bulk.JobError, match="already being run"):
        bulk.forget(job, "secret-1")
    assert (await running).completed == 22


async def test_a_reader_that_keeps_the_bytes_is_named(tickets, job, monkeypatch):
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connect(*a, **k, timeout=0))
    with closing(bulk.read_results(job)) as reader:
        next(reader)
        with pytest.raises(bulk.JobError, match="Another program"):
            bulk.forget(job, where="customer=secret")
    bulk.forget(job, where="customer=secret")
    assert b"secret" not in bytes_beside(job)


@pytest.mark.parametrize("days_ago", [0, 3])
async def test_a_rows_earlier_name_goes_with_it(emulator, run, job, days_ago):
    emulator.clock_offset = -days_ago * 86_400
    await run([Item("old", state={"a": "secret"})])
    await run([Item("new", state={"a": "secret"}, columns={"customer": 7})])
    assert bulk.forget(job, where="customer=7") == 1
    assert b"secret" not in bytes_beside(job)


async def test_items_that_were_never_sent_have_an_age_too(run, job):
    await run([{"secret": number} for number in range(10)], sample=3)
    assert bulk.forget(job, until=datetime(2020, 1, 1)) == 0
    assert bulk.forget(job, until=datetime(2999, 1, 1)) == 10
    assert b"secret" not in bytes_beside(job)


async def test_a_busy_session_is_forgotten_too(emulator, client, run, job):
    emulator.add_session("sess_secret", status="running")
    await run(client.list_sessions())
    assert bulk.forget(job, "sess_secret") == 1
    assert b"secret" not in bytes_beside(job)


@pytest.mark.parametrize("also_by_its_id", [False, True])
async def test_a_session_goes_under_every_id_that_it_has(emulator, run, job, also_by_its_id):
    await run([Item("case-1", session_id="sess_secret"), Item("case-2", session_id="sess_secret")])
    rows = [Item("case-1", session_id="sess_other"), Item("case-2", session_id="sess_secret")]
    rows += ["sess_secret"] * also_by_its_id
    await run(rows)
    assert bulk.forget(job, "sess_secret") == 2 + also_by_its_id
    assert b"secret" not in bytes_beside(job)
    paid = emulator.evaluations
    status = await run(rows)
    assert (status.completed, emulator.evaluations) == (1, paid)
