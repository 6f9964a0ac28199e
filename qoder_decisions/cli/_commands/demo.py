"""The `demo` command: one story against the emulator, on a model-written sample."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from attrs import evolve

from ... import bulk
from ..._calls.hooks import Attempt
from ..._report import lay_out
from ..._report.forms import write_html
from ..._report.item_lists import with_evidence
from ..._report.words import EMULATED
from ..._rubric import Rubric
from ...bulk._export.text import write_csv
from ...bulk._input import read_table
from ...bulk._selection import selected
from ...testing import Emulator
from .._output import Exit, command_line, print_line
from .._sample import FAULTS, SAMPLE, add_a_month, sample_tickets

_SHEET_SIZE = 20
_ABOUT_LABELS = "Check the judge itself, against a model-labelled sheet."


@click.command()
@click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Leave the samples, the jobs, an export, labels and two pages in this new folder.",
)
def demo(keep: Path | None) -> None:
    """Run a demo against the emulator. It needs no token and no network."""
    if keep and keep.exists():
        raise click.UsageError(f"{keep} exists already. Name a new folder.")
    with TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        job = folder / "tickets.job"
        print_line(EMULATED, "yellow")
        asyncio.run(_ask_and_score(job))
        _find_the_incident(folder)
        if keep:
            _keep_files(job)
        _show_next_steps(keep)


async def _ask_and_score(job: Path) -> None:
    rubric = Rubric.from_file(SAMPLE / "rubric.toml")
    async with Emulator(latency=1) as emulator, emulator.client() as client:
        _heading("1. The connection drops in the middle of a call. The client pays once.")
        emulator.inject("disconnect")
        state = {"message": "Thanks, the refund is done and my card works."}
        verdict = await client.with_options(on_attempt=_narrate).decide(rubric, state=state)
        print_line(f"Got {verdict.to_dict()}. Evaluations paid for: {emulator.evaluations}.")

        _heading("2. A job scores 30 model-written tickets, through more faults.")
        emulator.latency, emulator.creates = 0.05, 0
        for fault in FAULTS:
            emulator.inject(fault, times=2)
        status = await bulk.run_job(client, sample_tickets(), questions=rubric, job=job)
        print_line(
            f"{status.completed} of {status.due} completed, after {emulator.creates} requests. "
            f"Decisions completed at the service: {len(emulator.completed) - 1}."
        )


def _find_the_incident(folder: Path) -> None:
    _heading("3. One command scores a month of model-written Sessions, and finds what broke.")
    for name in "nightly.toml", "rubric.toml":
        shutil.copyfile(SAMPLE / name, folder / name)
    _command("run", "nightly.toml")
    with Emulator() as emulator:
        add_a_month(emulator)
        service = {"QODER_FORWARD_BASE_URL": emulator.base_url, "QODER_ACCESS_TOKEN": "demo"}
        ended = subprocess.run(
            [sys.executable, "-m", "qoder_decisions", "run", folder / "nightly.toml"],
            env=os.environ | service | {"PYTHONIOENCODING": "utf-8"},
            capture_output=True,
            encoding="utf-8",
        )
    if ended.returncode != Exit.RULE_BROKEN:
        raise click.ClickException(f"The run did not end as it should: {ended.stderr}")
    for line in ended.stdout.splitlines():
        if line.startswith("For ") or " completed, " in line or "bad side" in line:
            print_line(line, "bold red" if line.startswith("For ") else None)


def _show_next_steps(keep: Path | None) -> None:
    _heading("What to try next")
    folder = keep or Path("demo")
    if keep:
        print_line(f"Open {keep / 'nightly.html'} in a browser.")
    else:
        _command("demo", "--keep", folder, about="Keep the jobs, and get their reports as pages.")
    job, labels = folder / "tickets.job", folder / "labels.csv"
    _command("report", job, "--by", "agent", "--labels", labels, about=_ABOUT_LABELS)
    _command("emulate", about="Run your own code, or the guides in docs/, with no token.")


def _keep_files(job: Path) -> None:
    folder = job.parent
    shutil.copyfile(SAMPLE / "tickets.csv", folder / "tickets.csv")
    bulk.export(job, folder / "results.csv")
    bulk.review(job, sheet := folder / "labels.csv", size=_SHEET_SIZE)
    _fill_in(sheet)
    summary = bulk.summarize(job, by="agent", labels=sheet, top=3)
    report = lay_out(job.name, summary)
    with selected(job) as selection:
        report = with_evidence(report, summary, selection, 3, None)
    warning = f"{report.warning} The labels are model-labelled."
    write_html(evolve(report, warning=warning), folder / "report.html")


def _fill_in(sheet: Path) -> None:
    labels = {row["id"]: row for _, row in read_table(SAMPLE / "model-labels.csv")}
    rows = [row | labels[row["id"]] for _, row in read_table(sheet)]
    write_csv(sheet, rows[0], (row.values() for row in rows))


def _heading(text: str) -> None:
    print_line()
    print_line(text, "bold cyan")


def _command(*words: object, about: str = "") -> None:
    if about:
        print_line(about)
    print_line(f"  $ {command_line(*words)}", "green")


def _narrate(attempt: Attempt) -> None:
    outcome = f"{attempt.status_code or 'no reply'} {attempt.code or ''}"
    print_line(f"  {attempt.method:4}  {outcome:26} next: {attempt.next}")
