"""The part of a report that sets the judge's answers beside people's labels."""

from collections.abc import Iterator

from ..bulk import Change, Estimate, QuestionSummary
from ..bulk._analysis.figure import Figure, is_real
from .parts import Column, Table
from .words import count, period

AGREEMENT = Figure("agreement")
_MAX_GRID_COLUMNS = 5


def corrected_for_these(question: QuestionSummary, figure: Figure) -> Estimate | None:
    """Return a corrected figure only if it is of just the items that the judge's figure is of."""
    corrected = question.labels and question.labels.corrected
    answers = sum(share.count for share in question.shares)
    if corrected and corrected.reach == 1 and sum(corrected.judged.values()) == answers:
        return figure.among(corrected)
    return None


def meaning(question: QuestionSummary) -> str:
    """What the labels show, in one sentence."""
    labels, figure = question.labels, Figure.main_of(question)
    assert labels
    agreed = labels.count - labels.disagreement_count
    start = f"The judge agrees with {agreed:,} of {count(labels.count, 'label')}"
    corrected = figure.corrected(question)
    if labels.corrected is None or corrected is None:
        return (
            f"{start}, but there is no corrected figure, because {labels.why_not_corrected}; "
            "if you know that the labelled items are a random sample, add --assume-random."
        )
    drawn_from = sum(labels.corrected.judged.values())
    scope = ""
    if not corrected_for_these(question, figure):
        since, until = labels.corrected.since, labels.corrected.until
        dates = f" ({period(since, until)})" if since or until else ""
        scope = f"for the {count(drawn_from, 'item')} that the sheet was drawn from{dates}, "
    judged = figure.text(figure.judged_when_drawn(question, labels.corrected))
    start += f"; {scope}it puts the {figure.name} at {judged}, and "
    if labels.count == drawn_from:
        return f"{start}the labels put it at {figure.text(corrected.value)}."
    return (
        f"{start}labels on every item would put it at about {figure.text(corrected.value)} "
        f"(interval {figure.interval(corrected)})."
    )


def label_notes(question: QuestionSummary, change: Change | None) -> Iterator[str]:
    labels = question.labels
    if labels is None:
        return
    yield meaning(question)
    kappa = "no kappa" if labels.kappa is None else f"kappa {labels.kappa:z.2f}"
    note = f"Agreement is {AGREEMENT.with_interval(labels.agreement)}, with {kappa}."
    if labels.people_agreement:
        people = AGREEMENT.with_interval(labels.people_agreement)
        note += f" People agree on {people} of {count(labels.labelled_twice, 'item')}."
    yield note
    if change and (both := change.agreement):
        before, after = AGREEMENT.text(both.before.value), AGREEMENT.text(both.after.value)
        verdict = "better" if both.change.value > 0 else "worse"
        yield (
            f"On {count(both.count, 'shared label')}, agreement went from {before} to {after}: "
            f"{AGREEMENT.difference(both.change)}, "
            f"{verdict if is_real(both.change) else 'no clear change'}."
        )
    if labels.judged_again:
        yield (
            f"Not used, as the content may have changed: {count(labels.judged_again, 'label')} "
            f"({', '.join(labels.out_of_date) or 'see --top'}). Label such items again."
        )
    if labels.corrected and labels.skipped:
        yield (
            f"The sheet skips {count(labels.skipped, 'item')} with no label. "
            "The corrected figures hold only if such items are like the rest."
        )


def confusion_tables(question: QuestionSummary) -> Iterator[Table]:
    """Which answers the judge mixes up: a grid, or a list if a grid would be too wide to read."""
    labels = question.labels
    if labels is None or not labels.disagreement_count:
        return
    confusion = labels.confusion
    pairs = [
        (answer, label, n) for answer, row in confusion.items() for label, n in row.items() if n
    ]
    occurring = {name for answer, label, _ in pairs for name in (answer, label)}
    names = [name for name in confusion if name in occurring]
    if len(names) > _MAX_GRID_COLUMNS:
        columns = [Column("Judge"), Column("Label"), Column("Items", "count")]
        yield Table("", columns, [[answer, label, f"{n:,}"] for answer, label, n in pairs])
    else:
        columns = [Column("Judge"), *(Column(f"Label: {name}", "count") for name in names)]
        rows = [[answer, *(f"{confusion[answer][label]:,}" for label in names)] for answer in names]
        yield Table("", columns, rows, is_grid=True)
