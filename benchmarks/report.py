"""The `report` command's CPU and peak memory on a large job, with and without labels."""

import csv
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from .common import DICTS, Figure, ratios
from .scale import _measured
from .servers import serving, stub

ROUNDS = 3

_VARIANTS = {
    "a sheet of 200 labels": "--labels sheet.csv",
    "a label on every item": "--label resolved=gold",
    "--by day": "--by day",
}


def run(items: int = 100_000) -> list[Figure]:
    with TemporaryDirectory() as folder:
        make_job(folder, items)
        plain_mb, plain_seconds = _rounds("", folder)
        name = f"Report on {items:,} items"
        figures = [
            Figure(f"{name}: CPU", plain_seconds, " s"),
            Figure(f"{name}: peak memory", plain_mb, " MB"),
        ]
        for variant, options in _VARIANTS.items():
            megabytes, seconds = _rounds(options, folder)
            label = f"Report with {variant} ÷ plain"
            figures.append(Figure(f"{label}: CPU", ratios(seconds, plain_seconds)))
            figures.append(Figure(f"{label}: peak memory", ratios(megabytes, plain_mb), "×", 1.3))
    return figures


def make_job(folder: str, items: int) -> None:
    """Leave the job `j` in a folder, and a filled-in `sheet.csv`."""
    Path(folder, "rubric.json").write_text(json.dumps({"questions": DICTS}), "utf-8")
    rows = [[f"T-{n}", f"Ticket {n}.", n % 5 > 0] for n in range(items)]
    _write(Path(folder, "in.csv"), [["id", "message", "gold"], *rows])
    with serving(stub) as server:
        score = "score in.csv --rubric rubric.json --state-columns message --job j"
        _measured(f"{score} --base-url {server.url}", folder)
    _measured("review j --out sheet.csv --size 200", folder)
    sheet = Path(folder, "sheet.csv")
    header, *drawn = csv.reader(sheet.read_text("utf-8-sig").splitlines())
    _write(sheet, [header, *([*row[:2], "true", "Complete", row[-1]] for row in drawn)])


def _write(path: Path, rows: list[list[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def _rounds(options: str, folder: str) -> tuple[list[float], list[float]]:
    runs = [_measured(f"report j --html r.html {options}", folder) for _ in range(ROUNDS)]
    return [megabytes for megabytes, _ in runs], [seconds for _, seconds in runs]
