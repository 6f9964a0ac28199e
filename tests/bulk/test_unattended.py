"""Jobs that nobody watches, on a virtual clock."""

import asyncio
import math
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import qoder_decisions as qd
from qoder_decisions import bulk

from ..scenarios import seeded, wire_to
from ..support import DONE, items, record
from ..virtual import Wire, now, service_of, virtual
from .test_job import counts, each_once, results


@pytest.fixture
def wire():
    with seeded(0) as random:
        yield wire_to(random)


@pytest.fixture
def run(wire, job):
    def run(rows, **options):
        return bulk.run_job(wire.client(), rows, **{"questions": [DONE], "job": job, **options})

    return run


def break_rows(service, is_bad, fault):
    """Make some rows always meet a fault: an error code, a bare status or a dropped connection."""
    service.fault_for = lambda body: fault if is_bad(body["state"]["n"]) else None


async def outage(service, fault, start, end):
    await asyncio.sleep(start)
    service.inject(fault, times=math.inf)
    await asyncio.sleep(end - start)
    service.clear_faults()


@pytest.mark.parametrize(
    "fault", [503, "lose_request", "decision_upstream_unavailable", "decision_upstream_error"]
)
@virtual
async def test_four_minutes_of_outage_are_waited_out(wire, run, fault):
    wire.service.rate_limit, seen = 20, []
    status, _ = await asyncio.gather(
        run(items(1200), patience=600, on_progress=seen.append),
        outage(wire.service, fault, 20, 260),
    )
    assert (counts(status), each_once(wire.service, 1200)) == ((1200, 0, 0), True)
    assert sum(20 <= post.sent < 260 for post in wire.posts) < 400
    assert sum(270 <= post.sent < 280 for post in wire.posts) > 0.85 * 20 * 10
    waits = [status.seconds_waited for status in seen if status.delayed_by]
    assert (min(waits) < 5, status.delayed_by) == (True, None)
    assert 220 < max(waits) < 250


@pytest.mark.parametrize("fault", [503, "silence", "decision_upstream_error"])
@virtual
async def test_an_outage_that_lasts_for_nights_fails_nothing(wire, run, fault):
    wire.service.inject(fault, times=math.inf)
    for _ in range(5):
        began = now()
        status = await run(items(30), patience=100)
        assert (counts(status), bool(status.stopped_by)) == ((0, 0, 30), True)
        assert 100 <= now() - began < 165


@virtual
async def test_answers_from_before_an_outage_fail_no_item(wire, job):
    client = wire.client(retry=qd.RetryPolicy(initial_wait=2))
    wire.service.inject("lose_request")  # The first item is sent again after the others.
    status, _ = await asyncio.gather(
        bulk.run_job(client, items(4), questions=[DONE], job=job),
        outage(wire.service, 502, 0.9, 240),
    )
    assert counts(status) == (3, 0, 1)


@virtual
async def test_a_replay_in_an_outage_fails_no_item(wire, run, job):
    wire.service.date_header = False
    await run(items(4)[3:], run_id="build 7")
    job.unlink()
    wire.service.inject(503, on="read")  # So nothing shows that the replay is old.
    status, _ = await asyncio.gather(
        run(items(4), run_id="build 7"),
        outage(wire.service, "decision_upstream_unavailable", 0, 60),
    )
    assert counts(status) == (4, 0, 0)


@pytest.mark.parametrize(("fault", "good"), [("decision_upstream_error", 500), (502, 100)])
@virtual
async def test_500_bad_rows_at_the_head_block_no_others(wire, run, fault, good):
    wire.service.rate_limit = 50
    break_rows(wire.service, lambda n: n < 500, fault)
    status = await run(items(500 + good), patience=600)
    assert status.completed == good
    for _ in range(5):
        status = await run(items(500 + good), patience=600)
    assert (counts(status), wire.service.evaluations < good + 5 * 500) == ((good, 500, 0), True)


