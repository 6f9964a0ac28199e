"""The job file itself: its lock, its folder, and what is said when it cannot be used."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path, PureWindowsPath

import pytest

from qoder_decisions import bulk
from qoder_decisions.bulk import JobError
from qoder_decisions.bulk._store import database

from ..support import items

pytestmark = pytest.mark.usefixtures("unpaced")

TAKE_TURNS = """
import os, sys
from pathlib import Path
from qoder_decisions.bulk import JobError
from qoder_decisions.bulk._store.database import locked
job, turns = Path(sys.argv[1]), 0
while turns < 150:
    try:
        with locked(job):
            os.mkdir(f"{job}.inside")  # This fails if another runner is inside too.
            os.rmdir(f"{job}.inside")
            turns += 1
    except JobError:
        pass
"""


def test_runners_in_a_loop_never_overlap(job):
    job.touch()
    runners = [subprocess.Popen([sys.executable, "-c", TAKE_TURNS, job]) for _ in range(3)]
    assert [runner.wait(120) for runner in runners] == [0, 0, 0]


async def test_the_lock_is_the_one_that_release_0_1_takes(run, job):
    with closing(sqlite3.connect(f"{job}-lock", timeout=0)) as old_runner:
        job.touch()
        with database.locked(job), pytest.raises(sqlite3.OperationalError, match="locked"):
            old_runner.execute("BEGIN EXCLUSIVE")
        old_runner.execute("BEGIN EXCLUSIVE")
        with pytest.raises(JobError, match="already being run"):
            await run(items(1))


async def test_a_job_in_a_folder_that_cannot_be_written(run, job, monkeypatch):
    await run(items(2))
    opened, connect = [], database.connect
    monkeypatch.setattr(os, "access", lambda *_: False)  # The superuser may write anywhere.
    monkeypatch.setattr(
        database, "connect", lambda path, mode: opened.append(path) or connect(path, mode)
    )
    assert bulk.summarize(job).coverage.completed == 2
    assert [(path.parent == job.parent, path.exists()) for path in opened] == [(False, False)]


async def test_a_damaged_job_is_called_damaged(run, job):
    await run(items(200))
    content = job.read_bytes()
    job.write_bytes(content[:4096] + b"\xff" * (len(content) - 4096))
    with pytest.raises(JobError, match="damaged"):
        bulk.summarize(job)


async def test_a_job_that_another_program_has_locked(run, job, monkeypatch):
    await run(items(1))
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **options: connect(*a, timeout=0, **options))
    with closing(connect(job)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(JobError, match="Another program has it open"):
            await run(items(1))


def test_a_network_path_is_refused(monkeypatch):
    monkeypatch.setattr(Path, "resolve", lambda _: PureWindowsPath("//server/share/a.job"))
    with pytest.raises(JobError, match="local disk"):
        database.connect(Path("a.job"), "rw")


async def test_a_long_path_of_windows(run, job):
    prefix = "\\\\?\\" if os.name == "nt" else ""
    assert (await run(items(1), job=f"{prefix}{job}")).completed == 1
