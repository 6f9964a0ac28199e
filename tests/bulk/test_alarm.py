"""Rules on `drop(...)` and `rise(...)`, and gates that pass only on what they have seen."""

import pickle
from collections import Counter
from datetime import date, datetime, time, timedelta
from itertools import product
from random import Random

import pytest

import qoder_decisions as qd
from qoder_decisions import bulk
from qoder_decisions._report import lay_out
from qoder_decisions.bulk._analysis import alarm, stats

from .. import fleets
from ..job_files import answer_from_state, edit_job, read_sheet, scored_items, write_sheet
from ..support import DONE, QUALITY
from ..virtual import Wire, service_of, virtual

NOON = datetime.combine(date.today(), time(12)).astimezone()
DROP = "drop(resolved.true)<=5%"


def days_ago(days):
    return NOON - timedelta(days)


def watch_fleets():
    return sum((fleets.watch(seed, every=4)[1] for seed in range(2000, 2028)), Counter())


@pytest.mark.no_cover
def test_the_alarm_on_random_fleets():
    fleets.check(watch_fleets())


@pytest.mark.no_cover
def test_the_fleets_catch_an_alarm_that_never_ends(monkeypatch):
    monkeypatch.setattr(alarm, "_RECOVERY_Z", 1000)
    with pytest.raises(AssertionError):
        fleets.check(watch_fleets())


@pytest.mark.no_cover
@pytest.mark.parametrize(("sessions", "stay"), [(12, 1), (30, 0.9), (100, 0.5)])
def test_intervals_cover_the_truth_when_sessions_come_back(sessions, stay):
    random, covered, trials = Random(sessions), Counter(), 1500
    for _ in range(trials):
        truth, clusters = random.uniform(0.1, 0.9), []
        for _ in range(sessions):
            own = random.random()
            lucks = [own if random.random() < stay else random.random() for _ in range(10)]
            clusters.append([float(luck < truth) for luck in lucks[: random.randint(1, 10)]])
        counts = Counter(value for cluster in clusters for value in cluster)
        effect = stats.design_effect(list(counts.items()), clusters)
        share = stats.share(counts[1], counts.total(), effect)
        mean = stats.mean(counts, stats.ZERO_TO_ONE, effect)
        covered.update(share=share.low <= truth <= share.high, mean=mean.low <= truth <= mean.high)
    assert min(covered.values()) >= 0.93 * trials


def judge(question, context):
    state = {"score": float(context["messages"][0])} if "messages" in context else context
    return answer_from_state(question, state)


@pytest.fixture
def wire():
    return Wire(service_of(answers=judge))


@pytest.fixture
def score(wire, job):
    async def score(items=None, questions=(DONE, QUALITY), **options):
        client = wire.client()
        items = client.list_sessions() if items is None else items
        return await bulk.run_job(client, items, questions=questions, **{"job": job} | options)

    return score


def add_days(service, template, ages, good, size=10, **settings):
    for age in ages:
        for number in range(size):
            service.add_session(
                f"sess_{template}_{age}_{number}",
                [str(int(number < good))],
                template=template,
                updated_at=days_ago(age),
                **settings,
            )


def results(job, rules, *, per_group=False, **selection):
    summary = bulk.summarize(job, **selection)
    return [
        r.text
        for r in lay_out("", summary, bulk.check(summary, rules, per_group=per_group)).results
    ]


