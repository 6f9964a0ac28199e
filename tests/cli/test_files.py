"""Inputs, outputs and progress, as the commands show them."""

import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from qoder_decisions.cli._commands.serve import _lines_to_paste
from qoder_decisions.cli._output import command_line
from qoder_decisions.cli._progress import Meter

from ..marks import needs_posix

OPTIONS = "--rubric rubric.json --job a.job"


@pytest.mark.parametrize("name", ["-", pytest.param("/dev/stdin", marks=needs_posix)])
def test_a_piped_table_is_scored_whole(service, start, name):
    table = "id,text\n" + "".join(f"{n},{'word ' * 900}\n" for n in range(20))
    process = start(f"score {name} {OPTIONS} --dry-run", stdin=subprocess.PIPE)
    assert "20 items would be sent" in process.communicate(table, timeout=60)[0]


def test_a_refusal_sends_nothing_and_its_flag_settles_it(service, cli):
    Path("in.csv").write_text("A-1,late\nA-2,lost\n", "utf-8")
    refused = cli(f"score in.csv {OPTIONS}")
    assert (refused.code, service.creates, Path("a.job").exists()) == (2, 0, False)
    assert "--header 0" in refused.err
    assert (cli(f"score in.csv {OPTIONS} --header 0").code, service.creates) == (0, 2)
    assert cli("export a.job --out out.csv --with-state").code == 0
    assert ",A-1,late," in Path("out.csv").read_text("utf-8")


@pytest.mark.parametrize(
    ("module", "arguments", "extra"),
    [
        ("xlsxwriter", "in.csv --out out.xlsx", "excel"),
        ("pyarrow", "in.csv --out out.parquet", "parquet"),
        ("python_calamine", "in.csv --format xlsx", "excel"),
        ("pyarrow", "in.csv --format parquet", "parquet"),
    ],
)
def test_a_missing_extra_is_named_before_anything_is_sent(
    service, cli, monkeypatch, module, arguments, extra
):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, f"qoder_decisions.bulk._input.{extra}", raising=False)
    result = cli(f"score {arguments} {OPTIONS}")
    assert (result.code, service.creates) == (2, 0)
    assert f"qoder-decisions[{extra}]" in result.err


@pytest.mark.parametrize(
    ("is_terminal", "variable", "value", "is_bar"),
    [
        (False, "FORCE_COLOR", "1", False),
        (True, "TERM", "dumb", False),
        (True, "TERM", "xterm", True),
    ],
)
def test_progress_is_a_bar_only_where_it_can_be_redrawn(
    monkeypatch, is_terminal, variable, value, is_bar
):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setenv(variable, value)
    meter = Meter("Waiting")
    with meter.shown():
        for done in range(4):
            meter.draw(done, 3, 0)
    assert "3/3" in stream.getvalue()
    assert ("\x1b" in stream.getvalue()) == ("1/3" in stream.getvalue()) == is_bar


STOPPED = """
import os, signal
from qoder_decisions.cli import main
os.fsync = lambda _: signal.raise_signal(signal.SIGTERM)
main()
"""


def test_sigterm_leaves_the_last_export_and_no_draft(service, cli):
    handler = signal.getsignal(signal.SIGTERM)
    cli(f"score in.csv {OPTIONS} --out out.csv")
    assert signal.getsignal(signal.SIGTERM) == handler
    (out := Path("out.csv")).write_text("earlier", "utf-8")
    command = [sys.executable, "-c", STOPPED, "export", "a.job", "--out", out]
    assert subprocess.run(command).returncode == 4
    assert out.read_text("utf-8") == "earlier"
    assert list(Path().glob("*out*")) == [out]


def test_a_time_at_the_start_of_1970(service, cli):
    cli(f"score in.csv {OPTIONS}")
    assert "3 of 3 completed" in cli("report a.job --since 1970-01-01 --against 7d").out


def test_what_we_print_can_be_pasted_on_windows(monkeypatch):
    monkeypatch.setattr("qoder_decisions.cli._output.IS_WINDOWS", True)
    monkeypatch.setattr("qoder_decisions.cli._commands.serve.IS_WINDOWS", True)
    line = command_line("report", r"C:\My jobs\a.job", "--labels", r"d\退款.csv")
    assert line == r'qoder-decisions report "C:\My jobs\a.job" --labels d\退款.csv'
    assert '$env:QODER_ACCESS_TOKEN="any"' in _lines_to_paste("http://127.0.0.1:1")


def test_an_output_that_is_open_elsewhere(service, cli):
    cli(f"score in.csv {OPTIONS} --out out.csv")
    with open("out.csv", "rb"):
        result = cli("export a.job --out out.csv")
    assert (result.code, "close it" in result.err) == ((2, True) if os.name == "nt" else (0, False))


@needs_posix
def test_the_export_does_not_replace_the_file_behind_standard_input(service, start):
    with Path("in.csv").open() as file:
        process = start(f"score - {OPTIONS} --out in.csv", stdin=file)
        assert "would destroy" in process.communicate(timeout=60)[0]
    assert (process.returncode, service.creates) == (2, 0)
