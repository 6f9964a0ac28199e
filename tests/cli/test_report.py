import json
import os
from datetime import datetime
from pathlib import Path

import pytest
from attrs import evolve

from qoder_decisions import Rubric, choice
from qoder_decisions.bulk._analysis.figure import percent

from ..job_files import edit_job
from ..support import QUALITY

SCORE = "score in.csv --rubric rubric.json --state-columns text --job"
HOSTILE = "<img src=x onerror=alert(1)>|[a](b) @all"


@pytest.fixture
def jobs(service, cli):
    for job, score in ("old.job", 1), ("a.job", 0.5):
        service.answers = {"completion": score, "resolved": score == 1}
        cli(f"{SCORE} {job}")


def test_the_terminal_report(jobs, cli, monkeypatch):
    monkeypatch.delenv("QODER_ACCESS_TOKEN")
    result = cli("report a.job --by agent --baseline old.job --top 5")
    assert result.code == 0
    for said in (
        *("0.500 mean", "3 of 3 completed", "█", "agent  ", "Lowest scores"),
        *("change: -0.500", "Changed answers (3)", "emulator"),
    ):
        assert said in result.out


def test_the_report_says_once_why_items_are_missing(service, cli):
    Path("in.csv").write_text("id,agent,text\n1,a,x\n2,a,\x07\n3,b,y\n", "utf-8")
    cli(f"{SCORE} a.job --limit 1")
    text = cli("report a.job --by agent --markdown").out.replace("\\", "")
    assert text.count("1 of 3 completed, 1 failed with invalid_decision_input, 1 pending") == 1
    assert text.count("| a | failed with invalid_decision_input | 1 |\n| b | pending | 1 |") == 1


def test_a_baseline_with_another_rubric(jobs, cli):
    class Other(Rubric):
        completion = evolve(QUALITY, instructions="How much is done?")
        topic = choice("Which?", ["a", "b"])

    Other.to_file("rubric.json")
    cli(f"{SCORE} b.job")
    text = cli("report b.job --baseline a.job").out
    assert ("worded differently" in text, "baseline has no such question" in text) == (True, True)


def test_rounding_never_hides_the_last_few_items():
    assert list(map(percent, (0, 0.0004, 0.9996, 1))) == ["0.0%", "<0.1%", ">99.9%", "100.0%"]


def test_json(jobs, cli):
    result = cli("report a.job --json --require completion.mean>=0.7")
    report = json.loads(result.out)
    assert report["coverage"]["share"] == 1
    assert report["questions"]["completion"]["mean"]["value"] == 0.5
    check = {"rule": "completion.mean>=0.7", "measured": 0.5, "passed": False}
    assert report["checks"][0] == check | {
        "group": None,
        "interval": None,
        "reason": None,
        "drops": [],
    }
    assert (result.code, result.err) == (1, "FAIL: completion.mean>=0.7 (measured 0.5)\n")


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        ("--require completion.mean>=0.5 --require resolved.true<=0", 0, "PASS: coverage>=1"),
        ("--require resolved.true>=0.8", 1, "FAIL: resolved.true>=0.8 (measured 0)"),
        ("--require resolved.true>=0.8 --markdown", 1, "FAIL"),
        ("--require speed.mean>=1", 2, "The questions are: resolved, completion"),
        ("--by team", 2, "there are: agent"),
        ("--json --markdown", 2, "not both"),
        ("--per-group", 2, "needs --by"),
        ("--by agent --per-group --require coverage>=1", 0, "PASS: coverage>=1 for b"),
        ("--require change(completion.mean)>=0", 2, "needs a baseline"),
        ("--baseline old.job --require change(resolved.true)>=60%", 1, "(measured -1, interval -1"),
        ("--since 1h --against 7d", 0, "the baseline has no answers"),
        ("--until 2020-01-01", 0, "no items in the selection"),
        ("--since soon", 2, "not an age"),
        ("--against 7d", 2, "--since"),
        ("--html a.job", 2, ".html"),
    ],
)
def test_the_gate_and_bad_usage(jobs, cli, options, code, said):
    result = cli(f"report a.job {options}")
    assert (result.code, said in result.out + result.err) == (code, True)