@pytest.mark.no_cover
@virtual
async def test_the_alarm_names_the_group_the_day_and_the_version(wire, job, score):
    add_days(wire.service, "sales", range(1, 21), 8, template_version=3)
    add_days(wire.service, "support", range(13, 21), 8, template_version=7)
    add_days(wire.service, "support", range(7, 13), 2, template_version=8)
    add_days(wire.service, "support", range(1, 7), 8, template_version=9)
    await score()
    bad = {"by": ["template", "day"], "until": days_ago(6.4)}
    day = days_ago(12).date()
    assert results(job, DROP, **bad)[0] == (
        f"FAIL: {DROP} (template=support fell from 80% to 20% on {day}, with template version 8)"
    )
    assert "rose from 20% to 80%" in results(job, "rise(resolved.no)<=1%", **bad)[0]
    assert "fell from 0.80 to 0.20" in results(job, "drop(completion.mean)<=0.05", **bad)[0]
    stored = pickle.loads(pickle.dumps(bulk.summarize(job, **bad)))
    assert bulk.check(stored, DROP)[0].drops[0].day == day
    for is_green in {}, {"since": days_ago(12.4), "until": days_ago(6.4)}:
        assert results(job, DROP, by="template", **is_green)[0] == f"PASS: {DROP} (no clear fall)"
    assert "PASS" in results(job, "drop(resolved.true)<=65%", **bad)[0]


@pytest.mark.no_cover
@virtual
async def test_a_fall_that_comes_from_the_mix_is_called_so(wire, job, score):
    add_days(wire.service, "easy", range(1, 11), 10)
    add_days(wire.service, "hard", range(6, 11), 0, size=1)
    add_days(wire.service, "hard", range(1, 6), 0, size=20)
    await score()
    assert "all items fell" in (line := results(job, DROP, by="template")[0])
    assert "always worse have grown" in line


@pytest.mark.no_cover
@pytest.mark.parametrize(
    ("good_before", "good_since", "asked_back", "is_red"),
    [
        (2, 2, 3, True),  # It stays on.
        (2, 2, 20, True),  # The present wording sees the fall by itself.
        (2, 9, 3, False),  # It has recovered.
        (9, 2, 3, False),  # Only the wording has moved the figure.
    ],
)
@virtual
async def test_rewording_does_not_end_an_alarm(
    wire, job, score, good_before, good_since, asked_back, is_red
):
    add_days(wire.service, "a", range(8, 15), 9)
    add_days(wire.service, "a", range(4, 8), good_before)
    await score()
    add_days(wire.service, "a", range(1, 4), good_since)
    await score_reworded(wire, score, "Fixed?", asked_back)
    line = results(job, DROP, by="template")[0]
    assert (f"fell from 90% to 20% on {days_ago(7).date()}" in line) == is_red
    assert ("FAIL" in line, "earlier wording" in line) == (is_red, is_red and asked_back == 3)


async def score_reworded(wire, score, wording, days):
    listing = wire.client().list_sessions(updated_since=days_ago(days + 0.4))
    await score(listing, [qd.yes_no(wording, name="resolved")])


@pytest.mark.no_cover
@pytest.mark.parametrize(("good_between", "is_red"), [(9, False), (2, True)])
@virtual
async def test_every_later_wording_can_show_a_recovery(wire, job, score, good_between, is_red):
    add_days(wire.service, "a", range(12, 19), 9)
    add_days(wire.service, "a", range(8, 12), 2)
    await score()
    add_days(wire.service, "a", range(4, 8), good_between)
    await score_reworded(wire, score, "Fixed?", 7)
    add_days(wire.service, "a", range(1, 4), 2)
    await score_reworded(wire, score, "Fully fixed?", 3)
    assert ("FAIL" in results(job, DROP)[0]) == is_red


@pytest.mark.no_cover
@virtual
async def test_a_few_earlier_answers_of_a_new_wording_end_no_alarm(wire, job, score):
    add_days(wire.service, "a", range(10, 17), 9)
    for age in 8, 9:
        wire.service.add_session(f"sess_weekend_{age}", ["1"], updated_at=days_ago(age))
    add_days(wire.service, "a", range(1, 8), 4)
    await score()
    await score_reworded(wire, score, "Fixed?", 9)
    assert "earlier wording" in results(job, DROP)[0]


