import shutil
from datetime import UTC, date, datetime, timedelta, timezone

import pytest

import qoder_decisions as qd
from qoder_decisions import bulk

from ..job_files import answer_from_state, edit_job, scored_items
from ..support import DONE, QUALITY, TEAM, items

pytestmark = pytest.mark.usefixtures("unpaced")

SCORES = [1, 1, 0, 0.5, 1, 1, 0.5, 1, 0, 1]


@pytest.fixture
def scored(emulator, run):
    """Run a job whose items get these scores, and belong to agents a and b in turn."""

    async def scored(scores, extra=(), prefix="i", **options):
        emulator.answers = answer_from_state
        rows = scored_items(scores, prefix, **{"Agent Name": lambda n: "ab"[n % 2]})
        await run([*rows, *extra], **options)

    return scored


async def test_shares_means_coverage_and_the_lowest(scored, job):
    await scored(SCORES, [{"a": "\x00"}, {"score": 0}], limit=10)
    summary = bulk.summarize(job, top=3)
    assert summary.coverage == bulk.Coverage(10, 1, 1, {"invalid_decision_input": 1})
    completion, resolved = summary.questions["completion"], summary.questions["resolved"]
    assert (completion.mean.value, resolved.mean, summary.emulated) == (0.7, None, True)
    assert [(s.label, s.count) for s in completion.shares + resolved.shares] == [
        *[("Missing", 2), ("Partial", 2), ("Complete", 6)],
        *[("true", 6), ("false", 4)],
    ]
    edit_job(job, "UPDATE items SET judged_at = number")
    completion = bulk.summarize(job, top=3).questions["completion"]
    newest_first = [("i8", 0), ("i2", 0), ("i6", 0.5)]
    assert [(low.id, low.score) for low in completion.lowest] == newest_first


async def test_by_a_column(scored, job, monkeypatch):
    await scored(SCORES, [{"score": 1}])
    groups = bulk.summarize(job, by="agent_name").groups
    assert [(g.label, g.coverage.total, g.questions["completion"].mean.value) for g in groups] == [
        ("", 1, 1),
        ("a", 5, 0.5),
        ("b", 5, 0.9),
    ]
    with pytest.raises(qd.InvalidRequestError, match="there are: Agent Name"):
        bulk.summarize(job, by="team")
    monkeypatch.setattr("qoder_decisions.bulk._analysis.summarize.MAX_GROUPS", 2)
    with pytest.raises(qd.InvalidRequestError, match="more than 2 values"):
        bulk.summarize(job, by="Agent Name")


async def test_against_a_baseline(scored, job):
    old = job.with_name("old.job")
    await scored(SCORES, job=old, questions=[QUALITY, qd.yes_no("Fixed?", name="resolved")])
    await scored([0, *SCORES[1:], 0.5], questions=[DONE, QUALITY, TEAM])
    changes = bulk.summarize(job, baseline=old).baseline.changes
    assert {name: change.reworded for name, change in changes.items()} == {
        "resolved": True,
        "completion": False,
    }
    change = changes["completion"]
    assert (change.paired, change.flipped) == (10, 1)
    assert (change.flips[0].id, change.flips[0].before, change.flips[0].after) == ("i0", 1, 0)
    assert change.mean.value == pytest.approx(6.5 / 11 - 0.7)
    assert change.mean.low < change.mean.value < 0 < change.mean.high


@pytest.mark.parametrize(
    ("rule", "measured", "passed"),
    [
        ("completion.mean>=0.7", 0.7, True),
        (" completion.mean >= .71 ", 0.7, False),
        ("resolved.true>=0.8", 0.6, False),
        ("resolved.False<=40%", 0.4, True),
        ("completion.Missing<=0.1", 0.2, False),
        ("completion.0.5>=0.2", 0.2, True),
    ],
)
async def test_rules(scored, job, rule, measured, passed):
    await scored(SCORES)
    assert bulk.check(bulk.summarize(job), [rule]) == (
        bulk.Check(rule.strip(), measured, passed),
        bulk.Check("coverage>=1", 1, True),
    )


async def test_missing_results_never_pass_by_accident(scored, job):
    await scored(SCORES, limit=9)
    summary = bulk.summarize(job)
    assert bulk.check(summary, []) == ()
    assert [check.passed for check in bulk.check(summary, ["completion.mean>=0.1"])] == [
        True,
        False,
    ]
    assert bulk.check(summary, ["coverage>=0.9"]) == (bulk.Check("coverage>=0.9", 0.9, True),)


