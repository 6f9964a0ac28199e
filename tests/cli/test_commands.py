import io
import json
import signal
import sys
from pathlib import Path

import pytest

from qoder_decisions import Client
from qoder_decisions.cli import main
from qoder_decisions.cli._app import app
from qoder_decisions.cli._output import Exit

from ..marks import needs_posix
from ..support import ASK


def test_ask_get_and_list(service, cli):
    assert "There are no Decisions" in cli("list").out
    service.answers = {"answer": "[red]b", "completion": 0.5}
    asked = cli("ask Which? --choice a --choice '[red]b' --text hello --key k")
    assert all(part in asked.out for part in ("Which?", "[red]b", "emulator"))
    decision = json.loads(cli("ask --rubric rubric.json --session sess_1 --json").out)
    assert json.loads(cli(f"get {decision['id']} --wait --json").out) == decision
    assert "0.5 (Partial)" in cli(f"get {decision['id']}").out
    assert [json.loads(line) for line in cli("list --json --limit 1").out.splitlines()] == [
        decision
    ]
    assert "answer=[red]b" in cli(f"list --after {decision['id']}").out


def test_a_text_from_standard_input(service, cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("退款".encode()), "latin-1"))
    assert cli("ask Done? --text -").code == 0
    assert service.completed[0]["state"] == {"text": "退款"}


def test_a_state_from_a_file(service, cli):
    Path("state.json").write_text('{"log": "\\u001b[31mred"}', "utf-8-sig")
    assert "--strip-control" in cli("ask Done? --state-file state.json").err
    assert cli("ask Done? --state-file state.json --strip-control").code == 0
    assert service.completed[0]["state"] == {"log": "red"}


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("ask --text a", "either a QUESTION"),
        ("ask Which? --choice a,b --text a", "once for each"),
        ("ask Done?", "Give one of"),
        ("ask Done? --state hello", "use --text"),
        ("get dec_missing", "Check the id"),
        ("scores", "No such command"),
    ],
)
def test_bad_usage(service, cli, command, said):
    result = cli(command)
    assert (result.code, said in result.err) == (2, True)


@pytest.mark.parametrize(
    ("fault", "code"), [("decision_context_too_large", 3), ("decision_quota_exhausted", 4)]
)
def test_a_failure_is_shown_with_its_key_and_can_be_looked_up(service, cli, fault, code):
    service.inject(fault)
    result = cli("ask Done? --text a --key k")
    assert (result.code, "idempotency_key=k" in result.err) == (code, True)
    row = cli("list").out.splitlines()[1]
    assert fault in row
    assert fault in cli(f"get {row.split()[0]}").out


def test_the_demo(cli):
    result = cli("demo --keep kept")
    assert result.code == 0
    for said in "409 decision_in_progress", "paid for: 1.", "30 of 30 completed", "No model judged":
        assert said in result.out
    assert len(result.out.splitlines()) <= 55
    assert "For billing on support" in result.out
    assert "For billing on support" in Path("kept/nightly.html").read_text("utf-8")
    assert "No model judged" in Path("kept/report.html").read_text("utf-8")
    assert "model-labelled" in result.out
    assert "of 20 labels" in cli("report kept/tickets.job --labels kept/labels.csv").out
    assert cli("demo --keep kept").code == 2


@needs_posix
def test_emulate(start):
    process = start(
        "emulate --port 0", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    url = process.stdout.readline().split()[1].partition("=")[2]
    with Client(token="anything", base_url=url) as client:
        assert client.create(**ASK).emulated
        assert len(list(client.list_sessions())) == 750
    process.send_signal(signal.SIGINT)
    assert ("Ran 1 evaluation." in process.stdout.read(), process.wait()) == (True, 0)


def test_a_closed_pipe_is_not_taken_for_a_broken_rule(start):
    process = start("--help")
    process.stdout.close()
    assert process.wait() != 1


def test_a_bug_is_not_taken_for_a_broken_rule(monkeypatch, capsys):
    monkeypatch.setattr("qoder_decisions.bulk.summarize", None)
    monkeypatch.setattr(sys, "argv", ["qoder-decisions", "report", "a.job"])
    with pytest.raises(SystemExit, match="70"):
        main()
    assert "Traceback" in capsys.readouterr().err


def test_list_follows_new_decisions(service, cli):
    with service.blocking_client() as client:
        first, *later = [client.create(**ASK).id for _ in range(3)]
    lines = cli(f"list --follow --after {first} --limit 2").out.splitlines()
    assert [line.split()[0] for line in lines] == later
    assert json.loads(cli(f"list --follow --after {first} --limit 1 --json").out)["id"] == later[0]


def test_the_help_lists_every_exit_status(cli):
    assert all(f"  {status.value} " in cli("--help").out for status in Exit)


@pytest.mark.parametrize("command", ["score", "report", "ask", "list", "show"])
def test_the_help_groups_every_flag(cli, command):
    text = cli(f"{command} --help").out
    assert text.index("Options:") < text.index("Connection:") < text.index("--base-url")
    flags = [p.opts[-1] for p in app.commands[command].params if p.opts[-1].startswith("--")]
    assert all(flag in text for flag in flags)
