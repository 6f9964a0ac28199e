"""A job's results as columns and rows, which every format but JSON Lines shares."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from .._selection.selection import Selection
from .._store.snapshot import Result

Results = Iterator[tuple[Result, dict[str, Any] | None]]
"""Each result with its state, if that is asked for."""

MAX_EXACT_INTEGER = 10**15 - 1
"""A spreadsheet keeps 15 digits, so a longer number is written as text."""

JUDGED_AT = "judged_at"

_FIRST_COLUMNS = ("id", "status")
_LAST_COLUMNS = ("session_id", "decision_id", "error_code", "error_message")
_FIRST_SESSION_COLUMNS = ("title", "template", "template_id", "identity", "source")
"""A listed Session's other columns come after all the rest, so that these keep their places."""


class Column(NamedTuple):
    """A column's name, and the types of its values."""

    name: str
    types: set[type]


class _Contents(NamedTuple):
    """What only a look at every result can tell."""

    state_types: dict[str, set[type]]
    extra_types: dict[str, set[type]]
    emulated: bool
    detail_types: dict[str, set[type]]
    rows: int


class ResultTable:
    """What an export holds."""

    def __init__(
        self, selection: Selection, with_state: bool, watch: Callable[[Results, int], Results]
    ) -> None:
        self._selection, self._view = selection, selection.view
        self._with_state = with_state
        self._watch = watch

    @property
    def count(self) -> int:
        """The number of rows."""
        return self._contents.rows

    def results(self) -> Results:
        """The results to write, in the input's order."""
        return self._watch(self._read(), self.count)

    def columns(self) -> list[Column]:
        """The columns, each with a name of its own."""
        taken = {*_FIRST_COLUMNS, *_LAST_COLUMNS, "emulated"}
        columns = [Column(name, {str}) for name in _FIRST_COLUMNS]
        for name, question in self._view.questions.items():
            types: set[type] = set(map(type, question.values))
            if question.levels:
                types = {float}
            columns.append(Column(unique_name(name, "answer", taken), types))
        for group in self._contents.state_types, self._contents.extra_types:
            for name, types in group.items():
                columns.append(Column(unique_name(name, "input", taken), types))
        columns += [Column(name, {str}) for name in _LAST_COLUMNS]
        if self._contents.emulated:
            columns.append(Column("emulated", {bool}))
        for name, types in self._contents.detail_types.items():
            columns.append(Column(unique_name(name, "input", taken), types))
        columns.append(Column(unique_name(JUDGED_AT, "decision", taken), {str}))
        return columns

    def rows(self) -> Iterator[list[Any]]:
        """The values of each result, in the order of `columns`."""
        state_names, extra_names, emulated, detail_names, _ = self._contents
        for result, state in self.results():
            row: list[Any] = [result.id, result.status]
            row += map(result.answers.get, self._view.questions)
            row += map((state or {}).get, state_names)
            row += map(result.columns.get, extra_names)
            row += result.session_id, result.decision_id
            if result.error:
                row += result.error.code, result.error.message
            else:
                row += None, None
            if emulated:
                row.append(result.emulated)
            row += map(result.columns.get, detail_names)
            row.append(judged_at(result))
            yield row

    @cached_property
    def _contents(self) -> _Contents:
        state_types: dict[str, set[type]] = defaultdict(set)
        extra_types: dict[str, set[type]] = defaultdict(set)
        emulated, rows = False, 0
        early_names: set[str] = set()
        for result, state in self._read():
            _note_types(state or {}, state_types)
            _note_types(result.columns, extra_types)
            emulated |= result.emulated
            rows += 1
            early_names.update(_early_columns(result))
        details = [name for name in extra_types if name not in early_names]
        detail_types = {name: extra_types.pop(name) for name in details}
        return _Contents(state_types, extra_types, emulated, detail_types, rows)

    def _read(self) -> Results:
        for version in self._selection:
            yield version.result, self._view.state_of(version) if self._with_state else None


def judged_at(result: Result) -> str | None:
    """When an item got its answers, in UTC."""
    return result.judged_at.isoformat(timespec="milliseconds") if result.judged_at else None


def unique_name(name: str, prefix: str, taken: set[str]) -> str:
    """Take a name, with `prefix.` before it if another column has it."""
    while name in taken:
        name = f"{prefix}.{name}"
    taken.add(name)
    return name


def _early_columns(result: Result) -> tuple[str, ...]:
    """The extra columns that come before `session_id`."""
    names = tuple(result.columns)
    of_a_listing = (*_FIRST_SESSION_COLUMNS, "template_version")
    if result.session_id and names[: len(of_a_listing)] == of_a_listing:
        return _FIRST_SESSION_COLUMNS
    return names


def _note_types(cells: Mapping[str, Any], types: dict[str, set[type]]) -> None:
    for name, value in cells.items():
        if type(value) is int and abs(value) > MAX_EXACT_INTEGER:
            types[name].add(str)
        else:
            types[name].add(type(value))
