"""Input far past a limit is refused in a process that has no memory to take it in."""

import asyncio
import gzip
import re
import subprocess
import sys

import pytest

from ..support import ROOT, replying

PRELUDE = """
import asyncio, resource, sys
import qoder_decisions as qd
from qoder_decisions import bulk
from tests.support import ASK, DONE
exec(sys.argv[2])
with open("/proc/self/statm") as statm:
    cap = int(statm.read().split()[0]) * resource.getpagesize() + (150 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
def create(url=None, **ask):
    client = qd.AsyncClient(token="t", base_url=url, retry=qd.RetryPolicy(max_resends=0))
    asyncio.run(client.create(**ASK | ask))
try:
    exec(sys.argv[1])
except qd.DecisionsError as error:
    print(error)
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")


def refusal(code, setup=""):
    command = [sys.executable, "-c", PRELUDE, code, setup]
    return subprocess.check_output(command, encoding="utf-8", cwd=ROOT, timeout=60)


@pytest.mark.parametrize(
    ("name", "start"), [("a.csv", 'id,a\n1,"'), ("a.jsonl", '{"a": "'), ("a.json", "[{}, ")]
)
def test_a_row_of_a_gigabyte(tmp_path, name, start):
    with (tmp_path / name).open("w", encoding="utf-8") as file:
        file.write(start.replace("{}", '{"a": 1}'))
        file.truncate(1 << 30)
    assert "longer than 8,388,608" in refusal(f"list(bulk.read_items({str(tmp_path / name)!r}))")


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_a_row_nested_a_million_deep(tmp_path, name):
    (tmp_path / name).write_text('{"a":' * 1_000_000 + "1" + "}" * 1_000_000, "utf-8")
    assert "nested too deeply" in refusal(f"list(bulk.read_items({str(tmp_path / name)!r}))")


def test_a_file_that_unpacks_to_a_gigabyte_of_empty_lines(tmp_path):
    (path := tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"\n" * (1 << 24)) * 64)
    assert "200 times its size" in refusal(f"bulk.read_items({str(path)!r})")


def test_a_state_nested_without_end():
    assert "16 levels" in refusal("loop = []; loop += loop, loop; create(state={'a': loop})")


async def test_a_reply_nested_four_million_deep(server):
    server.replies = [replying(200, b"[" * 4_000_000 + b"]" * 4_000_000)]
    assert re.search("depth|recursion", await asyncio.to_thread(refusal, f"create({server.url!r})"))


def test_a_state_that_would_unfold_to_terabytes():
    assert "1 MiB" in refusal("create(state={'a': [[[['x' * 99] * 999] * 999] * 999] * 999})")


async def test_a_reply_that_unpacks_to_a_gigabyte(server):
    server.replies = [replying(200, gzip.compress(b" " * (1 << 24)) * 64, Content_Encoding="gzip")]
    assert "limit of 8 MiB" in await asyncio.to_thread(refusal, f"create({server.url!r})")
