"""Words that the report and the commands share."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime

from .._questions import Value, as_double
from ..bulk import Coverage, QuestionSummary
from ..bulk._selection.time_range import in_zone

EMULATED = "These answers come from the emulator, which counts shared words. No model judged them."


CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
"""What could command a terminal, or make it show text in another order."""


def printable(text: str) -> str:
    return CONTROLS.sub(" ", text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def covered(coverage: Coverage) -> str:
    parts = [f"{coverage.completed:,} of {coverage.total:,} completed"]
    parts += [f"{items:,} {reason}" for reason, items in missing(coverage)]
    return ", ".join(parts)


def missing(coverage: Coverage) -> Iterator[tuple[str, int]]:
    """Why some items have no answer, and how many."""
    for code, items in coverage.failed_by_code.items():
        yield f"failed with {code}", items
    if coverage.pending:
        yield "pending", coverage.pending
    if coverage.unknown:
        yield "with a status that this release does not know", coverage.unknown


def group_name(values: Iterable[str]) -> str:
    return " / ".join(value or "(blank)" for value in values)


def as_conditions(group: Iterable[tuple[str, str]]) -> str:
    return " ".join(f"{name}={value or '(blank)'}" for name, value in group)


def answer_name(question: QuestionSummary, answer: Value | None) -> str:
    return next((share.label for share in question.shares if share.value == as_double(answer)), "")


def period(since: datetime | None, until: datetime | None) -> str:
    start = f"{in_zone(since, None):%Y-%m-%d %H:%M}" if since else "the start"
    return f"from {start} to {in_zone(until or datetime.now(), None):%Y-%m-%d %H:%M %Z}"
