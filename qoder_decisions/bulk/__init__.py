"""Scoring many items: as a stream, or as a durable job with exports and a report."""

from .. import _pickles
from ._analysis.gate import Check, Drop, check
from ._analysis.stats import Estimate
from ._analysis.summarize import summarize
from ._analysis.summary import (
    AgreementChange,
    Change,
    Comparison,
    Conflict,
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
from ._forget import forget
from ._input import InputFile, read_items
from ._items import Item, Outcome
from ._review import review
from ._run.frames import score_frame
from ._run.job import run_job
from ._run.status import JobStatus
from ._run.stream import stream
from ._selection import read_results
from ._store.snapshot import Result

__all__ = [
    "AgreementChange",
    "Change",
    "Check",
    "Comparison",
    "Conflict",
    "Corrected",
    "Coverage",
    "Disagreement",
    "Drop",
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
    "forget",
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
        "_input.files",
        "_inputs",
        "_job",
        "_results",
        "_review.sheet",
        "_run.review",
        "_selection.selection",
        "_stats",
        "_store.reader",
        "_stream",
        "_summary",
        "_tally",
    ],
)