@pytest.mark.no_cover
@pytest.mark.parametrize("choices", ["abc", "abcd", "ab"])
@virtual
async def test_a_group_keeps_its_past_when_its_question_is_reworded(wire, job, score, choices):
    wire.service.answers = lambda question, context: (
        context["messages"][0].endswith("1")
        if question["name"] == "resolved"
        else context["messages"][0][0]
    )
    for age, number in product(range(1, 13), range(30)):
        team, is_good = ("a", age > 4) if number < 6 else ("b", number % 2)
        text = f"{team}{int(is_good)}"
        wire.service.add_session(f"sess_{age}_{number}", [text], updated_at=days_ago(age))
    for wording, teams, since in ("Team?", "abc", 20), ("Which team?", choices, 2.4):
        listing = wire.client().list_sessions(updated_since=days_ago(since))
        await score(listing, [DONE, qd.choice(wording, list(teams), name="team")])
        assert "team=a fell from 100% to 0%" in results(job, DROP, by="team")[0]
        for span in {}, {"since": days_ago(30)}:
            for by in (), "day":
                [line, _] = results(job, DROP, where="team=a", by=by, **span)
                assert f"all items fell from 100% to 0% on {days_ago(4).date()}" in line
            assert "PASS" in results(job, DROP, where="team!=a", **span)[0]


@pytest.mark.parametrize(("later", "is_red"), [("bad", True), ("gone", False)])
@virtual
async def test_an_alarm_outlasts_a_choice_that_is_taken_away(wire, job, score, later, is_red):
    wire.service.answers = lambda _, context: context["messages"][0]
    for ages, said, choices in [
        ([8, 7, 6], "good", ["good", "bad", "gone"]),
        ([5, 4, 3], later, ["good", "bad", "gone"]),
        ([2, 1], "bad", ["good", "bad"]),
    ]:
        for age, number in product(ages, range(10)):
            wire.service.add_session(f"sess_{age}_{number}", [said], updated_at=days_ago(age))
        listing = wire.client().list_sessions(updated_since=days_ago(ages[0] + 0.4))
        await score(listing, [qd.choice("Mood?", choices, name="mood")])
    assert ("FAIL" in results(job, "rise(mood.bad)<=5%")[0]) == is_red


@virtual
async def test_an_earlier_choice_is_no_score_for_a_condition(wire, job, score):
    wire.service.answers = {"resolved": True, "size": "big"}
    add_days(wire.service, "a", [4, 3], 10)
    await score(None, [DONE, qd.choice("Size?", ["big", "small"], name="size")])
    wire.service.answers = {"resolved": False, "size": 1}
    add_days(wire.service, "a", [2, 1], 0)
    listing = wire.client().list_sessions(updated_since=days_ago(2.4))
    await score(listing, [DONE, qd.score("Size?", {"Small": 0, "Big": 1}, name="size")])
    assert "PASS" in results(job, DROP, where="size>0.5")[0]


@virtual
async def test_a_new_wording_is_never_compared_with_the_old(wire, job, score):
    add_days(wire.service, "a", [3, 2], 10)
    await score()
    add_days(wire.service, "a", [1], 0)
    listing = wire.client().list_sessions(updated_since=days_ago(1.4))
    await score(listing, [qd.yes_no("Fixed?", name="resolved")])
    assert "on two days. Score earlier Sessions too, with --since" in results(job, DROP)[0]


@virtual
async def test_no_rule_passes_over_a_time_that_was_never_listed(wire, job, score):
    add_days(wire.service, "a", range(1, 8), 10)
    for since, until in (8, 5), (3, 2):
        span = {"updated_since": days_ago(since), "updated_until": days_ago(until)}
        await score(wire.client().list_sessions(**span))
    summary = bulk.summarize(job, since=days_ago(30))
    [first, last] = summary.window.gaps
    assert (first, last[0]) == ((days_ago(5), days_ago(3)), days_ago(2))
    assert "never listed: the Sessions from" in " ".join(lay_out("", summary).scope)
    assert not any(check.passed for check in bulk.check(summary, "resolved.true>=0.9"))
    for span in {}, {"until": days_ago(5)}, {"since": days_ago(3), "until": days_ago(2)}:
        assert "FAIL" not in str(results(job, "resolved.true>=0.9", **span))


