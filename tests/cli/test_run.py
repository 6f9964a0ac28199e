"""The `run` command, and what a report shows for a failed rule."""

import os
from pathlib import Path

import pytest

from qoder_decisions.cli._sample import SAMPLE, add_a_month

FILE = """job = "a.job"
[score]
input = "../in.csv"
rubric = "../rubric.json"
state-columns = ["text"]
[report]
"""


@pytest.fixture
def run(cli, service):
    def run(text, flags=""):
        Path("nightly").mkdir(exist_ok=True)
        Path("nightly/a.toml").write_text(text, "utf-8")
        return cli(f"run nightly/a.toml {flags}")

    service.answers = {"resolved": False, "completion": 1}
    return run


def test_it_scores_and_reports_from_the_files_folder(service, run):
    assert (run(FILE, "--dry-run").code, service.creates) == (0, 0)
    result = run(FILE + 'html = "a.html"\nby = "agent"\nsince = 2020-01-01')
    assert (result.code, service.creates) == (0, 3)
    assert "Report on a.job" in result.out
    assert {"a.job", "a.html"} < set(os.listdir("nightly"))


@pytest.mark.parametrize(("rule", "code"), [("resolved.no>=1", 0), ("resolved.yes>=1", 1)])
def test_quiet_prints_only_if_something_is_wrong(run, rule, code):
    result = run(f'{FILE}require = ["{rule}"]', "--quiet")
    assert (result.code, bool(result.out + result.err)) == (code, bool(code))
    assert (f"FAIL: {rule}" in result.out) == ("bad side (3)" in result.out) == bool(code)


def test_status_4_ends_the_run_and_status_3_goes_on(service, run):
    stopped = run(FILE.replace("[report]", "limit = 1"), "--quiet")
    assert (stopped.code, "2 pending" in stopped.out, "Report" in stopped.out) == (4, True, False)
    service.inject("decision_context_too_large")
    assert run(f'{FILE}require = "coverage>=0.5"').code == 0


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"{FILE}colour = 1", "[report] colour is not a key"),
        (f'{FILE}require = ["drop(solved.true)<=5%"]', "names no figure"),
        (f'{FILE}require = ["change(resolved.true)>=0"]', "needs a baseline"),
        (f'{FILE}against = "7d"', "needs since"),
        (f'{FILE}since = "soon"', "--since"),
        (f'{FILE}since = ["1d", "2d"]', "takes one value"),
        (f"{FILE}where = []", "needs a value"),
        (f'{FILE}where = "agent"', "NAME=VALUE"),
        (f'{FILE}markdown = "yes"', "true or false"),
        (f'{FILE}html = "a.txt"', ".html"),
        (f"{FILE}[reprot]", "only the tables"),
        (FILE.replace('job = "a.job"', ""), "must have job"),
        (FILE.replace("[report]", "dry-run = true"), "on the command line"),
        ("job = ", "is not TOML"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_paid_for(service, run, text, said):
    result = run(text, "--quiet")
    assert (result.code, service.creates) == (2, 0)
    assert said in result.err


@pytest.mark.no_cover
def test_the_page_of_a_bad_month(service, cli):
    add_a_month(service)
    for name in "nightly.toml", "rubric.toml":
        Path(name).write_bytes((SAMPLE / name).read_bytes())
    assert cli("run nightly.toml").code == 1
    page = Path("nightly.html").read_text("utf-8").partition("<main>")[2]
    parts = "For billing on support,", 'class="trend fails"', "bad side", "User: ", "Coverage"
    assert sorted(parts, key=page.index) == list(parts)
    assert (page.count('class="trend fails"'), "dec_" in page) == (1, False)
    comment = cli('report nightly.job --by template --require "drop(resolved.true)<=5%" --markdown')
    assert len(comment.out.partition("<details>")[0].splitlines()) < 20


def test_a_rule_says_which_end_is_bad(service, cli):
    service.answers = lambda question, state: (
        question["type"] == "score" and int(state["text"] == "Hello")
    )
    cli("score in.csv --rubric rubric.json --job a.job --state-columns text")
    assert all(end in cli("report a.job").out for end in ("Lowest", "Highest"))
    out = cli('report a.job --require "completion.mean<=0.1" --by agent --per-group').out
    assert "a: on the bad side (1): 1\n" in out
    assert ("Lowest" in out, "FAILS completion.mean<=0.1 for a\n" in out) == (False, True)


@pytest.mark.parametrize("command", ["report", "show"])
def test_a_mistyped_value_lists_the_values(service, cli, command):
    cli("score in.csv --rubric rubric.json --job a.job --state-columns text")
    assert "values are: a, b." in cli(f"{command} a.job --where agent=c").out


def test_a_changed_row_shows_its_text_before_and_after(service, cli):
    for job in "old", "new":
        Path("in.csv").write_text(f"id,text\n1,The {job} reply\n", "utf-8")
        cli(f"score in.csv --rubric rubric.json --job {job}.job")
    cli("report new.job --baseline old.job --html a.html --with-state")
    assert "in the baseline</dt><dd>The old reply" in Path("a.html").read_text("utf-8")


def test_the_export_does_not_replace_the_reports_labels(service, run):
    Path("labels.csv").write_text("id,resolved\n1,yes\n", "utf-8")
    result = run(
        FILE.replace("[report]", 'out = "../labels.csv"\n[report]\nlabels = "../labels.csv"')
    )
    assert (result.code, service.creates, "would destroy" in result.err) == (2, 0, True)
