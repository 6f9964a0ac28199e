"""Scoring many items: as a stream, or as a durable job with exports and a report."""

from ._errors import InputError, JobError
from ._export import export
from ._gate import Check, check
from ._inputs import InputFile, read_items
from ._items import Item, Outcome
from ._job import JobStatus, run_job
from ._results import Result, read_results
from ._stats import Estimate
from ._stream import stream
from ._summary import (
    Change,
    Comparison,
    Coverage,
    Flip,
    Group,
    LowScore,
    QuestionSummary,
    Share,
    Summary,
)
from ._tally import summarize

__all__ = [
    "Change",
    "Check",
    "Comparison",
    "Coverage",
    "Estimate",
    "Flip",
    "Group",
    "InputError",
    "InputFile",
    "Item",
    "JobError",
    "JobStatus",
    "LowScore",
    "Outcome",
    "QuestionSummary",
    "Result",
    "Share",
    "Summary",
    "check",
    "export",
    "read_items",
    "read_results",
    "run_job",
    "stream",
    "summarize",
]
