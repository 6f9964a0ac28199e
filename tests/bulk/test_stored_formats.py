"""What users have stored depends on these values. None may ever change."""

import filecmp
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import pytest

import qoder_decisions as qd
from qoder_decisions import bulk
from qoder_decisions._retry import retry_key

from ..support import DONE, NOWHERE, QUALITY, ROOT, items, record
from ..virtual import Wire, service_of, virtual

DATA = ROOT / "tests" / "data"
ASKED = [qd.yes_no("解决了吗？", name="resolved", yes='It "works".')]
QUESTIONS = (
    '"questions":[{"type":"choice","name":"resolved","instructions":"解决了吗？",'
    '"choices":[{"value":true,"description":"It \\"works\\"."},{"value":false}]}]'
)


async def test_request_bytes(server):
    state = {"z": [1, 1.0, 1e22, 1e-7, 10**20, None, True], "a": "é😀\u2028/\n\t"}
    scale = qd.score("?", {"No": 0, "Half": (0.5, "Some.")})
    server.replies = [record(), record(answers=[{"type": "score", "score": 0}])]
    async with server.client() as client:
        await client.create(questions=ASKED, state=state)
        await client.create(questions=[scale], session_id="sess_1")
    assert [request.body.decode() for request in server.requests] == [
        '{"state":{"z":[1,1.0,1e+22,1e-07,100000000000000000000,null,true],'
        f'"a":"é😀\u2028/\\n\\t"}},{QUESTIONS}}}',
        '{"session_id":"sess_1","questions":[{"type":"score","instructions":"?","levels":'
        '[{"label":"No","score":0},{"label":"Half","score":0.5,"description":"Some."}]}]}',
    ]
    assert server.requests[0].headers["Content-Type"] == "application/json"


def test_the_keys_of_a_chain():
    assert retry_key("ticket-42", 0) == "ticket-42"
    assert retry_key("ticket-42", 2) == sha256(b"qoder-decisions/link/2/ticket-42").hexdigest()


async def test_the_key_of_an_item(server):
    async with (
        server.client() as client,
        bulk.stream(client, [{"b": 1, "a": 2}], questions=ASKED, run_id="盐") as outcomes,
    ):
        assert (await anext(outcomes)).status == "completed"
    subject = '"state":{"a":2,"b":1}'
    item_id, body = sha256(subject.encode()).hexdigest()[:24], f"{{{subject},{QUESTIONS}}}"
    key = sha256(f'["盐","{item_id}","",0]\n{body}'.encode()).hexdigest()
    [request] = server.requests
    assert (request.body.decode(), request.headers["Idempotency-Key"]) == (body, key)


async def test_a_version_1_job_opens_and_resumes_with_its_own_keys(mocked, tmp_path):
    listed = "title", "template", "template_id", "identity", "source"
    session = qd.Session("sess_1", "idle", updated_at=datetime(2026, 3, 1, 8, 0, 0, 123456, UTC))
    job = shutil.copy(DATA / "v1.job", tmp_path)
    assert [(r.id, r.status, r.answers, r.columns) for r in bulk.read_results(job)] == [
        ("done", "completed", {"resolved": True}, {"agent": "a"}),
        ("broken", "failed", {}, {"agent": "a"}),
        ("refused", "pending", {}, {"agent": "b"}),
        ("6215eeb749be2f1b2d1a77e6", "pending", {}, {"agent": "客服"}),
        ("sess_1", "completed", {"resolved": True}, dict.fromkeys(listed)),
    ]
    mocked.post(f"{NOWHERE}/decisions", payload=record(), repeat=True)
    rows = bulk.read_items(DATA / "v1.csv", state_columns=["text"])
    async with qd.AsyncClient(token="t") as client:
        status = await bulk.run_job(client, [*rows, session], questions=ASKED, job=job)
    assert (status.completed, status.failed, status.pending, status.earlier) == (4, 1, 0, 0)
    [calls] = [calls for (method, _), calls in mocked.requests.items() if method == "POST"]
    assert [call.kwargs["headers"]["Idempotency-Key"] for call in calls] == [
        "d3ac43e033ef0f76865f016b3d6c9ade26360200e2bc71771659e0a8cf8c697b",
        "081e18eb649a21abcc180a8863b609793e9809d141f5ae87830b7692aff4c66a",
    ]