@pytest.mark.parametrize("fault", ["lose_request", 403])
@virtual
async def test_a_dozen_scattered_bad_rows_end_as_failed(wire, run, fault):
    break_rows(wire.service, lambda n: n % 10 == 5, fault)
    for _ in range(15 if fault == 403 else 6):  # A row's first 403 stops the run.
        status = await run(items(120), patience=600, concurrency=4)
    assert (counts(status), now() < 900) == ((108, 12, 0), True)


@virtual
async def test_an_outage_does_not_use_up_max_evaluations(wire, run):
    status, _ = await asyncio.gather(
        run(items(20), max_evaluations=20, patience=600), outage(wire.service, 503, 0, 240)
    )
    assert (counts(status), wire.service.evaluations) == ((20, 0, 0), 20)


async def test_a_stop_saves_the_latest_record_and_not_an_earlier_failed_one(server, job):
    failed, stop = record(status="failed", error={"code": "decision_timeout"}), asyncio.Event()
    server.replies = [failed, failed, record(id="dec_2", status="running")]

    def stop_at_the_first_poll(attempt):
        if attempt.next == "poll":
            stop.set()

    async with server.client(on_attempt=stop_at_the_first_poll) as client:
        await bulk.run_job(client, items(1), questions=[DONE], job=job, stop=stop)
    assert results(job, "decision_id") == ["dec_2"]


@virtual
async def test_five_bad_rows_at_the_head_of_a_limited_run(wire, run):
    break_rows(wire.service, lambda n: n < 5, "decision_upstream_error")
    seen = [counts(await run(items(15), limit=5)) for _ in range(5)]
    assert (seen[2], seen[4]) == ((10, 0, 5), (10, 5, 0))


@virtual
async def test_a_row_that_a_firewall_forbids(wire, run):
    break_rows(wire.service, lambda n: n == 3, 403)
    first = await run(items(200))
    assert (type(first.stopped_by), first.done < 10) == (qd.PermissionDeniedError, True)
    assert counts(await run(items(200))) == (199, 1, 0)


@pytest.mark.parametrize("fault", ["decision_upstream_error", "lose_reply", 400])
@virtual
async def test_bad_rows_that_are_all_that_is_due_fail_after_three_runs(wire, run, job, fault):
    break_rows(wire.service, lambda n: True, fault)
    assert [counts(await run(items(2))) for _ in range(3)] == [(0, 0, 2), (0, 0, 2), (0, 2, 0)]
    assert now() < 150
    wire.service.clear_faults()
    assert counts(await run(items(2), retry_failed=True)) == (2, 0, 0)
    assert each_once(wire.service, 2)


@pytest.mark.parametrize("fault", [401, "decision_upstream_error", 503])
@virtual
async def test_retry_failed_leaves_a_finished_job_finished(wire, run, fault):
    wire.service.inject("decision_context_too_large")
    await run(items(1))
    wire.service.advance(1)
    wire.service.inject(fault, times=math.inf)
    assert counts(await run(items(1), retry_failed=True)) == (0, 1, 0)


@pytest.mark.parametrize("read_status", [None, 403, 404])
@virtual
async def test_retry_failed_frees_an_item_whose_failure_cannot_be_read(wire, run, read_status):
    wire.service.inject("decision_upstream_error", named=bool(read_status))
    if read_status:
        wire.service.inject(read_status, on="read", times=math.inf)
    assert counts(await run(items(1))) == (0, 0, 1)
    assert counts(await run(items(1), retry_failed=True)) == (1, 0, 0)


@virtual
async def test_retry_failed_keeps_the_key_behind_a_gateways_502(wire, run):
    wire.service.inject("lose_reply")
    wire.service.inject(502, times=math.inf)
    for _ in range(2):
        await run(items(1), retry_failed=True)
    wire.service.clear_faults()
    assert (counts(await run(items(1))), wire.service.evaluations) == ((1, 0, 0), 1)


