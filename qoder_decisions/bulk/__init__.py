"""Scoring many items: as a stream, or as a durable job with exports and a report."""

from .. import _pickles
from ._analysis.gate import Check, check
from ._analysis.stats import Estimate
from ._analysis.summarize import summarize
from ._analysis.summary import (
    Change,
    Comparison,
    Corrected,
    Coverage,
    Disagreement,
    Flip,
    Group,
    LabelSummary,
    LowScore,
    QuestionSummary,
    Share,
    Summary,
    Window,
)
from ._errors import InputError, JobError
from ._export import export
from ._input.files import InputFile, read_items
from ._items import Item, Outcome
from ._review.sheet import review
from ._run.frames import score_frame
from ._run.job import run_job
from ._run.status import JobStatus
from ._run.stream import stream
from ._store.reader import Result, read_results

__all__ = [
    "Change",
    "Check",
    "Comparison",
    "Corrected",
    "Coverage",
    "Disagreement",
    "Estimate",
    "Flip",
    "Group",
    "InputError",
    "InputFile",
    "Item",
    "JobError",
    "JobStatus",
    "LabelSummary",
    "LowScore",
    "Outcome",
    "QuestionSummary",
    "Result",
    "Share",
    "Summary",
    "Window",
    "check",
    "export",
    "read_items",
    "read_results",
    "review",
    "run_job",
    "score_frame",
    "stream",
    "summarize",
]


_pickles.publish(
    __name__,
    former_modules=[
        "_gate",
        "_inputs",
        "_job",
        "_results",
        "_run.review",
        "_stats",
        "_stream",
        "_summary",
        "_tally",
    ],
)