@pytest.mark.parametrize(
    ("rows", "said"),
    [("", "no items"), ("1,a,b", "(0.000 to 1.000)"), ("1,a,\x07", "1 failed with invalid")],
)
@pytest.mark.parametrize("form", ["--html out.html", "--markdown"])
def test_an_empty_a_single_and_a_failed_job(jobs, cli, rows, said, form):
    Path("in.csv").write_text(f"id,agent,text\n{rows}", "utf-8")
    cli(
        f"{SCORE} b.job" if rows else "score --sessions --since 1h --rubric rubric.json --job b.job"
    )
    result = cli(f"report b.job --by agent --baseline a.job {form}")
    assert (result.code, said in result.out) == (0, True)
    assert "nan" not in result.out


@pytest.fixture
def awkward(service, cli):
    class Wide(Rubric):
        topic = choice(
            "这个工单属于哪一类？", [HOSTILE, *(f"类别{n}：{'很长' * n}" for n in range(31))]
        )
        completion = QUALITY

    Wide.to_file("rubric.json")
    Path("in.csv").write_text(f"id,agent,text\n{HOSTILE},{HOSTILE},a\n2,客服,b\n", "utf-8")
    cli(f"{SCORE} a.job")


def test_users_text_stays_text_in_markdown(awkward, cli):
    text = cli("report a.job --markdown --by agent").out
    assert "\\<img src=x onerror=alert(1)\\>\\|\\[a\\](b) \\@\u2060all" in text
    assert HOSTILE not in text


@pytest.mark.parametrize("form", ["", "--markdown", "--html out.html", "--json"])
def test_each_form_shows_busy_sessions_and_a_sample(jobs, cli, form):
    edit_job(
        "a.job",
        "INSERT INTO busy VALUES ('sess_1', 'running'), ('sess_2', NULL)",
        "UPDATE members SET outside_sample = 1 WHERE id = '3'",
    )
    text = cli(f"report a.job {form}").out
    if "html" in form:
        text = Path("out.html").read_text("utf-8")
    if "json" in form:
        assert (json.loads(text)["coverage"]["busy"], json.loads(text)["outside_sample"]) == (2, 1)
    else:
        assert "Latest turns not judged yet: 2 busy Sessions" in text
        assert "a random sample of the input, which leaves out 1 row." in text


@pytest.mark.parametrize(("encoding", "form"), [("cp1252", "--markdown"), ("gbk", "")])
def test_bars_keep_to_the_characters_of_the_encoding(jobs, start, encoding, form):
    Path("a.job").rename("@a.job")
    process = start(f"report @a.job {form}", env=os.environ | {"PYTHONIOENCODING": encoding})
    text = process.stdout.read()
    assert (process.wait(), "#" * 16 in text, "\\u" in text) == (0, True, False)


@pytest.fixture
def days(jobs):
    """The three items were judged on 1, 2 and 5 March."""
    for number, day in enumerate((1, 2, 5), 1):
        noon = datetime(2026, 3, day, 12).timestamp()
        edit_job("a.job", f"UPDATE items SET judged_at = {noon} WHERE number = {number}")


def test_the_page_draws_the_trend(days, cli):
    cli("report a.job --by day --html out.html")
    page = Path("out.html").read_text("utf-8")
    assert "<title>2026-03-02: 0.50 of 1 answer</title>" in page
    assert '<circle class="" cx="25.00%"' in page
    assert (page.count("<figure"), page.count("<circle")) == (2, 6)
    cli("report a.job --by day --since 2026-03-05 --html out.html")
    assert "<figure" not in Path("out.html").read_text("utf-8")


def test_the_report_names_its_window(days, cli):
    edit_job("a.job", "UPDATE items SET judged_at = NULL WHERE number = 1")
    window = "report a.job --since 2026-03-05 --against 1w"
    text = cli(window).out
    for said in "items from 2026-03-05 00:00", "items from 2026-02-26", "no time for them: 1 item":
        assert said in text
    since = json.loads(cli(f"{window} --json").out)["window"]["since"]
    assert datetime.fromisoformat(since) == datetime(2026, 3, 5).astimezone()