def format_of(job):
    with closing(sqlite3.connect(job)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


@pytest.fixture
def killed(tmp_path):
    """A job that release 0.1 left with two items completed, three in flight and two unsent."""
    return shutil.copy(DATA / "v1-killed.job", tmp_path)


@virtual
async def test_a_killed_version_1_job_resumes_with_the_keys_that_were_in_flight(killed):
    wire, before = Wire(service_of()), list(bulk.read_results(killed))
    wire.service.inject(402)  # This would give a new key to an item that was surely unpaid.
    for _ in range(2):
        status = await bulk.run_job(wire.client(), items(7), questions=[DONE], job=killed)
    in_flight = json.loads((DATA / "v1-killed-keys.json").read_text("utf-8"))
    assert (status.completed, format_of(killed), len(set(wire.keys))) == (7, 4, 5)
    assert set(in_flight) < set(wire.keys)
    assert list(bulk.read_results(killed))[:2] == before[:2]


@virtual
async def test_reading_and_dry_runs_leave_a_version_1_job_untouched(killed, tmp_path):
    assert bulk.summarize(killed).coverage.completed == 2
    assert bulk.export(killed, tmp_path / "out.csv", earlier=True) == 7
    client = Wire(service_of()).client()
    await bulk.run_job(client, items(9), questions=[DONE], job=killed, dry_run=True)
    assert filecmp.cmp(killed, DATA / "v1-killed.job", shallow=False)


def test_a_kill_during_the_migration_loses_nothing(killed):
    code = f"""
import asyncio, os
from qoder_decisions import AsyncClient, bulk
from tests.support import DONE, items
def rows():
    yield from items(5000)
    os._exit(9)
asyncio.run(bulk.run_job(AsyncClient(), rows(), questions=[DONE], job={killed!r}))
"""
    before = list(bulk.read_results(killed))
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 9
    assert (format_of(killed), list(bulk.read_results(killed))) == (1, before)


@virtual
async def test_a_version_2_job_opens_and_resumes_where_its_chains_were(tmp_path):
    job = shutil.copy(DATA / "v2.job", tmp_path)
    found = [(r.id[-1], r.status) for r in bulk.read_results(job, earlier=True)]
    assert sorted(found) == [
        ("a", "completed"),
        ("a", "pending"),
        *[(name, "completed") for name in "bcd"],
        ("f", "pending"),
    ]
    summary = bulk.summarize(job, by="metadata.team")
    assert (summary.coverage.busy, [group.label for group in summary.groups]) == (1, ["", "x"])
    wire = Wire(service_of())
    await bulk.run_job(wire.client(), [], questions=[DONE], job=job, keep_earlier=True)
    assert wire.service.completed[0]["session_id"] == "sess_e"  # It was busy.
    assert wire.keys[1:] == [
        "e6013b264055eed48bee02fa1addab7b31f052e6128633fe4573074ffc88fb1a",
        "252d6ab5d54cb5a921e199f96f395362ada2b89d871e4b25ccf00df7f3fb6a8a",
    ]


@virtual
async def test_a_version_3_job_opens_with_its_past_its_sheet_and_its_two_rubrics(tmp_path):
    job = shutil.copy(DATA / "v3.job", tmp_path)
    past = bulk.read_results(job, since=datetime(2026, 3, 1, tzinfo=UTC))
    assert [(r.id, r.status, r.columns["team"]) for r in past] == [
        ("a", "completed", "x"),
        ("b", "completed", "x"),
        ("a", "completed", "y"),
        ("c", "pending", "y"),
        ("d", "pending", "y"),
    ]
    labels = bulk.summarize(job, labels=DATA / "v3-sheet.csv").questions["resolved"].labels
    assert (labels.count, labels.judged_again, bool(labels.corrected)) == (2, 0, True)
    wire = Wire(service_of())
    await bulk.run_job(wire.client(), [], questions=[DONE, QUALITY], job=job, keep_earlier=True)
    assert sorted(wire.keys[:2]) == [
        "6ed7279fb444a3f34ce3ccabf124798d9daf541b4f49b153e5b21dbc1ce3e1ca",
        "7c04f159eae6d21a72471aa3fc4d463b437aff816937fbfde531eaa512739d75",
    ]
    assert sorted(len(body["questions"]) for body in wire.service.completed) == [1, 1, 2]
    assert list(wire.service.completed[0]["state"]) == ["request", "reply"]


AS_0_3_SAW_THEM = json.loads((DATA / "v3-expected.json").read_text("utf-8"))


def rows_of(job, **span):
    results = bulk.read_results(job, **span)
    return [[r.id, r.status, r.decision_id, r.answers, r.columns] for r in results]


@pytest.mark.parametrize("name", ["v3-nights", "v3-rows", "v3-index"])
def test_a_version_3_job_has_the_items_and_the_days_that_it_had(name, tmp_path):
    job, expected = shutil.copy(DATA / f"{name}.job", tmp_path), AS_0_3_SAW_THEM[name]
    assert rows_of(job) == expected["items"]
    for day, rows in expected.get("days", {}).items():
        since = datetime(2026, 3, 1 + int(day), tzinfo=UTC)
        assert rows_of(job, since=since, until=since + timedelta(days=1)) == rows


def test_a_version_3_job_keeps_the_figures_of_its_sheet(tmp_path):
    job = shutil.copy(DATA / "v3-rows.job", tmp_path)
    labels = bulk.summarize(job, labels=DATA / "v3-rows-sheet.csv").questions["resolved"].labels
    corrected = labels.corrected
    figures = [labels.count, labels.agreement.value, corrected.shares["true"].value]
    assert [*figures, corrected.judged] == AS_0_3_SAW_THEM["v3-rows"]["labels"]


@virtual
async def test_a_killed_version_3_job_resumes_with_the_keys_that_were_in_flight(tmp_path):
    job, wire = shutil.copy(DATA / "v3-killed.job", tmp_path), Wire(service_of())
    status = await bulk.run_job(wire.client(), items(7), questions=[DONE], job=job)
    assert (status.completed, len(wire.keys)) == (7, 5)
    assert set(AS_0_3_SAW_THEM["v3-killed"]["keys in flight"]) < set(wire.keys)


@pytest.mark.parametrize(
    ("name", "columns"), [("v3-rows", ["text", "ask"]), ("v3-index", None), ("v4", ["text", "ask"])]
)
@virtual
async def test_a_stored_job_pays_for_nothing_on_its_own_input(tmp_path, name, columns):
    job, wire = shutil.copy(DATA / f"{name}.job", tmp_path), Wire(service_of())
    rows = bulk.read_items(DATA / f"{name}.csv".replace("v4", "v3-rows"), state_columns=columns)
    before = rows_of(job)
    status = await bulk.run_job(wire.client(), rows, job=job)
    assert (status.completed >= len(before), wire.keys, format_of(job)) == (True, [], 4)


@virtual
async def test_a_version_3_answer_stays_good_for_its_turn(tmp_path):
    job, wire = shutil.copy(DATA / "v3-nights.job", tmp_path), Wire(service_of())
    before = [result.decision_id for result in bulk.read_results(job, where="id=sess_13")]
    wire.service.add_session("sess_13", ["Hello.", "Hi."], title="Edited")
    await bulk.run_job(wire.client(), wire.client().list_sessions(), job=job)
    [after] = bulk.read_results(job, where="id=sess_13")
    assert ([after.decision_id], after.columns["title"]) == (before, "Edited")
    assert "sess_13" not in [body["session_id"] for body in wire.service.completed]


@virtual
async def test_a_version_4_job_keeps_the_answers_of_an_earlier_wording(tmp_path):
    job, wire = shutil.copy(DATA / "v4.job", tmp_path), Wire(service_of())
    assert list(bulk.summarize(job).questions) == ["completion"]
    status = await bulk.run_job(wire.client(), questions=[DONE, QUALITY], job=job)
    assert (status.pending, wire.keys) == (0, [])
    assert {len(result.answers) for result in bulk.read_results(job)} == {2}
