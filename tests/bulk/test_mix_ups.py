"""A file, an id or a cell that stands for something else gives no wrong figure, and no loss."""

import csv
from datetime import UTC, datetime, timedelta

import pytest

from qoder_decisions import DecisionsError, InvalidRequestError, bulk, yes_no

from ..job_files import edit_job
from ..support import DONE


def row(item_id, text, **columns):
    return bulk.Item(str(item_id), state={"text": text}, columns=columns)


@pytest.fixture
def score(emulator, client, job):
    emulator.answers = lambda question, state: state["text"].startswith("good")

    async def score(*rows):
        return await bulk.run_job(client, rows, questions=[DONE], job=job)

    return score


def fill_in(sheet):
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = [one | {DONE.name: "yes"} for one in csv.DictReader(file)]
    with sheet.open("w", encoding="cp1252", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(rows)


async def test_forget_keeps_another_customers_row_under_a_used_id(score, job):
    await score(row(1, "first draft"), row(2, "of bob", customer="bob"))
    await score(row(1, "of alice", customer="alice"), row(2, "of bob", customer="bob"))
    await score(row(1, "of bob", customer="bob"))
    assert bulk.forget(job, where="customer=alice") == 1
    assert (b"of alice" in job.read_bytes(), b"first draft" in job.read_bytes()) == (False, False)
    status = await score(row(1, "of bob", customer="bob"))
    assert (status.completed, status.forgotten, status.evaluations) == (1, 0, 0)


async def test_an_export_is_not_taken_for_labels(score, job, tmp_path):
    await score(row(1, "good"), row(2, "bad"))
    bulk.export(job, out := tmp_path / "out.csv")
    with pytest.raises(bulk.InputError, match="the judge's own answers"):
        bulk.summarize(job, labels=out)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
async def test_an_export_replaces_an_export_and_never_a_sheet(score, job, tmp_path, suffix):
    await score(row(1, "good, très"), row(2, "bad"))
    out, sheet = tmp_path / f"out{suffix}", tmp_path / f"sheet{suffix}"
    assert [bulk.export(job, out), bulk.export(job, out), bulk.review(job, sheet)] == [2, 2, 2]
    if suffix == ".csv":
        fill_in(sheet)
    before = sheet.read_bytes()
    with pytest.raises(bulk.JobError, match="is a sheet for labels"):
        bulk.export(job, sheet)
    assert sheet.read_bytes() == before


@pytest.mark.parametrize("name", ["decision_id", "drawn_from"])
async def test_no_column_of_the_input_mixes_up_sheets_and_exports(client, job, tmp_path, name):
    for number, item in enumerate(
        [bulk.Item("1", state={name: "a"}), bulk.Item("1", state={"a": 1}, columns={name: "b"})]
    ):
        await bulk.run_job(client, [item], questions=[DONE], job=job)
        out, sheet = tmp_path / "out.csv", tmp_path / f"sheet{number}.csv"
        assert [bulk.export(job, out, with_state=True) for _ in range(2)] == [1, 1]
        with pytest.raises(bulk.InputError, match="the judge's own answers"):
            bulk.summarize(job, labels=out)
        bulk.review(job, sheet)
        with pytest.raises(bulk.JobError, match="is a sheet for labels"):
            bulk.export(job, sheet)


async def test_a_sheet_of_one_answer_corrects_no_figure_of_all_items(score, job, tmp_path):
    await score(*(row(n, f"good {n}" if n < 8 else f"bad {n}") for n in range(12)))
    where = f"{DONE.name}=true"
    bulk.review(job, sheet := tmp_path / "sheet.csv", size=5, where=where)
    fill_in(sheet)
    rules = [f"corrected({DONE.name}.true)>=0.7"]
    assert not bulk.check(bulk.summarize(job, labels=sheet), rules)[0].passed
    assert bulk.check(bulk.summarize(job, labels=sheet, where=where), rules)[0].passed


@pytest.mark.parametrize("price", ["1 500", "$2000", "1,500"])
async def test_a_number_in_another_spelling_is_not_left_out_in_silence(score, job, price):
    rows = [row(1, "a", price="500"), row(2, "b", price="n/a"), row(3, "c", price="")]
    await score(*rows)
    assert bulk.summarize(job, where="price>100").coverage.total == 1
    await score(*rows, row(4, "d", price=price))
    with pytest.raises(InvalidRequestError, match=r"Item 4 has .* plain number"):
        bulk.summarize(job, where="price>100")


async def test_a_question_may_be_named_day(client, job):
    await bulk.run_job(client, [row(1, "a")], questions=[yes_no("By day?", name="day")], job=job)
    assert [group.label for group in bulk.summarize(job, by="day").groups] == ["false"]


@pytest.mark.parametrize(
    ("item", "said"),
    [
        (row("\ud83d", "a"), "id must be valid text"),
        (bulk.Item("1", state={"a": 1}, columns={(1, 2): 3}), "no JSON form"),
    ],
)
async def test_an_item_that_the_file_cannot_hold_is_refused(score, emulator, item, said):
    with pytest.raises(DecisionsError, match=said):
        await score(row(2, "b"), item)
    assert emulator.creates == 0


@pytest.mark.parametrize("earlier", [{}, {"consent": "no"}])
async def test_forget_keeps_a_row_that_no_longer_meets_its_condition(score, job, earlier):
    await score(row(1, "stays", **earlier), row(2, "draft", consent="yes"))
    rows = row(1, "stays", consent="yes"), row(2, "goes", consent="no")
    await score(*rows)
    assert bulk.forget(job, where="consent!=yes") == 1
    assert [word in job.read_bytes() for word in (b"draft", b"goes")] == [False, False]
    status = await score(*rows)
    assert (status.completed, status.forgotten, status.evaluations) == (1, 1, 0)


@pytest.mark.parametrize(("text", "where"), [(" ", "status=failed"), ("secret", "done=false")])
async def test_forget_takes_only_the_text_that_had_a_status_or_an_answer(score, job, text, where):
    await score(row(1, text), row(2, "good"))
    await score(row(1, "good now"), row(2, "good"))
    assert bulk.forget(job, where=where.replace("done", DONE.name)) == 1
    status = await score(row(1, "good now"), row(2, "good"))
    assert (status.completed, status.evaluations, b"secret" in job.read_bytes()) == (2, 0, False)


async def test_a_listed_session_is_not_paid_for_again_under_its_id(emulator, client, run):
    for name in "sess_1", "sess_2", "sess_3":
        emulator.add_session(name, ["Hello.", "Hi."])
    await run(client.list_sessions())
    emulator.add_session("sess_2", ["Hello.", "Hi.", "More?", "Yes."])
    emulator.add_session("sess_3", ["Hello.", "Hi."], archived=True)
    for _ in range(2):
        assert (await run(["sess_1", "sess_2", "sess_3"])).completed == 3
    await run(client.list_sessions())
    assert [body["session_id"] for body in emulator.completed[3:]] == ["sess_2"]


async def test_a_change_of_ids_keeps_the_sample(run):
    assert (await run([row(n, f"text {n}") for n in range(40)], sample=10)).evaluations == 10
    status = await run([row(f"T{n}", f"text {n}") for n in range(40)], sample=10)
    assert (status.completed, status.evaluations) == (10, 0)


@pytest.mark.parametrize(("now_bad", "passes"), [(0, True), (2, True), (20, False)])
async def test_a_sheet_passes_no_gate_for_items_that_have_become_worse(
    score, job, tmp_path, now_bad, passes
):
    await score(*(row(n, f"good {n}") for n in range(40)))
    bulk.review(job, sheet := tmp_path / "sheet.csv", size=20)
    fill_in(sheet)
    await score(*(row(n, f"bad {n}" if n < now_bad else f"good {n}") for n in range(40)))
    summary = bulk.summarize(job, labels=[sheet, sheet])
    check, _ = bulk.check(summary, [f"corrected({DONE.name}.true)>=0.8"])
    assert (check.measured, check.passed) == (1, passes)
    assert summary.questions[DONE.name].labels.people_agreement is None


async def test_among_listed_sessions_an_id_keeps_its_columns_and_stays_forgotten(
    emulator, client, run, job
):
    ids = ["sess_1", "sess_2", "sess_3", "sess_4"]
    for name in ids:
        emulator.add_session(name, metadata={"keep": "yes"})
    await run(client.list_sessions())
    bulk.forget(job, "sess_1")
    emulator.start_turn("sess_3", "More.")
    emulator.add_session("sess_4", archived=True)
    status = await run([bulk.Item(session_id=name, columns={"own": 1}) for name in ids])
    assert (status.forgotten, status.completed, status.pending, status.evaluations) == (1, 2, 1, 0)
    columns = [result.columns for result in bulk.read_results(job)]
    assert [(one["metadata.keep"], one["own"]) for one in columns] == [("yes", 1)] * 3


async def test_a_session_that_is_sent_late_has_the_day_of_the_turn_that_is_judged(
    emulator, client, run, job
):
    for name in "sess_1", "sess_2":
        emulator.add_session(name, updated_at=datetime.now(UTC) - timedelta(days=5))
    await run(client.list_sessions(), limit=0)
    emulator.start_turn("sess_1", "More.")
    emulator.end_turn("sess_1", "Done.")
    emulator.edit_session("sess_2", title="The same turn")
    await run()
    assert (await run(client.list_sessions())).evaluations == 0
    recent = bulk.read_results(job, since=datetime.now(UTC) - timedelta(days=1))
    assert [result.id for result in recent] == ["sess_1"]


async def test_no_gate_passes_over_days_that_were_listed_with_other_filters(
    emulator, client, run, job
):
    def ago(days):
        return datetime.now(UTC) - timedelta(days=days)

    def passes():
        return bulk.check(bulk.summarize(job, since=ago(7)), ["completed>=1"])[0].passed

    emulator.add_session("sess_1", template="a", updated_at=ago(3))
    await run(client.list_sessions(template_id="tmpl_a", updated_since=ago(30)))
    assert passes()
    await run(client.list_sessions(updated_since=ago(1)))
    assert not passes()
    await run(client.list_sessions(updated_since=ago(8)))
    assert passes()


async def test_forget_keeps_another_customers_row_with_the_same_text(score, job):
    await score(row(1, "Thanks.", customer="alice"))
    await score(row(2, "Thanks.", customer="bob"))
    assert bulk.forget(job, where="customer=bob") == 1
    [result] = bulk.read_results(job, earlier=True)
    assert (result.id, result.status, b"bob" in job.read_bytes()) == ("1", "completed", False)


async def test_what_forget_leaves_of_an_id_can_be_seen(score, job):
    await score(row(1, "good"))
    edit_job(job, "UPDATE items SET judged_at = judged_at - 3600")
    await score(row(1, "bad"))
    assert bulk.forget(job, since=datetime.now(UTC) - timedelta(minutes=30)) == 1
    [left] = bulk.read_results(job, earlier=True)
    assert left.answers == {DONE.name: True}
    assert (await score(row(1, "good"))).evaluations == 0
    assert len(list(bulk.read_results(job, earlier=True))) == 1


async def test_a_sheet_of_one_group_passes_no_rule_for_all(score, job, tmp_path):
    await score(*(row(n, "good", team="a" if n < 8 else "b") for n in range(10)))
    bulk.review(job, sheet := tmp_path / "sheet.csv", where="team=a")
    fill_in(sheet)
    rule = f"corrected({DONE.name}.true)>=0.5"
    with pytest.raises(InvalidRequestError, match="only items with team=a"):
        bulk.check(bulk.summarize(job, labels=sheet), rule)
    assert bulk.check(bulk.summarize(job, labels=sheet, where="Team = a"), rule)[0].passed


async def test_a_condition_on_a_judged_column_says_why_it_cannot_work(client, job, tmp_path):
    (tmp_path / "in.csv").write_text("id,customer,text\n1,bob,Hello\n")
    await bulk.run_job(client, bulk.read_items(tmp_path / "in.csv"), questions=[DONE], job=job)
    with pytest.raises(InvalidRequestError, match="'customer' is part of what is judged"):
        bulk.forget(job, where="customer=bob")
