"""Where people's labels come from: sheets, and extra columns of the input."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from attrs import evolve

from ..._errors import invalid
from ..._questions import Value
from .._answers import LabelReader
from .._columns import as_text
from .._errors import InputError
from .._selection import Selection
from .._selection.conditions import Condition, ExtraColumn, question_named
from .._selection.time_range import TimeRange
from .._store.snapshot import Snapshot, Version
from .sampling import Provenance, SampleCheck, Sampling, rank, version_hashes
from .sheet import SheetRow, read_sheet, refuse_if_sent


class Labelled(NamedTuple):
    """An item with its labels.

    Attributes:
        version: The version that they are about.
        labels: For each question that has any, one label from each person.
        out_of_date: The questions that have a label which may be about another version.
    """

    version: Version
    labels: dict[str, list[Value]]
    out_of_date: set[str]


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
        self._provenance: Provenance | None = None
        self._span = selection.span
        self._sheet_conditions: tuple[Condition, ...] = ()
        self._latest = 0.0  # When the newest of the items that a sheet was drawn from took place.
        self._drawn_items: set[int] = set()
        for path in {path.resolve(): path for path in sheets}.values():  # Each is one person's.
            self._add_sheet(read_sheet(path, view, encoding))
        self._sample_checks = {name: SampleCheck() for name in view.questions}
        self._columns: dict[str, tuple[ExtraColumn, LabelReader]] = {}
        for wanted, column in columns.items():
            name = question_named(wanted, view)
            if name is None:
                known = ", ".join(view.questions)
                problem = f"{wanted!r} names no question. The questions are: {known}"
                raise invalid("The label", problem)
            refuse_if_sent(column, view)
            self._columns[name] = ExtraColumn(column), LabelReader(view.questions[name])

    def population(self) -> Iterator[Labelled]:
        """The items that the labels stand for, with or without labels. Iterate once."""
        selection = self._selection
        # A sheet with no provenance knows only ids, and so only the current versions.
        needs_current = self._on_sheets and not self._provenance
        if self._provenance:
            drawn = self._provenance.selection(self._view)
            self._sheet_conditions = drawn.conditions
            span = selection.span if drawn.span.is_all_time else drawn.span
            selection = evolve(drawn, conditions=drawn.conditions + selection.conditions, span=span)
        self._span = selection.span
        for version in selection:
            if selection.span.since and selection.job_version:
                self._latest = max(self._latest, version.time or 0)
            if version.result.answers and (version.is_current or not needs_current):
                if not version.copy:
                    taken = self._take(version)
                    self._drawn_items.add(version.number)
                yield taken._replace(version=version)  # Equal rows have the same labels.
        self._check_columns()

    def others(self) -> Iterator[Labelled]:
        """After `population`: the items of sheets that were drawn from other selections."""
        if self._provenance is None:
            return
        span = self._selection.span if self._provenance.span.is_all_time else TimeRange()
        for item in self._on_sheets.values():
            if self._selection.matches(item.version.result) and span.holds(item.version.time):
                yield item

    def samplings(self, *, assume_random: bool) -> dict[str, Sampling]:
        """After `population`: what each question's labels stand for."""
        selected = (version for version in self._selection if version.result.answers)
        is_drawn = Counter(version.number in self._drawn_items for version in selected)
        reach = is_drawn[True] / is_drawn.total() if is_drawn else 1
        found = {name: check.sampling() for name, check in self._sample_checks.items()}
        span = self._span
        if self._latest and span.until is None:
            span = TimeRange(span.since, datetime.fromtimestamp(self._latest, UTC))
        for one in self._sheet_conditions:
            if one.question and one.text not in self._selection.where:
                found[one.question] = Sampling(f"the sheet has only items with {one.text}")
        if assume_random:
            found = dict.fromkeys(found, Sampling())
        only_where = tuple(one.text for one in self._sheet_conditions if self._leaves_out(one))
        scope: dict[str, Any] = {"span": span, "reach": reach, "only_where": only_where}
        return {name: one._replace(**scope) for name, one in found.items()}

    def _leaves_out(self, condition: Condition) -> bool:
        """Tell whether an answered item of the report does not meet a condition."""
        results = (version.result for version in self._selection)
        return any(result.answers and not condition.holds(result) for result in results)

    def _add_sheet(self, rows: list[SheetRow]) -> None:
        seen: dict[tuple[object, str], Value] = {}
        for row in rows:
            if self._provenance is None and row.provenance and row.provenance.is_from(self._view):
                self._provenance = row.provenance
            version, is_sure = _version_of(row, self._view)
            if version is None:
                continue
            item = self._on_sheets.setdefault(version.key, Labelled(version, {}, set()))
            if not is_sure:
                item.out_of_date.update(row.labels)
                continue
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
        item = on_sheet or Labelled(version, {}, set())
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
            check = self._sample_checks[name]
            check.add(place, is_labelled=name in item.labels, is_on_sheet=bool(on_sheet))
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


def version_shown(view: Snapshot, item_id: str, provenance: Provenance) -> Version | None:
    """The answered version that a provenance names, if the job has it."""
    for version in view.versions_of(item_id):
        if version.result.answers and provenance.version in version_hashes(view, version):
            return version
    return None


def _version_of(row: SheetRow, view: Snapshot) -> tuple[Version | None, bool]:
    """Return the answered version that a row is about, and whether it surely has that content."""
    if row.provenance and row.provenance.is_from(view):
        return version_shown(view, row.id, row.provenance), True
    current = view.find(row.id)
    if current is None or not current.result.answers:
        return None, False
    if row.provenance:
        return current, row.provenance.version in version_hashes(view, current)
    answered = {version.number for version in view.versions_of(row.id) if version.result.answers}
    return current, len(answered) == 1