@pytest.mark.no_cover
@pytest.mark.parametrize("trouble", ["failed", "pending", "unknown"])
@pytest.mark.parametrize(("missing", "is_red"), [(20, True), (3, False)])
@virtual
async def test_a_long_span_hides_no_night_without_answers(
    wire, job, score, trouble, missing, is_red
):
    add_days(wire.service, "a", range(2, 24), 20, size=20)
    add_days(wire.service, "a", [1], 20, size=21 - missing)
    await score()
    status = "parked" if trouble == "unknown" else "idle"
    add_days(wire.service, "b", [1], 0, size=missing, status=status)
    wire.service.inject("decision_context_too_large", times=missing)
    await score(limit=0 if trouble == "pending" else None)
    rules = [DROP, "coverage>=0.95"]
    for span in {}, {"since": days_ago(90)}:
        failures = [line for line in results(job, rules, **span) if "FAIL" in line]
        expected = "FAIL: coverage>=0.95 (measured 0.512195; in the last two days)"
        assert failures == ([expected] if is_red else [])
    assert "FAIL" not in str(results(job, ["resolved.true>=0.9", "coverage>=0.95"]))


@virtual
async def test_a_day_that_is_not_over_is_marked(wire, job, score):
    add_days(wire.service, "a", [2, 1], 5)
    await score()
    summary = bulk.summarize(job, by="day", until=days_ago(0.9))
    assert [group.is_unfinished for group in summary.groups] == [False, True]
    assert "(unfinished)" in repr(lay_out("", summary))


@virtual
async def test_sessions_that_come_back_count_as_one(wire, job, score):
    for age in range(10, 0, -1):
        for number in range(10):
            said = [str(int(number < 7))] * (11 - age)
            wire.service.add_session(f"sess_{number}", said, updated_at=days_ago(age))
        await score()
    share = bulk.summarize(job, since=days_ago(11)).questions["resolved"].shares[0]
    assert (share.count, round(share.estimate.low, 2), round(share.estimate.high, 2)) == (
        70,
        0.4,
        0.89,
    )


@virtual
async def test_both_sides_of_a_change_must_be_whole(job, score):
    rows, old, rule = scored_items([1] * 20), job.with_name("old.job"), "change(resolved.true)>=0"
    await score(rows, job=old, limit=3)
    await score(rows)
    assert "FAIL: coverage>=1 (measured 0.15; in the baseline)" in results(job, rule, baseline=old)
    await score(rows, job=old)
    assert results(job, rule, baseline=old)[0].startswith(f"PASS: {rule} (no clear fall")
    await score(rows[:3])
    assert results(job, rule, baseline=old)[-1].startswith("FAIL: shared>=1 (measured 0.15")
    assert "FAIL" not in str(results(job, [rule, "shared>=10%"], baseline=old))


@virtual
async def test_items_that_are_still_to_be_asked_or_placed_are_missing(job, score):
    rows = scored_items([1] * 10)
    await score(rows, [DONE])
    await score(rows, limit=2)
    for where in (), "completion=Complete":
        assert "FAIL: coverage>=1 (measured 0.2)" in results(job, "resolved.true>=1", where=where)
    assert bulk.summarize(job, where="resolved=false").coverage.total == 0


@pytest.mark.parametrize("per_group", [False, True])
@virtual
async def test_a_session_of_an_unknown_status_is_missing_and_a_busy_one_is_not(
    wire, job, score, per_group
):
    for number, status in enumerate(["idle", "running", "parked"]):
        wire.service.add_session(f"sess_{number}", ["1"], status=status)
    await score()
    found = results(job, "resolved.true>=1", by="template", per_group=per_group)
    assert "FAIL: coverage>=1 (measured 0.5)" in found


@pytest.mark.parametrize(
    "rule",
    [
        "stars.mean>=80%",
        "stars.mean<=5",
        "stars.mean<=300%",
        "stars.Bad>=0",
        "drop(stars.mean)<=4",
        "drop(stars.Bad)>=5%",
        "change(stars.mean)>=-4",
        "completed>=0",
    ],
)
@virtual
async def test_a_rule_that_cannot_fail_is_refused(job, score, rule):
    await score([{"n": 1}], [qd.score("?", {"Bad": 1, "Good": 5}, name="stars")])
    with pytest.raises(qd.InvalidRequestError, match=r"never fail|takes no %|largest drop"):
        results(job, rule)


