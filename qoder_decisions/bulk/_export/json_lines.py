"""Results as JSON Lines."""

import json
from pathlib import Path
from typing import Any

from .._safe_write import atomic_write
from .._store.snapshot import Result
from .table import JUDGED_AT, ResultTable, judged_at, unique_name

_encode = json.JSONEncoder(ensure_ascii=False).encode


def write(table: ResultTable, path: Path) -> None:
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