async def test_an_empty_job_meets_no_rule(run, job):
    await run([], keep_earlier=True)
    checks = bulk.check(bulk.summarize(job), ["completion.mean<=0.9", "resolved.true<=0.9"])
    assert [(check.measured, check.passed) for check in checks] == [(None, False)] * 2 + [
        (0, False)
    ]


@pytest.mark.parametrize(
    "rule",
    [
        "team.mean>=1",
        "resolved.mean>=1",
        "resolved.maybe>=1",
        "coverage>1",
        "coverage>=nan",
        "resolved.false<=20",
        "busy<=5%",
        "change(completion.mean)>=0",
        "change(resolved.true)>=-5",
        "corrected(completion.mean)>=0",
        "agreement(resolved)>=0.8",
        "agreement(resolved.true)>=0.8",
    ],
)
async def test_a_rule_that_names_nothing(run, job, rule):
    await run(items(1))
    with pytest.raises(qd.InvalidRequestError, match="The rule"):
        bulk.check(bulk.summarize(job), [rule])


async def test_answers_that_look_alike_are_told_apart(run, job):
    questions = [
        qd.choice("?", [True, "true"], name="a"),
        qd.score("?", {"Bad": 0, "Poor": 0, "Good": 1}, name="b"),
        qd.Question("score", "?", "c", levels=(qd.Level("Fair", 1), qd.Level("Fair", 2))),
    ]
    await run(items(1), questions=questions)
    assert [[s.label for s in q.shares] for q in bulk.summarize(job).questions.values()] == [
        ["true", '"true"'],
        ["Bad / Poor", "Good"],
        ["Fair (1)", "Fair (2)"],
    ]


async def test_a_percentage_is_as_exact_as_its_decimal(scored, job):
    await scored([1] * 9 + [0] * 116)
    rules = ["resolved.true>=7.2%", "resolved.true<=7.2%", "resolved.true<=72e-1%"]
    checks = bulk.check(bulk.summarize(job), [*rules, "resolved.true>=7.20000001%"])
    assert [check.passed for check in checks[:4]] == [True, True, True, False]


async def test_busy_sessions_and_a_sample(scored, job):
    await scored(SCORES)
    edit_job(
        job,
        "INSERT INTO busy VALUES ('sess_1', 'running'), ('sess_2', NULL)",
        "UPDATE members SET outside_sample = 1 WHERE number > 4",
    )
    summary = bulk.summarize(
        job, by="agent name", baseline=shutil.copy(job, job.with_name("b.job"))
    )
    assert summary.coverage == summary.baseline.coverage == bulk.Coverage(4, 0, 0, {}, busy=2)
    assert (summary.coverage.total, summary.coverage.share, summary.outside_sample) == (4, 1, 6)
    checks = bulk.check(summary, ["busy<=2", "busy<=1"], per_group=True)
    assert checks[:2] == (bulk.Check("busy<=2", 2, True), bulk.Check("busy<=1", 2, False))


async def test_by_a_column_that_only_some_items_have(run, job):
    columns = [{}, {"metadata.app_version": 2}, {"metadata.app_version": "2", "model": "x"}]
    await run([bulk.Item(str(n), state={"n": n}, columns=c) for n, c in enumerate(columns)])
    for by in "metadata.app_version", "Metadata.AppVersion":
        groups = bulk.summarize(job, by=by).groups
        assert [(group.label, group.coverage.total) for group in groups] == [("", 1), ("2", 2)]


async def test_a_change_fails_only_when_its_whole_interval_does(scored, job):
    old = job.with_name("old.job")
    await scored([1] * 40, job=old)
    rules = ["change(completion.mean)>=0", "Change( resolved.false )<=5%", "coverage>=1"]

    await scored([0] + [1] * 39)
    small, *others = bulk.check(bulk.summarize(job, baseline=old), rules)
    assert (small.measured, small.passed, others[0].passed) == (-0.025, True, True)
    assert small.interval[0] < small.measured < 0 < small.interval[1]

    await scored([0] * 12 + [1] * 28)
    checks = bulk.check(bulk.summarize(job, baseline=old), rules)
    assert [check.passed for check in checks] == [False, False, True]


