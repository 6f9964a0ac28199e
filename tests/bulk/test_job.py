import asyncio
import math
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

import qoder_decisions as qd
from qoder_decisions import bulk
from qoder_decisions.bulk import Item, JobError
from qoder_decisions.bulk._store.writer import Store

from ..support import DONE, QUALITY, QUICK, TEAM, Review, completions, items, replying, until

pytestmark = pytest.mark.usefixtures("unpaced")


def counts(status):
    return status.completed, status.failed, status.pending


def results(job, field="id", **options):
    return [getattr(result, field) for result in bulk.read_results(job, **options)]


def each_once(emulator, count):
    return list(completions(emulator).values()) == [1] * count


async def test_a_job_through_faults_and_its_repeat(emulator, run, job):
    emulator.answers = {"resolved": True, "completion": 0.5}
    faults = {n: "disconnect" if n % 2 else "cut_reply" for n in range(10, 300, 15)}
    emulator.fault_for = lambda body: faults.pop(body["state"]["n"], None)
    emulator.inject("decision_timeout", times=2)
    status = await run(items(300, columns={"agent": "a"}))
    assert (counts(status), status.evaluations) == ((300, 0, 0), emulator.evaluations)
    assert (each_once(emulator, 300), faults) == (True, {})
    first = next(bulk.read_results(job))
    assert (first.answers, first.columns) == (emulator.answers, {"agent": "a"})
    sent = emulator.creates
    status = await run(items(300))
    assert (counts(status), status.evaluations, emulator.creates) == ((300, 0, 0), 0, sent)


async def test_only_new_and_changed_rows_are_sent(emulator, run, job):
    await run(items(10))
    edited = [*items(12)[2:], Item("i0", state={"n": "edited"})]
    Random(0).shuffle(edited)
    status = await run(edited + edited[:1])
    assert (status.done, status.earlier, status.repeated) == (3, 1, 1)
    assert results(job) == [item.id for item in edited]
    assert results(job, earlier=True)[0] == "i1"
    assert (await run(items(12))).done == 0
    assert each_once(emulator, 13)


async def test_the_order_of_a_states_keys_does_not_matter(run):
    await run([{"a": 1, "b": {"c": 1, "d": 2}}])
    assert (await run([{"b": {"d": 2, "c": 1}, "a": 1}])).done == 0


@pytest.mark.parametrize(
    ("questions", "asked"),
    [
        ([DONE], []),
        ([DONE, TEAM], [["team"]]),
        ([QUALITY, DONE], []),
        ([qd.yes_no("Fixed?", name="resolved"), QUALITY], [["resolved"]]),
    ],
)
async def test_another_rubric_costs_only_the_answers_that_are_lacking(
    emulator, run, job, questions, asked
):
    await run(items(1))
    [before] = bulk.read_results(job)
    status = await run(items(1), questions=questions)
    [after] = bulk.read_results(job)
    assert [[q["name"] for q in body["questions"]] for body in emulator.completed[1:]] == asked
    assert (status.asked_again, status.completed) == (len(asked), 1)
    assert list(after.answers) == [question.name for question in questions]
    assert after.decision_id == before.decision_id

    await run(items(1))
    assert list(bulk.read_results(job)) == [before]
    assert emulator.creates == 1 + len(asked)


async def test_another_service_or_other_columns_are_refused(run, job, server, tmp_path):
    (tmp_path / "in.csv").write_text("id,a,b\n1,x,y\n", "utf-8")
    await run(bulk.read_items(tmp_path / "in.csv"))
    with pytest.raises(JobError, match="other state columns"):
        await run(bulk.read_items(tmp_path / "in.csv", state_columns="a"))
    with pytest.raises(JobError, match="another service"):
        await bulk.run_job(server.client(), [], questions=Review, job=job)


