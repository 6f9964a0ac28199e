"""From a job to a sheet, and back to a report."""

import json
from pathlib import Path

import openpyxl
import pytest

from qoder_decisions import Rubric, choice

from ..job_files import fix_the_draw, read_sheet, write_sheet

SCORE = "score in.csv --rubric rubric.json --state-columns text --job a.job"


@pytest.fixture
def job(service, cli, monkeypatch):
    rows = "".join(f"{n:04},{'ab'[n % 2]},Ticket {n},{n % 4 > 0}\n" for n in range(40))
    Path("in.csv").write_text(f"id,agent,text,gold\n{rows}", "utf-8")
    service.answers = {"completion": 1, "resolved": True}
    cli(SCORE)
    fix_the_draw("a.job")
    monkeypatch.delenv("QODER_ACCESS_TOKEN")


def test_the_loop_in_excel(job, cli):
    result = cli("review a.job --out sheet.xlsx --size 10")
    assert result.code == 0
    for said in "Wrote 10 items", "How complete?", "  Partial", "report a.job --labels sheet.xlsx":
        assert said in result.out
    assert cli("review a.job --out sheet.xlsx --size 20").code == 0
    assert "filled in and saved" in cli("report a.job --labels sheet.xlsx").err

    workbook = openpyxl.load_workbook("sheet.xlsx")
    sheet = workbook.active
    assert [cell.value for cell in sheet[1]] == [
        "id",
        "text",
        "resolved",
        "completion",
        "drawn_from",
    ]
    assert (len(sheet["A2"].value), sheet["B2"].alignment.wrap_text) == (4, True)
    drop_down = sheet.data_validations.dataValidation[1]
    tab, cells = drop_down.formula1.split("!")
    assert [row[0].value for row in workbook[tab][cells]] == ["Missing", "Partial", "Complete"]
    assert (str(drop_down.sqref), drop_down.prompt) == ("D2:D21", "How complete?")
    for row in range(2, 22):
        sheet.cell(row, 3, True)
        sheet.cell(row, 4, 0.5 if row < 7 else "Complete")
    workbook.save("sheet.xlsx")

    result = cli("report a.job --labels sheet.xlsx --require 'corrected(completion.mean)>=0.9'")
    assert (result.code, "(measured 0.875)" in result.out) == (1, True)
    assert "with no kappa" in result.out
    result = cli("review a.job --out sheet.xlsx")
    assert (result.code, "has labels" in result.err) == (2, True)


def test_long_and_awkward_text_in_excel(service, cli):
    class Wordy(Rubric):
        topic = choice("Why? \U0001f600" * 60, {"=a,b": "One", "c": "Two"})

    Wordy.to_file("rubric.json")
    text = "=SUM(A1) " + "word " * 8000
    Path("in.csv").write_text(f"id,text\n1,{text}\n", "utf-8")
    cli(SCORE)
    assert "every completed item" in cli("review a.job --out sheet.xlsx").out
    workbook = openpyxl.load_workbook("sheet.xlsx")
    cells = workbook.active[2][1:-2]
    assert "".join(cell.value for cell in cells) == text
    assert {cell.data_type for cell in [*cells, workbook["Questions"]["A4"]]} == {"s"}
    prompt = workbook.active.data_validations.dataValidation[0].prompt
    assert (len(prompt.encode("utf-16-le")) <= 510, "see the tab" in prompt) == (True, True)


@pytest.mark.parametrize("form", ["", "--markdown", "--html out.html"])
def test_each_form_shows_the_labels(job, cli, form):
    text = cli(f"report a.job --label resolved=gold --by agent --top 10 {form}").out
    if "html" in form:
        text = Path("out.html").read_text("utf-8")
    for said in (
        "The judge agrees with 30 of 40 labels; it puts the share of true at 100.0%, "
        "and the labels put it at 75.0%.",
        *("Corrected", "Agreement is 75.0%", "kappa 0.00", "Label: false"),
        *("Disagreements (10)", "0036", "% of 20"),
    ):
        assert said in text


def test_the_labels_as_json(job, cli):
    report = json.loads(cli("report a.job --label resolved=gold --json").out)
    labels = report["questions"]["resolved"]["labels"]
    assert (labels["confusion"]["true"], labels["kappa"]) == ({"true": 30, "false": 10}, 0)
    assert labels["corrected"]["shares"]["true"]["value"] == labels["agreement"]["value"] == 0.75
    assert (labels["disagreements"][0]["id"], "30 of 40" in labels["meaning"]) == ("0000", True)


def test_the_report_says_what_is_wrong_with_the_sample(job, cli):
    write_sheet("picked.csv", [{"id": n, "resolved": "no"} for n in (0, 2, 4)])
    text = cli("report a.job --labels picked.csv --by agent").out
    assert "no corrected figure, because the labelled items are not the job's own random" in text
    assert "at about 0.0%" in cli("report a.job --labels picked.csv --assume-random").out

    cli("review a.job --out sheet.csv --size 10")
    rows = read_sheet("sheet.csv")
    write_sheet("sheet.csv", rows[:2] + [row | {"resolved": "no"} for row in rows[2:]])
    assert "skips 2 items" in cli("report a.job --labels sheet.csv").out


def test_many_answers_are_listed_and_not_put_in_a_grid(service, cli):
    class Many(Rubric):
        letter = choice("Which?", list("abcdefgh"))

    Many.to_file("rubric.json")
    Path("in.csv").write_text(
        "id,text,gold\n" + "".join(f"{c},x,{c}\n" for c in "abcdefgh"), "utf-8"
    )
    cli(SCORE)
    text = cli("report a.job --label letter=gold --markdown").out
    assert "| Judge | Label | Items |\n| --- | --- | ---: |\n| a | a | 1 |\n| a | b | 1 |" in text


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--label resolved=text", "--state-columns"),
        ("--label sheet.csv", "For a sheet, use --labels"),
        ("--label resolved=gold --label resolved=agent", "two columns"),
        ("--labels missing.csv", "missing.csv"),
    ],
)
def test_bad_usage(job, cli, options, said):
    result = cli(f"report a.job {options}")
    assert (result.code, said in result.err) == (2, True)


def test_sessions_need_a_token(service, cli, monkeypatch):
    service.add_session("sess_1", ["Help!", "Done."])
    Path("ids.txt").write_text("sess_1\n", "utf-8")
    cli("score ids.txt --rubric rubric.json --job a.job")
    assert cli("review a.job --out sheet.csv").code == 0
    assert read_sheet("sheet.csv")[0]["messages"] == "User: Help!\n\nAgent: Done."
    monkeypatch.delenv("QODER_ACCESS_TOKEN")
    result = cli("review a.job --out sheet.csv")
    assert (result.code, "QODER_ACCESS_TOKEN" in result.err) == (2, True)


def test_a_sheet_that_was_saved_in_another_encoding(job, cli):
    Path("sheet.csv").write_text("id;text;resolved\n1;退款;是\n", encoding="gbk")
    assert "--encoding" in cli("report a.job --labels sheet.csv").err
    assert "1 of 1 label" in cli("report a.job --labels sheet.csv --encoding gbk").out
