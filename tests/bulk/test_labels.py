"""Reading people's labels, and the figures that follow from them."""

import pytest

import qoder_decisions as qd
from qoder_decisions import bulk
from qoder_decisions._report import lay_out
from qoder_decisions.bulk import Item
from qoder_decisions.bulk._answers import LabelReader
from qoder_decisions.bulk._columns import as_text

from ..job_files import answer_from_state, fix_the_draw, read_sheet, scored_items, write_sheet
from ..support import DONE, QUALITY

pytestmark = pytest.mark.usefixtures("unpaced")


@pytest.fixture(autouse=True)
def known_answers(emulator):
    emulator.answers = answer_from_state


@pytest.fixture
def sheet(tmp_path):
    return tmp_path / "sheet.csv"


@pytest.fixture
async def drawn(run, job, sheet):
    """The rows of a blank sheet of 30 items, from a job of 90."""
    await run(scored_items([1, 1, 0] * 30, agent=lambda n: "ab"[n % 2]))
    fix_the_draw(job)
    bulk.review(job, sheet, size=30)
    return read_sheet(sheet)


def labelled(rows):
    return [row | {"completion": row["score"]} for row in rows]


def labels_of(job, sheet, rows, **options):
    summary = bulk.summarize(job, labels=write_sheet(sheet, rows), **options)
    return summary.questions["completion"].labels


async def test_the_figures(run, job):
    gold = ["Complete"] * 6 + ["Partial"] * 2 + ["Missing"] * 2
    await run(scored_items([1] * 8 + [0] * 2, gold=gold.__getitem__))
    summary = bulk.summarize(job, label_columns={"Completion": "Gold"}, top=1)
    labels = summary.questions["completion"].labels
    assert (labels.count, labels.agreement.value, labels.disagreement_count) == (10, 0.8, 2)
    assert labels.kappa == pytest.approx((0.8 - 0.52) / (1 - 0.52))
    assert labels.confusion["Complete"] == {"Missing": 0, "Partial": 2, "Complete": 6}
    assert [(d.id, d.answer, d.label) for d in labels.disagreements] == [("i6", 1, 0.5)]
    shares = {name: share.value for name, share in labels.corrected.shares.items()}
    assert shares == {"Missing": 0.2, "Partial": 0.2, "Complete": 0.6}
    assert summary.questions["resolved"].labels is None

    rules = [
        "corrected(completion.mean)>=0.7",
        "corrected(completion.partial)<=10%",
        "agreement(completion)>=80%",
    ]
    checks = [(check.measured, check.passed) for check in bulk.check(summary, rules)]
    assert checks[:3] == [(0.7, True), (0.2, False), (0.8, True)]


async def test_a_few_labels_stand_for_all_items_with_the_same_answer(run, job, sheet):
    await run(scored_items([1] * 16 + [0] * 4))
    answers = {"i0": "yes", "i1": "yes", "i2": "yes", "i3": "no", "i16": "no", "i17": "yes"}
    write_sheet(sheet, [{"id": name, "resolved": label} for name, label in answers.items()])
    labels = bulk.summarize(job, labels=sheet, assume_random=True).questions["resolved"].labels
    assert (labels.corrected.shares["true"].value, labels.corrected.mean) == (0.7, None)


async def test_a_sheet_that_comes_back_sorted_and_with_semicolons(drawn, job, sheet):
    expected = labels_of(job, sheet, labelled(drawn))
    assert (expected.count, expected.agreement.value, expected.skipped) == (30, 1, 0)
    assert expected.corrected.mean.value == pytest.approx(2 / 3)

    rows = [{" ID": row["id"].upper(), "Completion ": row["score"] + ",0"} for row in drawn]
    write_sheet(sheet, sorted(rows, key=str), delimiter=";")
    sheet.write_text(f"My labels;\n;\n{sheet.read_text('utf-8')};\n", "utf-8")
    assert bulk.summarize(job, labels=sheet).questions["completion"].labels == expected


@pytest.mark.parametrize(
    ("is_filled", "skipped", "problem"),
    [
        (lambda row: row < 15, 0, None),
        (lambda row: row % 2, 15, None),
        (lambda row: row > 25, 26, "too many items were skipped (26 of 30)"),
    ],
)
async def test_a_sheet_that_is_partly_filled(drawn, job, sheet, is_filled, skipped, problem):
    rows = [labelled([row])[0] if is_filled(n) else row for n, row in enumerate(drawn)]
    labels = labels_of(job, sheet, rows)
    assert (labels.skipped, labels.why_not_corrected) == (skipped, problem)
    assert (labels.corrected is None) == bool(problem)