async def test_a_broken_input_costs_and_changes_nothing(emulator, run, job):
    clashing = [*items(600), Item("i3", state={"n": "other"})]
    with pytest.raises(bulk.InputError, match="'i3' came earlier"):
        await run(clashing)
    assert not job.exists()
    await run(items(2))
    with pytest.raises(bulk.InputError):
        await run(clashing)
    assert (results(job), emulator.creates) == (["i0", "i1"], 2)


async def test_an_item_fails_for_its_own_sake_alone(emulator, run, job):
    emulator.strict_sessions = True
    bad = [{"a": "\x1b"}, {"a": "x" * 200_000}, {"a": "\n" * 600_000}, *(f"s{n}" for n in range(9))]
    assert counts(await run([*bad, *items(2)])) == (2, 12, 0)
    assert bulk.summarize(job).coverage.failed_by_code == {
        "not_found": 9,
        "invalid_decision_input": 2,
        "decision_context_too_large": 1,
    }


@pytest.mark.parametrize("poisoned", [0, 19])
async def test_an_item_that_breaks_the_judge_fails_and_can_be_retried(emulator, run, poisoned):
    emulator.answers = lambda _, state: "nonsense" if state["n"] == poisoned else None
    assert counts(await run(items(20))) == (19, 1, 0)
    emulator.answers = {}
    assert (await run(items(20))).done == 0
    assert counts(await run(items(20), retry_failed=True)) == (20, 0, 0)
    assert each_once(emulator, 20)


async def test_retry_failed_makes_a_new_operation_of_a_lasting_failure(emulator, run):
    emulator.add_session("sess_1", [])
    assert counts(await run(["sess_1"])) == (0, 1, 0)
    assert counts(await run(["sess_1"], retry_failed=True)) == (0, 1, 0)
    emulator.add_session("sess_1", ["Now there is something."])
    emulator.inject(401)
    assert counts(await run(["sess_1"], retry_failed=True)) == (0, 1, 0)
    assert counts(await run(["sess_1"], retry_failed=True)) == (0, 1, 0)
    assert counts(await run(["sess_1"], retry_failed=True)) == (1, 0, 0)


@pytest.mark.parametrize("kind", ["unstored", "stored", "stored and unnamed"])
async def test_a_spent_quota_stops_the_job_and_a_top_up_resumes_it(emulator, run, kind):
    emulator.quota, emulator.store_refusals = 10, kind == "stored"
    if kind == "stored and unnamed":
        emulator.inject("decision_quota_exhausted", named=False, times=3)
    status = await run(items(200), concurrency=4)
    assert isinstance(status.stopped_by, qd.QuotaExhaustedError)
    assert (status.failed, emulator.creates < 20) == (0, True)
    emulator.quota = None
    emulator.clear_faults()
    assert counts(await run(items(200))) == (200, 0, 0)
    assert each_once(emulator, 200)


@pytest.mark.parametrize("fault", ["decision_upstream_unavailable", 503, "lose_reply", 404])
async def test_an_outage_stops_the_job_and_fails_nothing(emulator, run, fault):
    emulator.inject(fault, times=math.inf)
    status = await run(items(100), concurrency=4, patience=0.2)
    assert (counts(status), bool(status.stopped_by)) == ((0, 0, 100), True)
    emulator.clear_faults()
    emulator.advance(60)
    assert counts(await run(items(100))) == (100, 0, 0)
    assert each_once(emulator, 100)


async def test_a_redirect_is_no_items_fault(server, job):
    server.replies = [replying(301, Location="/")]
    async with server.client() as client:
        status = await bulk.run_job(client, items(9), questions=Review, job=job, concurrency=1)
    assert (counts(status), status.done) == ((0, 0, 9), 5)


async def test_an_expired_token_stops_the_job(emulator, run):
    def expire(status):
        if status.done == 10:
            emulator.expire_token("emulator-token")

    status = await run(items(30), concurrency=1, on_progress=expire)
    assert (counts(status), type(status.stopped_by)) == ((10, 0, 20), qd.AuthenticationError)


