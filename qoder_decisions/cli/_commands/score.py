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
from ...bulk._items import Sources
from ...bulk._run.pool import CONCURRENCY
from ...bulk._safe_write import check_output_path
from ...bulk._selection.time_range import Listed, TimeRange, gaps_to_catch_up
from ...bulk._store.snapshot import snapshot
from .._connect import with_client
from .._job_summary import print_left_out, print_summary
from .._options import (
    INPUT,
    INPUT_OPTION_NAMES,
    GroupedCommand,
    open_input,
    parse_duration,
    parse_moment,
    split_names,
    with_input_options,
)
from .._output import FILE, Exit, print_json, print_line
from .._progress import export_with_progress, watch

_SESSION_OPTION_NAMES = ("since", "identity", "template", "catch_up")


def _seconds(text: str) -> float:
    """A length of time, where a bare number is seconds."""
    if text.replace(".", "", 1).isdecimal():
        return float(text)
    return parse_duration(text).total_seconds()


@click.command(
    cls=GroupedCommand,
    groups={
        "Input from a file": "id_column format encoding header sheet quotes all_rows strip_control",
        "Input from Sessions": "sessions since catch_up identity template",
        "Cost": "sample limit max_evaluations run_id retry_failed",
        "Output": "out with_state",
        "Speed and outages": "patience max_rate concurrency",
    },
)
@click.argument("source", metavar="[INPUT]", type=INPUT, required=False)
@click.option("--rubric", type=FILE, help="The questions, in JSON or TOML.  [default: the job's]")
@click.option("--job", type=FILE, required=True, help="The job file. It is made if it is missing.")
@click.option("--out", type=FILE, help="At the end, export to a .csv, .jsonl, .xlsx or .parquet.")
@click.option("--with-state", is_flag=True, help="Put the judged columns into --out too.")
@click.option("--sessions", is_flag=True, help="Score the service's Sessions, not a file.")
@click.option(
    "--since", type=parse_moment, metavar="WHEN", help="Updated since: 24h, 7d or a date."
)
@click.option(
    "--catch-up/--no-catch-up",
    default=True,
    help="List the time that earlier runs have missed, or skip it for good.  [default: list it]",
)
@click.option("--identity", multiple=True, metavar="ID", help="Only this identity's; repeatable.")
@click.option("--template", metavar="ID", help="Only this template's Sessions.")
@with_input_options
@click.option("--retry-failed", is_flag=True, help="Send failed and stuck items again.")
@click.option("--dry-run", is_flag=True, help="Say what would be sent, and change nothing.")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="Send at most N items.")
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Score only a random N items.")
@click.option(
    "--max-evaluations",
    type=click.IntRange(0),
    metavar="N",
    help="Never cause more than N evaluations in this run.",
)
@click.option(
    "--run-id",
    metavar="ID",
    help="Make a new job with this ID. If its file is lost, a job made with the same ID does "
    "not pay again.",
)
@click.option(
    "--patience",
    type=_seconds,
    default="10m",
    metavar="TIME",
    show_default=True,
    help="Stop when nothing has completed for this long.",
)
@click.option(
    "--max-rate", type=float, metavar="N", help="Ask for at most N new evaluations a second."
)
@click.option(
    "--concurrency",
    type=click.IntRange(1),
    default=CONCURRENCY,
    metavar="N",
    show_default=True,
    help="Keep at most N items under way.",
)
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
        check_output_path(out, *filter(None, (source, rubric, job)))
    elif with_state:
        raise click.UsageError("--with-state goes with --out.")
    reading = _take_given(options, INPUT_OPTION_NAMES)
    listing = _take_given(options, _SESSION_OPTION_NAMES)
    if not sessions:
        _refuse(listing, "--sessions")
    if not source:
        _refuse(reading, "an INPUT file")
    items: Sources | None = None
    if source:
        items = open_input(source, reading)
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
            export_with_progress(
                job, out, (), TimeRange(), earlier=False, with_state=with_state, client=client
            )
    finally:
        code = print_summary(
            status,
            job,
            max_evaluations=options["max_evaluations"],
            retry_failed=options["retry_failed"],
        )
    return code


def _take_given(options: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """Take some options out of `options`, and return those that the user gave."""
    source_of = click.get_current_context().get_parameter_source
    taken = {name: options.pop(name) for name in names}
    return {name: taken[name] for name in names if source_of(name) is not ParameterSource.DEFAULT}


def _refuse(given: dict[str, Any], needs: str) -> None:
    if given:
        name = next(iter(given))
        raise click.UsageError(f"--{name.replace('_', '-')} goes with {needs}.")


def _list_sessions(
    client: AsyncClient,
    job: Path,
    since: datetime | None = None,
    identity: tuple[str, ...] = (),
    template: str | None = None,
    catch_up: bool = True,
) -> Paginator[Session]:
    if since is None:
        raise click.UsageError("--sessions needs --since, such as --since 24h.")
    identities = split_names(identity, "--identity")
    listing = client.list_sessions(
        identity_ids=identities, template_id=template, updated_since=since
    )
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