@pytest.mark.parametrize("latency", [0, 8])
@virtual
async def test_a_job_stops_after_a_few_unusable_answers(wire, run, latency):
    answer, wire.service.latency = wire.service._answer, latency

    def as_text(run, *arguments):
        answer(run, *arguments)
        run.record["answers"][0]["value"] = "true"

    wire.service._answer = as_text
    status = await run(items(2000))
    assert (counts(status), type(status.stopped_by)) == ((0, 0, 2000), qd.UnexpectedReplyError)
    assert wire.service.evaluations < 50
    del wire.service._answer
    assert counts(await run(items(40), retry_failed=True)) == (40, 0, 0)


@pytest.mark.parametrize("status", [400, 404, 405, 410])
@virtual
async def test_a_gateways_bare_refusals_fail_no_session(wire, run, status):
    wire.service.rate_limit, sessions = 20, [f"sess_{n}" for n in range(300)]
    first, _ = await asyncio.gather(run(sessions), outage(wire.service, status, 5, 15))
    assert (first.failed, first.pending > 0) == (0, True)
    assert counts(await run(sessions)) == (300, 0, 0)


@virtual
async def test_missing_sessions_fail_however_many_they_are(wire, run):
    wire.service.strict_sessions = True
    assert counts(await run([f"sess_{n}" for n in range(20)])) == (0, 20, 0)
    async with bulk.stream(wire.client(), ["sess_1"], questions=[DONE]) as outcomes:
        outcome = await anext(outcomes)
    assert (outcome.status, outcome.error.status_code) == ("failed", 404)


@pytest.mark.parametrize("source", [{"n": 1}, "sess_1"])
async def test_a_wrong_url_leaves_items_pending_and_binds_no_job(emulator, client, job, source):
    async with qd.AsyncClient(token="t", base_url=f"{emulator.base_url}/wrong") as lost:
        assert counts(await bulk.run_job(lost, [source], questions=[DONE], job=job)) == (0, 0, 1)
        async with bulk.stream(lost, [source], questions=[DONE]) as outcomes:
            assert (await anext(outcomes)).status == "pending"
    assert counts(await bulk.run_job(client, [source], questions=[DONE], job=job)) == (1, 0, 0)


@virtual
async def test_a_known_record_is_read_once_its_key_has_expired(wire, run):
    wire.service.key_lifetime, wire.service.latency, stop = 1000, 30, asyncio.Event()
    wire.service.inject("disconnect")
    asyncio.get_running_loop().call_later(5, stop.set)
    assert counts(await run(items(1), stop=stop)) == (0, 0, 1)
    await asyncio.sleep(2000)
    status = await run(items(1))
    assert (counts(status), status.replays, wire.service.evaluations) == ((1, 0, 0), 1, 1)


@pytest.mark.parametrize("clock", [{}, {"clock_offset": -8 * 3600}, {"whole_seconds": True}])
@virtual
async def test_replays_are_not_evaluations(wire, run, clock):
    vars(wire.service).update(clock, latency=10)
    killed = asyncio.create_task(run(items(30), concurrency=20))
    await asyncio.sleep(5)
    killed.cancel()
    await asyncio.wait([killed])
    status = await run(items(30))
    assert (status.evaluations, status.replays, wire.service.evaluations) == (10, 20, 30)


@pytest.mark.parametrize("seed", [0, 1, 8])
@pytest.mark.parametrize(("cap", "evaluations"), [(None, 32), (32, 32), (20, 20)])
@virtual
async def test_replies_that_are_found_in_a_later_round_are_counted(job, seed, cap, evaluations):
    with seeded(seed) as random:
        wire = Wire(service_of(latency=0.05), lambda: 0.002 * random.random())
        for fault in "disconnect", "cut_reply", "decision_upstream_error":
            wire.service.inject(fault, times=2)
        status = await bulk.run_job(
            wire.client(), items(30), questions=[DONE], job=job, max_evaluations=cap
        )
    assert (status.evaluations, wire.service.evaluations) == (evaluations, evaluations)
    assert (status.completed, status.replays) == (evaluations - 2, 0)


