"""The `demo` command: the whole product against the emulator, on a model-written sample."""

import asyncio
import csv
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from attrs import evolve

from ... import bulk
from ..._calls.hooks import Attempt
from ..._report.html import write_html
from ..._report.layout import lay_out
from ..._rubric import Rubric
from ...testing import Emulator
from .._output import print_line
from .._print_report import print_report
from .._progress import watch
from .._sample import FAULTS, SAMPLE, add_sample_sessions, sample_tickets

_SHEET_SIZE = 20
_RULES = ["corrected(completion.mean)>=0.5", "agreement(resolved)>=0.8"]


@click.command()
@click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Leave the sample, the job, its export, its labels and an HTML report in this new folder.",
)
def demo(keep: Path | None) -> None:
    """Run a demo against the emulator. It needs no token and no network."""
    if keep and keep.exists():
        raise click.UsageError(f"{keep} exists already. Name a new folder.")
    with TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        job, sheet = folder / "tickets.job", folder / "labels.csv"
        asyncio.run(_tour(job))

        _heading("5. Draw a sheet for a person to label")
        rows = bulk.review(job, sheet, size=_SHEET_SIZE)
        _fill_in(sheet)
        print_line(f"{sheet.name} has {rows} random tickets, and none of the judge's answers.")
        print_line("No person is at hand, so the demo fills it in with model-labelled answers.")

        _heading("6. The report, with the judge checked against those labels")
        summary = bulk.summarize(job, by="agent", labels=sheet, top=3)
        report = lay_out(job.name, summary, bulk.check(summary, _RULES))
        report = evolve(report, warning=f"{report.warning} The labels are model-labelled.")
        print_report(report)
        if keep:
            for name in "tickets.csv", "rubric.toml":
                (keep / name).write_bytes((SAMPLE / name).read_bytes())
            bulk.export(job, keep / "results.csv")
            write_html(report, keep / "report.html")
            print_line(f"Kept in {keep}; open report.html in a browser.")


def _fill_in(sheet: Path) -> None:
    labels = {row["id"]: row for row in _read_csv(SAMPLE / "model-labels.csv")}
    rows = [row | labels[row["id"]] for row in _read_csv(sheet)]
    with sheet.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def _read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


async def _tour(job: Path) -> None:
    rubric = Rubric.from_file(SAMPLE / "rubric.toml")
    async with Emulator(latency=0.05) as emulator, emulator.client() as client:
        add_sample_sessions(emulator)
        print_line(
            f"The emulator is at {emulator.base_url}. It counts words, and is not a model.",
            "yellow",
        )

        _heading("1. Judge a state, and a Session")
        state = {"message": "Thanks, the refund is done and my card works."}
        print_line(repr(await client.decide(rubric, state=state)))
        print_line(repr(await client.decide(rubric, session_id="sess_2")))

        _heading("2. Lose the reply while the evaluation runs")
        emulator.latency, before = 1, emulator.evaluations
        emulator.inject("disconnect")
        async with emulator.client(on_attempt=_narrate) as watched:
            decision = await watched.create(questions=rubric, state=state)
        print_line(f"Got {decision.id}. Evaluations paid for: {emulator.evaluations - before}.")

        _heading("3. Page through the records")
        async for page in client.list(page_size=2).pages():
            print_line(f"{', '.join(d.id for d in page.data)}  has_more={page.has_more}")

        _heading("4. Score a model-written sample, with faults on")
        emulator.latency, emulator.creates = 0.05, 0
        for fault in FAULTS:
            emulator.inject(fault, times=2)
        status = await watch(
            partial(bulk.run_job, client, sample_tickets(), questions=rubric, job=job)
        )
        print_line(
            f"{status.completed} completed and {status.failed} failed, through "
            f"{emulator.creates} requests and {status.evaluations} evaluations."
        )


def _heading(text: str) -> None:
    print_line()
    print_line(text, "bold cyan")


def _narrate(attempt: Attempt) -> None:
    outcome = f"{attempt.status_code or 'no reply'} {attempt.code or ''}"
    print_line(f"{attempt.method:4} {attempt.path:32} {outcome:26} next: {attempt.next}")
