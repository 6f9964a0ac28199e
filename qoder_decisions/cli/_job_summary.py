"""What a run did, and what to do next."""

from pathlib import Path

from .._errors import DecisionsError, QuotaExhaustedError, code_of
from .._report.words import EMULATED, count
from ..bulk import JobStatus
from ..bulk._store.snapshot import snapshot
from ._output import Exit, command_line, print_error, print_line, print_warning

_MOST_REASONS = 5


def print_summary(
    status: JobStatus, job: Path, max_evaluations: int | None, retry_failed: bool
) -> Exit:
    """Say how a run ended, and return its exit status."""
    # A failed item stays failed until it is answered, so a stopped retry leaves none pending.
    ended_early = status.stopped_by is not None or status.done < status.due
    has_retries_left = retry_failed and status.failed > 0 and ended_early
    is_unfinished = status.pending > 0 or has_retries_left

    print_line(_totals(status), "bold")
    if status.failed:
        older = status.failed - status.newly_failed
        print_line(f"Failed in this run: {status.newly_failed:,}. In earlier runs: {older:,}.")
    if status.emulated:
        print_line(EMULATED, "yellow")
    if status.stopped_by and status.pending + status.failed:
        print_error(f"Stopped: {status.stopped_by}")
    elif is_unfinished and max_evaluations is not None:
        print_line(
            f"This run was allowed {count(max_evaluations, 'evaluation')} (--max-evaluations)."
        )
    if status.busy and status.pending:
        print_line(f"Still at work, or waiting for an approval: {count(status.busy, 'Session')}.")
    if status.failed or status.pending:
        _print_reasons(job, status.stopped_by)
    if has_retries_left:
        print_line("Next: run the same command again. It sends only what is pending or failed.")
        return Exit.STOPPED
    if status.pending:
        print_line("Next: run the same command again. It sends only what is pending.")
        if isinstance(status.stopped_by, QuotaExhaustedError) and not status.stopped_by.decision_id:
            print_line("If it stops here again after you have added Credits, add --retry-failed.")
        return Exit.STOPPED
    print_line(f"Next: {command_line('report', job)}")
    if status.failed:
        print_line(
            "Exports give each failure's reason. Fix those rows, or run with --retry-failed."
        )
        return Exit.FAILED
    return Exit.DONE


def print_left_out(status: JobStatus) -> None:
    """Say which rows and Sessions the run sends again or does not send, and why."""
    if status.asked_again:
        items = count(status.asked_again, "item")
        print_line(f"Asked again, for a new or reworded question: {items}, at one evaluation each.")
    if status.forgotten:
        print_line(f"Left out, as forgotten: {count(status.forgotten, 'row')}.")
    if status.repeated:
        print_line(
            f"Counted once, as they repeat an earlier row's id: {count(status.repeated, 'row')}."
        )
    if status.busy:
        print_line(f"Left for the next run, as still at work: {count(status.busy, 'Session')}.")
    if status.unknown_statuses:
        print_warning(
            "Warning: some have a status that this release does not know: "
            f"{', '.join(status.unknown_statuses)}. "
            "They are scored once they are idle or terminated."
        )
    if status.outside_sample:
        print_line(f"Outside the sample: {count(status.outside_sample, 'item')}.")
    if status.earlier:
        earlier = count(status.earlier, "item")
        print_line(f"No longer in the input: {earlier}; export --earlier has them.")


def _totals(status: JobStatus) -> str:
    totals = (
        f"{status.completed:,} completed, {status.failed:,} failed, {status.pending:,} pending. "
        f"This run sent {count(status.done, 'item')} and used "
        f"{count(status.evaluations, 'evaluation')}."
    )
    if status.replays:
        totals += f" It also got {count(status.replays, 'replay')}, paid for earlier."
    return totals


def _print_reasons(job: Path, stopped_by: DecisionsError | None) -> None:
    """Show the first item with each kind of error."""
    first: dict[str | None, tuple[str, str | None]] = {}
    with snapshot(job) as view:
        for result, *_ in view.unanswered():
            if result.error:
                first.setdefault(result.error.code, (result.id, result.error.message))
    if stopped_by:
        first.pop(code_of(stopped_by), None)
    for item_id, message in list(first.values())[:_MOST_REASONS]:
        print_error(f"Item {item_id}: {message}")
