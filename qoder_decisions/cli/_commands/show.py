"""The `show` command."""

from datetime import datetime
from pathlib import Path
from typing import Any

import click

from ..._client import AsyncClient
from ..._errors import invalid
from ..._questions import as_double
from ..._report.words import EMULATED, count
from ...bulk._answers import answer_names
from ...bulk._columns import as_text
from ...bulk._export.json_lines import as_fields
from ...bulk._review.evidence import NEEDS_TOKEN, read_evidence
from ...bulk._selection.selection import Selection, newest
from ...bulk._selection.span import Span
from ...bulk._store.snapshot import Snapshot, Version, snapshot
from .._connect import with_optional_client
from .._output import FILE, print_json, print_line, print_warning
from .._selection_options import with_selection


@click.command()
@click.argument("job", type=FILE)
@click.argument("ids", metavar="[ID]...", nargs=-1)
@with_selection
@click.option(
    "--limit",
    type=click.IntRange(0),
    metavar="N",
    help="Show at most N items.  [default: 10, or all that are named]",
)
@click.option("--json", "in_json", is_flag=True, help="Print JSON.")
@with_optional_client
def show(
    job: Path,
    ids: tuple[str, ...],
    where: tuple[str, ...],
    since: datetime | None,
    until: datetime | None,
    limit: int | None,
    in_json: bool,
    client: AsyncClient | None,
) -> None:
    """Print items, the newest first: their answers, their columns and what was judged.

    It costs no evaluation, and needs a token only to read the messages of Sessions.
    """
    with snapshot(job) as view:
        for item_id in ids:
            if not view.versions_of(item_id):
                raise invalid("The id", f"{item_id!r} is not in {job}")
        selection = Selection.of(view, where, Span.of(since, until), earlier=bool(ids))
        wanted = set(ids)
        selected = (version for version in selection if not ids or version.result.id in wanted)
        versions, total = newest(selected, max(len(ids), 10) if limit is None else limit)
        readable = [version for version in versions if client or not version.result.session_id]
        evidence = read_evidence(view, readable, client)
        if in_json:
            items = [_as_json(view, version, evidence.get(version.number)) for version in versions]
            print_json({"matched": total, "items": items})
        else:
            shown = f" These are the newest {len(versions):,}." if len(versions) < total else ""
            print_line(f"Matched {count(total, 'item')}.{shown}", "bold")
            if any(version.result.emulated for version in versions):
                print_line(EMULATED, "yellow")
            for version in versions:
                _print_item(view, version, evidence.get(version.number, {}))
    if len(readable) < len(versions):
        print_warning(f"{NEEDS_TOKEN} to see them.")


def _as_json(view: Snapshot, version: Version, judged: dict[str, str] | None) -> dict[str, Any]:
    messages = judged["messages"] if judged and version.result.session_id else None
    return as_fields(version.result, {}) | {"state": view.state_of(version), "messages": messages}


def _print_item(view: Snapshot, version: Version, judged: dict[str, str]) -> None:
    result, when = version.result, ""
    if version.time is not None:
        when = f"{datetime.fromtimestamp(version.time):%Y-%m-%d %H:%M}"
    print_line()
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
    for name, text in judged.items():
        print_line(f"  {name}:", "cyan")
        for line in text.splitlines():  # Indented, so that none of it can pass for our own lines.
            print_line(f"    {line}")