async def test_rules_for_each_group(scored, job):
    old = job.with_name("old.job")
    await scored([1] * 40, job=old)
    moved = bulk.Item("i0", state={"score": 1}, columns={"Agent Name": "new"})
    await scored([1, 0] * 20, [moved], prefix="k")
    summary = bulk.summarize(job, by="Agent Name", baseline=old)
    checks = bulk.check(
        summary, ["completion.mean>=0.5", "change(completion.mean)>=0"], per_group=True
    )
    assert [(check.group, check.measured, check.passed) for check in checks[:6]] == [
        *[("a", 1, True), ("b", 0, False), ("new", 1, True)],
        *[("a", 0, True), ("b", -1, False), ("new", None, False)],
    ]
    assert [check.rule for check in checks[6:]] == ["coverage>=1"] * 3 + ["shared>=1"]
    assert summary.baseline.changes["completion"].paired == 1
    assert [group.baseline.changes["completion"].paired for group in summary.groups] == [0, 0, 0]
    with pytest.raises(qd.InvalidRequestError, match="needs groups"):
        bulk.check(bulk.summarize(job), ["coverage>=1"], per_group=True)


async def test_a_job_with_no_groups_does_not_pass_for_each_group(run, job):
    await run([], keep_earlier=True)
    checks = bulk.check(bulk.summarize(job, by="agent"), "resolved.true>=0.1", per_group=True)
    assert [check.passed for check in checks] == [False, False]


def noon(day):
    return datetime(2026, 3, day, 12)


@pytest.fixture
async def three_days(scored, emulator):
    for day, scores in (1, [0, 0]), (2, [1, 1, 1, 0]), (4, [0.5] * 3):
        emulator.clock = noon(day).timestamp
        await scored(scores, prefix=f"day{day}-", keep_earlier=True)


async def test_by_day(three_days, job):
    groups = bulk.summarize(job, by="day").groups
    assert [(group.label, group.questions["completion"].mean.value) for group in groups] == [
        ("2026-03-01", 0),
        ("2026-03-02", 0.75),
        ("2026-03-04", 0.5),
    ]


async def test_a_column_named_day_is_still_a_column(run, job):
    await run([{"n": 1}, bulk.Item("a", state={"n": 2}, columns={"Day": "Monday"})])
    assert [group.label for group in bulk.summarize(job, by="day").groups] == ["", "Monday"]


@pytest.mark.parametrize(
    ("window", "total"),
    [
        ({"since": noon(2)}, 7),
        ({"until": noon(2)}, 2),
        ({"since": date(2026, 3, 2), "until": date(2026, 3, 3)}, 4),
        ({"since": noon(4).astimezone(UTC) + timedelta(seconds=1)}, 0),
    ],
)
async def test_a_window_holds_its_start_and_not_its_end(three_days, job, window, total):
    assert bulk.summarize(job, **window).coverage.total == total


async def test_against_the_days_before(three_days, job):
    window = {"since": noon(4), "against": timedelta(days=2)}
    summary = bulk.summarize(job, by="day", **window)
    assert summary.window == bulk.Window(noon(4).astimezone(), None, noon(2).astimezone())
    assert summary.baseline.coverage.total == 4
    assert summary.baseline.changes["completion"].mean.value == -0.25
    assert summary.groups[0].baseline == summary.baseline

    groups = bulk.summarize(job, by="Agent Name", **window).groups
    assert [group.baseline.changes["completion"].mean.value for group in groups] == [-0.5, 0]


async def test_a_session_goes_by_when_it_was_updated(emulator, client, run, job):
    emulator.add_session("sess_1", updated_at=noon(1))
    await run(client.list_sessions())
    assert [group.label for group in bulk.summarize(job, by="day").groups] == ["2026-03-01"]


async def test_a_window_never_hides_items_that_have_no_time(three_days, scored, job):
    await scored([1], prefix="waiting", keep_earlier=True, limit=0)
    edit_job(job, "UPDATE items SET judged_at = NULL WHERE number = 1")
    summary = bulk.summarize(job, since=noon(4))
    assert (summary.coverage, summary.window.undated) == (bulk.Coverage(3, 0, 1, {}), 1)
    assert bulk.summarize(job, until=noon(3)).coverage.pending == 0
    assert bulk.summarize(job, by="day").groups[0].coverage == bulk.Coverage(1, 0, 1, {})


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"since": noon(2), "until": noon(1)}, "earlier than until"),
        ({"since": "yesterday"}, "must be a datetime"),
        ({"since": datetime.min.replace(tzinfo=timezone.max)}, "out of range"),
        ({"against": timedelta(1)}, "needs since"),
        ({"since": noon(1), "against": 7}, "length of time"),
        ({"since": noon(1), "against": timedelta.max}, "too long"),
        ({"since": noon(1), "against": timedelta(1), "baseline": "old.job"}, "one of them"),
    ],
)
def test_a_window_that_makes_no_sense(job, options, said):
    with pytest.raises(qd.InvalidRequestError, match=said):
        bulk.summarize(job, **options)
