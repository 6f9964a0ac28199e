"""What a job's answers add up to, as typed values."""

from collections.abc import Mapping

from attrs import frozen

from ..._questions import Value
from .stats import Estimate


@frozen
class Coverage:
    """How many items stand behind a figure, and how many do not."""

    completed: int
    failed: int
    pending: int
    failed_by_code: Mapping[str, int]

    @property
    def total(self) -> int:
        return self.completed + self.failed + self.pending

    @property
    def share(self) -> float:
        """The completed share, which is 0 for an empty job."""
        return self.completed / self.total if self.total else 0.0


@frozen
class Share:
    """How often one choice or level was the answer. With no answers there is no estimate."""

    label: str
    value: Value
    count: int
    estimate: Estimate | None


@frozen
class LowScore:
    id: str
    score: float
    session_id: str | None
    decision_id: str | None


@frozen
class QuestionSummary:
    """One question's figures. Only a score has a `mean` and `lowest` items."""

    name: str
    type: str
    instructions: str
    shares: tuple[Share, ...]
    mean: Estimate | None
    lowest: tuple[LowScore, ...]


@frozen
class Group:
    """The items that have one value in the column that the job was split by."""

    label: str
    coverage: Coverage
    questions: Mapping[str, QuestionSummary]


@frozen
class Flip:
    """An item whose answer differs from the baseline's."""

    id: str
    before: Value
    after: Value
    session_id: str | None
    decision_id: str | None


@frozen
class Change:
    """This job less the baseline, for one question. `shares` are by label.

    Both jobs answered `paired` items. Of those, `flipped` differ, and `flips` holds the first.
    """

    mean: Estimate | None
    shares: Mapping[str, Estimate]
    paired: int
    flipped: int
    flips: tuple[Flip, ...]
    reworded: bool


@frozen
class Comparison:
    """`coverage` is the baseline's. A question is compared if its name and answers match."""

    coverage: Coverage
    changes: Mapping[str, Change]


@frozen
class Summary:
    """`emulated` says that some of the answers came from the emulator, not from a model."""

    coverage: Coverage
    questions: Mapping[str, QuestionSummary]
    by: str | None
    groups: tuple[Group, ...]
    baseline: Comparison | None
    emulated: bool
