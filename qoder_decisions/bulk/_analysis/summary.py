"""What a job's answers add up to, as typed values."""

from collections.abc import Mapping
from datetime import datetime

from attrs import field, frozen

from ..._questions import Value
from .history import History
from .stats import Estimate


@frozen
class Coverage:
    """How many items stand behind a figure, and how many do not.

    Attributes:
        completed: The items that have answers.
        failed: The items that ended with an error.
        pending: The items that are still to be sent.
        failed_by_code: The failed items by error code, the most common first.
        busy: The Sessions that the last run left for later, as their turn had not finished.
            They are not missing. A group has none.
        unknown: The Sessions that it left since their status is new to us. They are missing.
    """

    completed: int
    failed: int
    pending: int
    failed_by_code: Mapping[str, int]
    busy: int = 0
    unknown: int = 0

    @property
    def total(self) -> int:
        """The completed and the missing items together."""
        return self.completed + self.failed + self.pending + self.unknown

    @property
    def share(self) -> float:
        """The completed share, which is 0 for an empty job."""
        return self.completed / (self.total or 1)


@frozen
class Share:
    """How often one choice or level was the answer.

    Attributes:
        label: Its name in reports and rules: a level's label, or a choice's value as text.
        value: The choice's value, or the level's score.
        count: How many items got this answer.
        estimate: Their share of the answers, or None if there are none.
    """

    label: str
    value: Value
    count: int
    estimate: Estimate | None


@frozen
class LowScore:
    """One of the items with the lowest scores, or the highest.

    Attributes:
        id: The item's id.
        score: Its score.
        session_id: Its Session, or None for a state.
        decision_id: The Decision that gave the score.
    """

    id: str
    score: float
    session_id: str | None
    decision_id: str | None


@frozen
class Disagreement:
    """An item whose label differs from the judge's answer.

    Attributes:
        id: The item's id.
        answer: What the judge said: a choice's value or a level's score.
        label: What the person said, in the same form.
        session_id: Its Session, or None for a state.
        decision_id: The Decision that gave the answer.
    """

    id: str
    answer: Value
    label: Value
    session_id: str | None
    decision_id: str | None


@frozen
class Conflict:
    """An item to which people gave different labels.

    Attributes:
        id: The item's id.
        labels: Each person's label, in the order of the sheets. The first one counts.
        session_id: Its Session, or None for a state.
        decision_id: The Decision that gave the judge's answer.
    """

    id: str
    labels: tuple[Value, ...]
    session_id: str | None
    decision_id: str | None


@frozen
class Corrected:
    """The figures that people would give if they labelled every item.

    Attributes:
        shares: The share of each answer, by `Share.label`.
        mean: The mean of a score. A choice has none.
        judged: The items that these figures stand for, counted by the judge's answer.
            They are those that the sheet was drawn from, however the job has grown since.
        since: The start of the time that they were drawn from, if the sheet has one.
        until: Its end.
        reach: The share of the report's own answered items that are among them.
        only_where: The sheet's own conditions that leave some of the report's items out.
    """

    shares: Mapping[str, Estimate]
    mean: Estimate | None
    judged: Mapping[str, int] = field(factory=dict)
    since: datetime | None = None
    until: datetime | None = None
    reach: float = field(default=1.0, eq=False)
    only_where: tuple[str, ...] = ()


@frozen
class LabelSummary:
    """How the judge's answers to one question compare with people's labels.

    Attributes:
        count: The completed items that have a label.
        agreement: The share of them on which the judge and the label agree.
        kappa: Cohen's kappa, where 1 is full agreement and 0 is no better than chance.
            It is None if both always gave one and the same answer.
        confusion: Counts of items, as `confusion[judge's answer][label]`, by `Share.label`.
        disagreements: The first `top` items on which they disagree. A group lists none.
        disagreement_count: How many such items there are in all.
        corrected: The corrected figures, or None unless the labelled items are a random sample.
        why_not_corrected: The reason, when `corrected` is None.
        skipped: The items of the job's sample that have no label, though a later one has.
        judged_again: The labels that are not used, since they may be about other content.
            A sheet that `review` drew from this job has none.
        out_of_date: The ids of the first `top` of them.
        labelled_twice: The items that have a label on more than one sheet.
        people_agreement: The share of those on which all sheets agree, if there are any.
        conflicts: Every item on which they do not.
    """

    count: int
    agreement: Estimate
    kappa: float | None
    confusion: Mapping[str, Mapping[str, int]]
    disagreements: tuple[Disagreement, ...]
    disagreement_count: int
    corrected: Corrected | None
    why_not_corrected: str | None
    skipped: int
    judged_again: int
    out_of_date: tuple[str, ...] = ()
    labelled_twice: int = 0
    people_agreement: Estimate | None = None
    conflicts: tuple[Conflict, ...] = ()


