"""From a gate that fails to the conversations behind it."""

import json
from pathlib import Path

import openpyxl
import pytest

from qoder_decisions.bulk import Estimate
from qoder_decisions.bulk._analysis.figure import Figure

from ..job_files import read_sheet, write_sheet

SCORE = "score in.jsonl --rubric rubric.json --state-columns chat --job"
HOSTILE = "<script>alert(1)</script>\x1b[2J"


def write_chats(count):
    rows = [
        {
            "id": f"T-{n}",
            "version": 7 + n % 2,
            "note": HOSTILE,
            "chat": [
                {"role": "user", "content": f"Help {n}! <script>alert(1)</script>"},
                {"role": "assistant", "content": "Line\n" * 20 + "No.", "tool": "search"},
            ],
        }
        for n in range(count)
    ]
    Path("in.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows), "utf-8")


@pytest.fixture
def job(service, cli):
    """Version 8 fails every chat."""

    def answer(question, state):
        is_good = int(state["chat"][0]["content"].split()[1][:-1]) % 2 == 0
        return is_good if question["name"] == "resolved" else int(is_good)

    service.answers = answer
    write_chats(60)
    cli(f"{SCORE} a.job")


def test_the_report_leads_with_its_answer(job, cli):
    rule = "change(resolved.true)>=0"
    result = cli(f"report a.job --where version=8 --versus version=7 --require '{rule}'")
    _, finding, resolved, completion, *_ = result.out.splitlines()
    assert result.code == 1
    assert finding.startswith(f"The rule {rule} fails")
    assert resolved.startswith("resolved    0.0% true")
    assert "FELL -100.0 pts" in resolved
    assert resolved.endswith(f"FAILS {rule}")
    assert "FAILS" not in completion
    assert "Lowest scores (10 of 30)" in result.out


def test_two_questions_with_labels_and_a_baseline_fit_on_a_screen(job, service, cli):
    service.answers = {"resolved": True, "completion": 0.5}
    cli(f"{SCORE} b.job")
    cli("review b.job --out sheet.csv --size 40")
    rows = enumerate(read_sheet("sheet.csv"))
    write_sheet("sheet.csv", [r | {"resolved": n % 2, "completion": n % 3 / 2} for n, r in rows])
    text = cli("report b.job --baseline a.job --labels sheet.csv").out
    assert sum(len(line) // 120 + 1 for line in text.splitlines()) <= 42
    assert "; corrected " in text.splitlines()[1]


def test_the_group_to_look_at_is_named(job, service, cli):
    assert "Furthest from the rest: version=" in cli("report a.job --by version").out
    service.answers = {"resolved": False, "completion": 0}
    cli(f"{SCORE} b.job")
    text = cli("report b.job --baseline a.job --by version --by resolved").out
    assert "Moved most" not in text  # The baseline has no version 7 that was not resolved.
    text = cli("report b.job --baseline a.job --by version").out
    assert "Moved most: version=7, -100.0 pts" in text


def test_a_narrow_terminal_loses_the_bars_and_no_figure(job, cli, monkeypatch):
    cli(f"{SCORE} b.job")
    command = "report a.job --by version --baseline b.job"
    assert "█" in cli(command).out
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "80")
    (row, *_) = [line for line in cli(command).out.splitlines() if line.startswith("7 ")]
    assert row.split()[:6] == ["7", "100.0%", "88.6%", "to", "100.0%", "30"]
    assert row.rstrip().endswith(")")


def test_a_fall_never_shows_an_interval_that_reaches_above_zero():
    assert Figure("true").difference(Estimate(-0.019, -0.037, -0.0003)).endswith("to -0.0)")


def test_missing_items_of_the_baseline_are_counted(job, cli):
    write_chats(3)
    cli(f"{SCORE} b.job")
    assert "MISSING 57 of the baseline's 60 items" in cli("report b.job --baseline a.job").out


def test_show(job, cli):
    text = cli("show a.job --where resolved=false --limit 2").out
    assert text.startswith("Matched 30 items. These are the newest 2.")
    assert "    User: Help" in text
    assert "    No.\n    tool: search" in text
    assert "\x1b" not in text
    shown = json.loads(cli("show a.job T-4 --json").out)
    assert (shown["matched"], shown["items"][0]["answers"]["resolved"]) == (1, True)
    assert shown["items"][0]["state"]["chat"][0]["role"] == "user"
    assert "'T-99' is not in a.job" in cli("show a.job T-99").err


def test_a_sessions_messages_are_shown_if_there_is_a_token(service, cli, monkeypatch):
    service.add_session("sess_1", ["Help!", "Done."])
    cli("score --sessions --since 1h --rubric rubric.json --job a.job")
    assert "Agent: Done." in cli("show a.job").out
    cli("report a.job --html out.html --with-state")
    assert "Agent: Done." in Path("out.html").read_text("utf-8")
    monkeypatch.delenv("QODER_ACCESS_TOKEN")
    result = cli("show a.job")
    assert (result.code, "sess_1" in result.out) == (0, True)
    assert "QODER_ACCESS_TOKEN" in result.err


def test_the_page_holds_what_was_judged_only_if_asked(job, cli):
    cli("report a.job --html out.html --where version=8")
    assert "Help" not in Path("out.html").read_text("utf-8")
    cli("report a.job --html out.html --where version=8 --with-state")
    page = Path("out.html").read_text("utf-8")
    assert page.count("<details>") == 30
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "goes with --html" in cli("report a.job --with-state").err


def test_rows_of_a_workbook_are_as_tall_as_their_text(job, cli):
    cli("review a.job --out sheet.xlsx --size 2")
    assert openpyxl.load_workbook("sheet.xlsx").active.row_dimensions[2].height >= 24 * 15


def test_export_and_forget(job, cli):
    assert "Wrote 30 rows" in cli("export a.job --since 1h --where version=7 --out out.csv").out
    assert list(read_sheet("out.csv")[0])[-1] == "judged_at"
    assert cli("forget a.job").code == 2
    assert "30 items would be removed" in cli("forget a.job --where version=7 --dry-run").out
    assert "Removed 1 item " in cli("forget a.job T-1").out
    assert "Removed 0 items" in cli("forget a.job --until 90d").out
    for selection in "T-2 T-99", "--where version=9", "b.job --where version=7":
        refused = cli(f"forget a.job {selection}")
        assert (refused.code, "Nothing was removed" in refused.err) == (2, True)
    assert "Matched 59 items" in cli("show a.job").out


def test_a_sheet_of_another_kind_gets_advice_that_works(job, cli):
    Path("a.ods").write_bytes(b"PK")
    assert "save it as .xlsx or .csv" in cli("report a.job --labels a.ods").err


@pytest.mark.parametrize("name", ["day", "Week", "completion"])
def test_a_column_keeps_its_meaning_in_every_part_of_a_report(service, cli, name):
    service.answers = lambda question, state: question["name"] == "completion" and 1
    Path("in.csv").write_text(f"id,{name},text\n1,mon,a\n2,tue,b\n", "utf-8")
    cli("score in.csv --rubric rubric.json --state-columns text --job b.job")
    result = cli(f"report b.job --by {name} --per-group --require resolved.true>=0.9")
    assert "mon: on the bad side (1): 1" in result.out


@pytest.mark.parametrize("name", ["resolved", "Resolved"])
def test_no_group_stands_out_for_the_answer_that_makes_it(job, cli, name):
    assert cli(f"report a.job --by {name}").out.count("Furthest from the rest") == 1


@pytest.mark.parametrize(
    ("where", "versus"), [("version=8", "input.Version=7"), ("answer.resolved=no", "Resolved=yes")]
)
def test_versus_replaces_a_condition_in_any_spelling(job, cli, where, versus):
    result = cli(f"report a.job --where {where} --versus {versus} --json")
    assert json.loads(result.out)["baseline"]["coverage"]["completed"] == 30


def test_a_day_says_that_it_counts_rows_which_have_left(job, cli):
    write_chats(58)
    cli(f"{SCORE} a.job")
    said = "no longer in the input or its sample: 2 rows"
    flags = "--by day", "--since 1d", ""
    assert [said in cli(f"report a.job {flag}").out for flag in flags] == [True, True, False]
