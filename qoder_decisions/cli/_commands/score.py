"""The `score` command."""

import asyncio
import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from ... import bulk
from ..._calls.api import Api
from ..._calls.paging import Paginator
from ..._client import AsyncClient
from ..._records import Session
from ..._report.words import count
from ..._rubric import Rubric
from ...bulk._export import check_export_path
from ...bulk._input import FORMATS
from ...bulk._items import Sources
from ...bulk._selection.time_range import Listed, gaps_to_catch_up
from ...bulk._store.snapshot import snapshot
from ...bulk._tasks import CONCURRENCY
from .._job_summary import print_left_out, print_summary
from .._options import (
    FILE,
    GroupedCommand,
    from_one,
    from_zero,
    parse_duration,
    parse_moment,
    repeatable,
    switch,
    with_client,
)
from .._output import Exit, print_json, print_line
from .._progress import export_with_progress, watch

_FILE_OPTIONS = "id_column state_columns format encoding header sheet quotes all_rows strip_control"
_SESSION_OPTIONS = "since catch_up identity template"


def _seconds(text: str) -> float:
    """A length of time, where a bare number is seconds."""
    if text.replace(".", "", 1).isdecimal():
        return float(text)
    return parse_duration(text).total_seconds()


@click.command(
    cls=GroupedCommand,
    groups={
        "Input from a file": _FILE_OPTIONS,
        "Input from Sessions": f"sessions {_SESSION_OPTIONS}",
        "Cost": "sample limit max_evaluations run_id retry_failed",
        "Output": "out with_state",
        "Speed and outages": "patience max_rate concurrency",
    },
)
@click.argument(
    "source", metavar="[INPUT]", type=click.Path(allow_dash=True, path_type=Path), required=False
)
@click.option("--rubric", type=FILE, help="The questions, in JSON or TOML.  [default: the job's]")
@click.option("--job", type=FILE, required=True, help="The job file. It is made if it is missing.")
@switch("--dry-run", help="Say what would be sent, and change nothing.")
@repeatable("--id-column", metavar="A,B", help="The columns that identify a row.  [default: id]")
@repeatable(
    "--state-columns",
    metavar="A,B",
    help="Send only these columns, in this order; a.b is a nested field.",
)
@click.option(
    "--format",
    type=click.Choice(FORMATS, case_sensitive=False),
    metavar="NAME",
    help=f"If the input's name does not tell: {', '.join(FORMATS)}.",
)
@click.option("--encoding", metavar="NAME", help="The input's encoding.  [default: utf-8]")
@from_zero("--header", help="The header's line; 0 for none.")
@click.option("--sheet", metavar="NAME", help="The workbook's sheet, or a JSON array's path: a.b.")
@click.option(
    "--quotes",
    type=click.Choice(["csv", "text"]),
    help="Whether quotes enclose cells, or are plain text.",
)
@switch("--all-rows", help="Also score hidden rows, totals and units.")
@switch("--strip-control", help="Remove terminal codes from states.")
@switch("--sessions", help="Score the service's Sessions, not a file.")
@click.option("--since", type=parse_moment, metavar="TIME", help="Updated since: 24h, 7d, a date.")
@click.option(
    "--catch-up/--no-catch-up",
    default=True,
    help="List the time that earlier runs have missed, or skip it for good.",
)
@repeatable("--identity", metavar="ID", help="Only this identity's; repeatable.")
@click.option("--template", metavar="ID", help="Only this template's Sessions.")
@from_one("--sample", help="Score only a random N items.")
@from_zero("--limit", help="Send at most N items.")
@from_zero("--max-evaluations", help="Never cause more than N evaluations in this run.")
@click.option(
    "--run-id",
    metavar="ID",
    help="Make a new job with this ID. If its file is lost, a job made with the same ID does "
    "not pay again.",
)
@switch("--retry-failed", help="Send failed and stuck items again.")
@click.option("--out", type=FILE, help="At the end, export to a .csv, .jsonl, .xlsx or .parquet.")
@switch("--with-state", help="Put the judged columns into --out too.")
@click.option(
    "--patience",
    type=_seconds,
    default="10m",
    metavar="TIME",
    help="Stop when nothing has completed for this long.",
)
@click.option("--max-rate", type=float, metavar="N", help="At most N new evaluations a second.")
@from_one("--concurrency", default=CONCURRENCY, help="Keep at most N items under way.")
@with_client
def score(
    client: AsyncClient,
    source: Path | None,
    sessions: bool,
    rubric: Path | None,
    job: Path,
    out: Path | None,
    with_state: bool,
    **options: Any,
) -> Exit:
    """Score every row of INPUT, or recent Sessions. The same command resumes.

    INPUT is CSV, TSV, JSON, JSON Lines, Excel, Parquet (a file or a folder) or a list of
    Session ids. It may be compressed with gzip, and - is standard input. With a session_id
    column each row is judged as that Session, and otherwise as a state. With no input, the job
    sends what is pending.
    """
    questions = Rubric.from_file(rubric) if rubric else None
    if sessions and source:
        raise click.UsageError("Give either an INPUT file or --sessions, not both.")
    if out:
        input_file = Path("/dev/stdin") if str(source) == "-" else source
        check_export_path(out, *filter(None, (input_file, rubric, job)))
    elif with_state:
        raise click.UsageError("--with-state goes with --out.")
    reading = _take_given(options, _FILE_OPTIONS, needs=None if source else "an INPUT file")
    listing = _take_given(options, _SESSION_OPTIONS, needs=None if sessions else "--sessions")
    items: Sources | None = None
    if source:
        items = bulk.read_items(source, **reading)
        print_line(items.description)
    elif sessions:
        items = _list_sessions(client, job, **listing)
        options["catch_up"] = listing.get("catch_up", True)
    run = partial(bulk.run_job, client, items, questions=questions, job=job, **options)
    status = asyncio.run(watch(run, options["patience"]))
    if sessions and not (status.completed or status.failed or status.pending or status.busy):
        print_line("No Session matches. --identity and --template take ids, not names.", "yellow")
    if options["dry_run"]:
        return _preview(status)
    try:
        if out:
            export_with_progress(job, out, client, with_state=with_state)
    finally:
        code = print_summary(status, job, options["max_evaluations"], options["retry_failed"])
    return code


