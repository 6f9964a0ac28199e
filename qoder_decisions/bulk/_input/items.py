"""Rows as Items: the step that all formats of file, and frames, share."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from itertools import islice
from typing import Any

from attrs import frozen

from ..._chats import is_chat
from ..._errors import InvalidRequestError
from ..._records import is_session_record
from ..._wire.encoding import strip_control
from .._columns import (
    ColumnError,
    Roles,
    as_id,
    assign_roles,
    columns_named,
    find_column,
    id_of_row,
    is_path,
    is_row_number,
    no_such_column,
    with_nested_fields,
)
from .._errors import option
from .._items import Item, as_item
from .._keys import content_id
from .header import POSSIBLE_ID, SESSION_ID
from .json_rows import MESSAGES
from .source import NumberedRows, Places, ReadOptions, Rows, Uncalculated, Unreadable

Row = Mapping[str, Any]

_ROWS_TO_FIND_A_SESSION = 1000
_TO_JUDGE_TEXT = f"To judge the rows' own text, name its columns with {option('state_columns')}"

_encode_sorted = json.JSONEncoder(sort_keys=True, default=str).encode


class ItemReader:
    """The items of some rows. It looks at the first rows at once. Faults raise `InputError`.

    Attributes:
        converter: What makes an item of each row.
        description: How the rows are read, in a sentence or two.
        state_columns: What a job must find unchanged on a resume, or None if there are
            no rows. `*` stands for all of a JSON row's fields.
    """

    def __init__(self, rows: Rows, places: Places, options: ReadOptions) -> None:
        self._rows, self._options = rows, options
        self.converter = RowConverter(places, options)
        self.state_columns: list[str] | None = None
        self.description = f"{places.name} has no rows."
        with closing(rows.read()) as unchanged:
            line, first = next(unchanged, (0, {}))
        has_paths = any(map(is_path, self.converter.named))
        self._is_flat_table = rows.same_columns and not has_paths and not is_session_record(first)
        if not line:
            return
        with closing(self._read()) as flat:
            _, first = next(flat)
        try:
            are_sessions = self._find_sessions(first)
            named = self._find_state_columns(first)
            self.converter = RowConverter(places, options, are_sessions, tuple(named))
            roles = self.converter.roles_in(first)
            state = named or roles.state
            if not state and not are_sessions:
                raise ColumnError("there is no session_id, and nothing else to judge")
            if are_sessions and options.strip_control:
                raise ColumnError(f"{option('strip_control', True)} does not apply to Sessions")
        except ColumnError as error:
            raise places.error(line, error) from None
        self._line_and_state = line, state
        self.state_columns = sorted(state)
        if not (rows.same_columns or are_sessions or options.state_columns):
            self.state_columns = ["*"]
        self.description = self._describe(first, roles, state)

    def items(self, meant: Collection[str] = ()) -> Iterator[Item]:
        """Give each row's item. A hidden column is sent only if it was named, or is `meant`."""
        if self.state_columns and not self._options.state_columns:
            self._refuse_hidden_columns(*self._line_and_state, meant)
        rows = self._read()
        if self._rows.has_unreadable:
            rows = self._with_readable_cells(rows)
        return self.converter.items(rows)

    def _read(self) -> NumberedRows:
        if self._is_flat_table:
            return self._rows.read()
        return self.converter.flatten(self._rows.read())

    def _refuse_hidden_columns(self, line: int, state: list[str], meant: Collection[str]) -> None:
        unmeant = set(self._rows.hidden_columns) - set(meant)
        if hidden := [name for name in state if name in unmeant]:
            shown = [name for name in state if name not in unmeant]
            raise self.converter.places.error(
                line,
                f"the sheet hides {', '.join(hidden)}, which would be sent",
                f"Name the columns to send, as in {option('state_columns', shown or hidden)}",
            )

    def _with_readable_cells(self, rows: NumberedRows) -> NumberedRows:
        """Refuse a judged formula that has no value, and let a judged error show as one."""
        for line, row in rows:
            roles = self.converter.roles_in(row)
            for name in filter(None, [*roles.ids, roles.session, *roles.state]):
                if isinstance(row[name], Uncalculated):
                    raise self.converter.places.error(line, f"{name} {Uncalculated.problem}")
            errors = {name: "#N/A" for name in roles.state if isinstance(row[name], Unreadable)}
            if errors or any(cell != "" for cell in row.values()):
                yield line, row | errors

    def _find_sessions(self, first: Row) -> bool:
        """Whether the rows are Sessions. Other programs have a `session_id` of their own."""
        column = find_column(first, "session_id")
        if column is None:
            return False
        options = self._options
        with closing(self._read()) as rows:
            for _, row in islice(rows, _ROWS_TO_FIND_A_SESSION):
                if not _is_session(row.get(column)):
                    continue
                if options.state_columns:
                    raise ColumnError(
                        f"rows with {column} are judged as Sessions; "
                        f"drop {option('state_columns')}, "
                        "or rename that column to judge the rows' own text"
                    )
                return True
        if options.state_columns:
            return False
        value = as_id(first[column], column)
        if value is None:
            raise ColumnError(f"{column} is blank. {_TO_JUDGE_TEXT}")
        ids = {find_column(first, name) for name in options.id_columns or ["id"]}
        if not all(map(is_row_number, set(first) - {column, *ids})):
            raise ColumnError(
                f"{column} holds {value[:40]!r}, but a Session's id starts with sess_. "
                f"{_TO_JUDGE_TEXT}. To send these ids as Sessions, remove the other columns"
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
        are_sessions = self.converter.are_sessions
        judged = "a Session" if are_sessions else f"a state made of {', '.join(state)}"
        by_content = "a hash of all its columns (see --id-column)"
        known_by = " and ".join(roles.ids) or roles.session or by_content
        description = (
            f"Reading {self.converter.places.name} as {self._rows.description}. "
            f"Each row is {judged}, known by {known_by}."
        )
        for name, value in first.items():
            if _is_session(value) and not are_sessions:
                description += f" To judge the Sessions in {name}, rename it session_id."
        return description


@frozen
class RowConverter:
    """Makes an item of each row, once it is known whether the rows are Sessions."""

    places: Places
    options: ReadOptions
    are_sessions: bool = False
    column_order: tuple[str, ...] = ()  # The named state columns, as the rows spell them.

    @property
    def named(self) -> tuple[str, ...]:
        """The columns that the user has named."""
        return *self.options.state_columns, *self.options.id_columns

    def flatten(self, rows: NumberedRows) -> NumberedRows:
        """Give each row as an object that has a column for every named path."""
        has_paths = any(map(is_path, self.named))
        for line, row in rows:
            if is_chat(row):
                row = {MESSAGES: row}
            if not isinstance(row, dict):
                row = self._as_session_id(row, line)
            elif is_session_record(row):
                row = {"session_id": row["id"], **as_item(row).columns}
            if has_paths:
                row = with_nested_fields(row, self.named)
            yield line, row

    def items(self, rows: NumberedRows, *, keeps_extras: bool = True) -> Iterator[Item]:
        """Yield the item of each flat row. Without its extra columns, it gets no id from them."""
        names = None
        for line, row in rows:
            try:
                if tuple(row) != names:  # Most rows have the columns of the one before.
                    names = tuple(row)
                    roles = self.roles_in(row)
                extras = {name: row[name] for name in roles.extra} if keeps_extras else None
                yield self._item(row, roles, extras, line)
            except ColumnError as error:
                raise self.places.error(line, error) from None
            except (InvalidRequestError, RecursionError):
                problem = "the row is nested too deeply, or its keys clash once they are cleaned"
                raise self.places.error(line, problem) from None

    def roles_in(self, row: Row) -> Roles:
        """Give each of a row's columns its role, or raise `ColumnError`."""
        options = self.options
        names = [name for name in row if not self._is_index(name)]
        session_column = None
        if not options.state_columns:
            session_column = find_column(names, "session_id")
            if (session_column is not None) != self.are_sessions:
                raise ColumnError(
                    f"either every row has a session_id, or none does. {_TO_JUDGE_TEXT}"
                )
        return assign_roles(
            names,
            id_columns=options.id_columns,
            session_column=session_column,
            state_columns=options.state_columns,
        )

    def _item(self, row: Row, roles: Roles, extras: dict[str, Any] | None, line: int) -> Item:
        state = session_id = None
        item_id = own_id = id_of_row(row, roles.ids)
        if roles.session is not None:
            session_id = as_id(row[roles.session], roles.session) or ""
            item_id = item_id or session_id or None
        else:
            state = {name: row[name] for name in roles.state}
        if item_id is None and extras is not None:
            item_id = content_id(_encode_sorted((state or {}) | extras).encode())
        if state and self.options.strip_control:
            state = strip_control(state)
        return Item(
            item_id,
            state=state,
            session_id=session_id,
            columns=extras or {},
            origin=self.places.place(line),
            _is_row=True,
            _column_order=self.column_order,
            _id_columns=roles.ids if own_id else (),
        )

    def _as_session_id(self, value: object, line: int) -> Row:
        if isinstance(value, str) and len(value.split()) < 2:
            word = value.strip()
            if not word or _may_be_session(word):
                return {"session_id": value}
        problem = """a row must be an object, such as {"text": …}, or a Session's id"""
        raise self.places.error(line, problem)

    def _is_index(self, name: str) -> bool:
        """Row numbers from pandas change when a row is added, so they are left out."""
        return is_row_number(name) and not columns_named(self.named, name)


def _is_session(value: object) -> bool:
    return isinstance(value, str) and SESSION_ID.fullmatch(value.strip()) is not None


def _may_be_session(word: str) -> bool:
    return _is_session(word) or POSSIBLE_ID.fullmatch(word) is not None
