"""Drawing a sheet for people to label."""

import asyncio
import json

import pytest

import qoder_decisions as qd
from qoder_decisions import bulk
from qoder_decisions.bulk import Item

from ..job_files import edit_job, fix_the_draw, read_sheet, write_sheet
from ..support import DONE, items, page

pytestmark = pytest.mark.usefixtures("unpaced")


@pytest.fixture
def sheet(tmp_path):
    return tmp_path / "sheet.csv"


@pytest.fixture
def review(job, sheet):
    async def review(**options):
        count = await asyncio.to_thread(bulk.review, job, sheet, **options)
        rows = read_sheet(sheet)
        assert len(rows) == count
        return rows

    return review


async def test_the_draw_follows_from_the_salt_and_a_larger_one_extends_it(run, job, review):
    await run(items(60, columns={"gold": "hidden"}), limit=50)
    fix_the_draw(job)
    few, everything = await review(size=3), await review()
    # Sheets that are being filled in depend on this order, from one release to the next.
    assert [row["id"] for row in few] == ["i16", "i49", "i29"]
    assert everything[:3] == few
    assert {row["id"] for row in everything} == {r.id for r in bulk.read_results(job) if r.answers}
    assert list(few[0]) == ["id", "n", "resolved", "completion", "drawn_from"]
    assert list(few[0].values())[:4] == ["i16", "16", "", ""]

    edit_job(job, "UPDATE job SET salt = 'another'")
    assert await review(size=3) != few


async def test_a_states_own_columns_are_never_taken_for_labels(run, job, sheet, review):
    state = {"ID": 5, "Resolved": True, "text": "=1+1", "chat": [{"to": "a\nb", "x": {"y": []}}]}
    await run([Item("-a", state=state)], questions=[DONE, qd.yes_no("?", name="id")])
    (row,) = await review()
    assert row == {
        "id": "'-a",
        "state.ID": "5",
        "state.Resolved": "true",
        "chat": "• to: a\n    b\n  x:\n    y: []",
        "text": "'=1+1",
        "resolved": "",
        "answer.id": "",
        "drawn_from": row["drawn_from"],
    }
    write_sheet(sheet, [row | {"answer.id": "no"}])
    questions = bulk.summarize(job, labels=sheet).questions
    assert (questions["resolved"].labels, questions["id"].labels.count) == (None, 1)


@pytest.mark.parametrize(
    "text",
    [
        "id,n,resolved,completion\ni0,0,,\ni1,1,yes,\n",
        "id;n;resolved;completion\ni0;0;not sure;\n",
        "id,n,resolved,completion,notes\ni0,0,,,Ask again\n",
        "id,n,team\ni0,0,billing\n",
        "name,phone,notes\n",
        "id,n,resolved,completion\n",
        "id,n,resolved,completion\nother,0,,\n",
        "\ufeffid,n,notes,resolved,completion\r\ni0,0,Ask again,,\r\n",
        "\ufeffid,n,resolved,completion\r\ni0,0 (wrong),,\r\n",
        'id,n,resolved,completion\ni0,"0,,\n',
    ],
)
async def test_nobodys_work_is_replaced(run, sheet, review, text):
    await run(items(2))
    sheet.write_bytes(text.encode())
    with pytest.raises(bulk.JobError, match="has labels"):
        await review()
    assert sheet.read_bytes() == text.encode()


async def test_an_untouched_sheet_is_replaced(run, job, sheet):
    await run([Item(name, state={"text": "=a\nb"}) for name in ("007", "=1", "'=2", "total")])
    for size in 2, 4, 1, 3:
        assert bulk.review(job, sheet, size=size) == size


async def test_what_cannot_be_drawn(run, job, sheet, review):
    sheet.write_text("id,text,resolved,completion\n1,Hello,,\n", "utf-8")
    await run(bulk.read_items(sheet, state_columns="text"), limit=0)
    with pytest.raises(bulk.JobError, match="would destroy"):
        await review()
    with pytest.raises(bulk.JobError, match="no completed items"):
        bulk.review(job, sheet.with_name("other.csv"))
    with pytest.raises(bulk.JobError, match=r"\.csv or \.xlsx"):
        bulk.review(job, sheet.with_suffix(".jsonl"))
    with pytest.raises(qd.InvalidRequestError, match="size"):
        await review(size=0)


@pytest.mark.parametrize("context_was_kept", [True, False])
async def test_a_session_shows_what_the_judge_read(
    emulator, client, run, job, review, context_was_kept
):
    emulator.add_session("sess_1", ["Help!", "Done."])
    await run(["sess_1"])
    emulator.add_session("sess_1", ["Help!", "Done.", "This came later."])
    if not context_was_kept:
        edit_job(job, "UPDATE items SET context = NULL")
    (row,) = await review(client=client)
    assert row["messages"] == "User: Help!\n\nAgent: Done."
    assert emulator.evaluations == 1
    with pytest.raises(qd.ConfigurationError, match="QODER_ACCESS_TOKEN"):
        await review()


@pytest.mark.parametrize(
    ("first", "shown"),
    [("evt_2", "Agent: Two"), ("evt_gone", "[It is not known exactly")],
)
async def test_the_bounds_may_be_other_events(run, job, review, server, first, shown):
    await run(["sess_1"])
    context = json.dumps({"first_event_id": first, "last_event_id": "evt_4"})
    edit_job(job, f"UPDATE items SET context = '{context}'")
    edit_job(job, f"UPDATE job SET base_url = '{server.url}'")
    events = [
        {"id": "evt_1", "type": "user.message", "content": "One"},
        {"id": "evt_2", "type": "agent.tool_result", "content": "API_KEY=secret"},
        {"id": "evt_3", "type": "agent.message", "content": "Two"},
        {"id": "evt_4", "type": "session.error"},
        {"id": "evt_5", "type": "user.message", "content": "Three"},
    ]
    server.replies = [page(events[:2], has_more=True), page(events[2:], has_more=True)]
    async with server.client() as client:
        (row,) = await review(client=client)
    assert (row["messages"].startswith(shown), row["messages"].endswith("Two")) == (True, True)
    assert ("secret" in row["messages"], len(server.requests)) == (False, 2)


async def test_sessions_that_cannot_be_read(emulator, client, run, job, sheet, review):
    await run(["sess_1", "sess_2"])
    emulator.strict_sessions = True
    with pytest.raises(qd.ConfigurationError, match="has none of these Sessions"):
        await review(client=client)
    emulator.inject(403, on="read")
    with pytest.raises(qd.PermissionDeniedError):
        await review(client=client)
    assert not sheet.exists()

    emulator.add_session("sess_1")
    messages = {row["id"]: row["messages"] for row in await review(client=client)}
    assert (messages["sess_1"], "no longer has" in messages["sess_2"]) == ("User: Hello.", True)


def test_with_a_blocking_client(service, job, sheet):
    with service.blocking_client() as client:
        asyncio.run(bulk.run_job(client, ["sess_1"], questions=[DONE], job=job))
        assert bulk.review(job, sheet, client=client) == 1
    assert read_sheet(sheet)[0]["messages"].startswith("User: ")


async def test_columns_keep_the_order_of_the_input_when_it_has_gone(run, job, review):
    source = job.with_name("in.csv")
    source.write_text("id,question,answer\n1,Why?,Because.\n", "utf-8")
    await run(bulk.read_items(source))
    assert list((await review())[0])[1:3] == ["question", "answer"]
    for spoil in lambda: source.write_bytes(b"\xff\xff"), source.unlink:
        spoil()
        job.with_name("sheet.csv").unlink()
        assert list((await review())[0])[1:3] == ["question", "answer"]