def _take_given(options: dict[str, Any], names: str, needs: str | None) -> dict[str, Any]:
    """Take some options out of `options`, and return those that the user gave.

    If `needs` names something that is missing, they are refused. A repeated option gives the
    names in all of its values, each of which may list several with commas.
    """
    source_of = click.get_current_context().get_parameter_source
    given = {}
    for name in names.split():
        value, flag = options.pop(name), f"--{name.replace('_', '-')}"
        if source_of(name) is ParameterSource.DEFAULT:
            continue
        if needs:
            raise click.UsageError(f"{flag} goes with {needs}.")
        if isinstance(value, tuple):
            value = [part.strip() for part in ",".join(value).split(",")]
            if not all(value):
                raise click.UsageError(f"{flag} has an empty name. Is a shell variable not set?")
        given[name] = value
    return given


def _list_sessions(
    client: AsyncClient,
    job: Path,
    since: datetime | None = None,
    identity: list[str] | None = None,
    template: str | None = None,
    catch_up: bool = True,
) -> Paginator[Session]:
    if since is None:
        raise click.UsageError("--sessions needs --since, such as --since 24h.")
    listing = client.list_sessions(identity_ids=identity, template_id=template, updated_since=since)
    tonight = Listed.of(Api.session_query_of(listing) or {})
    # If it is a new job it has no gaps, and the runner will say what else may be wrong with it.
    with suppress(bulk.JobError), snapshot(job) as view:
        for start, end in gaps_to_catch_up(view.listings(tonight.filters), tonight):
            action = "Catching up on" if catch_up else "Skipping for good"
            print_line(f"{action} the Sessions updated from {_show(start)} to {_show(end)}.")
    print_line(f"Listing the Sessions updated since {_show(since.timestamp())}.")
    return listing


def _show(seconds: float) -> str:
    return f"{datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds):%Y-%m-%d %H:%M} UTC"


def _preview(status: bulk.JobStatus) -> Exit:
    due = count(status.due, "item")
    print_line(f"Dry run: {due} would be sent. Nothing was sent or saved.", "bold")
    print_line(
        f"The job would start with {status.completed:,} completed and {status.failed:,} failed."
    )
    print_left_out(status)
    if status.first_request:
        print_line("The first request:")
        print_json(json.loads(status.first_request))
    return Exit.DONE