async def test_items_that_someone_picked_give_no_corrected_figure(drawn, job, sheet):
    picked = labelled(row for row in drawn if row["score"] == "1")
    summary = bulk.summarize(job, labels=write_sheet(sheet, picked))
    labels = summary.questions["completion"].labels
    assert (labels.corrected, "own random sample" in labels.why_not_corrected) == (None, True)
    assert not bulk.check(summary, ["corrected(completion.mean)>=0.1"])[0].passed
    assert labels_of(job, sheet, picked, assume_random=True).corrected

    everything = [{"id": f"i{n}", "completion": "1" if n < 50 else ""} for n in range(90)]
    assert labels_of(job, sheet, everything).corrected is None


async def test_a_sheet_of_0_2_does_not_cover_a_job_that_has_gained_items(drawn, run, job, sheet):
    await run(scored_items([0] * 60, "later"), keep_earlier=True)
    rows = [{"id": row["id"], "completion": row["score"]} for row in drawn]
    assert "gained items" in labels_of(job, sheet, rows).why_not_corrected


async def test_each_group_has_its_part_of_the_labels(drawn, job, sheet):
    summary = bulk.summarize(job, labels=write_sheet(sheet, labelled(drawn)), by="agent")
    in_a = sum(int(row["id"][1:]) % 2 == 0 for row in drawn)
    parts = [group.questions["completion"].labels for group in summary.groups]
    assert [part.count for part in parts] == [in_a, 30 - in_a]
    checks = bulk.check(summary, ["corrected(completion.mean)>=0.6"], per_group=True)
    assert [check.measured for check in checks[:2]] == pytest.approx([2 / 3, 2 / 3])


async def test_a_second_sheet_extends_the_first(drawn, job, sheet):
    write_sheet(sheet, labelled(drawn))
    bulk.review(job, more := sheet.with_name("more.csv"), size=50)
    write_sheet(more, drawn + labelled(read_sheet(more)[30:]))
    labels = bulk.summarize(job, labels=[sheet, more]).questions["completion"].labels
    assert (labels.count, labels.skipped, labels.why_not_corrected) == (50, 0, None)


async def test_labels_of_items_with_no_answer_today_are_not_used(run, job, sheet):
    await run(scored_items([0], "gone"))
    await run(scored_items([1, 1]), limit=1)
    rows = [{"id": name, "completion": 1} for name in ("gone0", "i0", "i1")]
    assert labels_of(job, sheet, rows).count == 1


@pytest.mark.parametrize(
    ("ids", "written"),
    [
        (["00481", "0", "12"], ["481", "0", "12.0"]),
        (["7", "007"], ["7", "007"]),
        (["=1+1", "a", "A"], ["'=1+1", "a", "A"]),
    ],
)
async def test_ids_as_a_spreadsheet_leaves_them(run, job, sheet, ids, written):
    await run([Item(name, state={"score": 1}) for name in ids])
    rows = [{"id": name, "completion": 1} for name in written]
    assert labels_of(job, sheet, rows).count == len(ids)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("id,completion\n7,1\n08,Good", "line 3: 'Good' is not an answer to completion. Write one"),
        ("id,completion\n7,1\n9,1", "line 3: the job has no item with the id '9'"),
        ("id,completion\n8,1\n7,1", "line 3: the id '7' could be '007' or '7'"),
        ("id,completion\n1.23457E+17,1", "line 2: .* rounded by a spreadsheet"),
        ("id,completion\n7,1\n7,0", "line 3: the id '7' came earlier with another label"),
        ("id,completion\n,1", "line 2: this row has a label, but no id"),
        ("id,answer\n7,1", "named after a question .resolved, completion.. This has: id, answer"),
        ("ticket,completion\n7,1", "needs the column id"),
    ],
)
async def test_a_fault_in_a_sheet_is_named_with_its_line(run, job, sheet, text, said):
    await run([Item(name, state={"score": 1}) for name in ("7", "007", "08")])
    sheet.write_text(text, "utf-8")
    with pytest.raises(bulk.InputError, match=said):
        bulk.summarize(job, labels=sheet)


STARS = qd.score("?", {"1": 0, "2": 1, "Same": 2, "Also": 2}, name="stars")
ODD = qd.choice("?", ["Go", "GO", "+1", "007", "no", False], name="odd")


