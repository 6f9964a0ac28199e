"""Results as JSON Lines."""

import json
from pathlib import Path

from .._safe_write import atomic_write
from .table import ResultTable, unique_name

_encode = json.JSONEncoder(ensure_ascii=False).encode


def write(table: ResultTable, path: Path) -> None:
    with atomic_write(path) as file:
        for result, state in table.results():
            fields = dict(vars(result))
            if result.error:
                fields["error"] = {"code": result.error.code, "message": result.error.message}
            if state:
                taken = set(fields)
                for name, value in state.items():
                    fields[unique_name(name, "input", taken)] = value
            line = _encode(fields)
            # Some readers end a line at these, though JSON does not.
            for mark in "\x85\u2028\u2029":
                line = line.replace(mark, f"\\u{ord(mark):04x}")
            file.write(f"{line}\n")
