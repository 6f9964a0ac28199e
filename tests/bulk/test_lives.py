"""What holds through a job's whole life."""

import asyncio
import math
import sqlite3
from collections import Counter
from datetime import date, timedelta
from random import Random

import pytest

import qoder_decisions as qd
from qoder_decisions import bulk
from qoder_decisions.bulk._store import membership, requests

from ..job_files import answer_from_state, edit_job
from ..lives import live
from ..support import DONE, QUALITY, items
from ..virtual import Wire, now, service_of, virtual


@pytest.mark.no_cover
@pytest.mark.parametrize("first", range(0, 36, 12))
def test_the_promises_hold_through_random_lives(first):
    assert sum(map(live, range(first, first + 12)), Counter())["score"] > 12


@pytest.mark.no_cover
@pytest.mark.parametrize(
    ("where", "name", "broken", "promise"),
    [
        (membership.Membership, "_take_over_departed_items", lambda *_: None, "twice|lost"),
        (membership.Membership, "_is_forgotten", lambda *_: False, "forget left|twice"),
        (membership, "_midnight_before", lambda _: 0, "past day"),
        (requests, "_planned", lambda item, _: requests.with_request(item, (1,)), "twice"),
    ],
)
def test_the_lives_catch_a_broken_rule(monkeypatch, where, name, broken, promise):
    monkeypatch.setattr(where, name, broken)
    with pytest.raises(AssertionError, match=promise):
        list(map(live, range(40)))


def wire_with_bad_rows():
    def fault_for(body):
        return "decision_upstream_error" if "bad" in body["state"] else None

    return Wire(service_of(fault_for=fault_for, latency=1))


async def score(wire, job, source, questions=(DONE,), **options):
    return await bulk.run_job(wire.client(), source, questions=questions, job=job, **options)


@pytest.mark.no_cover
@pytest.mark.parametrize("seed", range(40))
@virtual
async def test_bad_rows_in_a_small_job_get_a_few_tries_and_end(job, seed):
    random, wire = Random(seed), wire_with_bad_rows()
    size = random.randint(2, 20)
    bad = random.sample(range(size), random.randint(1, size - 1))
    if seed < 2:
        size, bad = 10, [[2, 5], [8, 9]][seed]
    rows = [{"bad" if number in bad else "good": number} for number in range(size)]
    status = await score(wire, job, rows, patience=600)
    assert status.completed == size - len(bad)
    assert now() < 150
    assert wire.service.evaluations - status.completed <= 10 * len(bad)
    for _ in range(5):
        status = await score(wire, job, rows, patience=600)
    assert (status.failed, status.pending) == (len(bad), 0)


@pytest.mark.no_cover
@pytest.mark.parametrize("size", [1, 2, 20])
@virtual
async def test_a_job_of_only_bad_rows_stops_within_its_patience(job, size):
    rows = [{"bad": number} for number in range(size)]
    status = await score(wire_with_bad_rows(), job, rows, patience=60)
    assert (status.pending, now() < 90) == (size, True)


@pytest.fixture
def wire():
    return Wire(service_of(status_events=True, answers=answer_from_state))


@pytest.mark.parametrize("by_id", [False, True])
@virtual
async def test_a_session_that_waits_for_an_approval_is_judged_after_it(wire, job, by_id):
    service, client = wire.service, wire.client()
    service.add_session("sess_1")
    service.end_turn("sess_1", "May I?", stop_reason="requires_action")
    async with bulk.stream(client, ["sess_1"], questions=[DONE]) as outcomes:
        assert (await anext(outcomes)).status == "pending"
    status = await score(wire, job, ["sess_1"] if by_id else client.list_sessions())
    assert (status.busy, status.completed, service.creates) == (1, 0, 0)
    service.start_turn("sess_1")
    service.end_turn("sess_1", "Done.")
    status = await score(wire, job, ["sess_1"] if by_id else client.list_sessions())
    assert (status.busy, status.completed, service.creates) == (0, 1, 1)


@virtual
async def test_an_edit_costs_one_read_and_an_unchanged_session_none(wire, job):
    def reads():
        return sum("/events" in entry.path for entry in wire.log)

    for number in range(20):
        wire.service.add_session(f"sess_{number}")
    await score(wire, job, wire.client().list_sessions())
    await score(wire, job, wire.client().list_sessions())
    assert reads() == 20
    for night in range(3):
        wire.service.advance(86_400)
        for number in range(20):
            wire.service.edit_session(f"sess_{number}", metadata={"night": night})
        await score(wire, job, wire.client().list_sessions())
    assert (reads(), wire.service.evaluations) == (80, 20)
    assert {result.columns["metadata.night"] for result in bulk.read_results(job)} == {2}
    assert len(bulk.summarize(job, by="day").groups) == 1


@virtual
async def test_a_reworded_question_is_asked_of_tonights_sessions_alone(wire, job):
    wire.service.add_session("sess_old")
    await score(wire, job, wire.client().list_sessions(), [DONE, QUALITY])
    wire.service.add_session("sess_new", template="new")
    reworded = [qd.yes_no("Fixed?", name="resolved"), QUALITY]
    await score(wire, job, wire.client().list_sessions(template_id="tmpl_new"), reworded)
    summary = bulk.summarize(job)
    assert (summary.coverage.completed, wire.service.evaluations) == (2, 2)
    assert [question.not_asked for question in summary.questions.values()] == [1, 0]