def block_reads(service, seconds):
    service.inject(503, on="read", times=math.inf)
    asyncio.get_running_loop().call_later(seconds, service.clear_faults)


@pytest.mark.parametrize("cap", [None, 21])
@virtual
async def test_an_answer_that_is_read_in_a_later_round_is_no_replay(wire, run, cap):
    wire.service.latency = 5
    wire.service.inject("disconnect", times=20)
    block_reads(wire.service, 300)
    status = await run(items(20), max_evaluations=cap, patience=1000)
    assert (status.completed, status.evaluations, status.replays) == (20, 20, 0)


@virtual
async def test_a_failure_that_is_read_in_a_later_round_counts_against_the_cap(wire, run):
    wire.service.latency = 5
    wire.service.inject("decision_upstream_error", times=20)
    block_reads(wire.service, 300)
    status = await run(items(20), max_evaluations=25, patience=1000)
    assert (wire.service.evaluations, status.evaluations) == (25, 25)


@virtual
async def test_a_run_id_replays_for_a_runner_that_lost_the_file(wire, run, job):
    await run(items(9), run_id="build 7")
    job.unlink()
    wire.service.inject(429, retry_after=7200)  # It must not lead to a new key.
    await run(items(9), run_id="build 7")
    status = await run(items(9), run_id="build 7")
    assert (status.completed, status.evaluations, wire.service.evaluations) == (9, 0, 9)


@pytest.mark.parametrize("most", [0, 7, 40])
@virtual
async def test_max_evaluations_counts_repeats_and_requests_in_flight(wire, run, most):
    wire.service.rate_limit, wire.service.fault_rates = 5, {"decision_timeout": 0.3}
    status = await run(items(100), max_evaluations=most)
    assert (status.evaluations, wire.service.evaluations, status.pending > 0) == (most, most, True)


@virtual
async def test_max_evaluations_counts_a_422_that_names_no_record(wire, run):
    wire.service.inject("decision_context_too_large", times=3, named=False)
    status = await run(items(20), max_evaluations=5)
    assert (counts(status), wire.service.evaluations) == ((2, 3, 15), 5)


@virtual
async def test_a_sample_is_random_kept_and_extended(wire, run, job):
    status = await run(items(100), sample=10)
    first = results(job)
    assert (counts(status), status.outside_sample, len(first)) == ((10, 0, 0), 90, 10)
    assert first != [item.id for item in items(10)]
    assert (await run(items(100)[::-1], sample=10)).done == 0
    assert (await run(items(100), sample=25)).done == 15
    summary = bulk.summarize(job)
    assert (summary.coverage.total, summary.coverage.share, summary.outside_sample) == (25, 1, 75)
    assert (set(first) < set(results(job)), (await run(items(100))).done) == (True, 75)
    await run(items(100), sample=10, job=(other := job.with_name("other.job")))
    assert results(other) != first


@pytest.mark.parametrize(
    "options", [{"sample": 0}, {"max_evaluations": -1}, {"patience": 0}, {"run_id": ""}]
)
@virtual
async def test_bad_limits(run, options):
    with pytest.raises(qd.DecisionsError, match=next(iter(options))):
        await run(items(1), **options)


@virtual
async def test_this_runs_sessions_go_before_a_backlog(wire, run):
    await run([qd.Session("old", "idle")], limit=0)
    await run([qd.Session("new", "idle")], keep_earlier=True)
    assert wire.service.creates == 2
    assert next(iter(wire.service._scopes["token"].runs.values())).record["session_id"] == "new"