@virtual
async def test_like_is_compared_with_like(job, score):
    source, old = job.with_name("in.csv"), job.with_name("old.job")
    source.write_text("id,request,reply\n1,a,b\n", "utf-8")
    await score(bulk.read_items(source, state_columns="request"), job=old)
    await score(bulk.read_items(source, state_columns="reply"))
    report = lay_out("", bulk.summarize(job, baseline=old))
    assert "the baseline's judge was sent other columns" in report.headlines[0].movement
    assert "the items of old.job" in report.scope[0]
    edit_job(old, "UPDATE items SET emulated = FALSE")
    with pytest.raises(qd.InvalidRequestError, match="emulator's answers, and one a model's"):
        bulk.summarize(job, baseline=old)


@virtual
async def test_a_sheet_says_nothing_about_new_replies(job, score):
    sheet, rule = job.with_name("sheet.csv"), "corrected(resolved.true)>=0.9"
    await score(scored_items([1] * 10))
    bulk.review(job, sheet)
    write_sheet(sheet, [row | {"resolved": "yes"} for row in read_sheet(sheet)])
    assert results(job, rule, labels=sheet)[0].startswith("PASS")
    for changed in job, job.with_name("new.job"):
        await score(scored_items([0] * 10), job=changed)
        assert (
            "corrected"
            not in lay_out("", bulk.summarize(changed, labels=sheet)).headlines[0].detail
        )
        with pytest.raises(
            qd.InvalidRequestError, match=r"Draw a new sheet|content that the items"
        ):
            results(changed, rule, labels=sheet)


@pytest.mark.no_cover
def test_rules_over_many_groups_allow_for_their_number():
    random, failed = Random(0), 0

    def side():
        return Counter(float(random.random() < 0.7) for _ in range(50))

    for _ in range(400):
        changes = [stats.mean_change(side(), side(), {}, stats.ZERO_TO_ONE) for _ in range(20)]
        failed += any(stats.among_many(change, 20).high < 0 for change in changes)
    assert failed <= 0.05 * 400


@virtual
async def test_a_fall_that_chance_explains_among_many_groups_fails_no_rule(job, score):
    def items(good_in_first_group):
        scores = [int(n < good_in_first_group or n >= 40) for n in range(800)]
        return scored_items(scores, team=lambda n: n // 40)

    await score(items(40), job=(old := job.with_name("old.job")))
    await score(items(33))
    rules, options = ["change(resolved.true)>=0"], {"baseline": old, "per_group": True}
    assert results(job, rules, by="team", where="team=0", **options)[0].startswith("FAIL")
    assert results(job, rules, by="team", **options)[0].startswith("PASS")


@virtual
async def test_lists_and_equal_numbers_in_conditions_and_groups(job, score):
    tags, numbers = [["a", "test"], ["test", "a"], ["a"], []], [1, 1.0, 2, 2]
    await score(scored_items([1] * 4, tags=tags.__getitem__, n=numbers.__getitem__))
    for where, total in ("tags!=test", 2), ("tags=a", 3), ("tags=", 1):
        assert bulk.summarize(job, where=where).coverage.total == total
    for by, sizes in ("n", [2, 2]), ("tags", [2, 1, 1]):
        assert [group.coverage.total for group in bulk.summarize(job, by=by).groups] == sizes


@pytest.mark.parametrize("flags", ["baseline", "versus", "where"])
@virtual
async def test_a_selection_that_fixes_the_result_is_refused(job, score, flags):
    await score(scored_items([1, 0], team=lambda _: "a"))
    selection = {
        "baseline": {"baseline": job},
        "versus": {"where": "team=a", "versus": "team=a"},
        "where": {"where": "Resolved=true"},
    }
    with pytest.raises(qd.InvalidRequestError, match=r"these same items|could never change"):
        results(job, "resolved.true>=0.9", **selection[flags])
