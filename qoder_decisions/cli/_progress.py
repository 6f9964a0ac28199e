"""A running job as seen from a terminal: its progress, its waits, and the signals that stop it."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import click

from .._report.words import count
from ..bulk import JobStatus
from ._job_summary import print_left_out
from ._meter import Meter
from ._output import print_error, print_line, print_warning

_SECONDS_BETWEEN_NOTICES = 30


async def watch(
    job: Callable[..., Awaitable[JobStatus]], patience: float | None = None
) -> JobStatus:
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
    with _on_signals(interrupt), view.meter.shown():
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

    def __init__(self, patience: float | None) -> None:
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
            waited = _span(status.seconds_waited)
            notice = f"Waiting for the service: nothing has completed for {waited}."
            if self._patience:
                notice += f" The run stops after {_span(self._patience)} (--patience)."
            with self.meter.hidden():
                print_warning(f"{notice} The last error was: {status.delayed_by}")


def _span(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if not minutes:
        return f"{rest} s"
    if not rest:
        return f"{minutes} min"
    return f"{minutes} min {rest} s"


@contextmanager
def _on_signals(handler: Callable[[], None]) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    numbers = [signal.SIGINT, signal.SIGTERM]
    # Windows has no SIGHUP, and `nohup` asks for it to be ignored.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    previous = {
        number: signal.signal(number, lambda *_: loop.call_soon_threadsafe(handler))
        for number in numbers
    }
    try:
        yield
    finally:
        for number, action in previous.items():
            signal.signal(number, action)
