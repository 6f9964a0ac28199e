"""Where people's labels come from: sheets, and extra columns of the input."""

from collections.abc import Iterator, Mapping

from ..._errors import invalid
from ..._questions import Value
from .._columns import as_text, normalize_name
from .._errors import InputError
from .._store.reader import Result, Snapshot
from .answers import LabelReader
from .draw import DrawCheck, Sampling
from .selection import ExtraColumn

LabelsById = Mapping[str, Mapping[str, Value]]
"""For each id on a sheet, its labels by question name."""


class Labels:
    """Gives each completed item its labels, and learns whether they are a random sample."""

    def __init__(
        self, view: Snapshot, sheet: LabelsById, columns: Mapping[str, str], assume_random: bool
    ) -> None:
        self._sheet, self._assume_random = sheet, assume_random
        self._draw = DrawCheck(view.salt, view.questions)
        self._columns: dict[str, tuple[ExtraColumn, LabelReader]] = {}
        for wanted, column in columns.items():
            name = _question_named(wanted, view)
            refuse_if_sent(column, view)
            self._columns[name] = ExtraColumn(column), LabelReader(view.questions[name])

    def of(self, result: Result) -> Mapping[str, Value]:
        on_sheet = result.id in self._sheet
        if not on_sheet and not self._columns:
            self._draw.add_unlisted(result.id)
            return {}
        labels = {}
        if on_sheet:
            labels = dict(self._sheet[result.id])
        for name, (column, reader) in self._columns.items():
            try:
                label = reader.read(as_text(column.value_in(result)))
            except ValueError as error:
                raise InputError(f"Item {result.id}, column {column.name}: {error}.") from None
            if label is not None and labels.setdefault(name, label) != label:
                raise InputError(
                    f"Item {result.id} has one label for {name} on the sheet, "
                    f"and another in the column {column.name}. Keep one of them."
                )
        self._draw.add(result.id, labels, on_sheet)
        return labels

    def check_columns(self) -> None:
        """Raise for a column that none of the items had, or whose numbers have two meanings."""
        for column, reader in self._columns.values():
            if not column.was_found:
                raise invalid("The label column", column.not_found())
            try:
                reader.check_numbers()
            except ValueError as error:
                raise InputError(f"Column {column.name}: {error}.") from None

    def sampling(self, name: str, labelled: int) -> Sampling:
        if self._assume_random:
            return Sampling()
        return self._draw.sampling(name, labelled)


def _question_named(wanted: str, view: Snapshot) -> str:
    if wanted in view.questions:
        return wanted
    found = [name for name in view.questions if normalize_name(name) == normalize_name(wanted)]
    if len(found) != 1:
        known = ", ".join(view.questions)
        raise invalid("The label", f"{wanted!r} names no question. The questions are: {known}")
    return found[0]


def refuse_if_sent(column: str, view: Snapshot) -> None:
    if normalize_name(column) in map(normalize_name, _sent_names(view)):
        raise invalid(
            "The label column",
            f"{column!r} was sent to the judge, so agreement with it would mean nothing. "
            "Score into a new job, with --state-columns naming only what the judge should read",
        )


def _sent_names(view: Snapshot) -> Iterator[str]:
    """The job's state columns. Where it kept none by name, the first state shows them."""
    yield from view.state_columns or ()
    _, first_state = next(view.results_with_state(), (None, None))
    yield from first_state or ()
