"""The `show` command."""

from datetime import datetime
from pathlib import Path
from typing import Any

import click

from ..._client import AsyncClient
from ..._errors import invalid
from ..._report.words import EMULATED
from ...bulk._evidence import NEEDS_TOKEN, read_evidence
from ...bulk._export.json_lines import as_fields
from ...bulk._selection.selection import Selection, newest
from ...bulk._selection.time_range import TimeRange
from ...bulk._store.snapshot import Snapshot, Version, snapshot
from .._connect import with_optional_client
from .._options import GroupedCommand, with_selection
from .._output import FILE, print_json, print_line, print_warning
from .._print_items import print_items


@click.command(cls=GroupedCommand)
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
        selection = Selection.of(view, where, TimeRange.of(since, until), earlier=bool(ids))
        wanted = set(ids)
        selected = (version for version in selection if not ids or version.result.id in wanted)
        versions, total = newest(selected, max(len(ids), 10) if limit is None else limit)
        readable = [version for version in versions if client or not version.result.session_id]
        evidence = read_evidence(view, readable, client)
        if in_json:
            items = [_as_json(view, version, evidence.get(version.number)) for version in versions]
            print_json({"matched": total, "items": items})
        else:
            print_items(view, versions, total, evidence)
            for line in () if total else selection.mistyped_values():
                print_line(line)
            if any(version.result.emulated for version in versions):
                print_line()
                print_line(EMULATED, "yellow")
    if len(readable) < len(versions):
        print_warning(f"{NEEDS_TOKEN} to see them.")


def _as_json(view: Snapshot, version: Version, judged: dict[str, str] | None) -> dict[str, Any]:
    messages = judged["messages"] if judged and version.result.session_id else None
    return as_fields(version.result, {}) | {"state": view.state_of(version), "messages": messages}
