"""Where a job stands."""

from collections import Counter
from collections.abc import Callable

import attrs
from attrs import field, frozen

from ..._errors import DecisionsError
from .._lifecycle import Status


@frozen(kw_only=True)
class JobStatus:
    """Where a job stands, during a run or at its end.

    Attributes:
        completed: The items of the whole job that have their answers.
        failed: The items of the whole job that failed through a fault of their own.
        pending: The items of the whole job that are still to be sent.
        due: The items that this run set out to send.
        done: How many of those it has tried.
        evaluations: The evaluations that this run is known to have caused, failed ones included.
        busy: The Sessions that are still running, and so are left for a later run.
        repeated: The rows of the input that were copies of an earlier row.
        earlier: The items that are in the job file, but no longer in the input.
        emulated: Whether an answer of this run came from the emulator.
        stopped_by: The error that ended the run early.
        first_request: In a dry run, the body of the first request that would be sent.
        replays: The answers of this run that had been paid for before.
        newly_failed: The items that failed in this run. The other `failed` ones are older.
        outside_sample: The rows of the input that `sample` leaves out.
        delayed_by: The error that makes the run wait just now.
        seconds_waited: How long nothing has completed, while `delayed_by` is set.
    """

    completed: int
    failed: int
    pending: int
    due: int
    done: int
    evaluations: int
    busy: int
    repeated: int
    earlier: int
    emulated: bool
    stopped_by: DecisionsError | None
    first_request: bytes | None = field(repr=False)
    replays: int = 0
    newly_failed: int = 0
    outside_sample: int = 0
    delayed_by: DecisionsError | None = None
    seconds_waited: float = 0.0


class Progress:
    """The running figures behind a `JobStatus`.

    Attributes:
        counts: The numbers, under the names of JobStatus's fields.
    """

    def __init__(self, on_progress: Callable[[JobStatus], object] | None) -> None:
        self.counts: Counter[str] = Counter()
        self.stopped_by: DecisionsError | None = None
        self.delayed_by: DecisionsError | None = None
        self.seconds_waited = 0.0
        self._on_progress = on_progress

    def move(self, was: Status, now: Status) -> None:
        """Count an item's change of status."""
        self.counts[was] -= 1
        self.counts[now] += 1

    def stop_waiting(self) -> None:
        self.delayed_by = None
        self.seconds_waited = 0.0

    def status(self, first_request: bytes | None = None) -> JobStatus:
        return JobStatus(
            **{name: self.counts[name] for name in _COUNTS},
            emulated=self.counts["emulated"] > 0,
            stopped_by=self.stopped_by,
            first_request=first_request,
            delayed_by=self.delayed_by,
            seconds_waited=self.seconds_waited,
        )

    def report(self) -> None:
        if self._on_progress:
            self._on_progress(self.status())


_COUNTS = [field.name for field in attrs.fields(JobStatus) if field.type is int]
