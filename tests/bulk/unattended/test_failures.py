"""Bad rows are failed, and outages are waited out."""

import asyncio
import math

import pytest

import qoder_decisions as qd
from qoder_decisions import bulk

from ...support import DONE, items, record
from ...virtual import now, virtual
from ..test_job import counts, each_once, results
from .faults import break_rows, outage


@pytest.mark.no_cover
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
    assert sum(270 <= post.sent < 280 for post in wire.posts) > 0.75 * 20 * 10
    waits = [status.seconds_waited for status in seen if status.delayed_by]
    assert (min(waits) < 10, status.delayed_by) == (True, None)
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
    assert status.failed == 0
    assert counts(await run(items(4))) == (4, 0, 0)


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
async def test_a_row_that_a_firewall_forbids(wire, run):
    break_rows(wire.service, lambda n: n == 3, 403)
    first = await run(items(200))
    assert (type(first.stopped_by), first.done < 10) == (qd.PermissionDeniedError, True)
    assert counts(await run(items(200))) == (199, 1, 0)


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
    answer, wire.service.latency = wire.service._decisions._answer, latency

    def as_text(run, *arguments):
        answer(run, *arguments)
        run.record["answers"][0]["value"] = "true"

    wire.service._decisions._answer = as_text
    status = await run(items(2000))
    assert (counts(status), type(status.stopped_by)) == ((0, 0, 2000), qd.UnexpectedReplyError)
    assert wire.service.evaluations < 50
    del wire.service._decisions._answer
    assert counts(await run(items(40), retry_failed=True)) == (40, 0, 0)


@pytest.mark.parametrize("run_id", [None, "nightly"])
@virtual
async def test_bad_rows_fail_in_the_first_run_with_or_without_a_run_id(wire, run, run_id):
    break_rows(wire.service, lambda n: n % 10 == 5, "decision_upstream_error")
    status = await run(items(200), run_id=run_id, patience=600)
    assert counts(status) == (180, 20, 0)
    assert wire.service.evaluations <= 180 + 20 * 6


@pytest.mark.no_cover
@pytest.mark.parametrize("fault", ["decision_upstream_error", 502])
@virtual
async def test_500_bad_rows_at_the_head_block_no_others(wire, run, fault):
    wire.service.rate_limit = 50
    break_rows(wire.service, lambda n: n < 500, fault)
    assert (await run(items(600), patience=600)).completed == 100


@pytest.mark.no_cover
@pytest.mark.parametrize("first_bad", [0, 200, 450])
@virtual
async def test_a_block_of_bad_rows_is_failed_wherever_it_stands(wire, run, first_bad):
    break_rows(wire.service, lambda n: first_bad <= n < first_bad + 50, "decision_upstream_error")
    assert counts(await run(items(500), patience=600)) == (450, 50, 0)
    assert wire.service.evaluations <= 450 + 50 * 7
    assert (await run(items(500))).done == 0


@pytest.mark.parametrize("fault", ["lose_request", 400, 403])
@virtual
async def test_rows_that_a_gateway_always_refuses_are_failed(wire, run, fault):
    break_rows(wire.service, lambda n: n % 10 == 5, fault)
    assert counts(await run(items(120), patience=600, concurrency=4)) == (108, 12, 0)


@virtual
async def test_five_bad_rows_at_the_head_of_a_limited_run_block_no_others(wire, run):
    break_rows(wire.service, lambda n: n < 5, "decision_upstream_error")
    for _ in range(3):
        status = await run(items(15), limit=5)
    assert counts(status) == (10, 0, 5)


@pytest.mark.parametrize(
    ("fault", "runs"), [("decision_upstream_error", 5), ("lose_reply", 3), (400, 3)]
)
@virtual
async def test_a_bad_row_that_is_alone_is_failed_within_five_runs(wire, run, fault, runs):
    break_rows(wire.service, lambda n: True, fault)
    assert [(await run(items(1))).failed for _ in range(runs)] == [0] * (runs - 1) + [1]
    assert now() < 150
    wire.service.clear_faults()
    assert counts(await run(items(1), retry_failed=True)) == (1, 0, 0)
    assert each_once(wire.service, 1)


@pytest.mark.parametrize("size", [1, 2, 9])
@pytest.mark.parametrize("fault", [502, "lose_request", "silence"])
@virtual
async def test_a_small_job_waits_out_an_outage_that_fails_reads_too(wire, run, fault, size):
    wire.service.inject(fault, on="read", times=math.inf)
    wire.service.inject(fault, times=math.inf)
    for _ in range(6):
        assert counts(await run(items(size))) == (0, 0, size)
    asyncio.get_running_loop().call_later(300, wire.service.clear_faults)
    assert counts(await run(items(size), patience=600)) == (size, 0, 0)


@virtual
async def test_two_items_in_an_outage_are_never_failed(wire, run):
    wire.service.inject("decision_upstream_error", times=math.inf)
    for _ in range(8):
        assert counts(await run(items(2), patience=600)) == (0, 0, 2)
    assert wire.service.evaluations < 8 * 2 * 30


@pytest.mark.no_cover
@pytest.mark.parametrize("share", [0.3, 0.5, 0.9])
@virtual
async def test_two_minutes_of_random_failures_fail_no_item(wire, run, share):
    wire.service.rate_limit, wire.service.fault_rates = 10, {"decision_upstream_error": share}
    asyncio.get_running_loop().call_later(120, wire.service.clear_faults)
    assert counts(await run(items(800), patience=600)) == (800, 0, 0)


@virtual
async def test_an_outage_that_begins_at_the_last_items_fails_none(wire, run):
    def after_37(_):
        return "decision_upstream_error" if wire.service.evaluations > 37 else None

    wire.service.fault_for = after_37
    assert counts(await run(items(40))) == (37, 0, 3)


@virtual
async def test_retrying_rows_that_are_still_bad_costs_a_few_tries_and_no_wait(wire, run):
    break_rows(wire.service, lambda n: n % 10 == 5, "decision_upstream_error")
    await run(items(100))
    began, before = now(), wire.service.evaluations
    assert counts(await run(items(100), retry_failed=True, patience=600)) == (90, 10, 0)
    assert wire.service.evaluations - before == 10 * 3
    assert now() - began < 60


@virtual
async def test_with_retry_keys_off_a_failure_is_not_replayed_in_the_run(wire, job):
    break_rows(wire.service, lambda n: n == 3, "decision_upstream_error")
    client = wire.client(retry=qd.RetryPolicy(max_reevaluations=0))
    status = await bulk.run_job(client, items(30), questions=[DONE], job=job)
    assert counts(status) == (29, 0, 1)
    assert wire.service.creates == 30


@virtual
async def test_a_repeat_keeps_to_its_retry_after(wire, run):
    wire.service.inject(502, retry_after=50)
    await run(items(60))
    first, second = [post.sent for post in wire.posts if post.key == wire.keys[0]]
    assert second - first >= 50