@frozen
class QuestionSummary:
    """One question's figures.

    Attributes:
        name: The question's name.
        type: "choice" or "score".
        instructions: What was asked.
        shares: One for each answer on offer, in the question's order.
        mean: The mean of a score, if any item completed.
        lowest: The `top` items with the lowest scores, the newest first among equals.
            A choice and a group list none.
        labels: The comparison with people's labels, or None if no completed item has one.
        not_asked: The completed items that were judged before this question was added or
            reworded. The figures leave them out.
        highest: The same as `lowest`, for the highest scores.
    """

    name: str
    type: str
    instructions: str
    shares: tuple[Share, ...]
    mean: Estimate | None
    lowest: tuple[LowScore, ...]
    labels: LabelSummary | None = None
    not_asked: int = 0
    highest: tuple[LowScore, ...] = ()


@frozen
class Flip:
    """An item whose answer differs from the baseline's.

    Attributes:
        id: The item's id.
        before: The baseline's answer.
        after: This job's answer.
        session_id: Its Session, or None for a state.
        decision_id: The Decision that gave this job's answer.
    """

    id: str
    before: Value
    after: Value
    session_id: str | None
    decision_id: str | None


@frozen
class AgreementChange:
    """Whether this job's answers agree better with people's labels than the baseline's.

    Attributes:
        count: The labelled items that both jobs have answered.
        before: The baseline's agreement on those items.
        after: This job's agreement on them.
        change: The second minus the first, item by item.
        fixed: The first `top` items on which only this job agrees. A group lists none.
        fixed_count: How many such items there are in all.
        broken: The same for the items on which only the baseline agrees.
        broken_count: How many of those there are in all.
    """

    count: int
    before: Estimate
    after: Estimate
    change: Estimate
    fixed: tuple[Flip, ...]
    fixed_count: int
    broken: tuple[Flip, ...]
    broken_count: int


@frozen
class Change:
    """This job minus the baseline, for one question.

    Attributes:
        mean: The change in a score's mean, if both sides have answers.
        shares: The change in each share, by `Share.label`, if both sides have answers.
        paired: How many items both sides answered.
        flipped: How many of those got a different answer.
        flips: The first `top` of them. A group lists none.
        reworded: Whether the baseline asked the question in other words.
        agreement: The change in agreement, if there are labels and the baseline is a job.
    """

    mean: Estimate | None
    shares: Mapping[str, Estimate]
    paired: int
    flipped: int
    flips: tuple[Flip, ...]
    reworded: bool
    agreement: AgreementChange | None = None


@frozen
class Comparison:
    """The changes from a baseline.

    Attributes:
        coverage: The baseline's coverage.
        changes: The change in each question whose name and answers match the baseline's.
        shared: If the baseline is another job, how many of its items this job has answered.
        has_ids: False if the baseline has rows with no id, which are known by all their columns.
        other_columns: Whether the baseline's judge was sent other columns.
        job: The baseline's file name, if it is another job.
    """

    coverage: Coverage
    changes: Mapping[str, Change]
    shared: int | None = None
    has_ids: bool = True
    other_columns: bool = False
    job: str | None = None


@frozen
class Group:
    """The items that have one value in the column that the job was split by.

    Attributes:
        label: That value as text, or "" for items that have none. A day is YYYY-MM-DD, and a
            week is its Monday. The values of crossed groups are joined by " / ".
        coverage: The group's coverage.
        questions: The group's figures, by question name.
        baseline: The changes from the baseline's group of the same label, if there is a
            baseline. A day is compared with all of the baseline's days. The intervals of
            the changes allow for the number of groups.
        values: The parts of `label`, one for each name that the job was split by.
        is_unfinished: Whether it is a day or a week that is not covered to its end.
    """

    label: str
    coverage: Coverage
    questions: Mapping[str, QuestionSummary]
    baseline: Comparison | None = None
    values: tuple[str, ...] = ()
    is_unfinished: bool = False


@frozen
class Window:
    """The span of time that a summary covers.

    Attributes:
        since: Its start, if it has one.
        until: Its end, if it has one. That moment itself is outside it.
        baseline_since: With `against`, the start of the baseline, which ends at `since`.
        undated: The completed items that were left out because the job has no time for them.
        gaps: The start and end of each part of it, or of the baseline, that was never listed.
    """

    since: datetime | None
    until: datetime | None
    baseline_since: datetime | None = None
    undated: int = 0
    gaps: tuple[tuple[datetime, datetime], ...] = ()


@frozen
class Summary:
    """The figures of a job.

    Attributes:
        coverage: How many items have answers.
        questions: The figures, by question name.
        by: The column that the job was split by, if any. Several are joined by " / ".
        groups: One for each value of that column, sorted by label.
        baseline: The changes from the baseline, if there is one.
        emulated: Whether some of the answers came from the emulator, not from a model.
        outside_sample: If only a sample was scored, how many rows of the input it leaves out.
        window: The span of time that is covered, or None for the whole job.
        where: The conditions that the items meet.
        baseline_where: The conditions that the baseline's items meet.
        copies: The rows of the input that only repeat an earlier row's id. No figure counts them.
        history: The answers of each day, which `check` reads. It is private.
    """

    coverage: Coverage
    questions: Mapping[str, QuestionSummary]
    by: str | None
    groups: tuple[Group, ...]
    baseline: Comparison | None
    emulated: bool
    outside_sample: int = 0
    window: Window | None = None
    where: tuple[str, ...] = ()
    baseline_where: tuple[str, ...] = ()
    copies: int = 0
    _history: History = field(factory=History, eq=False, repr=False)
