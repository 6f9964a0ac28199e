"""Samples, limits and other choices of what a run sends."""

import math
from pathlib import Path

import pytest

import qoder_decisions as qd
from qoder_decisions import bulk

from ...support import items
from ...virtual import virtual
from ..test_job import counts, results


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
async def test_large_states_are_not_all_in_flight_at_once(wire, run, job, monkeypatch):
    monkeypatch.setattr("qoder_decisions.bulk._tasks._MAX_BYTES_IN_FLIGHT", 50_000)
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


@pytest.mark.parametrize("revision", [None, math.nan, ["a"]])
@virtual
async def test_a_revision_that_a_job_cannot_hold(run, revision):
    with pytest.raises(qd.InvalidRequestError, match="revision must be text"):
        await run([bulk.Item("a", state={"n": 1}, revision=revision)])
    assert (await run([bulk.Item("a", state={"n": 1}, revision=2)])).completed == 1
