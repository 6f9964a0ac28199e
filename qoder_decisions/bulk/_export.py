"""A job's results as JSON Lines, or as CSV that is safe in a spreadsheet."""

import csv
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ._errors import JobError
from ._results import Result, Snapshot, snapshot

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
        with replacing(path, encoding) as file:
            if as_csv:
                _write_csv(view, rows(view), file)
            else:
                _write_lines(rows(view), file)
        return view.count()


def checked_output(
    out: Path, *sources: Path, suffixes: tuple[str, ...] = (".csv", ".jsonl")
) -> Path:
    if out.suffix.lower() not in suffixes:
        raise JobError(f"{out}: the name must end in {' or '.join(suffixes)}.")
    if not out.parent.is_dir() or out.is_dir():
        raise JobError(f"{out} cannot be written: it is a folder, or its folder does not exist.")
    for source in sources:
        if out.resolve() == source.resolve():
            raise JobError(f"Writing {out} would destroy {source}. Name another file.")
    return out


@contextmanager
def replacing(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """Write a file whole or not at all."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise JobError(f"{path} cannot be written: {error.strerror}.") from error
    finally:
        draft.unlink(missing_ok=True)


def as_text(value: object) -> str:
    """A value as a table shows it: text as it is, nothing as "", and the rest as JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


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
    riders: dict[str, object] = {}
    emulated = False
    for result in view.results():
        riders |= result.columns
        emulated |= result.emulated
    taken = {*_OWN_COLUMNS, "emulated"}
    answers = [_unique(name, "answer", taken) for name in view.questions]
    others = [_unique(name, "input", taken) for name in riders]
    writer = csv.writer(file)
    header = [*_OWN_COLUMNS[:2], *answers, *others, *_OWN_COLUMNS[2:], *["emulated"] * emulated]
    writer.writerow(map(_cell, header))
    for result in results:
        row = [result.id, result.status, *map(result.answers.get, view.questions)]
        row += [*map(result.columns.get, riders), *_tail(result), *[result.emulated] * emulated]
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
