import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from qoder_decisions import Rubric, choice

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
    result = cli("report a.job --by agent --baseline old.job")
    assert result.code == 0
    for said in (
        *("Mean: 0.500", "3 of 3 completed", "█", "By agent", "Lowest scores", "dec_"),
        *("Change -0.500", "Flipped answers (3 of 3)", "emulator"),
    ):
        assert said in result.out


def test_each_figure_and_group_says_why_items_are_missing(service, cli):
    Path("in.csv").write_text("id,agent,text\n1,a,x\n2,a,\x07\n3,b,y\n")
    cli(f"{SCORE} a.job --limit 1")
    text = cli("report a.job --by agent --markdown").out.replace("\\", "")
    assert text.count("1 of 3 completed, 1 failed with invalid_decision_input, 1 pending") == 3
    assert text.count("| a | failed with invalid_decision_input | 1 |\n| b | pending | 1 |") == 2


def test_json(jobs, cli):
    result = cli("report a.job --json --require completion.mean>=0.7")
    report = json.loads(result.out)
    assert report["coverage"]["share"] == 1
    assert report["questions"]["completion"]["mean"]["value"] == 0.5
    assert report["checks"][0] == {"rule": "completion.mean>=0.7", "measured": 0.5, "passed": False}
    assert (result.code, result.err) == (1, "BROKEN: completion.mean>=0.7 (measured 0.5)\n")


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        ("--require completion.mean>=0.5 --require resolved.true<=0", 0, "Holds: coverage>=1"),
        ("--require resolved.true>=0.8", 1, "BROKEN: resolved.true>=0.8 (measured 0)"),
        ("--require resolved.true>=0.8 --markdown", 1, "BROKEN"),
        ("--require speed.mean>=1", 2, "The questions are: resolved, completion"),
        ("--by team", 2, "there are: agent"),
        ("--json --markdown", 2, "not both"),
        ("--html a.job", 2, ".html"),
    ],
)
def test_the_gate_and_bad_usage(jobs, cli, options, code, said):
    result = cli(f"report a.job {options}")
    assert (result.code, said in result.out + result.err) == (code, True)


@pytest.mark.parametrize(
    ("rows", "said"),
    [("", "no items"), ("1,a,b", "Interval unknown"), ("1,a,\x07", "1 failed with invalid")],
)
@pytest.mark.parametrize("form", ["--html out.html", "--markdown"])
def test_an_empty_a_single_and_a_failed_job(jobs, cli, rows, said, form):
    Path("in.csv").write_text(f"id,agent,text\n{rows}")
    cli(f"{SCORE} b.job")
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
    Path("in.csv").write_text(f"id,agent,text\n{HOSTILE},{HOSTILE},a\n2,客服,b\n")
    cli(f"{SCORE} a.job")


def test_users_text_stays_text_in_markdown(awkward, cli):
    text = cli("report a.job --markdown --by agent").out
    assert "\\<img src=x onerror=alert(1)\\>\\|\\[a\\](b) \\@\u2060all" in text
    assert HOSTILE not in text


def test_the_page_in_a_browser(awkward, cli):
    cli("report a.job --html out.html --by agent --require coverage>=1")
    browser_path = shutil.which("chromium") or shutil.which("google-chrome")
    with sync_playwright() as playwright:
        # Without either on PATH, this is the one from `playwright install chromium`.
        browser = playwright.chromium.launch(
            executable_path=browser_path, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url := Path("out.html").resolve().as_uri())
        for width in 1280, 360:
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") == width
            bars = page.locator("section table").first.locator("rect.track")
            assert (bars.count(), bars.last.bounding_box()["width"] > 200) == (32, True)
        text = page.inner_text("main")
        assert (requests, page.locator("img, script").count()) == ([url], 0)
    assert all(part in text for part in (HOSTILE, "类别30", "Every rule holds", "emulator"))
