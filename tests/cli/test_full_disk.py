"""Outputs on a disk that is full, and after a kill."""

import os
import shutil
import subprocess
import sys

import pytest

from qoder_decisions import bulk
from qoder_decisions.bulk._safe_write import atomic_write

from ..support import NOWHERE, ROOT, Review

pytestmark = pytest.mark.skipif(os.name != "posix", reason="It needs POSIX limits and signals.")

WITH_A_SMALL_DISK = """
import resource, signal
from qoder_decisions.cli import main
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))
main()
"""


@pytest.fixture
async def job(client, tmp_path, unpaced):
    rows = [{"text": os.urandom(2000).hex()} for _ in range(50)]
    await bulk.run_job(client, rows, questions=Review, job=tmp_path / "a.job")
    return tmp_path / "a.job"


@pytest.mark.parametrize(
    ("command", "suffix"),
    [
        *[("export", suffix) for suffix in ("csv", "jsonl", "xlsx", "parquet")],
        *[("review", suffix) for suffix in ("csv", "xlsx")],
    ],
)
def test_a_full_disk_exits_with_4_and_leaves_nothing(job, command, suffix):
    arguments = [command, job, "--out", job.with_name(f"out.{suffix}")]
    arguments += ["--with-state"] if command == "export" else []
    ended = subprocess.run(
        [sys.executable, "-c", WITH_A_SMALL_DISK, *arguments], capture_output=True, encoding="utf-8"
    )
    assert "Free some space" in ended.stderr
    assert "Traceback" not in ended.stderr
    assert ended.returncode == 4
    assert not list(job.parent.glob("*out*"))


def test_the_next_write_removes_the_draft_of_a_killed_one_and_no_other(job):
    old, new = job.with_name(".a[1].csv.old.tmp"), job.with_name(".a[1].csv.new.tmp")
    old.touch()
    new.touch()
    os.utime(old, (0, 0))
    bulk.export(job, job.with_name("a[1].csv"))
    assert (old.exists(), new.exists()) == (False, True)


def test_two_threads_that_write_one_file_never_mix_their_rows(tmp_path):
    with atomic_write(out := tmp_path / "a.csv") as first, atomic_write(out) as second:
        first.write("first")
        second.write("the second")
    assert out.read_text("utf-8") == "first"


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="Only Linux has a full device.")
def test_standard_output_on_a_full_disk(job, start):
    with open("/dev/full", "w") as full:
        process = start(f"report {job}", stdout=full, stderr=subprocess.PIPE)
        said = process.communicate()[1]
    assert (process.returncode, "disk is full" in said, "Traceback" in said) == (4, True, False)


def test_a_full_disk_in_a_migration_leaves_the_old_job_good(tmp_path):
    job = shutil.copy(ROOT / "tests" / "data" / "v3-nights.job", tmp_path)
    before = list(bulk.read_results(job))
    command = [sys.executable, "-c", WITH_A_SMALL_DISK, "score", "--job", job]
    ended = subprocess.run(
        [*command, "--base-url", NOWHERE],
        capture_output=True,
        env=os.environ | {"QODER_ACCESS_TOKEN": "token"},
    )
    assert (ended.returncode, b"free some space" in ended.stderr) == (4, True)
    assert list(bulk.read_results(job)) == before
