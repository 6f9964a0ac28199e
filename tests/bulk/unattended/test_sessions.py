"""Sessions that are listed, busy or missing."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

import qoder_decisions as qd
from qoder_decisions import bulk

from ...support import DONE
from ...virtual import virtual
from ..test_job import counts, results
from .faults import outage


@pytest.mark.no_cover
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
async def test_this_runs_sessions_go_before_older_ones(wire, run):
    await run([qd.Session("old", "idle")], limit=0)
    await run([qd.Session("new", "idle")], keep_earlier=True)
    assert wire.service.creates == 2
    assert (
        next(iter(wire.service._gateway._scopes["token"].runs.values())).record["session_id"]
        == "new"
    )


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
    for quota, said in (None, ["Hi."]), (0, ["Hi.", "Hello."]):
        wire.service.quota = quota
        wire.service.add_session("a", said)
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
async def test_many_missing_sessions_need_two_reads_each_and_wait_for_a_limit(wire, run, job):
    wire.service.strict_sessions, wire.service.read_limit = True, 10
    wire.service.add_session("sess_ok")
    status = await run([*(f"sess_{n}" for n in range(300)), "sess_ok"], patience=600)
    assert counts(status) == (1, 300, 0)
    assert sum(entry.method == "GET" for entry in wire.log) < 700
    assert "Identity is disabled" in results(job, "error")[0].message


@virtual
async def test_a_check_that_meets_an_outage_waits(wire, run):
    wire.service.strict_sessions = True
    wire.service.inject(502, on="read", times=30)
    assert counts(await run(["sess_1"], patience=600)) == (0, 1, 0)


@virtual
async def test_a_missing_session_has_a_public_error(wire):
    wire.service.strict_sessions = True
    async with bulk.stream(wire.client(), ["sess_1"], questions=[DONE]) as outcomes:
        assert type((await anext(outcomes)).error) is qd.MissingSessionError


@virtual
async def test_a_busy_session_is_remembered_until_it_is_seen_at_rest(wire, run):
    then = datetime(2026, 3, 1, tzinfo=UTC)
    later = {"updated_since": then + timedelta(days=1)}
    for name in "sess_1", "sess_10", "sess_gone":
        wire.service.add_session(name, status="running", updated_at=then)
    assert (await run(wire.client().list_sessions())).busy == 3
    wire.service.add_session("sess_gone", updated_at=then, archived=True)
    assert (await run(wire.client().list_sessions(**later))).busy == 2
    wire.service.add_session("sess_1", updated_at=then)
    status = await run(wire.client().list_sessions(**later))
    assert status.completed == 1
    assert status.busy == 1


@virtual
async def test_a_status_that_we_do_not_know_is_named(wire, run):
    wire.service.add_session("a", status="running")
    wire.service.add_session("b", status="paused")
    assert (await run(wire.client().list_sessions())).unknown_statuses == ("paused",)
