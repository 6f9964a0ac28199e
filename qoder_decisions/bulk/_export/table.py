"""A job's results as columns and rows, which every format but JSON Lines shares."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from attrs import frozen

from ..._blocking import Client
from ..._client import AsyncClient
from ..._records import Failure
from .._columns import PROVENANCE_COLUMN
from .._evidence import MESSAGES, with_states
from .._selection import Selection
from .._store.snapshot import Result

Results = Iterator[tuple[Result, dict[str, Any] | None]]
"""Each result with its state, if that is asked for."""

MAX_EXACT_INTEGER = 10**15 - 1
"""A spreadsheet keeps 15 digits, so a longer number is written as text."""

JUDGED_AT = "judged_at"

_FIRST_COLUMNS = ("id", "status")
_LAST_COLUMNS = ("session_id", "decision_id", "error_code", "error_message")


class Column(NamedTuple):
    """A column's name, and the types of its values."""

    name: str
    types: set[type]


class _Contents(NamedTuple):
    """What only a look at every result can tell."""

    state_types: dict[str, set[type]]
    extra_types: dict[str, set[type]]
    emulated: bool
    rows: int


@frozen(slots=False)
class ResultTable:
    """What an export holds. `watch` gets the results on their way to the file, and their number."""

    selection: Selection
    with_state: bool
    client: AsyncClient | Client | None
    watch: Callable[[Results, int], Results] = lambda results, total: results

    @property
    def count(self) -> int:
        """The number of rows."""
        return self._contents.rows

    def results(self) -> Results:
        """The results to write, in the input's order."""
        return self.watch(self._read(), self.count)

    def columns(self) -> list[Column]:
        """The columns, each with a name of its own."""
        # Only a sheet for labels has a provenance, so neither is ever taken for the other.
        taken = {*_FIRST_COLUMNS, *_LAST_COLUMNS, "emulated", PROVENANCE_COLUMN}
        columns = [Column(name, {str}) for name in _FIRST_COLUMNS]
        for name, question in self.selection.view.questions.items():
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
        columns.append(Column(unique_name(JUDGED_AT, "decision", taken), {str}))
        return columns

    def rows(self) -> Iterator[list[Any]]:
        """The values of each result, in the order of `columns`."""
        state_names, extra_names, emulated, _ = self._contents
        for result, state in self.results():
            row: list[Any] = [result.id, result.status]
            row += map(result.answers.get, self.selection.view.questions)
            row += map((state or {}).get, state_names)
            row += map(result.columns.get, extra_names)
            error = result.error or Failure()
            row += result.session_id, result.decision_id, error.code, error.message
            if emulated:
                row.append(result.emulated)
            row.append(judged_at(result))
            yield row

    @cached_property
    def _contents(self) -> _Contents:
        state_types: dict[str, set[type]] = defaultdict(set)
        extra_types: dict[str, set[type]] = defaultdict(set)
        emulated, rows = False, 0
        for version in self.selection:
            result = version.result
            if self.with_state and result.session_id:
                state_types[MESSAGES].add(str)
            elif self.with_state:
                _note_types(self.selection.view.state_of(version) or {}, state_types)
            _note_types(result.columns, extra_types)
            emulated |= result.emulated
            rows += 1
        return _Contents(state_types, extra_types, emulated, rows)

    def _read(self) -> Results:
        if not self.with_state:
            return ((version.result, None) for version in self.selection)
        states = with_states(self.selection.view, self.selection, self.client)
        return ((version.result, state) for version, state in states)


def judged_at(result: Result) -> str | None:
    """When an item got its answers, in UTC."""
    return result.judged_at.isoformat(timespec="milliseconds") if result.judged_at else None


def unique_name(name: str, prefix: str, taken: set[str]) -> str:
    """Take a name, with `prefix.` before it if another column has it."""
    while name in taken:
        name = f"{prefix}.{name}"
    taken.add(name)
    return name


def _note_types(cells: Mapping[str, Any], types: dict[str, set[type]]) -> None:
    for name, value in cells.items():
        if type(value) is int and abs(value) > MAX_EXACT_INTEGER:
            types[name].add(str)
        else:
            types[name].add(type(value))
