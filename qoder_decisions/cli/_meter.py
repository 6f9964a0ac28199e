"""Progress: a bar on a terminal, and a plain line now and then anywhere else."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from ._output import console

_LINE_SECONDS = 10
_TIME_LEFT = TimeRemainingColumn()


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

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Keep the bar on the screen during the block."""
        if self._can_redraw:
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
