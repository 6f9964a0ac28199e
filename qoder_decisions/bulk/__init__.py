"""Scoring many items: as a stream, or as a durable job with exports and a report."""

from .. import _pickles
from ._analysis.gate import Check, check
from ._analysis.stats import Estimate
from ._analysis.summary import (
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
from ._analysis.tally import summarize
from ._errors import InputError, JobError
from ._export import export
from ._input.files import InputFile, read_items
from ._items import Item, Outcome
from ._run.job import JobStatus, run_job
from ._run.stream import stream
from ._store.reader import Result, read_results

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


_pickles.publish(__name__, former_modules=["_gate", "_job", "_results", "_stats", "_summary"])
