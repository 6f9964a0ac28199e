"""A file, an id or a cell that stands for something else gives no wrong figure, and no loss."""

import csv

import pytest

from qoder_decisions import InvalidRequestError, bulk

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
