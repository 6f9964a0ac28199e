"""Long work as seen from a terminal: its progress, its waits, and the signals that stop it."""

import asyncio
import signal
import sys
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import click
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from .._client import AsyncClient
from .._report.words import count
from ..bulk import JobStatus
from ..bulk._export import write
from ..bulk._export.table import Results, ResultTable
from ..bulk._selection import selected
from ._job_summary import print_left_out
from ._output import console, print_error, print_line, print_warning

_LINE_SECONDS = 10
_TIME_LEFT = TimeRemainingColumn()

_SECONDS_BETWEEN_NOTICES = 30

_ROWS_PER_DRAW = 2000
_STOP_SIGNALS = ("SIGTERM", "SIGHUP")


class Meter:
    """Shows `waiting` until there is something to count."""

    def __init__(self, waiting: str) -> None:
        self._console = console(stderr=True)
        # FORCE_COLOR makes rich take a pipe for a terminal, so the stream itself is asked.
        self._can_redraw = self._console.file.isatty() and self._console.is_interactive
        columns = BarColumn(bar_width=20), TextColumn("{task.description}")
        self._bar = Progress(*columns, console=self._console, transient=True, auto_refresh=False)
        self._task = self._bar.add_task(waiting, total=None)
        self._last_line = self._bar.get_time()

    def shown(self) -> AbstractContextManager[object]:
        """Keep the bar on the screen during a block."""
        return self._bar if self._can_redraw else nullcontext()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Take the bar away while a line is printed."""
        was_shown = self._bar.live.is_started
        self._bar.live.stop()
        yield
        if was_shown:
            self._bar.start()

    def draw(self, done: int, total: int, failed: int) -> None:
        """Show how far the work is."""
        self._bar.update(self._task, completed=done, total=total)
        [task] = self._bar.tasks
        left = _TIME_LEFT.render(task).plain
        line = f"{done:,}/{total:,}  {task.speed or 0:,.1f}/s  {left} left  {failed:,} failed"
        if self._can_redraw:
            self._bar.update(self._task, description=line, refresh=True)
        elif task.get_time() - self._last_line >= _LINE_SECONDS or done == total:
            self._last_line = task.get_time()
            self._console.print(line)


async def watch(job: Callable[..., Awaitable[JobStatus]], patience: float) -> JobStatus:
    """Run a job with progress. The first signal lets requests finish; the second does not."""
    stop, view = asyncio.Event(), _View(patience)

    def interrupt() -> None:
        if stop.is_set() or not view.latest:
            task.cancel()
            return
        stop.set()
        with view.meter.hidden():
            print_error("Stopping once the requests in flight finish. Ctrl-C again stops at once.")

    task = asyncio.ensure_future(job(stop=stop, on_progress=view.update))
    loop = asyncio.get_running_loop()
    signals = _on_signals(lambda *_: loop.call_soon_threadsafe(interrupt), "SIGINT", *_STOP_SIGNALS)
    with signals, view.meter.shown():
        while not task.done():
            await asyncio.wait([task], timeout=0.2)
            view.draw(is_last=task.done())
    if task.cancelled():
        print_line("Run the same command again to resume.")
        raise click.Abort
    return task.result()


class _View:
    """Shows what a job reports.

    Attributes:
        latest: Its last status, once it has read its input.
    """

    def __init__(self, patience: float) -> None:
        self.meter = Meter("Reading the input")
        self.latest: JobStatus | None = None
        self._patience = patience
        self._next_notice = 0.0

    def update(self, status: JobStatus) -> None:
        self._tell_of_wait(status)
        if self.latest is None and status.delayed_by:  # It is still listing its input.
            return
        if self.latest is None:
            total = status.completed + status.failed + status.pending
            with self.meter.hidden():
                print_line(f"{count(total, 'item')} in the job; {status.due:,} to send.")
                print_left_out(status)
        self.latest = status

    def draw(self, *, is_last: bool) -> None:
        status = self.latest
        if status is None or not status.due:
            return
        if is_last and status.pending:  # A full bar would say that the job is complete.
            return
        # Items that wait for another try are done, but the run is not.
        done = status.done if is_last else min(status.done, status.due - 1)
        self.meter.draw(done, status.due, status.newly_failed)

    def _tell_of_wait(self, status: JobStatus) -> None:
        if status.delayed_by is None:
            self._next_notice = 0.0
        elif status.seconds_waited >= self._next_notice:
            self._next_notice = status.seconds_waited + _SECONDS_BETWEEN_NOTICES
            waited, patience = _span(status.seconds_waited), _span(self._patience)
            notice = f"Waiting for the service: nothing has completed for {waited}."
            notice += f" The run stops after {patience} (--patience)."
            with self.meter.hidden():
                print_warning(f"{notice} The last error was: {status.delayed_by}")


def _span(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if not minutes:
        return f"{rest} s"
    return f"{minutes} min {rest} s" if rest else f"{minutes} min"


@contextmanager
def _on_signals(handler: Callable[..., object], *names: str) -> Iterator[None]:
    """Handle those of some signals that this system has. `nohup` asks to ignore SIGHUP."""
    with ExitStack() as restore:
        is_main_thread = threading.current_thread() is threading.main_thread()
        for number in signal.Signals if is_main_thread else ():
            is_nohup = number.name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN
            if number.name in names and not is_nohup:
                restore.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextmanager
def exit_on_stop_signals() -> Iterator[None]:
    """Turn a signal that would kill the process into `SystemExit`, so that drafts are removed."""
    with _on_signals(lambda number, _: sys.exit(128 + number), *_STOP_SIGNALS):
        yield


def export_with_progress(
    job: Path, out: Path, client: AsyncClient | None, *, with_state: bool, **selection: Any
) -> Counter[str]:
    """Export the items that `selection` names, and return how many rows have each status."""
    meter = Meter("Reading the job")
    rows = Counter[str]()

    def watch(results: Results, total: int) -> Results:
        for done, (result, state) in enumerate(results):
            if done % _ROWS_PER_DRAW == 0:
                meter.draw(done, total, rows["failed"])
            rows[result.status] += 1
            yield result, state

    with exit_on_stop_signals(), meter.shown(), selected(job, **selection) as items:
        write(ResultTable(items, with_state, client, watch), out)
        hints = [] if rows else list(items.mistyped_values())
    print_line(" ".join([f"Wrote {count(rows.total(), 'row')} to {out}.", *hints]))
    return rows
