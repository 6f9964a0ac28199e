"""A job's results as JSON Lines, or as CSV that is safe in a spreadsheet."""

import csv
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TextIO

from ._columns import as_text
from ._safe_write import atomic_write, checked_output
from ._store.reader import Result, Snapshot, snapshot

_OWN_COLUMNS = ("id", "status", "session_id", "decision_id", "error_code", "error_message")
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def export(
    job: str | os.PathLike[str], out: str | os.PathLike[str], *, earlier: bool = False
) -> int:
    """Write a job, finished or not, to a .csv or .jsonl file. Return the number of rows."""
    return write(Path(job), Path(out), earlier, Snapshot.results)


def write(
    job: Path, path: Path, earlier: bool, rows: Callable[[Snapshot], Iterator[Result]]
) -> int:
    """Export a job, drawing its results from `rows`, which may watch them pass."""
    checked_output(path, job)
    as_csv = path.suffix.lower() == ".csv"
    # Excel takes a CSV file for UTF-8 only if it starts with a byte-order mark.
    encoding = "utf-8-sig" if as_csv else "utf-8"
    with snapshot(job, earlier=earlier) as view:
        if view.input_path:
            checked_output(path, job.resolve().parent / view.input_path)
        with atomic_write(path, encoding) as file:
            if as_csv:
                _write_csv(view, rows(view), file)
            else:
                _write_lines(rows(view), file)
        return view.count()


def _write_lines(results: Iterable[Result], file: TextIO) -> None:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    for result in results:
        error = result.error and {"code": result.error.code, "message": result.error.message}
        line = encode(vars(result) | {"error": error})
        # Some readers end a line at these, though JSON does not.
        for mark in "\x85\u2028\u2029":
            line = line.replace(mark, f"\\u{ord(mark):04x}")
        file.write(f"{line}\n")


def _write_csv(view: Snapshot, results: Iterable[Result], file: TextIO) -> None:
    extra_columns: dict[str, object] = {}
    emulated = False
    for result in view.results():
        extra_columns |= result.columns
        emulated |= result.emulated
    taken = {*_OWN_COLUMNS, "emulated"}
    answers = [_unique(name, "answer", taken) for name in view.questions]
    others = [_unique(name, "input", taken) for name in extra_columns]
    writer = csv.writer(file)
    header = [*_OWN_COLUMNS[:2], *answers, *others, *_OWN_COLUMNS[2:], *["emulated"] * emulated]
    writer.writerow(map(_cell, header))
    for result in results:
        row = [result.id, result.status, *map(result.answers.get, view.questions)]
        row += [
            *map(result.columns.get, extra_columns),
            *_tail(result),
            *[result.emulated] * emulated,
        ]
        writer.writerow(map(_cell, row))


def _tail(result: Result) -> list[str | None]:
    error = [result.error.code, result.error.message] if result.error else [None, None]
    return [result.session_id, result.decision_id, *error]


def _unique(name: str, prefix: str, taken: set[str]) -> str:
    while name in taken:
        name = f"{prefix}.{name}"
    taken.add(name)
    return name


def _cell(value: object) -> str:
    text = as_text(value)
    risky = isinstance(value, str) and _FORMULA.match(text) and not _NUMBER.fullmatch(text)
    return f"'{text}" if risky else text
