"""Items on a terminal, with what was judged."""

from collections.abc import Sequence
from datetime import datetime

from .._questions import as_double
from .._report.words import count
from ..bulk._answers import answer_names
from ..bulk._columns import as_text
from ..bulk._evidence import Evidence
from ..bulk._store.snapshot import Snapshot, Version
from ._output import print_line


def print_items(
    view: Snapshot, versions: Sequence[Version], total: int, evidence: Evidence
) -> None:
    """Print the newest few of the `total` items that matched."""
    shown = f" These are the newest {len(versions):,}." if len(versions) < total else ""
    print_line(f"Matched {count(total, 'item')}.{shown}", "bold")
    for version in versions:
        print_line()
        _print_result(view, version)
        for name, text in evidence.get(version.number, {}).items():
            _print_judged(name, text.splitlines())


def _print_result(view: Snapshot, version: Version) -> None:
    result, when = version.result, ""
    if version.time is not None:
        when = f"{datetime.fromtimestamp(version.time):%Y-%m-%d %H:%M}"
    print_line("  ".join(filter(None, [result.id, when, result.decision_id])), "bold cyan")
    answers = [
        f"{name}: {answer_names(view.questions[name])[as_double(answer)]}"
        for name, answer in result.answers.items()
    ]
    print_line(f"  {'   '.join(answers) or result.status}", "bold")
    if result.error:
        print_line(f"  {result.error.code}: {result.error.message}", "red")
    cells = {name: as_text(value) for name, value in result.columns.items()}
    if columns := [f"{name}={cell}" for name, cell in cells.items() if cell]:
        print_line(f"  {'  '.join(columns)}", "dim")


def _print_judged(name: str, lines: list[str]) -> None:
    """The text is indented, so that none of it can pass for our own lines."""
    if len(lines) == 1:
        print_line(f"  {name}: {lines[0]}")
        return
    print_line(f"  {name}:")
    for line in lines:
        print_line(f"    {line}".rstrip())
