"""The workload, and how a figure is reported."""

import statistics
from collections.abc import Sequence
from typing import Any

from attrs import frozen

from qoder_decisions import score, yes_no

TOKEN = "benchmark-token"
TYPED = [
    yes_no("Has the user confirmed resolution?", name="resolved"),
    score(
        "How completely was the request fulfilled?",
        {"Missing": 0, "Partial": 0.5, "Complete": 1},
        name="completion",
    ),
]
DICTS: list[Any] = [question.to_dict() for question in TYPED]
STATE = {"message": "Thanks, the refund arrived this morning.", "turns": 4}

_PARAGRAPH = 'The build failed at step 3, so I ran it again with "--verbose" and read the log.\n'
TRANSCRIPT = {
    "messages": [
        {"role": ("user", "assistant")[turn % 2], "content": f"{turn}. {_PARAGRAPH * 12}"}
        for turn in range(100)
    ]
}


@frozen
class Figure:
    """The rounds of one measurement. Their median must be at most, or `at_least`, its `bound`."""

    name: str
    samples: Sequence[float]
    unit: str = "×"
    bound: float | None = None
    at_least: bool = False

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def is_met(self) -> bool:
        if self.bound is None:
            return True
        return self.median >= self.bound if self.at_least else self.median <= self.bound

    def row(self) -> str:
        spread = limit = ""
        if len(self.samples) > 1:
            spread = f"{self._format(min(self.samples))} to {self._format(max(self.samples))}"
        if self.bound is not None:
            sign = "≥" if self.at_least else "≤"
            limit = f"{sign} {self.bound:g}{self.unit}, {'met' if self.is_met else '**missed**'}"
        return f"| {self.name} | {self._format(self.median)} | {spread} | {limit} |"

    def _format(self, value: float) -> str:
        return (f"{value:,.0f}" if value >= 100 else f"{value:.3g}") + self.unit


def ratios(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    """Round by round, so that a slow moment of the machine cancels out."""
    return [a / b for a, b in zip(ours, theirs, strict=True)]