async def test_a_job_outlives_a_service_accounts_tokens(emulator, job):
    def expire(status):
        if status.done >= 10 and emulator.exchanges == 1:
            emulator.expire_token()

    async with emulator.client(token=qd.ServiceAccount("key")) as client:
        options = {"job": job, "concurrency": 3, "on_progress": expire}
        status = await bulk.run_job(client, items(30), questions=Review, **options)
    assert (counts(status), emulator.exchanges) == ((30, 0, 0), 2)


async def test_an_item_that_times_out_stays_pending(emulator, run, job):
    emulator.latency = 0.2
    async with emulator.client(timeout=0.1, retry=QUICK) as hasty:
        assert counts(await bulk.run_job(hasty, items(2), questions=Review, job=job)) == (0, 0, 2)
    assert counts(await run(items(2))) == (2, 0, 0)
    assert each_once(emulator, 2)


async def test_a_retry_after_of_hours_stops_the_job(emulator, run):
    emulator.inject(429, retry_after=7200)
    assert (await run(items(9), concurrency=1)).stopped_by.retry_after == 7200


async def test_a_running_job_refuses_a_runner_serves_a_report_and_stops_gently(emulator, run, job):
    emulator.latency, stop = 0.3, asyncio.Event()
    first = asyncio.create_task(run(items(50), concurrency=3, stop=stop))
    await until(lambda: emulator.evaluations)
    with pytest.raises(JobError, match="already being run"):
        await run(items(50))
    assert bulk.summarize(job).coverage.total == 50
    stop.set()
    status = await first
    assert status.completed == emulator.evaluations < 50


async def test_a_cancelled_job_resumes(emulator, run):
    emulator.latency = 0.05
    first = asyncio.create_task(run(items(50), concurrency=9))
    await until(lambda: emulator.evaluations > 10)
    first.cancel()
    await asyncio.wait([first])
    assert counts(await run(items(50))) == (50, 0, 0)
    assert each_once(emulator, 50)


async def test_dry_run_and_limit(emulator, run, job):
    status = await run(items(9), dry_run=True)
    assert (status.due, emulator.creates, job.exists()) == (9, 0, False)
    assert status.first_request.startswith(b'{"state":{"n":0},"questions":[')
    assert counts(await run(items(9), limit=4)) == (4, 0, 5)
    assert (await run(items(2), dry_run=True)).first_request is None
    assert len(results(job)) == 9


async def test_only_new_and_changed_sessions_at_rest_are_scored(emulator, client, run, job):
    then = datetime.now(UTC) - timedelta(hours=2)
    for name, status in ("a", "idle"), ("b", "terminated"), ("c", "running"):
        emulator.add_session(name, status=status, updated_at=then, template="support")
    status = await run(client.list_sessions())
    assert (status.completed, status.busy) == (2, 1)
    emulator.add_session("a", ["Hello.", "Hi."], template="support")
    emulator.add_session("c")
    assert counts(await run(client.list_sessions(updated_after=then))) == (3, 0, 0)
    assert completions(emulator) == {'"a"': 2, '"b"': 1, '"c"': 1}
    assert [group.label for group in bulk.summarize(job, by="template").groups] == [
        "default",
        "support",
    ]
    assert not [
        secret for secret in (b"emulated-secret", b"emulator-token") if secret in job.read_bytes()
    ]


async def test_a_slow_disk_does_not_stall_the_loop(emulator, run, monkeypatch):
    release, record = threading.Event(), Store.save_items
    monkeypatch.setattr(Store, "save_items", lambda *args: release.wait(30) and record(*args))
    task = asyncio.create_task(run(items(20)))
    await until(lambda: len(emulator.completed) == 20)
    release.set()
    assert counts(await task) == (20, 0, 0)


