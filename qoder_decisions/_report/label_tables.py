"""The part of a report that sets the judge's answers beside people's labels."""

from collections.abc import Iterator

from ..bulk import LabelSummary, QuestionSummary, Summary
from .figures import Measure, answer_name, group_name, headline, percent, record_cells
from .parts import BAR, INTERVAL, RECORDS, Bar, Cell, Column, Table, table_of
from .words import count

_AGREEMENT = Measure("agreement")
_MAX_GRID_COLUMNS = 5


def meaning(question: QuestionSummary, labels: LabelSummary) -> str:
    """What the labels show, in one sentence."""
    agreed = labels.count - labels.disagreement_count
    start = f"The judge agrees with {agreed:,} of {count(labels.count, 'label')}"
    _, measure = headline(question)
    judged, corrected = measure.judged(question), measure.corrected(question)
    if judged is None or corrected is None:
        return (
            f"{start}, but there is no corrected figure, because {labels.why_not_corrected}; "
            "if you know that the labelled items are a random sample, add --assume-random."
        )
    return (
        f"{start}; it puts the {measure.name} at {measure.value(judged.value)}, and labels "
        f"on every item would put it at about {measure.value(corrected.value)} "
        f"(interval {measure.interval(corrected)})."
    )


def label_notes(question: QuestionSummary, labels: LabelSummary) -> Iterator[str]:
    """What goes beside a question's headline."""
    _, measure = headline(question)
    if corrected := measure.corrected(question):
        yield f"Corrected {measure.with_interval(corrected)}"
    yield f"Agreement {percent(labels.agreement.value)} on {count(labels.count, 'label')}"
    if labels.judged_again:
        yield f"{count(labels.judged_again, 'label')} may be out of date"


def label_tables(question: QuestionSummary, labels: LabelSummary) -> Iterator[Table]:
    yield _corrected(question, labels)
    yield _confusion(labels)
    if labels.disagreements:
        yield _disagreements(question, labels)


def _corrected(question: QuestionSummary, labels: LabelSummary) -> Table:
    agreement = f"Agreement is {_AGREEMENT.with_interval(labels.agreement)}."
    if labels.kappa is None:
        agreement += " There is no kappa, as all answers and labels are the same."
    else:
        agreement += f" Kappa is {labels.kappa:z.2f} (0 is chance, 1 is perfect)."
    notes = [meaning(question, labels), agreement]
    if labels.judged_again:
        notes.append(
            f"Warning: {count(labels.judged_again, 'labelled item')} changed and got a new "
            "answer. A label from before the change makes these figures wrong. "
            "Label such items again."
        )
    if labels.corrected and labels.skipped:
        notes.append(
            f"The sheet skips {count(labels.skipped, 'item')} with no label. "
            "The corrected figures hold only if such items are like the rest."
        )

    measures = [(share.label, Measure(share.label)) for share in question.shares]
    if question.mean:
        measures.append(headline(question))
    rows: list[list[Cell]] = []
    for name, measure in measures:
        judged, corrected = measure.judged(question), measure.corrected(question)
        if judged and corrected:
            values = measure.value(corrected.value), measure.interval(corrected)
            bar = Bar.of(corrected, measure.scale)
            rows.append([name, bar, *values, measure.value(judged.value)])
    columns = [
        Column("Answer"),
        BAR,
        Column("Corrected", "figure"),
        INTERVAL,
        Column("Judge's figure", "count"),
    ]
    return table_of("Against the labels", columns, rows, notes)


def _confusion(labels: LabelSummary) -> Table:
    """A grid of the answers that occur, or a list if a grid would be too wide to read."""
    title, confusion = "Labelled items, by the judge's answer and the label", labels.confusion
    pairs = [
        (answer, label, n) for answer, row in confusion.items() for label, n in row.items() if n
    ]
    occurring = {name for answer, label, _ in pairs for name in (answer, label)}
    names = [name for name in confusion if name in occurring]
    if len(names) > _MAX_GRID_COLUMNS:
        columns = [Column("Judge"), Column("Label"), Column("Items", "count")]
        return Table(title, columns, [[answer, label, f"{n:,}"] for answer, label, n in pairs])
    columns = [Column("Judge"), *(Column(f"Label: {name}", "count") for name in names)]
    rows = [[answer, *(f"{confusion[answer][label]:,}" for label in names)] for answer in names]
    return Table(title, columns, rows, is_grid=True)


def _disagreements(question: QuestionSummary, labels: LabelSummary) -> Table:
    rows = [
        [
            item.id,
            answer_name(question, item.answer),
            answer_name(question, item.label),
            *record_cells(item),
        ]
        for item in labels.disagreements
    ]
    columns = [Column("Item"), Column("Judge"), Column("Label"), *RECORDS]
    return table_of(
        f"Disagreements ({len(rows):,} of {labels.disagreement_count:,})", columns, rows
    )


def labels_by_group(question: QuestionSummary, summary: Summary) -> Table:
    _, measure = headline(question)
    rows = []
    for group in summary.groups:
        labels = group.questions[question.name].labels
        if labels is None:
            rows.append([group_name(group.label), "0", "", ""])
            continue
        corrected = measure.corrected(group.questions[question.name])
        rows.append(
            [
                group_name(group.label),
                f"{labels.count:,}",
                _AGREEMENT.with_interval(labels.agreement),
                measure.with_interval(corrected) if corrected else "",
            ]
        )
    columns = [
        Column(str(summary.by)),
        Column("Labels", "count"),
        Column("Agreement", "range"),
        Column(f"Corrected {measure.name}", "range"),
    ]
    return table_of(f"Against the labels, by {summary.by}", columns, rows)
