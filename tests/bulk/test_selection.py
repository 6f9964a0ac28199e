"""The one selection, and the past that it reads."""

import filecmp
import json
import shutil
from datetime import date, datetime, timedelta

import pytest

import qoder_decisions as qd
from qoder_decisions import bulk
from qoder_decisions.bulk import Item

from ..job_files import answer_from_state, read_sheet, scored_items
from ..nights import HABITS, failed_nights
from ..support import DONE, QUALITY, ROOT

pytestmark = pytest.mark.usefixtures("unpaced")

HOSTILE = "x' OR 1=1; DROP TABLE items; --"
ROWS = [
    ("a", 1, {"Agent Name": "ann", "version": 7, "code": "007", "user": {"plan": "pro"}}),
    ("b", 0, {"Agent Name": "bob", "version": 8.0, "code": "7", "vip": True, "status": "open"}),
    ("c", 0.5, {"Agent Name": HOSTILE, "version": "10", "resolved": "no"}),
]


@pytest.fixture(autouse=True)
def known_answers(emulator):
    emulator.answers = answer_from_state


@pytest.fixture
async def rows(run):
    good = [Item(name, state={"score": score}, columns=cells) for name, score, cells in ROWS]
    await run([*good, Item("d", state={"text": "\x00"})])


def ids(job, **selection):
    return "".join(result.id for result in bulk.read_results(job, **selection))


@pytest.mark.parametrize(
    ("where", "found"),
    [
        ("agent_name = ann", "a"),
        ("Agent Name!=ann", "bcd"),
        (f"agent name={HOSTILE}", "c"),
        ("agent name=%", ""),
        ("version=8", "b"),
        ("version>=8", "bc"),
        ("version<8", "a"),
        ("code=7", "b"),
        ("code=", "cd"),
        ("vip=TRUE", "b"),
        ("user.plan=pro", "a"),
        ("resolved=no", "bc"),
        ("resolved!=true", "bc"),
        ("input.resolved=no", "c"),
        ("completion=partial", "c"),
        ("answer.completion<0.7", "bc"),
        ("completion>=Partial", "ac"),
        ("id=b", "b"),
        ("status=failed", "d"),
        ("input.status=open", "b"),
        (["version>7", "completion>0"], "c"),
    ],
)
async def test_a_condition(rows, job, where, found):
    assert ids(job, where=where) == found


@pytest.mark.parametrize(
    ("where", "said"),
    [
        ("team=a", "The names are: id, status, resolved, completion, Agent Name, code"),
        ("version", "write NAME=VALUE"),
        ("version>new", "needs a number"),
        ("version>nan", "needs a number"),
        ("resolved=maybe", "Write one of: true, false"),
        ("resolved=", "needs a value"),
        ("resolved>0", "only = and !="),
        ("status=open", "input.status"),
        ({"version": 7}, "list of texts"),
    ],
)
async def test_a_condition_that_cannot_be_used(rows, job, where, said):
    with pytest.raises(qd.InvalidRequestError, match=said):
        ids(job, where=where)


async def test_every_function_selects_alike(rows, job, tmp_path):
    selection = {"where": ["version>=8"], "since": date(2020, 1, 1)}
    assert bulk.summarize(job, **selection).coverage.total == 2
    assert bulk.export(job, tmp_path / "out.csv", **selection) == 2
    assert bulk.review(job, tmp_path / "sheet.csv", **selection) == 2
    assert bulk.forget(job, dry_run=True, **selection) == 2
    assert [row["id"] for row in read_sheet(tmp_path / "out.csv")] == ["b", "c"]


def at(day, hour=12):
    return datetime(2026, 3, day, hour)


@pytest.fixture
async def came_back(emulator, client, run):
    """One Session fails twice on 2 March, and is fixed on the 3rd under a new version."""
    for moment, score, version in (at(2, 9), 0, 7), (at(2, 15), 0.5, 7), (at(3), 1, 8):
        emulator.answers = {"completion": score, "resolved": score == 1}
        said = ["Hi."] * int(1 + 2 * score)
        emulator.add_session("sess_1", said, updated_at=moment, template_version=version)
        await run(client.list_sessions())


def scores(job, **selection):
    return [result.answers["completion"] for result in bulk.read_results(job, **selection)]


async def test_an_item_counts_once_a_day_in_a_span_and_once_without(came_back, job):
    assert scores(job) == [1]
    assert scores(job, since=at(1)) == [0.5, 1]
    assert scores(job, until=at(2, 12)) == [0]
    assert scores(job, since=at(1), where="template_version=7") == [0.5]
    days = bulk.summarize(job, by="day")
    assert days.coverage.total == 1
    assert [group.questions["completion"].mean.value for group in days.groups] == [0.5, 1]
    [week] = bulk.summarize(job, by="week", since=at(1)).groups
    assert (week.label, week.coverage.total) == ("2026-03-02", 2)