@virtual
async def test_a_job_keeps_its_rubric_and_sends_what_is_pending(wire, job):
    await score(wire, job, items(3), limit=1)
    assert (await bulk.run_job(wire.client(), job=job)).completed == 3
    assert (await bulk.run_job(wire.client(), items(4), job=job)).completed == 4
    with pytest.raises(bulk.JobError, match="needs --rubric"):
        await bulk.run_job(wire.client(), items(1), job=job.with_name("new.job"))


@virtual
async def test_equal_rows_with_no_id_are_judged_once_and_count_each_time(wire, job):
    status = await score(wire, job, [{"score": 0}] * 8 + [{"score": 1}, {"score": 1, "n": 2}])
    assert (status.completed, wire.service.evaluations) == (10, 3)
    assert bulk.summarize(job).questions["resolved"].shares[0].estimate.value == 0.2
    assert bulk.export(job, job.with_name("out.csv")) == 10


@virtual
async def test_forgetting_one_id_leaves_another_that_has_its_text(wire, job):
    first, second = (bulk.Item(name, state={"text": "Shared."}) for name in "ab")
    for rows in [first], [second], [first, second]:
        await score(wire, job, rows)
    bulk.forget(job, "b")
    assert [(r.id, r.status) for r in bulk.read_results(job)] == [("a", "completed")]


@virtual
async def test_a_forgotten_customer_stays_out_until_a_new_turn(wire, job):
    def listing():
        return wire.client().list_sessions(identity_ids=["idn_secret"])

    wire.service.add_session("sess_secret", identity_id="idn_secret")
    await score(wire, job, listing())
    assert bulk.forget(job, where="identity=idn_secret") == 1
    assert (await score(wire, job, listing())).forgotten == 1
    assert b"secret" not in job.read_bytes()
    wire.service.end_turn("sess_secret", "More.")
    assert (await score(wire, job, listing())).completed == 1


@virtual
async def test_our_clock_stands_in_for_an_impossible_time(wire, job):
    wire.service.clock_offset = -1_799_999_999 - 62_135_596_700  # It is the year 1.
    wire.service.date_header = False
    await score(wire, job, items(1))
    [result] = bulk.read_results(job, since=date.today() - timedelta(1))
    assert result.judged_at.year > 2000


@pytest.mark.no_cover
@virtual
async def test_no_step_for_one_row_reads_all_the_others(wire, tmp_path, monkeypatch):
    """SQLite counts its own steps, so this needs no clock."""
    steps, connect = Counter(), sqlite3.connect

    def counting(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_progress_handler(lambda: steps.update([size]), 100)
        return db

    monkeypatch.setattr(sqlite3, "connect", counting)
    for size in 100, 400:
        job = tmp_path / f"{size}.job"
        for night, prefix in enumerate("aab"):
            rows = [
                bulk.Item(f"{prefix}{n}", state={"score": n % 2}, columns={f"key {n}": night})
                for n in range(size)
            ]
            await score(wire, job, rows, sample=size - 1)
        bulk.summarize(job, by="day")
        bulk.forget(job, where="resolved=true")
    assert steps[400] < 6 * steps[100]


@virtual
async def test_a_row_with_a_new_id_on_a_new_day_is_asked_a_new_question(wire, job):
    await score(wire, job, [bulk.Item("a", state={"score": 1})])
    edit_job(job, "UPDATE items SET judged_at = 86400")
    status = await score(wire, job, [bulk.Item("b", state={"score": 1})], [DONE, QUALITY])
    [result] = bulk.read_results(job)
    assert (status.asked_again, len(result.answers), wire.service.evaluations) == (1, 2, 2)


@virtual
async def test_an_id_that_comes_back_has_what_its_copy_was_asked(wire, job):
    await score(wire, job, [bulk.Item("a", state={"score": 1})])
    edit_job(job, "UPDATE items SET judged_at = 86400")
    for name in "ba":
        await score(wire, job, [bulk.Item(name, state={"score": 1})], [DONE, QUALITY])
    [result] = bulk.read_results(job)
    assert (len(result.answers), wire.service.evaluations) == (2, 2)


@pytest.mark.parametrize(("delay", "pages"), [(0.01, 3), (1.5, 2)])
@virtual
async def test_a_listing_of_known_records_ends_after_its_pages_or_its_time(wire, job, delay, pages):
    await score(wire, job.with_name("other.job"), items(310))
    wire.delay = lambda: delay
    status = await score(wire, job, items(100), run_id="new")
    listed = [entry for entry in wire.log if entry.path.startswith("/decisions?")]
    assert (status.completed, len(listed)) == (100, pages)


@pytest.mark.parametrize(("last_rubric", "evaluations"), [("abc", 3), ("ac", 3), ("ab", 2)])
@virtual
async def test_a_request_that_was_cut_off_under_another_id_is_not_paid_for_again(
    job, monkeypatch, last_rubric, evaluations
):
    monkeypatch.setattr(membership, "_midnight_before", lambda _: math.inf)  # Each run is a day.
    wire = Wire(service_of(latency=1))

    def score(item_id, names):
        questions = [qd.yes_no(f"Is it {name}?", name=name) for name in names]
        rows = [bulk.Item(item_id, state={"text": "The same."})]
        return bulk.run_job(wire.client(), rows, questions=questions, job=job)

    await score("old", "a")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(score("new", "ab"), 0.5)
    assert (await score("old", last_rubric)).completed == 1
    await asyncio.sleep(2)
    asked = [question["name"] for body in wire.service.completed for question in body["questions"]]
    assert (len(asked), wire.service.evaluations) == (len(set(asked)), evaluations)
