"""What a run pays, and how it counts that."""

import asyncio
import math
from random import Random

import pytest

from qoder_decisions import bulk

from ...scenarios import seeded
from ...support import DONE, items
from ...virtual import Wire, now, service_of, virtual
from ..test_job import counts, results
from .faults import outage


def block_reads(service, seconds):
    service.inject(503, on="read", times=math.inf)
    asyncio.get_running_loop().call_later(seconds, service.clear_faults)


@virtual
async def test_an_outage_does_not_use_up_max_evaluations(wire, run):
    status, _ = await asyncio.gather(
        run(items(20), max_evaluations=20, patience=600), outage(wire.service, 503, 0, 240)
    )
    assert (counts(status), wire.service.evaluations) == ((20, 0, 0), 20)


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
    killed = asyncio.create_task(run(items(30), concurrency=10))
    await asyncio.sleep(5)
    killed.cancel()
    await asyncio.wait([killed])
    status = await run(items(30))
    assert (status.evaluations, status.replays, wire.service.evaluations) == (20, 10, 30)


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


CLOCKS = {
    "stepping back": lambda: -60 * (now() // 2),
    "other servers": lambda: Random(now()).choice([-60, 0, 0.5]),
    "behind": -3600,
}


@pytest.mark.no_cover
@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("others", [0, 700])
@virtual
async def test_the_cap_and_the_count_hold_on_any_clock(wire, run, job, clock, others):
    await run(items(others), job=job.with_name("other.job"), keep_earlier=True)
    wire.service.clock_offset = CLOCKS[clock]
    status = await run(items(200), run_id="nightly", max_evaluations=50)
    assert wire.service.evaluations - others == 50
    assert status.completed == 50
    if clock != "other servers" or not others:  # Else only times could tell, and they are wrong.
        assert status.evaluations >= 48


@virtual
async def test_listed_replays_are_free_under_the_cap(wire, run, job):
    await run(items(150), run_id="nightly")
    job.unlink()
    status = await run(items(160), run_id="nightly", max_evaluations=20)
    assert counts(status) == (160, 0, 0)
    assert status.replays == 150


@virtual
async def test_a_replay_with_no_proof_takes_a_place_under_the_cap(wire, run, job):
    await run(items(30), run_id="nightly")
    job.unlink()
    await asyncio.sleep(60)
    wire.service.inject(403, on="read", times=math.inf)
    status = await run(items(30), run_id="nightly", max_evaluations=5)
    assert counts(status) == (5, 0, 25)
    assert status.evaluations == 0


@virtual
async def test_other_ids_for_the_same_rows_cost_nothing(wire, run, job):
    twins = [bulk.Item(name, state={"n": "twin"}) for name in "ab"]
    await run([*items(20), *twins])
    renamed = [bulk.Item(f"new {row.id}", state=row.state) for row in [*items(20), *twins]]
    status = await run([*renamed, bulk.Item("a third twin", state={"n": "twin"})])
    assert counts(status) == (23, 0, 0)
    assert wire.service.evaluations == 23
    assert len(set(results(job, "decision_id"))) == 23
    assert (await run(items(20))).done == 0


@virtual
async def test_another_id_takes_over_a_key_whose_reply_was_lost(wire, run):
    killed = asyncio.create_task(run([bulk.Item("a", state={"n": 1})]))
    await asyncio.sleep(0.05)
    killed.cancel()
    await asyncio.sleep(30)
    assert (await run([bulk.Item("b", state={"n": 1})])).completed == 1
    assert wire.service.evaluations == 1


@pytest.mark.parametrize("change", [{"revision": "2"}, {"keep_earlier": True}])
@virtual
async def test_an_answer_is_not_passed_to_another_revision_or_from_an_id_that_stays(run, change):
    await run([bulk.Item("a", state={"n": 1})])
    row = bulk.Item("b", state={"n": 1}, revision=change.get("revision", ""))
    assert (await run([row], keep_earlier=change.get("keep_earlier"))).evaluations == 1


@virtual
async def test_a_column_that_is_not_sent_costs_nothing(run, tmp_path):
    path = tmp_path / "rows.csv"
    for text, evaluations in ("text,a\nHi,1\nBye,2\n", 2), ("text,a,b\nHi,1,x\nBye,2,y\n", 0):
        path.write_text(text, encoding="utf-8")
        assert (await run(bulk.read_items(path, state_columns="text"))).evaluations == evaluations


@virtual
async def test_a_row_has_one_spelling_however_it_comes(wire, run, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("Unnamed: 0,id,text\n0,a,Hi\n1,b,Bye\n", encoding="utf-8")
    await run(bulk.read_items(path))
    await run(list(bulk.read_items(path)))
    await run([bulk.Item("c", state={"text": "Hi"}), {"text": "Bye"}])
    path = tmp_path / "rows.jsonl"
    path.write_text('{"id": "a", "m": [{"t": 7}, {"t": 8}]}', encoding="utf-8")
    for place in "m.1.t", "m.-1.t":
        await run(bulk.read_items(path, state_columns=place), job=tmp_path / "b.job")
    assert wire.service.evaluations == 3


@virtual
async def test_if_on_progress_raises_all_that_was_paid_for_is_saved(wire, run, job):
    def broken(status):
        if status.done:
            raise LookupError

    with pytest.raises(LookupError):
        await run(items(200), on_progress=broken)
    assert 1 < results(job, "status").count("completed") == wire.service.evaluations < 200
