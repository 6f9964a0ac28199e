"""Signals that would end the process while it writes a file."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import NoReturn

_STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def exit_on_stop_signals() -> Iterator[None]:
    """Turn a signal that would kill the process into `SystemExit`, so that drafts are removed."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in _STOP_SIGNALS:
                if signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, _exit)
                    restore.callback(signal.signal, number, signal.SIG_DFL)
        yield


def _exit(number: int, frame: FrameType | None) -> NoReturn:
    raise SystemExit(128 + number)
