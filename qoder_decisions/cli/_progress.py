"""A job as seen from a terminal: its progress, Ctrl-C, and the closing summary."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from .._errors import QuotaExhaustedError
from .._report.words import EMULATED, count
from ..bulk import JobStatus, read_results
from ._meter import Meter
from ._output import Exit, print_error, print_line

_REASONS = 5


async def watch(job: Callable[..., Awaitable[JobStatus]]) -> JobStatus:
    """Run a job with progress. The first signal lets requests finish; the second does not."""
    stop, meter = asyncio.Event(), Meter("Reading the input")
    latest: JobStatus | None = None

    def update(status: JobStatus) -> None:
        nonlocal latest
        if latest is None:
            meter.start()
            total = status.completed + status.failed + status.pending
            with meter.hidden():
                print_line(f"{count(total, 'item')} in the job; {status.due:,} to send.")
                note_left_out(status)
        latest = status

    def interrupt() -> None:
        if stop.is_set() or not latest:
            task.cancel()
        else:
            stop.set()
            with meter.hidden():
                print_error(
                    "Stopping once the requests in flight finish. Ctrl-C again stops at once."
                )

    task = asyncio.ensure_future(job(stop=stop, on_progress=update))
    with _on_signals(interrupt), meter.shown():
        while not task.done():
            await asyncio.wait([task], timeout=0.2)
            if latest and latest.due:
                meter.draw(latest.done, latest.due, latest.failed)
    if task.cancelled():
        print_line("Run the same command again to resume.")
        raise click.Abort
    return task.result()


def print_summary(status: JobStatus, job: Path) -> Exit:
    """Say what the run did and what to do next."""
    print_line(
        f"{status.completed:,} completed, {status.failed:,} failed, {status.pending:,} pending. "
        f"This run sent {count(status.done, 'item')} and used "
        f"{count(status.evaluations, 'evaluation')}.",
        "bold",
    )
    if status.emulated:
        print_line(EMULATED, "yellow")
    if status.stopped_by:
        print_error(f"Stopped: {status.stopped_by}")
    if status.failed or status.pending:
        _give_reasons(job, status.stopped_by.message if status.stopped_by else None)
    if status.pending:
        print_line("Next: run the same command again. It sends only what is pending.")
        if isinstance(status.stopped_by, QuotaExhaustedError) and not status.stopped_by.decision_id:
            print_line("If it stops here again after a top-up, add --retry-failed.")
        return Exit.STOPPED
    print_line(f"Next: qoder-decisions report {job}")
    if status.failed:
        print_line(
            "Exports give each failure's reason. Fix those rows, or run with --retry-failed."
        )
    return Exit.FAILED if status.failed else Exit.DONE


def _give_reasons(job: Path, told: str | None) -> None:
    """Show the first item of each kind of error."""
    first: dict[str | None, tuple[str, str | None]] = {}
    for result in read_results(job):
        if result.error:
            first.setdefault(result.error.code, (result.id, result.error.message))
    for item_id, message in list(first.values())[:_REASONS]:
        if message != told:
            print_error(f"Item {item_id}: {message}")


def note_left_out(status: JobStatus) -> None:
    if status.repeated:
        print_line(f"Counted once, as copies of an earlier row: {count(status.repeated, 'row')}.")
    if status.busy:
        print_line(
            f"Left for the next run, with a turn under way: {count(status.busy, 'Session')}."
        )
    if status.earlier:
        print_line(
            f"No longer in the input: {count(status.earlier, 'item')}; export --earlier has them."
        )


@contextmanager
def _on_signals(handler: Callable[[], None]) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    previous = {
        number: signal.signal(number, lambda *_: loop.call_soon_threadsafe(handler))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, action in previous.items():
            signal.signal(number, action)
