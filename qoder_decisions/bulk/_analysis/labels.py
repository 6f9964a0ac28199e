"""Where people's labels come from: sheets, and extra columns of the input."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from attrs import evolve

from ..._errors import invalid
from ..._questions import Value
from .._answers import LabelReader
from .._columns import as_text
from .._errors import InputError
from .._selection.names import ExtraColumn, question_named
from .._selection.selection import Selection
from .._selection.span import Span
from .._store.snapshot import Snapshot, Version
from .draw import DrawCheck, Sampling, rank
from .sheet import SheetRow, read_sheet, refuse_if_sent
from .stamp import Stamp, version_hash


class Labelled(NamedTuple):
    """An item with its labels.

    Attributes:
        version: The version that they are about.
        labels: For each question that has any, one label from each person.
        is_out_of_date: Whether they may be about another version.
    """

    version: Version
    labels: dict[str, list[Value]]
    is_out_of_date: bool = False


class Labels:
    """Gives each completed item its labels, and learns whether they are a random sample.

    The labels stand for the items that the first sheet was drawn from. The report's own
    selection narrows those, but a sheet's span of time takes the place of the report's.
    """

    def __init__(
        self,
        selection: Selection,
        sheets: Sequence[Path],
        encoding: str | None,
        columns: Mapping[str, str],
    ) -> None:
        view = self._view = selection.view
        self._selection = selection
        self._on_sheets: dict[tuple[str, int], Labelled] = {}
        self._stamp: Stamp | None = None
        for path in sheets:
            self._add_sheet(read_sheet(path, view, encoding))
        self._draws = {name: DrawCheck() for name in view.questions}
        self._columns: dict[str, tuple[ExtraColumn, LabelReader]] = {}
        for wanted, column in columns.items():
            name = question_named(wanted, view)
            if name is None:
                known = ", ".join(view.questions)
                problem = f"{wanted!r} names no question. The questions are: {known}"
                raise invalid("The label", problem)
            refuse_if_sent(column, view)
            self._columns[name] = ExtraColumn(column), LabelReader(view.questions[name])

    def drawn_from(self) -> Iterator[Labelled]:
        """The items that the labels stand for, with or without labels. Iterate once."""
        selection = self._selection
        # A sheet with no stamps knows only ids, and so only the current versions.
        needs_current = self._on_sheets and not self._stamp
        if self._stamp:
            drawn = self._stamp.selection(self._view)
            span = selection.span if drawn.span.is_all_time else drawn.span
            selection = evolve(drawn, conditions=drawn.conditions + selection.conditions, span=span)
        for version in selection:
            if version.result.answers and (version.is_current or not needs_current):
                if not version.copy:
                    taken = self._take(version)
                yield taken._replace(version=version)  # Equal rows have the same labels.
        self._check_columns()

    def others(self) -> Iterator[Labelled]:
        """After `drawn_from`: the items of sheets that were drawn from other selections."""
        if self._stamp is None:
            return
        span = self._selection.span if self._stamp.span.is_all_time else Span()
        for item in self._on_sheets.values():
            if self._selection.matches(item.version.result) and span.holds(item.version.time):
                yield item

    def sampling(self, name: str) -> Sampling:
        return self._draws[name].sampling()

    def _add_sheet(self, rows: list[SheetRow]) -> None:
        seen: dict[tuple[object, str], Value] = {}
        for row in rows:
            if self._stamp is None and row.stamp and row.stamp.is_from(self._view):
                self._stamp = row.stamp
            if (item := _item_of(row, self._view)) is None:
                continue
            item = self._on_sheets.setdefault(item.version.key, item)
            for name, label in row.labels.items():
                key = item.version.key, name
                if key not in seen:
                    item.labels.setdefault(name, []).append(label)
                if seen.setdefault(key, label) != label:
                    raise InputError(
                        f"{row.place}: the id {row.id!r} came earlier with another label "
                        f"for {name}. Keep one of them."
                    )

    def _take(self, version: Version) -> Labelled:
        result, on_sheet = version.result, self._on_sheets.pop(version.key, None)
        item = on_sheet or Labelled(version, {})
        for name, (column, reader) in self._columns.items():
            try:
                label = reader.read(as_text(column.value_in(result)))
            except ValueError as error:
                raise InputError(f"Item {result.id}, column {column.name}: {error}.") from None
            if label is not None and item.labels.setdefault(name, [label])[0] != label:
                raise InputError(
                    f"Item {result.id} has one label for {name} on the sheet, "
                    f"and another in the column {column.name}. Keep one of them."
                )
        place = rank(self._view.salt, result.id)
        for name in result.answers:
            self._draws[name].add(
                place, is_labelled=name in item.labels, is_on_sheet=bool(on_sheet)
            )
        return item

    def _check_columns(self) -> None:
        """Raise for a column that none of the items has, or whose numbers have two meanings."""
        for column, reader in self._columns.values():
            if column.is_unknown_in(self._view):
                raise invalid("The label column", column.not_found())
            try:
                reader.check_numbers()
            except ValueError as error:
                raise InputError(f"Column {column.name}: {error}.") from None


def version_shown(view: Snapshot, item_id: str, stamp: Stamp) -> Version | None:
    """The answered version that a stamp names, if the job has it."""
    for version in view.versions_of(item_id):
        if version.result.answers and version_hash(view, version) == stamp.version:
            return version
    return None


def _item_of(row: SheetRow, view: Snapshot) -> Labelled | None:
    """The item that a row is about, still with no labels. None if it has no answer."""
    shown = version_shown(view, row.id, row.stamp) if row.stamp else None
    if row.stamp and row.stamp.is_from(view):
        return Labelled(shown, {}) if shown else None
    current = view.find(row.id)
    if current is None or not current.result.answers:
        return None
    if row.stamp:
        return Labelled(current, {}, is_out_of_date=not shown or shown.key != current.key)
    answered = {version.number for version in view.versions_of(row.id) if version.result.answers}
    return Labelled(current, {}, is_out_of_date=len(answered) > 1)
