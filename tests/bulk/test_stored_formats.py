"""What users have stored depends on these values. None may ever change."""

import shutil
from datetime import UTC, datetime
from hashlib import sha256

import qoder_decisions as qd
from qoder_decisions import bulk
from qoder_decisions._retry import link_key

from ..support import NOWHERE, ROOT, record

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
    assert link_key("ticket-42", 0) == "ticket-42"
    assert link_key("ticket-42", 2) == sha256(b"qoder-decisions/link/2/ticket-42").hexdigest()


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
    [calls] = mocked.requests.values()
    assert [call.kwargs["headers"]["Idempotency-Key"] for call in calls] == [
        "081e18eb649a21abcc180a8863b609793e9809d141f5ae87830b7692aff4c66a",
        "d3ac43e033ef0f76865f016b3d6c9ade26360200e2bc71771659e0a8cf8c697b",
    ]
