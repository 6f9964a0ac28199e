"""What it costs to read an input of each format, as the number of rows grows."""

import csv
import gzip
import json
import subprocess
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter

from .common import Figure

ROWS = 1_000_000
WORKBOOK_ROWS = 100_000

_COLUMNS = ["id", "agent", "message"]
_STREAMED = {
    "CSV": "in.csv",
    "CSV from a pipe": "-",
    "JSON Lines, gzip": "in.jsonl.gz",
    "JSON array": "in.json",
    "Parquet": "in.parquet",
    "a folder of Parquet": "parts",
}

# A child inherits its parent's peak memory, so a small go-between starts and measures it.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
unit = 1 if sys.platform == "darwin" else 1024
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit / 1e6)
"""
_READ = """
import sys, time
from qoder_decisions import bulk
began = time.process_time()
rows = sum(1 for _ in bulk.read_items(sys.argv[1]))
print(rows, time.process_time() - began)
"""


def run(rows: int = ROWS) -> list[Figure]:
    figures = []
    with TemporaryDirectory() as small, TemporaryDirectory() as large:
        _write_streamed(Path(small), rows // 10)
        _write_streamed(Path(large), rows)
        for title, name in _STREAMED.items():
            _, small_mb = _read(Path(small), name, rows // 10)
            micros, large_mb = _read(Path(large), name, rows)
            growth = f"Reading {title}, {rows:,} ÷ {rows // 10:,} rows: peak memory"
            figures.append(Figure(growth, [large_mb / small_mb], "×", 1.3))
            figures.append(Figure(f"Reading {title}: CPU per row", [micros], " µs"))
        _write_workbook(Path(small, "in.xlsx"), WORKBOOK_ROWS)
        micros, megabytes = _read(Path(small), "in.xlsx", WORKBOOK_ROWS)
    title = f"Reading a workbook of {WORKBOOK_ROWS:,} rows"
    figures.append(Figure(f"{title}: peak memory", [megabytes], " MB"))
    figures.append(Figure(f"{title}: CPU per row", [micros], " µs"))
    return figures


def _rows(count: int) -> Iterator[dict[str, str]]:
    for number in range(count):
        message = f"Order {number * 7919} came late, and the box was open. {'Please help. ' * 10}"
        yield {"id": f"T-{number}", "agent": f"agent-{number % 7}", "message": message}


def _write_streamed(folder: Path, count: int) -> None:
    with (folder / "in.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, _COLUMNS)
        writer.writeheader()
        writer.writerows(_rows(count))
    with gzip.open(folder / "in.jsonl.gz", "wt", compresslevel=1) as file:
        file.writelines(f"{json.dumps(row)}\n" for row in _rows(count))
    with (folder / "in.json").open("w", encoding="utf-8") as file:
        file.write(f"[{json.dumps(next(_rows(1)))}")
        file.writelines(f",\n{json.dumps(row)}" for row in islice(_rows(count), 1, None))
        file.write("]")
    # One row group, as pandas writes it: the hardest case for a reader that streams.
    table = pa.Table.from_pylist(list(_rows(count)))
    pq.write_table(table, folder / "in.parquet")
    pq.write_to_dataset(table, folder / "parts", partition_cols=["agent"])


def _write_workbook(path: Path, count: int) -> None:
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, _COLUMNS)
        for number, row in enumerate(_rows(count), 1):
            sheet.write_row(number, 0, row.values())


def _read(folder: Path, name: str, count: int) -> tuple[float, float]:
    """Read a file in a new process. Return the µs of CPU for a row, and the peak MB."""
    piped = b""
    if name == "-":
        piped = (folder / "in.csv").read_bytes()
    command = [sys.executable, "-c", _MEASURE, sys.executable, "-c", _READ, name]
    rows, seconds, megabytes = subprocess.check_output(command, cwd=folder, input=piped).split()
    if int(rows) != count:
        raise RuntimeError(f"{name} gave {int(rows):,} rows, not {count:,}")
    return float(seconds) / count * 1e6, float(megabytes)
