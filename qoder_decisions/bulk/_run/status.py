"""Where a job stands."""

from collections.abc import Callable

from attrs import define, field, fields_dict, frozen

from ..._calls.create_types import CreateResult
from ..._errors import DecisionsError, Kind, kind_of
from .._items import Status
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
        unknown_statuses: The statuses of `busy` Sessions that this release does not know.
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


@define
class Progress:
    """The running figures behind a `JobStatus`, which says what each one means.

    Attributes:
        on_report: Gets each status.
    """

    on_report: Callable[[JobStatus], object] | None
    completed: int = 0
    failed: int = 0
    pending: int = 0
    due: int = 0
    done: int = 0
    evaluations: int = 0
    busy: int = 0
    repeated: int = 0
    earlier: int = 0
    emulated: bool = False
    stopped_by: DecisionsError | None = None
    first_request: bytes | None = None
    replays: int = 0
    newly_failed: int = 0
    outside_sample: int = 0
    delayed_by: DecisionsError | None = None
    seconds_waited: float = 0.0
    unknown_statuses: tuple[str, ...] = ()

    def count_try(
        self, before: JobItem, after: JobItem, ending: CreateResult, *, is_first: bool
    ) -> None:
        """Count what one try has made of an item."""
        self.move(before.status, after.status)
        self.done += is_first
        if isinstance(ending.result, DecisionsError):
            self.newly_failed += kind_of(ending.result) is Kind.BAD_INPUT
        else:
            self.emulated |= after.emulated
            self.replays += ending.evaluations == 0

    def move(self, was: Status, now: Status) -> None:
        """Count an item's change of status."""
        self.completed += (now == "completed") - (was == "completed")
        self.failed += (now == "failed") - (was == "failed")
        self.pending += (now == "pending") - (was == "pending")

    def stop_waiting(self) -> None:
        self.delayed_by = None
        self.seconds_waited = 0.0

    def status(self) -> JobStatus:
        return JobStatus(**{name: getattr(self, name) for name in fields_dict(JobStatus)})

    def report(self) -> None:
        if self.on_report:
            self.on_report(self.status())
