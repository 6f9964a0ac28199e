import asyncio
import csv
import json

import pytest

import qoder_decisions as qd
from qoder_decisions import bulk
from qoder_decisions.bulk import Item, JobError

from ..job_files import read_sheet
from ..support import items

pytestmark = pytest.mark.usefixtures("unpaced")


async def test_json_lines_of_a_partial_job(emulator, run, job):
    emulator.answers = {"resolved": False, "completion": 0.5}
    good = Item("好", state={"a": 1}, columns={"note": "a\u2028b", "n": float("nan")})
    await run([good, Item("bad", state={"a": "\x00"}), *items(1)], limit=1)
    assert bulk.export(job, job.with_name("out.JSONL")) == 3
    done, bad, waiting = map(json.loads, job.with_name("out.JSONL").read_text("utf-8").splitlines())
    assert done.pop("decision_ids") == dict.fromkeys(emulator.answers, done.pop("decision_id"))
    assert done.popitem()[1].endswith("+00:00")  # It is `judged_at`, which comes last.
    assert done == {
        "id": "好",
        "status": "completed",
        "answers": emulator.answers,
        "error": None,
        "session_id": None,
        "columns": {"note": "a\u2028b", "n": None},
        "emulated": True,
    }
    assert (bad["status"], bad["error"]["code"]) == ("failed", "invalid_decision_input")
    assert (waiting["status"], waiting["answers"], waiting["error"]) == ("pending", {}, None)


async def test_csv_opens_in_excel_and_runs_no_formula(emulator, run, job):
    emulator.answers = {"resolved": True, "completion": 1}
    cells = {"status": "退款", "=h": "+1+1", "a": " @x", "b": "\t=x", "c": "-1.5", "resolved": -2}
    await run([Item("=cmd()", state={"a": 1}, columns=cells)])
    bulk.export(job, out := job.with_name("out.csv"))
    assert out.read_bytes().startswith(b"\xef\xbb\xbfid,status,resolved,completion,")
    [row] = csv.DictReader(out.read_text("utf-8-sig").splitlines())
    assert row == row | {
        "id": "'=cmd()",
        "status": "completed",
        "resolved": "true",
        "completion": "1",
        "input.status": "退款",
        "'=h": "'+1+1",
        "a": "' @x",
        "b": "'\t=x",
        "c": "-1.5",
        "input.resolved": "-2",
        "emulated": "true",
    }


async def test_a_listed_sessions_columns_stand_together(emulator, client, run, job):
    emulator.add_session("sess_1", model="big", metadata={"team": "x"})
    await run(client.list_sessions())
    bulk.export(job, out := job.with_name("out.csv"))
    [row] = csv.DictReader(out.read_text("utf-8-sig").splitlines())
    assert ",".join(row) == (
        "id,status,resolved,completion,title,template,template_id,identity,source,"
        "template_version,model,created_at,updated_at,active_seconds,duration_seconds,credits,"
        "metadata.team,session_id,decision_id,error_code,error_message,emulated,judged_at"
    )
    assert (row["session_id"], row["model"], row["metadata.team"]) == ("sess_1", "big", "x")


async def test_a_files_own_columns_keep_their_place(emulator, run, job):
    emulator.add_session("sess_1")
    await run([Item(session_id="sess_1", columns={"model": "big"})])
    bulk.export(job, out := job.with_name("out.csv"))
    assert ",completion,model,session_id," in out.read_text("utf-8-sig")


async def test_an_export_that_fails_leaves_the_last_one(run, job, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    await run(items(1))
    (out := job.with_name("out.csv")).write_text("earlier", "utf-8")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(JobError, match="No space left"):
        bulk.export(job, out)
    assert (out.read_text("utf-8"), list(job.parent.glob("*out*"))) == ("earlier", [out])


@pytest.mark.parametrize(
    ("source", "out", "said"),
    [
        ("a.job", "out.pdf", "must end in"),
        ("a.job", "missing/out.csv", "folder"),
        ("a.csv", "a.csv", "would destroy"),
        ("a.job", "out.csv", "no job file"),
    ],
)
def test_a_bad_name(tmp_path, source, out, said):
    with pytest.raises(JobError, match=said):
        bulk.export(tmp_path / source, tmp_path / out)


TEXTS = ["- one\n- two", "'=quoted", "'plain", "-2", "=1+1"]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
async def test_an_export_with_its_states_reads_back_as_the_same_input(emulator, run, job, name):
    rows = [Item(f"@{n}", state={"text": text, "a.b": "c"}) for n, text in enumerate(TEXTS)]
    await run(rows)
    bulk.export(job, out := job.with_name(name), with_state=True)
    status = await run(bulk.read_items(out, state_columns=["a.b", "text"]))
    assert (status.completed, emulator.creates) == (len(rows), len(rows))


async def test_states_and_messages_stand_beside_their_answers(emulator, client, run, job):
    emulator.add_session("sess_1", ["Hello.", "Hi."])
    await run([Item("1", state={"status": [1], "text": "a"}, columns={"who": "b"}), "sess_1"])
    with pytest.raises(qd.ConfigurationError, match="give a client"):
        bulk.export(job, out := job.with_name("out.csv"), with_state=True)
    await asyncio.to_thread(bulk.export, job, out, with_state=True, client=client)
    state, session = read_sheet(out)
    assert list(state)[2:8] == ["resolved", "completion", "input.status", "text", "messages", "who"]
    assert (state["input.status"], state["text"], state["messages"]) == ("[1]", "a", "")
    assert session["messages"] == "User: Hello.\n\nAgent: Hi."
    bulk.export(job, out := job.with_name("out.jsonl"), with_state=True, where="id=1")
    line = json.loads(out.read_text("utf-8"))
    assert (line["status"], line["input.status"], line["text"]) == ("completed", [1], "a")


async def test_a_private_file_stays_private(run, job):
    await run(items(1))
    (out := job.with_name("out.csv")).touch(mode=0o600)
    mode = out.stat().st_mode
    bulk.export(job, out)
    assert out.stat().st_mode == mode
