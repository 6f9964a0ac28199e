"""The `score` command's peak memory and CPU as the job grows, input and export included."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from .common import DICTS, TOKEN, Figure, ratios
from .servers import serving, stub

ROUNDS = 3

# A child inherits its parent's peak memory, so a small go-between starts and measures it.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
unit = 1 if sys.platform == "darwin" else 1024
print(used.ru_maxrss * unit / 1e6, used.ru_utime + used.ru_stime)
"""


def run(large: int = 100_000, rounds: int = ROUNDS) -> list[Figure]:
    with serving(stub) as server:
        runs = [(*_job(server.url, 10_000), *_job(server.url, large)) for _ in range(rounds)]
    small_mb, small_us, small_report, large_mb, large_us, large_report = zip(*runs, strict=True)
    name = f"Job of {large:,}"
    return [
        Figure(f"{name} ÷ 10,000: peak memory", ratios(large_mb, small_mb), "×", 1.3),
        Figure(f"{name} ÷ 10,000: CPU per item", ratios(large_us, small_us), "×", 1.3),
        Figure(f"{name} ÷ 10,000: report's memory", ratios(large_report, small_report)),
        Figure(f"{name}: peak memory", large_mb, " MB", 100),
        Figure(f"{name}: CPU per item", large_us, " µs"),
    ]


def run_million() -> list[Figure]:
    return run(1_000_000, rounds=1)


def _job(url: str, items: int) -> tuple[float, float, float]:
    with TemporaryDirectory() as folder:
        Path(folder, "rubric.json").write_text(json.dumps({"questions": DICTS}), "utf-8")
        with Path(folder, "in.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(["id", "message"])
            writer.writerows([f"T-{n}", f"Ticket {n}. {'It works. ' * 50}"] for n in range(items))
        score = f"score in.csv --rubric rubric.json --job j --out out.csv --base-url {url}"
        megabytes, seconds = _measured(score, folder)
        return megabytes, seconds / items * 1e6, _measured("report j --html r.html", folder)[0]


def _measured(command: str, folder: str) -> list[float]:
    output = subprocess.check_output(
        [sys.executable, "-c", _MEASURE, sys.executable, "-m", "qoder_decisions", *command.split()],
        cwd=folder,
        env=os.environ | {"QODER_ACCESS_TOKEN": TOKEN},
    )
    return [float(number) for number in output.split()]
