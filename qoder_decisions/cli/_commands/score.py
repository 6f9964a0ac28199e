"""The `score` command."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import click

from ... import bulk
from ..._client import AsyncClient
from ..._report.words import count
from ..._rubric import Rubric
from ...bulk._items import Sources
from ...bulk._run.sender import CONCURRENCY
from ...bulk._safe_write import checked_output
from .._connect import run_with, with_client
from .._export_progress import export_with_progress
from .._input_options import INPUT, INPUT_OPTION_NAMES, open_input, split_names, with_input_options
from .._output import FILE, Exit, print_json, print_line
from .._progress import note_left_out, print_summary, watch
from .._times import parse_moment

_SESSION_OPTIONS = ("since", "identity", "template")


@click.command()
@click.argument("source", metavar="[INPUT]", type=INPUT, required=False)
@click.option("--rubric", type=FILE, required=True, help="The questions, in JSON or TOML.")
@click.option("--job", type=FILE, required=True, help="The job file, made if it is missing.")
@click.option("--out", type=FILE, help="Export to this .csv or .jsonl file at the end.")
@click.option("--sessions", is_flag=True, help="Score the service's Sessions, not a file.")
@click.option(
    "--since", type=parse_moment, metavar="WHEN", help="Updated since: 24h, 7d or a date."
)
@click.option("--identity", multiple=True, metavar="ID", help="Only this identity's; repeatable.")
@click.option("--template", metavar="ID", help="Only this template's Sessions.")
@with_input_options
@click.option("--retry-failed", is_flag=True, help="Send failed items again.")
@click.option("--dry-run", is_flag=True, help="Say what would be sent; change nothing.")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="Send at most N items.")
@click.option("--max-rate", type=float, metavar="N", help="Send at most N requests a second.")
@click.option(
    "--concurrency",
    type=click.IntRange(1),
    default=CONCURRENCY,
    metavar="N",
    show_default=True,
    help="Keep at most N items in flight.",
)
@with_client
def score(
    client: AsyncClient,
    source: Path | None,
    rubric: Path,
    job: Path,
    out: Path | None,
    **options: Any,
) -> Exit:
    """Score every row of INPUT, or recent Sessions. The same command resumes.

    INPUT is CSV, TSV, JSON Lines, a JSON array or a list of Session ids. With a
    session_id column each row is judged as that Session, and otherwise as a state.
    """
    questions = Rubric.from_file(rubric)
    if out:
        checked_output(out, *filter(None, (source, rubric, job)))
    items = _items(client, source, options, job, questions)
    run = partial(bulk.run_job, client, items, questions=questions, job=job, **options)
    status = run_with(client, partial(watch, run))
    if not (source or status.completed or status.failed or status.pending or status.busy):
        print_line("No Session matches. --identity and --template take ids, not names.", "yellow")
    if options["dry_run"]:
        return _preview(status)
    try:
        if out:
            export_with_progress(job, out)
    finally:
        code = print_summary(status, job)
    return code


def _items(
    client: AsyncClient,
    source: Path | None,
    options: dict[str, Any],
    job: Path,
    rubric: type[Rubric],
) -> Sources:
    """Open the input, taking its options out of `options`."""
    reading = {
        name: value
        for name in INPUT_OPTION_NAMES
        if (value := options.pop(name)) is not None and value != () and value is not False
    }
    listing = {name: value for name in _SESSION_OPTIONS if (value := options.pop(name))}
    if options.pop("sessions") == (source is not None):
        raise click.UsageError("Give either an INPUT file or --sessions.")
    for name in listing if source else reading:
        needs = "--sessions" if source else "an INPUT file"
        raise click.UsageError(f"--{name.replace('_', '-')} goes with {needs}.")
    if source:
        return open_input(source, reading, job=job, rubric=rubric)
    if "since" not in listing:
        raise click.UsageError("--sessions needs --since, such as --since 24h.")
    print_line(f"Listing the Sessions updated since {listing['since']:%Y-%m-%d %H:%M} UTC.")
    return client.list_sessions(
        updated_since=listing["since"],
        identity_ids=split_names(listing.get("identity", ())) or None,
        template_id=listing.get("template"),
    )


def _preview(status: bulk.JobStatus) -> Exit:
    print_line(
        f"Dry run: {count(status.due, 'item')} would be sent. Nothing was sent or saved.", "bold"
    )
    print_line(
        f"The job would start with {status.completed:,} completed and {status.failed:,} failed."
    )
    note_left_out(status)
    if status.first_request:
        print_line("The first request:")
        print_json(json.loads(status.first_request))
    return Exit.DONE
