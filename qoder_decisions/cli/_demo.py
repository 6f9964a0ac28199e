"""The `demo` command: the whole product against the emulator, on a model-written sample."""

import asyncio
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from .. import Attempt, Rubric, bulk
from ..testing import Emulator
from ._layout import lay_out
from ._output import say
from ._render import print_report, write_html
from ._running import watch

FAULTS = ("disconnect", "cut_reply", "decision_upstream_error")

_SAMPLE = Path(__file__).with_name("sample")


@click.command()
@click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Leave the sample, the job, its export and an HTML report in this new folder.",
)
def demo(keep: Path | None) -> None:
    """Show it all against the emulator. It needs no token and no network."""
    with TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        if keep and keep.exists():
            raise click.UsageError(f"{keep} exists already. Name a new folder.")
        folder.mkdir(parents=True, exist_ok=True)
        asyncio.run(_tour(folder / "tickets.job"))
        _heading("5. The report")
        report = lay_out("tickets.job", bulk.summarize(folder / "tickets.job", by="agent", top=3))
        print_report(report)
        if keep:
            for name in "tickets.csv", "rubric.toml":
                (keep / name).write_bytes((_SAMPLE / name).read_bytes())
            bulk.export(keep / "tickets.job", keep / "results.csv")
            write_html(report, keep / "report.html")
            say(f"Kept in {keep}; open report.html in a browser.")


def add_sample_sessions(emulator: Emulator) -> None:
    for number, item in enumerate(_tickets(), 1):
        assert isinstance(item.state, dict)
        messages = list(item.state.values())
        emulator.add_session(f"sess_{number}", messages, template=item.columns["agent"])


async def _tour(job: Path) -> None:
    rubric = Rubric.from_file(_SAMPLE / "rubric.toml")
    async with Emulator(latency=0.05) as emulator, emulator.client() as client:
        add_sample_sessions(emulator)
        say(f"The emulator is at {emulator.base_url}. It counts words; it is no model.", "yellow")

        _heading("1. Judge a state, and a Session")
        state = {"message": "Thanks, the refund is done and my card works."}
        say(repr(await client.decide(rubric, state=state)))
        say(repr(await client.decide(rubric, session_id="sess_2")))

        _heading("2. Lose the reply while the evaluation runs")
        emulator.latency, before = 1, emulator.evaluations
        emulator.inject("disconnect")
        async with emulator.client(on_attempt=_narrate) as watched:
            decision = await watched.create(questions=rubric, state=state)
        say(f"Got {decision.id}. Evaluations paid for: {emulator.evaluations - before}.")

        _heading("3. Page through the records")
        async for page in client.list(page_size=2).pages():
            say(f"{', '.join(d.id for d in page.data)}  has_more={page.has_more}")

        _heading("4. Score a model-written sample, with faults on")
        emulator.latency, emulator.creates = 0.05, 0
        for fault in FAULTS:
            emulator.inject(fault, times=2)
        status = await watch(partial(bulk.run_job, client, _tickets(), questions=rubric, job=job))
        say(
            f"{status.completed} completed and {status.failed} failed, through "
            f"{emulator.creates} requests and {status.evaluations} evaluations."
        )


def _tickets() -> bulk.InputFile:
    return bulk.read_items(_SAMPLE / "tickets.csv", state_columns=["request", "reply", "follow_up"])


def _heading(text: str) -> None:
    say()
    say(text, "bold cyan")


def _narrate(attempt: Attempt) -> None:
    outcome = f"{attempt.status_code or 'no reply'} {attempt.code or ''}"
    say(f"{attempt.method:4} {attempt.path:32} {outcome:26} next: {attempt.next}")
