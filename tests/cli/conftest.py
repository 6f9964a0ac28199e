import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from qoder_decisions.cli._app import run

from ..support import Review


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Review.to_file("rubric.json")
    Path("in.csv").write_text("id,agent,text\n1,a,Hello\n2,b,Complete\n3,a,退款\n", "utf-8")


@pytest.fixture
def cli(capsys, unpaced):
    def cli(command):
        code = run(shlex.split(command))
        out, err = capsys.readouterr()
        assert "Traceback" not in err
        return SimpleNamespace(code=code, out=out, err=err)

    return cli


@pytest.fixture
def start():
    """Start the real command in a process of its own."""
    started = []

    def start(command, **options):
        options = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
            "encoding": "utf-8",
        } | options
        arguments = [sys.executable, "-m", "qoder_decisions", *shlex.split(command)]
        started.append(subprocess.Popen(arguments, **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
