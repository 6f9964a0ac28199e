import pytest

import qoder_decisions as qd
from qoder_decisions import bulk
from qoder_decisions.bulk import Item

from ..support import DONE, QUALITY, TEAM, items

pytestmark = pytest.mark.usefixtures("unpaced")

SCORES = [1, 1, 0, 0.5, 1, 1, 0.5, 1, 0, 1]


@pytest.fixture
def scored(emulator, run):
    """Run a job whose items get these scores, and are resolved if they get 1."""

    def answer(question, state):
        return {"completion": state["score"], "resolved": state["score"] == 1}.get(question["name"])

    async def scored(scores, extra=(), **options):
        emulator.answers = answer
        rows = [
            Item(f"i{n}", state={"score": score}, columns={"Agent Name": "ab"[n % 2]})
            for n, score in enumerate(scores)
        ]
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
    assert [(low.id, low.score) for low in completion.lowest] == [("i2", 0), ("i8", 0), ("i3", 0.5)]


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
    monkeypatch.setattr("qoder_decisions.bulk._analysis.tally.MAX_GROUPS", 2)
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
    assert [check.passed for check in bulk.check(summary, ["completion.mean>=0"])] == [True, False]
    assert bulk.check(summary, ["coverage>=0.9"]) == (bulk.Check("coverage>=0.9", 0.9, True),)


async def test_an_empty_job_meets_no_rule(run, job):
    await run([])
    checks = bulk.check(bulk.summarize(job), ["completion.mean<=1", "resolved.true<=1"])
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
