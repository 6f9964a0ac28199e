"""Sheets that know their selection, several people, and two wordings."""

import asyncio
from datetime import date

import pytest
from attrs import evolve

import qoder_decisions as qd
from qoder_decisions import bulk

from ..job_files import answer_from_state, read_sheet, scored_items, write_sheet
from ..support import DONE, QUALITY

pytestmark = pytest.mark.usefixtures("unpaced")


@pytest.fixture(autouse=True)
def known_answers(emulator):
    emulator.answers = answer_from_state


@pytest.fixture
def fill(job):
    """Draw a sheet, and give each row the label that a function of its number gives."""

    def fill(name, label=lambda number, score: score, **options):
        bulk.review(job, path := job.with_name(name), **options)
        rows = read_sheet(path)
        labelled = [r | {"completion": label(n, r["score"])} for n, r in enumerate(rows)]
        return write_sheet(path, sorted(labelled, key=str), delimiter=";")

    return fill


def labels_of(job, sheets, **options):
    return bulk.summarize(job, labels=sheets, **options).questions["completion"].labels


def week(scores, prefix="i"):
    return scored_items(scores, prefix, team=lambda n: "ab"[n % 2])


@pytest.mark.parametrize("selection", [{}, {"where": "team=a"}, {"since": date(2020, 1, 1)}])
async def test_the_corrected_figure_stays_however_the_job_grows(run, job, fill, selection):
    await run(week([1, 1, 0] * 30))
    sheet = fill("ann.csv", lambda n, score: score if n % 5 else 0.5, size=20, **selection)
    before = labels_of(job, sheet)
    assert sum(before.corrected.judged.values()) == (45 if "where" in selection else 90)

    await run(week([0.5] * 40) + week([0] * 60, "later"), keep_earlier=True)
    after = labels_of(job, sheet)
    assert (after.corrected, after.agreement) == (before.corrected, before.agreement)
    assert after.judged_again == 0


async def test_a_fresh_sheet_of_items_that_were_judged_again_is_not_out_of_date(run, job, fill):
    await run(week([0] * 5))
    await run(week([1] * 5))
    assert labels_of(job, fill("ann.csv")).judged_again == 0


async def test_the_first_of_two_people_counts_and_every_conflict_is_listed(run, job, fill):
    await run(week([1] * 40))
    ann, bob = fill("ann.csv", size=30), fill("bob.csv", lambda n, _: int(n >= 12), size=20)
    labels = labels_of(job, [ann, bob], top=1)
    assert (labels.count, labels.agreement.value, labels.corrected.mean.value) == (30, 1, 1)
    assert (labels.labelled_twice, labels.people_agreement.value) == (20, 0.4)
    assert [conflict.labels for conflict in labels.conflicts] == [(1, 0)] * 12
    assert labels_of(job, [bob, ann]).agreement.value == 18 / 30


async def test_another_selections_sheet_adds_to_the_agreement_only(run, job, fill):
    await run(week([1] * 40))
    first = fill("a.csv", size=10, where="team=a")
    labels = labels_of(job, [first, fill("b.csv", lambda *_: 0, size=10, where="team=b")])
    assert (labels.count, labels.agreement.value, labels.corrected.mean.value) == (20, 0.5, 1)


async def test_a_forgotten_item_does_not_spoil_its_sheet_but_a_changed_cell_is_named(
    run, job, fill
):
    await run(week([1] * 5))
    sheet = fill("ann.csv")
    await asyncio.to_thread(bulk.forget, job, "i0")
    assert labels_of(job, sheet).count == 4
    text = sheet.read_text("utf-8")
    for old, new, said in ("i1;", "i9;", "no item with the id 'i9'"), ("row=", "x", "was changed"):
        sheet.write_text(text.replace(old, new), "utf-8")
        with pytest.raises(bulk.InputError, match=said):
            labels_of(job, sheet)


async def test_which_of_two_wordings_agrees_better(emulator, run, job, fill):
    rows = week([1] * 30 + [0] * 30)
    await run(rows)
    sheet = fill("ann.csv", lambda *_: 1)
    emulator.answers = lambda question, state: 0 if state["score"] and flips.pop() else 1
    flips = [True] * 2 + [False] * 28
    new = job.with_name("new.job")
    await run(rows, job=new, questions=[evolve(QUALITY, instructions="Is all of it done?")])
    summary = bulk.summarize(new, baseline=job, labels=sheet, top=3)
    both = summary.baseline.changes["completion"].agreement
    assert (both.count, both.before.value, both.after.value) == (60, 0.5, 58 / 60)
    assert (both.fixed_count, both.broken_count, len(both.fixed), len(both.broken)) == (30, 2, 3, 2)
    assert summary.questions["completion"].labels.judged_again == 0
    checks = bulk.check(summary, ["change(agreement(completion))>=0", "kappa(completion)>=0.6"])
    assert [check.passed for check in checks[:2]] == [True, False]
    assert checks[0].interval[0] > 0
    with pytest.raises(qd.InvalidRequestError, match="The figures are"):
        bulk.check(summary, ["change(kappa(completion))>=0"])


async def test_labels_for_a_question_that_was_added(run, job, fill):
    await run(week([1] * 20), questions=[DONE])
    await run(week([0] * 20, "later"), questions=[DONE, QUALITY], keep_earlier=True)
    labels = labels_of(job, fill("ann.csv", size=30))
    assert (labels.corrected.judged, labels.corrected.mean.value) == ({"Missing": 20}, 0)


async def test_a_sheet_outlives_the_file_that_it_was_drawn_from(run, job, fill):
    await run([bulk.Item("gone", state={"score": 0, "note": "It left before the draw."})])
    await run(week([1, 0.5] * 20))
    sheet = fill("ann.csv", size=20)
    before = labels_of(job, sheet)
    await run(week([1] * 5 + [0] * 30, "later"))
    assert labels_of(job, sheet).corrected == before.corrected
