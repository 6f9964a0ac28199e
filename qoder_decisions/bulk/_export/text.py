"""Results as a text file: JSON Lines, or CSV that is safe in a spreadsheet."""

import csv
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .._columns import csv_cell
from .._safe_write import atomic_write
from .._store.snapshot import Result
from .table import JUDGED_AT, ResultTable, judged_at, unique_name

_encode = json.JSONEncoder(ensure_ascii=False).encode


def write(table: ResultTable, path: Path) -> None:
    if path.suffix.lower() == ".csv":
        write_csv(path, [column.name for column in table.columns()], table.rows())
        return
    with atomic_write(path) as file:
        for result, state in table.results():
            line = _encode(as_fields(result, state or {}))
            # Some readers end a line at these, though JSON does not.
            for mark in "\x85\u2028\u2029":
                line = line.replace(mark, f"\\u{ord(mark):04x}")
            file.write(f"{line}\n")


def as_fields(result: Result, state: dict[str, Any]) -> dict[str, Any]:
    """A result as plain data, followed by its state's fields and by `judged_at`."""
    fields = {name: value for name, value in vars(result).items() if name != JUDGED_AT}
    if result.error:
        fields["error"] = {"code": result.error.code, "message": result.error.message}
    taken = set(fields)
    for name, value in state.items():
        fields[unique_name(name, "input", taken)] = value
    fields[unique_name(JUDGED_AT, "decision", taken)] = judged_at(result)
    return fields


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    # Excel takes a CSV file for UTF-8 only if it starts with a byte-order mark.
    with atomic_write(path, "utf-8-sig") as file:
        writer = csv.writer(file)
        writer.writerow(map(csv_cell, header))
        for row in rows:
            writer.writerow(map(csv_cell, row))
