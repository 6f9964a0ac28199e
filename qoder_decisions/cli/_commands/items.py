"""The commands that work on some of a job's items: `show`, `export`, `review` and `forget`."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from ... import bulk
from ..._client import AsyncClient
from ..._errors import invalid
from ..._questions import as_double
from ..._report.words import EMULATED, count
from ...bulk._answers import answer_names, describe_answers
from ...bulk._columns import as_text
from ...bulk._evidence import NEEDS_TOKEN, Evidence, read_evidence
from ...bulk._export.text import as_fields
from ...bulk._review import SIZE
from ...bulk._selection import Selection, newest, selected
from ...bulk._store.snapshot import Snapshot, Version, snapshot
from .._options import (
    FILE,
    GroupedCommand,
    from_one,
    from_zero,
    switch,
    with_optional_client,
    with_selection,
)
from .._output import command_line, print_json, print_line, print_warning
from .._progress import exit_on_stop_signals, export_with_progress


@click.command(cls=GroupedCommand)
@click.argument("job", type=FILE)
@click.argument("ids", metavar="[ID]...", nargs=-1)
@with_selection
@from_zero("--limit", help="Show at most N items.  [default: 10, or all that are named]")
@switch("--json", "in_json", help="Print JSON.")
@with_optional_client
def show(
    job: Path,
    ids: tuple[str, ...],
    limit: int | None,
    in_json: bool,
    client: AsyncClient | None,
    **conditions: Any,
) -> None:
    """Print items, the newest first: their answers, their columns and what was judged.

    It costs no evaluation, and needs a token only to read the messages of Sessions.
    """
    with selected(job, earlier=bool(ids), **conditions) as selection:
        view, wanted = selection.view, set(ids)
        for item_id in ids:
            if not view.versions_of(item_id):
                raise invalid("The id", f"{item_id!r} is not in {job}")
        matching = (version for version in selection if not ids or version.result.id in wanted)
        versions, total = newest(matching, max(len(ids), 10) if limit is None else limit)
        readable = [version for version in versions if client or not version.result.session_id]
        evidence = read_evidence(view, readable, client)
        if in_json:
            items = [_as_json(view, version, evidence.get(version.number)) for version in versions]
            print_json({"matched": total, "items": items})
        else:
            _print_items(selection, versions, total, evidence)
    if len(readable) < len(versions):
        print_warning(f"{NEEDS_TOKEN} to see them.")


def _as_json(view: Snapshot, version: Version, judged: dict[str, str] | None) -> dict[str, Any]:
    messages = judged["messages"] if judged and version.result.session_id else None
    return as_fields(version.result, {}) | {"state": view.state_of(version), "messages": messages}


def _print_items(
    selection: Selection, versions: Sequence[Version], total: int, evidence: Evidence
) -> None:
    """Print the newest few of the `total` items that matched."""
    shown = f" These are the newest {len(versions):,}." if len(versions) < total else ""
    print_line(f"Matched {count(total, 'item')}.{shown}", "bold")
    for version in versions:
        print_line()
        _print_result(selection.view, version)
        for name, text in evidence.get(version.number, {}).items():
            _print_judged(name, text.splitlines())
    for line in () if total else selection.mistyped_values():
        print_line(line)
    if any(version.result.emulated for version in versions):
        print_line()
        print_line(EMULATED, "yellow")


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


@click.command(cls=GroupedCommand)
@click.argument("job", type=FILE)
@click.option("--out", type=FILE, required=True, help="A .csv, .jsonl, .xlsx or .parquet file.")
@switch("--earlier", help="Include items that the input no longer has.")
@switch("--with-state", help="Add the columns or messages that were judged.")
@with_selection
@with_optional_client
def export(**options: Any) -> None:
    """Write a job's results to a file. The job may be unfinished, or running."""
    rows = export_with_progress(**options)
    if rows["failed"]:
        print_line(f"{rows['failed']:,} failed, with the reason in each row.")
    if rows["pending"]:
        print_line(f"{rows['pending']:,} pending. Let the score command finish, then export again.")


@click.command(cls=GroupedCommand)
@click.argument("job", type=FILE)
@click.option("--out", type=FILE, required=True, metavar="SHEET", help="An .xlsx or .csv file.")
@from_one("--size", default=SIZE, help="How many items. A larger N extends the same sample.")
@with_selection
@with_optional_client
@exit_on_stop_signals()
def review(job: Path, out: Path, size: int, client: AsyncClient | None, **selection: Any) -> None:
    """Draw random items for a person to label, to check the judge against.

    The sheet never shows the judge's answers. It costs no evaluation, and needs a token
    only to read the messages of Sessions.
    """
    rows = bulk.review(job, out, size=size, client=client, **selection)
    print_line(f"Wrote {count(rows, 'item')} to {out}.", "bold")
    if rows < size:
        print_line("That is every completed item of the selection.")
    _print_questions(job)
    print_line()
    print_line("Fill it in from the top down, and do not skip the hard ones.")
    print_line(f"Next: {command_line('report', job, '--labels', out)}")


def _print_questions(job: Path) -> None:
    with snapshot(job) as view:
        for name, question in view.questions.items():
            print_line()
            print_line(f"{name}: {question.instructions}", "cyan")
            answers = describe_answers(question)
            width = max(map(len, answers))
            for answer, description in answers.items():
                print_line(f"  {answer:{width}}  {description}".rstrip())


@click.command()
@click.argument("job", type=FILE)
@click.argument("ids", metavar="[ID]...", nargs=-1)
@with_selection
@switch("--dry-run", help="Say how many items would go, and change nothing.")
def forget(job: Path, ids: tuple[str, ...], dry_run: bool, **selection: Any) -> None:
    """Remove items from a job, with every byte of them. It needs no token.

    Every version of an item goes, also if it has left the input. With --since or --until,
    only its versions in that span go: --until 90d removes all that is older than 90 days.
    """
    if not ids and not any(selection.values()):
        raise click.UsageError("Say what to remove, with ids, --where, --since or --until.")
    removed = bulk.forget(job, ids or None, dry_run=dry_run, **selection)
    items = count(removed, "item")
    if dry_run:
        print_line(f"Dry run: {items} would be removed. Nothing was changed.", "bold")
    else:
        print_line(f"Removed {items} from {job}.", "bold")
        print_line("Input files, exports, sheets and the service's records are as they were.")
        if ids or selection["where"]:
            print_line("Later runs leave these out. A new turn, text or id is new data.")


COMMANDS = export, forget, review, show