@virtual
async def test_a_session_that_is_listed_twice_counts_as_its_later_self(run, job):
    then = datetime(2026, 3, 1, tzinfo=UTC)
    versions = [
        qd.Session("a", "idle", title=str(n), updated_at=then + timedelta(n)) for n in (1, 2, 0)
    ]
    status = await run(versions)
    assert (counts(status), results(job, "columns")[0]["title"]) == ((1, 0, 0), "2")


@virtual
async def test_a_listing_waits_out_an_outage_too(wire, run):
    wire.service.add_session("a")
    wire.service.inject(503, on="read", times=20)
    client, seen = wire.client(), []
    status = await run(client.list_sessions(), patience=600, on_progress=seen.append)
    assert (counts(status), "gets 503" in str(seen[0].delayed_by)) == ((1, 0, 0), True)


@virtual
async def test_an_updated_sessions_old_answer_is_kept_until_it_has_a_new_one(wire, run, job):
    for quota in None, 0:
        wire.service.quota = quota
        wire.service.add_session("a")
        await run(wire.client().list_sessions())
    assert results(job, "status") == ["pending"]
    assert results(job, "status", earlier=True) == ["completed", "pending"]
    assert bulk.export(job, job.with_name("out.csv"), earlier=True) == 2
    wire.service.quota = None
    await run(wire.client().list_sessions())
    assert results(job, "status", earlier=True) == ["completed"]


@virtual
async def test_a_listed_sessions_details_become_columns(wire, run, job):
    wire.service.add_session("a", template_version=3, model="big", metadata={"team": "x"})
    wire.service.add_session("b", status="running")
    await run(wire.client().list_sessions())
    for column, label in ("template_version", "3"), ("model", "big"), ("metadata.team", "x"):
        assert [group.label for group in bulk.summarize(job, by=column).groups] == [label]
    assert bulk.summarize(job).coverage.busy == 1


@virtual
async def test_large_states_are_not_all_in_hand_at_once(wire, run, job, monkeypatch):
    monkeypatch.setattr("qoder_decisions.bulk._run.sender._MAX_BYTES_IN_HAND", 50_000)
    wire.service.latency, sizes = 10, []
    rows = [{"n": n, "text": "x" * 10_000} for n in range(40)]
    await run(rows, on_progress=lambda _: sizes.append(Path(f"{job}-wal").stat().st_size))
    assert (sum(post.sent < 10 for post in wire.posts), sizes[0]) == (5, 0)


@virtual
async def test_rows_outside_the_sample_are_not_new_failures(run, job):
    bad = [bulk.Item(str(n), state="not an object") for n in range(40)]
    await run(bad[:20], run_id="the same draw each time")
    status = await run(bad, sample=10)
    new = [result for result in bulk.read_results(job) if int(result.id) >= 20]
    assert 0 < status.newly_failed == len(new) < status.failed == 10


@virtual
async def test_a_run_id_that_the_job_was_made_without_is_warned_of(run, caplog):
    for run_id in "a", "a", None:
        await run(items(1), run_id=run_id)
    assert "no effect" not in caplog.text
    await run(items(1), run_id="b")
    assert "no effect" in caplog.text


@pytest.mark.parametrize("revision", [None, math.nan, ["a"]])
@virtual
async def test_a_revision_that_a_job_cannot_hold(run, revision):
    with pytest.raises(qd.InvalidRequestError, match="revision must be text"):
        await run([bulk.Item("a", state={"n": 1}, revision=revision)])
    assert (await run([bulk.Item("a", state={"n": 1}, revision=2)])).completed == 1


@pytest.mark.parametrize("run_id", [None, "nightly"])
@virtual
async def test_bad_rows_fail_in_the_first_run_with_or_without_a_run_id(wire, run, run_id):
    break_rows(wire.service, lambda n: n % 10 == 5, "decision_upstream_error")
    status = await run(items(200), run_id=run_id, patience=600)
    assert counts(status) == (180, 20, 0)
    assert wire.service.evaluations <= 180 + 20 * 6
