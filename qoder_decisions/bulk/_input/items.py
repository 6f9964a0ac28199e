"""Rows as Items: the step that all formats share."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import islice
from typing import Any

from ..._calls.hooks import log
from ..._errors import InvalidRequestError
from ..._wire.encoding import strip_control
from .._columns import (
    ColumnError,
    Roles,
    assign_roles,
    columns_named,
    find_column,
    id_in_file,
    no_such_column,
    with_nested_fields,
)
from .._items import Item
from .._keys import content_id
from .formats import open_rows
from .header import POSSIBLE_ID, SESSION_ID
from .json_rows import MESSAGES, is_message, keeps_nan_in_extras
from .options import NumberedRows, ReadOptions, Uncalculated, Unreadable
from .source import Source

Row = Mapping[str, Any]

_PANDAS_INDEX = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__")
_ROWS_TO_FIND_A_SESSION = 1000
_BLANK_STATES = "nothing is left to judge in {:,} of the rows. They are paid for all the same"
_ERROR_CELLS = "an error such as #N/A stands in {:,} of the judged cells, which are sent blank"
_encode_sorted = json.JSONEncoder(sort_keys=True, default=str).encode


class ItemReader:
    """A source's items, under one set of options. Faults raise `InputError`.

    Attributes:
        description: How the source is read, in a sentence or two.
        state_columns: What a job must find unchanged on a resume, or None if there are
            no rows. `*` stands for all of a JSON row's fields.
    """

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self._source = source
        self._options = options
        self._rows = open_rows(source, options)
        self._named = [*options.state_columns, *filter(None, [options.id_column])]
        self._has_paths = any("." in name for name in self._named)
        self._is_flat_table = self._rows.same_columns and not self._has_paths
        self._has_nan = keeps_nan_in_extras(options) and not self._rows.same_columns
        self._has_warned = False
        self.state_columns: list[str] | None = None
        self.description = f"{source.name} has no rows."
        with closing(self._read()) as rows:
            line, first = next(rows, (0, {}))
        if not line:
            return
        try:
            self._are_sessions = self._find_sessions(first)
            roles = self._roles(first)
            state = self._find_state_columns(first) or roles.state
            if not state and not self._are_sessions:
                raise ColumnError("there is no session_id, and nothing else to judge")
        except ColumnError as error:
            raise source.error(line, error) from None
        self.state_columns = sorted(state)
        self._column_order = tuple(state) if options.state_columns else ()
        if not (self._rows.same_columns or self._are_sessions or options.state_columns):
            self.state_columns = ["*"]
        self.description = self._describe(first, roles, state)

    def __iter__(self) -> Iterator[Item]:
        names, counts = None, Counter[str]()
        blank_states = 0
        for line, row in self._read():
            try:
                if tuple(row) != names:  # Most rows have the columns of the one before.
                    names = tuple(row)
                    roles = self._roles(row)
                if self._rows.has_unreadable and not _check_cells(row, roles, counts):
                    continue
                item = self._item(row, roles, line)
                blank_states += _is_blank(item.state)
                yield item
            except ColumnError as error:
                raise self._source.error(line, error) from None
            except (InvalidRequestError, RecursionError):
                problem = "the row is nested too deeply, or its keys clash once they are cleaned"
                raise self._source.error(line, problem) from None
        counts[_BLANK_STATES] = blank_states
        self._warn(counts)

    def _warn(self, counts: Counter[str]) -> None:
        """Once, after the last row. A job reads all rows before it sends any."""
        if not self._has_warned:
            self._has_warned = True
            found = [problem.format(count) for problem, count in counts.items() if count]
            for warning in *self._rows.warnings, *found:
                log.warning("%s: %s.", self._source.name, warning)

    def _read(self) -> NumberedRows:
        if self._is_flat_table:
            return self._rows.read()
        return self._read_as_flat_rows()

    def _read_as_flat_rows(self) -> NumberedRows:
        for line, row in self._rows.read():
            if isinstance(row, list) and row and all(map(is_message, row)):
                row = {MESSAGES: row}
            if not isinstance(row, dict):
                row = self._as_session(row, line)
            elif self._has_paths:
                row = with_nested_fields(row, self._named)
            yield line, row

    def _as_session(self, value: object, line: int) -> Row:
        if isinstance(value, str) and len(value.split()) < 2:
            word = value.strip()
            if not (self._options.dialect.checks_session_ids and word) or _may_be_session(word):
                return {"session_id": value}
        problem = """a row must be an object, such as {"text": …}, or a Session's id"""
        raise self._source.error(line, problem)

    def _item(self, row: Row, roles: Roles, line: int) -> Item:
        item_id = state = session_id = None
        extra_columns = {name: row[name] for name in roles.extra}
        if self._has_nan:
            row = _nan_as_null(row)
        if roles.id is not None:
            item_id = id_in_file(row[roles.id], roles.id)
        if roles.session is not None:
            session_id = id_in_file(row[roles.session], roles.session)
            if not session_id:
                raise ColumnError(f"{roles.session} is blank")
            item_id = item_id or session_id
        else:
            state = {name: row[name] for name in roles.state}
            item_id = item_id or _id_from_content(state | extra_columns)
            if self._options.strip_control:
                state = strip_control(state)
        origin = self._source.place(line)
        return Item(
            item_id,
            state=state,
            session_id=session_id,
            columns=extra_columns,
            origin=origin,
            _column_order=self._column_order,
        )

    def _roles(self, row: Row) -> Roles:
        options = self._options
        names = [name for name in row if not self._is_index(name)]
        session_column = None
        if not options.state_columns:
            session_column = find_column(names, "session_id")
            if (session_column is not None) != self._are_sessions:
                raise ColumnError(
                    "either every row has a session_id, or none does. "
                    "To judge the rows' own text, name its columns with --state-columns"
                )
        return assign_roles(
            names,
            id_column=options.id_column,
            session_column=session_column,
            state_columns=options.state_columns,
        )

    def _is_index(self, name: str) -> bool:
        """Row numbers from pandas change when a row is added, so they are left out."""
        if self._source.is_text and not self._options.dialect.drops_index_columns:
            return False
        if not _PANDAS_INDEX.fullmatch(name):
            return False
        return not columns_named(self._named, name)

    def _find_sessions(self, first: Row) -> bool:
        """Whether the rows are Sessions. Other programs have a `session_id` of their own."""
        column = find_column(first, "session_id")
        if column is None:
            return False
        options = self._options
        if not (options.dialect.checks_session_ids or options.state_columns):
            return True
        with closing(self._read()) as rows:
            for _, row in islice(rows, _ROWS_TO_FIND_A_SESSION):
                if not _is_session(row.get(column)):
                    continue
                if options.state_columns:
                    raise ColumnError(
                        f"rows with {column} are judged as Sessions; drop --state-columns, "
                        "or rename that column to judge the rows' own text"
                    )
                return True
        if options.state_columns:
            return False
        advice = "To judge the rows' own text, name its columns with --state-columns"
        value = id_in_file(first[column], column)
        if value is None:
            raise ColumnError(f"{column} is blank. {advice}")
        others = set(first) - {column, find_column(first, options.id_column or "id")}
        if not all(map(_PANDAS_INDEX.fullmatch, others)):
            raise ColumnError(
                f"{column} holds {value[:40]!r}, but a Session's id starts with sess_. {advice}. "
                "To send these ids as Sessions, remove the other columns"
            )
        return True

    def _find_state_columns(self, first: Row) -> list[str]:
        """The named state columns as the file spells them. Each must be in some row."""
        wanted = self._options.state_columns
        found: dict[str, str] = {}
        with closing(self._read()) as rows:
            for _, row in rows:
                for name in set(wanted) - set(found):
                    if (column := find_column(row, name)) is not None:
                        found[name] = column
                if set(found) == set(wanted) or self._is_flat_table:
                    break
        for name in wanted:
            if name not in found:
                raise no_such_column(name, first)
        return [found[name] for name in wanted]

    def _describe(self, first: Row, roles: Roles, state: list[str]) -> str:
        judged = f"a state made of {', '.join(state)}"
        if self._are_sessions:
            judged = "a Session"
        known_by = roles.id or roles.session or "a hash of its content (see --id-column)"
        description = (
            f"Reading {self._source.name} as {self._rows.description}. "
            f"Each row is {judged}, known by {known_by}."
        )
        for name, value in first.items():
            if _is_session(value) and not self._are_sessions:
                description += f" To judge the Sessions in {name}, rename it session_id."
        return description


def _check_cells(row: Row, roles: Roles, counts: Counter[str]) -> bool:
    """Refuse or count the judged cells that cannot be read. Return whether the row has data."""
    for name in filter(None, [roles.id, roles.session, *roles.state]):
        if isinstance(row[name], Uncalculated):
            raise ColumnError(f"{name} {Uncalculated.problem}")
        counts[_ERROR_CELLS] += isinstance(row[name], Unreadable)
    return any(map(str.strip, row.values()))


def _is_blank(state: Any) -> bool:
    if state is None:  # It is a Session.
        return False
    for value in state.values():
        if value is not None and not (isinstance(value, str) and not value.strip()):
            return False
    return True


def _is_session(value: object) -> bool:
    return isinstance(value, str) and SESSION_ID.fullmatch(value.strip()) is not None


def _may_be_session(word: str) -> bool:
    return _is_session(word) or POSSIBLE_ID.fullmatch(word) is not None


def _nan_as_null(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _nan_as_null(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_nan_as_null, value))
    if isinstance(value, float) and math.isnan(value):
        return None
    return value


def _id_from_content(row: Row) -> str:
    return content_id(_encode_sorted(row).encode())