@pytest.mark.parametrize(
    ("question", "cell", "answer"),
    [
        *[(DONE, cell, True) for cell in (True, "TRUE", " yes ", "Y", 1, 1.0, "是")],
        *[(DONE, cell, False) for cell in (False, "False", "no", "0")],
        *[(DONE, cell, None) for cell in (None, "", " \u00a0")],
        *[(QUALITY, cell, 0.5) for cell in ("Partial", "PARTIAL", 0.5, ".50", "0,5", "０.５")],
        *[(STARS, "1", 0), (STARS, "1.0", 0), (STARS, "0", 0), (STARS, "also", 2)],
        *[(ODD, "GO", "GO"), (ODD, "'+1", "+1"), (ODD, "7", "007"), (ODD, "No", "no")],
    ],
)
def test_the_ways_to_write_a_label(question, cell, answer):
    assert LabelReader(question).read(as_text(cell)) == answer


def test_a_label_that_fits_two_answers():
    with pytest.raises(ValueError, match="could be more than one answer"):
        LabelReader(ODD).read("go")


@pytest.mark.parametrize(
    ("columns", "error", "said"),
    [
        ({"completion": "Score"}, qd.InvalidRequestError, "sent to the judge.*--state-columns"),
        ({"completion": "silver"}, qd.InvalidRequestError, "there are: gold"),
        ({"speed": "gold"}, qd.InvalidRequestError, "questions are: resolved, completion"),
        ({"resolved": "gold"}, bulk.InputError, "Item i0, column gold: 'Partial' is not"),
        ({"completion": "gold"}, bulk.InputError, "one label for completion on the sheet"),
    ],
)
async def test_a_label_column_that_cannot_be_used(run, job, sheet, columns, error, said):
    await run(scored_items([1], gold=lambda _: "Partial"))
    write_sheet(sheet, [{"id": "i0", "completion": "Missing"}])
    with pytest.raises(error, match=said):
        bulk.summarize(job, label_columns=columns, labels=sheet)


async def test_the_input_is_no_sheet_if_its_labels_were_sent(run, job, sheet):
    sheet.write_text("id,text,resolved\n1,Hello,true\n", "utf-8")
    await run(bulk.read_items(sheet, state_columns=["text", "resolved"]))
    with pytest.raises(qd.InvalidRequestError, match="'resolved' was sent to the judge"):
        bulk.summarize(job, labels=sheet)

    await run(bulk.read_items(sheet, state_columns=["text"]), job=(other := job.with_name("b.job")))
    assert bulk.summarize(other, labels=sheet).questions["resolved"].labels.count == 1


FIVE_STARS = qd.score("?", {"1": 0, "2": 0.25, "3": 0.5, "4": 0.75, "5": 1}, name="completion")


@pytest.fixture(params=["sheet", "column"])
def mean_of_labels(request, run, job, sheet):
    async def mean_of_labels(cells):
        await run(scored_items([1] * len(cells), gold=cells.__getitem__), questions=[FIVE_STARS])
        write_sheet(sheet, [{"id": f"i{n}", "completion": cell} for n, cell in enumerate(cells)])
        options = {"labels": sheet}
        if request.param == "column":
            options = {"label_columns": {"completion": "gold"}}
        return bulk.summarize(job, **options).questions["completion"].labels.corrected.mean.value

    return mean_of_labels


@pytest.mark.parametrize("cells", [[1.0], [1.0, 0.25], [1, 0.25], [0, "1"], [5, 1, 0.5]])
async def test_a_number_that_may_be_a_label_or_a_score(mean_of_labels, cells):
    with pytest.raises(bulk.InputError, match=r"'1(\.0)?' could be more than one answer"):
        await mean_of_labels(cells)


@pytest.mark.parametrize(
    ("cells", "mean"), [([1], 0), ([1, 5], 0.5), ([1.0, 5.0], 0.5), ([0.25, 0.75], 0.5)]
)
async def test_a_column_that_is_plainly_labels_or_scores(mean_of_labels, cells, mean):
    assert await mean_of_labels(cells) == mean


async def test_the_report_tells_of_labelled_items_that_were_judged_again(run, job, sheet):
    write_sheet(sheet, [{"id": f"i{n}", "completion": "Missing"} for n in range(3)])
    await run(scored_items([0, 0, 0, 0]))
    assert "Not used" not in repr(lay_out("a", bulk.summarize(job, labels=sheet)))

    await run(scored_items([0, 0, 0.5, 0]), limit=0)  # This change is undone before it is judged.
    await run(scored_items([1, 1, 0, 1]))
    summary = bulk.summarize(job, labels=sheet)
    labels = summary.questions["completion"].labels
    assert (labels.count, labels.judged_again) == (1, 2)
    report = repr(lay_out("a", summary))
    assert "Not used, as the content may have changed: 2 labels (i0, i1)." in report
