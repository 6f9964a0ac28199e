"""Where a job stands."""

from collections.abc import Callable
from typing import Any

from attrs import field, fields_dict, frozen

from ..._calls.create_types import CreateResult
from ..._errors import DecisionsError, Kind, kind_of
from ..._records import Decision
from .._tries import JobItem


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
        busy: The Sessions whose turn has not finished, and which so are left for a later run.
        repeated: The rows of the input that only repeated an earlier row's id.
        earlier: The items that are in the job file, but no longer in the input.
        emulated: Whether an answer of this run came from the emulator.
        stopped_by: The error that ended the run early.
        first_request: In a dry run, the body of the first request that would be sent.
        replays: The answers of this run that had been paid for before.
        newly_failed: The items that failed in this run. The other `failed` ones are older.
        outside_sample: The rows of the input that `sample` leaves out.
        delayed_by: The error that makes the run wait just now.
        seconds_waited: How long nothing has completed, while `delayed_by` is set.
        unknown_statuses: The statuses of `busy` Sessions that this release does not know.
        asked_again: The items that have answers, and lack one to a new or reworded question.
        forgotten: The rows of the input that were left out, since `forget` has removed them.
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
    unknown_statuses: tuple[str, ...] = ()
    asked_again: int = 0
    forgotten: int = 0


class Progress:
    """Keeps a run's `JobStatus` up to date, and tells a hook of it.

    Attributes:
        figures: The status's fields, by name.
        hook_error: What the hook raised. Then the run is asked to `stop`, so nothing paid is lost.
    """

    def __init__(
        self, hook: Callable[[JobStatus], object] | None, stop: Callable[[], None]
    ) -> None:
        self._hook, self._stop = hook, stop
        self.hook_error: Exception | None = None
        counts = [name for name, one in fields_dict(JobStatus).items() if one.type is int]
        self.figures: dict[str, Any] = dict.fromkeys(counts, 0)
        self.figures.update(emulated=False, stopped_by=None, first_request=None)

    def count_try(
        self, before: JobItem, after: JobItem, ended: CreateResult, *, is_first: bool
    ) -> None:
        """Count what one try has made of an item."""
        self.move(before, after)
        self.figures["done"] += is_first
        if isinstance(ended.result, Decision):
            self.figures["emulated"] |= ended.result.emulated
            self.figures["replays"] += ended.evaluations == 0
        elif kind_of(ended.result) is Kind.BAD_INPUT:
            self.figures["newly_failed"] += after.rows

    def move(self, before: JobItem, after: JobItem) -> None:
        """Count an item's change of status."""
        self.figures[before.status] -= before.rows
        self.figures[after.status] += before.rows

    def wait_for(self, error: DecisionsError, seconds: float) -> None:
        self.figures.update(delayed_by=error, seconds_waited=seconds)
        self.report()

    def stop_waiting(self) -> None:
        self.figures.update(delayed_by=None, seconds_waited=0.0)

    def status(self) -> JobStatus:
        return JobStatus(**self.figures)

    def report(self) -> None:
        try:
            if self._hook and not self.hook_error:
                self._hook(self.status())
        except Exception as error:
            self.hook_error = error
            self._stop()