async def test_a_full_disk_is_explained_and_loses_nothing(emulator, run, job, monkeypatch):
    commit = Store.commit_input

    def then_fill_the_disk(store):
        commit(store)
        [(pages,)] = store._db.execute("PRAGMA page_count")
        store._db.execute(f"PRAGMA max_page_count = {pages + 2}")

    with monkeypatch.context() as patch:
        patch.setattr(Store, "commit_input", then_fill_the_disk)
        with pytest.raises(JobError, match="disk may be full"):
            await run(items(200), concurrency=4)
    assert set(results(job, "status")) == {"completed", "pending"}
    assert counts(await run(items(200))) == (200, 0, 0)
    assert each_once(emulator, 200)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"id,text\n1,hello\n" * 9, "not a job file"),
        (b"\n", "not a job file"),
        ("CREATE TABLE other (a)", "not a job file"),
        ("PRAGMA application_id = 0x51444A42; PRAGMA user_version = 5", "Upgrade"),
    ],
)
async def test_a_file_that_is_no_job_is_left_as_it_is(run, job, content, said):
    if isinstance(content, bytes):
        job.write_bytes(content)
    else:
        with closing(sqlite3.connect(job)) as db:
            db.executescript(content)
    before = job.read_bytes()
    with pytest.raises(JobError, match=said):
        await run(items(1))
    with pytest.raises(JobError, match=said):
        bulk.summarize(job)
    assert job.read_bytes() == before


async def test_a_job_in_a_missing_folder(run, job):
    with pytest.raises(JobError, match="Check its folder"):
        await run(items(1), job=job / "a.job")


async def test_an_outage_fails_nothing_however_few_items_are_left(emulator, run):
    await run(items(1))
    emulator.inject("decision_upstream_unavailable", times=math.inf)
    assert counts(await run(items(4), patience=0.1)) == (1, 0, 3)


async def test_a_pending_session_waits_while_a_turn_is_under_way(emulator, client, run):
    emulator.add_session("a")
    await run(client.list_sessions(), limit=0)
    emulator.add_session("a", status="running")
    assert ((await run(client.list_sessions())).due, emulator.creates) == (0, 0)


async def test_sentences_and_tables_are_not_taken_for_session_ids(emulator, run, job):
    assert counts(await run(["It works", "sess_1\n", "sess_1"])) == (1, 1, 0)
    assert results(job, "session_id") == [None, "sess_1"]
    with pytest.raises(qd.InvalidRequestError, match="not a table"):
        await run(type("Frame", (list,), {"columns": []})(["id"]))


async def test_the_blocking_client_serves_too(service, job):
    with qd.Client() as client:
        assert (await bulk.run_job(client, items(2), questions=Review, job=job)).completed == 2


async def test_an_outage_after_a_first_success_fails_nothing(emulator, run):
    def start_the_outage(status):
        if status.completed == 1:
            emulator.fault_rates = {"decision_upstream_unavailable": 1}

    status = await run(items(20), concurrency=1, on_progress=start_the_outage, patience=0.3)
    assert counts(status) == (1, 0, 19)


async def test_failures_between_successes_do_not_stop_the_job(emulator, run):
    emulator.answers = lambda _, state: "nonsense" if state["n"] % 4 == 0 else None
    status = await run(items(20), concurrency=1)
    assert (counts(status), status.stopped_by) == ((15, 5, 0), None)


async def test_the_main_file_copied_alone_during_a_run_is_a_job(emulator, run, job):
    copy = job.with_name("copy.job")

    def copy_once(_):
        if not copy.exists():
            code = "import shutil, sys; shutil.copy(*sys.argv[1:])"  # Closing it here drops locks.
            subprocess.run([sys.executable, "-c", code, job, copy], check=True)

    await run(items(3), on_progress=copy_once)
    assert counts(await run(items(3), job=copy)) == (3, 0, 0)
    assert each_once(emulator, 3)


@pytest.mark.parametrize("code", ["decision_quota_exhausted", "decision_rate_limited"])
async def test_a_stored_refusal_is_not_counted_as_an_evaluation(emulator, run, code):
    emulator.inject(code)
    status = await run(items(1))
    assert status.evaluations == status.completed