async def test_rows_that_left_the_input_stay_in_their_span_and_renamed_ones_count_once(run, job):
    await run(scored_items([0, 1], "old"))
    await run(scored_items([1], "new"))
    assert ids(job) == "new0"
    assert ids(job, since=date(2020, 1, 1)) == "old0new0"


async def test_a_new_id_with_an_old_text_counts_tonight_and_leaves_the_past_alone(
    emulator, run, job
):
    emulator.clock_offset = -3 * 86_400
    await run(scored_items([0, 1], "old"))
    emulator.clock_offset, yesterday = 0, datetime.now() - timedelta(days=1)
    await run(scored_items([1, 0.5], "new"))
    assert emulator.evaluations == 3
    assert ids(job, until=yesterday) == "old0old1"
    assert ids(job, since=yesterday) == "new0new1"


@pytest.mark.no_cover
@pytest.mark.parametrize("habit", ["all failed ones come back fixed", "some of each come back"])
def test_an_unchanged_agent_passes_the_gate_and_its_past_stays(habit):
    assert failed_nights(HABITS[habit], nights=20, size=40, seed=0) <= 1


async def test_versus_takes_the_place_of_a_condition_on_the_same_name(run, job):
    columns = {"version": lambda n: 7 + n % 2, "template": lambda n: "ab"[n >= 80]}
    await run(scored_items([1, 0] * 40 + [0, 1] * 40, **columns))
    summary = bulk.summarize(job, where=["template=a", "Version=8"], versus="version=7")
    assert summary.baseline_where == ("template=a", "version=7")
    assert summary.baseline.changes["completion"].mean.value == -1
    assert not bulk.check(summary, "change(completion.mean)>=0")[0].passed
    with pytest.raises(qd.InvalidRequestError, match="one of them"):
        bulk.summarize(job, versus="version=7", baseline=job)


async def test_crossed_groups_by_a_column_and_a_question(run, job):
    await run(scored_items([1, 1, 0, 1], agent=lambda n: "ab"[n % 2]))
    summary = bulk.summarize(job, by=["agent", "resolved"])
    assert summary.by == "agent / resolved"
    assert [(group.values, group.coverage.total) for group in summary.groups] == [
        (("a", "false"), 1),
        (("a", "true"), 1),
        (("b", "true"), 2),
    ]


async def test_a_gate_can_ask_for_enough_items(run, job):
    await run(scored_items([1] * 40), job=(old := job.with_name("old.job")))
    await run(scored_items([1] * 3))
    summary = bulk.summarize(job, baseline=old)
    checks = bulk.check(summary, ["completed>=40", "shared>=95%", "completed>=3"])
    assert [(c.measured, c.passed) for c in checks[:3]] == [(3, False), (3 / 40, False), (3, True)]
    with pytest.raises(qd.InvalidRequestError, match="Give --baseline"):
        bulk.check(bulk.summarize(job, versus="id=i0"), ["shared>=95%"])


async def test_a_rubric_grows_and_no_answer_is_paid_for_again(emulator, run, job):
    rows = scored_items([1, 0, 1, 0])
    await run(rows, questions=[DONE], limit=1)
    emulator.inject("lose_reply", times=99)
    await run(rows, questions=[DONE], limit=1, patience=0.05)
    emulator.clear_faults()
    status = await run(rows, questions=[QUALITY, DONE])
    assert (status.completed, emulator.evaluations) == (4, 6)
    assert sorted(len(body["questions"]) for body in emulator.completed) == [1, 1, 1, 1, 2, 2]
    assert [len(result.answers) for result in bulk.read_results(job)] == [2] * 4


async def test_a_new_job_sends_columns_as_named_and_keeps_that_order(emulator, run, job):
    source = job.with_name("in.jsonl")
    source.write_text('{"id": 1, "a": {"z": 1, "y": 2.0}, "b": 2, "c": 3}\n', encoding="utf-8")
    await run(list(bulk.read_items(source, state_columns=["c", "a"])))
    assert json.dumps(emulator.completed[0]["state"]) == '{"c": 3, "a": {"y": 2, "z": 1}}'
    with pytest.raises(bulk.JobError, match="another order of columns: --state-columns c,a"):
        await run(bulk.read_items(source, state_columns=["a", "c"]))


def test_format_2_holds_the_earlier_answers_of_a_session(tmp_path):
    job = shutil.copy(ROOT / "tests/data/v2.job", tmp_path)
    before = list(bulk.read_results(job, since=date(2000, 1, 1)))
    assert [result.status for result in before if result.id.endswith("a")] == [
        "completed",
        "pending",
    ]
    assert bulk.forget(job, until=date(2000, 1, 1)) == 0
    assert filecmp.cmp(job, ROOT / "tests/data/v2.job", shallow=False)
