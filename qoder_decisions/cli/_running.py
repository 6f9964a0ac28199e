"""A job as seen from a terminal: its progress, Ctrl-C, and the closing summary."""

import asyncio
import signal
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import click
from rich.progress import BarColumn, Progress, TextColumn

from .._errors import QuotaExhaustedError
from ..bulk import JobStatus, read_results
from ._output import EMULATED, Exit, complain, console, count, say

_LINE_SECONDS = 10
_REASONS = 5


async def watch(job: Callable[..., Awaitable[JobStatus]]) -> JobStatus:
    """Run a job with progress. The first signal lets requests finish; the second does not."""
    stop, meter = asyncio.Event(), _Meter()
    task = asyncio.ensure_future(job(stop=stop, on_progress=meter.update))

    def interrupt() -> None:
        if stop.is_set() or not meter.status:
            task.cancel()
        else:
            stop.set()
            with meter.hidden():
                complain("Stopping once the requests in flight finish. Ctrl-C again stops at once.")

    with _on_signals(interrupt), meter.shown():
        while not task.done():
            await asyncio.wait([task], timeout=0.2)
            meter.draw()
    if task.cancelled():
        say("Run the same command again to resume.")
        raise click.Abort
    return task.result()


def sum_up(status: JobStatus, job: Path) -> Exit:
    """Say what the run did and what to do next."""
    say(
        f"{status.completed:,} completed, {status.failed:,} failed, {status.pending:,} pending. "
        f"This run sent {count(status.done, 'item')} and used "
        f"{count(status.evaluations, 'evaluation')}.",
        "bold",
    )
    if status.emulated:
        say(EMULATED, "yellow")
    if status.stopped_by:
        complain(f"Stopped: {status.stopped_by}")
    if status.failed or status.pending:
        _give_reasons(job, status.stopped_by.message if status.stopped_by else None)
    if status.pending:
        say("Next: run the same command again. It sends only what is pending.")
        if isinstance(status.stopped_by, QuotaExhaustedError) and not status.stopped_by.decision_id:
            say("If it stops here again after a top-up, add --retry-failed.")
        return Exit.STOPPED
    say(f"Next: qoder-decisions report {job}")
    if status.failed:
        say("Exports give each failure's reason. Fix those rows, or run with --retry-failed.")
    return Exit.FAILED if status.failed else Exit.DONE


def _give_reasons(job: Path, told: str | None) -> None:
    """Show the first item of each kind of error."""
    first: dict[str | None, tuple[str, str | None]] = {}
    for result in read_results(job):
        if result.error:
            first.setdefault(result.error.code, (result.id, result.error.message))
    for item_id, message in list(first.values())[:_REASONS]:
        if message != told:
            complain(f"Item {item_id}: {message}")


def note_left_out(status: JobStatus) -> None:
    if status.repeated:
        say(f"Counted once, as copies of an earlier row: {count(status.repeated, 'row')}.")
    if status.busy:
        say(f"Left for the next run, with a turn under way: {count(status.busy, 'Session')}.")
    if status.earlier:
        say(f"No longer in the input: {count(status.earlier, 'item')}; export --earlier has them.")


class _Meter:
    """A bar on a terminal, and a plain line now and then anywhere else."""

    def __init__(self) -> None:
        self.status: JobStatus | None = None
        self._console = console(stderr=True)
        self._began = self._last_line = 0.0
        columns = BarColumn(bar_width=20), TextColumn("{task.description}")
        self._bar = Progress(*columns, console=self._console, transient=True, auto_refresh=False)
        self._task = self._bar.add_task("Reading the input", total=None)

    @contextmanager
    def shown(self) -> Iterator[None]:
        if self._console.is_terminal:
            with self._bar:
                yield
        else:
            yield

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Take the bar away while a line is printed."""
        was_shown = self._bar.live.is_started
        self._bar.live.stop()
        yield
        if was_shown:
            self._bar.start()

    def update(self, status: JobStatus) -> None:
        if self.status is None:
            self._began = self._last_line = time.monotonic()
            total = status.completed + status.failed + status.pending
            with self.hidden():
                say(f"{count(total, 'item')} in the job; {status.due:,} to send.")
                note_left_out(status)
        self.status = status

    def draw(self) -> None:
        if not (status := self.status) or not status.due:
            return
        now = time.monotonic()
        rate = status.done / max(now - self._began, 0.001)
        left = timedelta(seconds=round((status.due - status.done) / rate)) if rate else "?"
        line = (
            f"{status.done:,}/{status.due:,}  {rate:.1f}/s  {left} left  {status.failed:,} failed"
        )
        if self._console.is_terminal:
            self._bar.update(self._task, description=line, completed=status.done, total=status.due)
            self._bar.refresh()
        elif now - self._last_line >= _LINE_SECONDS or status.done == status.due:
            self._last_line = now
            self._console.print(line)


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
