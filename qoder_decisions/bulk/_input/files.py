"""Input files as items: which column is the id, what is judged, and what rides along."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, Self

from ..._errors import InvalidRequestError
from ..._wire.encoding import strip_control as stripped
from ..._wire.limits import UNPRINTABLE
from .._columns import normalize_name
from .._errors import InputError
from .._items import Item
from .._keys import content_id
from .json_rows import Rows, is_array, read_array, read_lines
from .tables import SESSION_ID, open_table
from .text import Text

_TABLES, _JSON = (".csv", ".tsv", ".tab", ".txt", ""), (".json", ".jsonl", ".ndjson")
_SESSION = normalize_name("session_id")


def read_items(
    path: str | os.PathLike[str],
    *,
    id_column: str | None = None,
    state_columns: Sequence[str] | None = None,
    encoding: str = "utf-8",
    strip_control: bool = False,
) -> "InputFile":
    """Open CSV, TSV, JSON Lines, a JSON array or a list of Session ids, to be read lazily.

    With a `session_id` column each row is that Session. Otherwise the row less its
    id is the state, or just its `state_columns`. Faults raise `InputError`.
    """
    wanted = [state_columns] if isinstance(state_columns, str) else list(state_columns or ())
    return InputFile(Text(Path(path), encoding), id_column, wanted, strip_control)


class InputFile:
    """The items of a file. `description` says how it is being read."""

    description: str
    _state_columns: list[str] | None
    """What a job must find unchanged on a resume. `*` stands for all of a JSON row's fields."""

    def __init__(self, text: Text, id_column: str | None, wanted: list[str], strip: bool) -> None:
        self._text, self._id_column, self._wanted, self._strip = text, id_column, wanted, strip
        self._names: dict[tuple[str, ...], tuple[str | None, str | None, list[str]]] = {}
        self._rows, layout = self._open()
        with closing(self._rows()) as rows:
            line, first = next(rows, (0, None))
        if not line:
            self._state_columns, self.description = None, f"{text.path} has no rows."
            return
        row = self._as_row(first, line)
        id_name, session_name, state_names = self._roles(row, line)
        self._sessions = session_name is not None
        whole_json = text.path.suffix.lower() in _JSON and not (self._sessions or wanted)
        self._state_columns = ["*"] if whole_json else sorted(state_names)
        judged = "a Session" if self._sessions else f"a state made of {', '.join(state_names)}"
        self.description = (
            f"Reading {text.path} as {layout}. Each row is {judged}, "
            f"known by {id_name or session_name or 'a hash of its content (see --id-column)'}."
        )
        for name in () if self._sessions else row:
            if isinstance(row[name], str) and SESSION_ID.fullmatch(row[name].strip()):
                self.description += f" To judge the Sessions in {name}, rename it session_id."

    def __iter__(self) -> Iterator[Item]:
        for line, value in self._rows():
            try:
                yield self._item(self._as_row(value, line), line)
            except (InvalidRequestError, RecursionError):
                problem = "the row is nested too deeply, or its keys clash once they are cleaned"
                raise self._text.error(line, problem) from None

    @property
    def _path(self) -> Path | None:
        """The file, unless the input is a pipe."""
        return self._text.path

    def _for_job(self, first_format: int) -> Self:
        """This input, as a job that began in the format `first_format` must read it."""
        return self

    def _open(self) -> tuple[Callable[[], Rows], str]:
        text = self._text
        if text.path.suffix.lower() in _JSON:
            if is_array(text):
                return partial(read_array, text), "a JSON array"
            return partial(read_lines, text), "JSON Lines"
        if text.path.suffix.lower() not in _TABLES:
            raise InputError(f"{text.path}: save it as .csv, .tsv, .jsonl, .json or .txt.")
        known = {_SESSION, *map(normalize_name, [self._id_column or "id", *self._wanted])}
        table = open_table(text, known)
        return table.rows, table.description

    def _as_row(self, value: Any, line: int) -> dict[str, Any]:
        if isinstance(value, str) and len(value.split()) < 2:
            return {"session_id": value}
        if not isinstance(value, dict):
            raise self._text.error(
                line, """a row must be an object, such as {"text": …}, or a Session's id"""
            )
        return value

    def _item(self, row: dict[str, Any], line: int) -> Item:
        id_name, session_name, state_names = self._roles(row, line)
        if (session_name is not None) != self._sessions:
            raise self._text.error(line, "either every row has a session_id, or none does")
        session_id = self._id(row, session_name, line)
        if self._sessions and not session_id:
            raise self._text.error(line, f"{session_name} is blank")
        state = {name: row[name] for name in state_names}
        others = {
            k: v for k, v in row.items() if k not in state and k not in (id_name, session_name)
        }
        return Item(
            self._id(row, id_name, line) or session_id or _hashed(state | others),
            state=None if self._sessions else stripped(state) if self._strip else state,
            session_id=session_id,
            columns=others,
            origin=self._text.place(line),
        )

    def _id(self, row: dict[str, Any], name: str | None, line: int) -> str | None:
        value = None if name is None else row[name]
        if value is None:
            return None
        if type(value) is float and value.is_integer():
            value = int(value)
        if type(value) not in (str, int, float) or UNPRINTABLE.search(text := str(value).strip()):
            raise self._text.error(line, f"{name} must be one line of text, or a number")
        return text or None

    def _roles(self, row: dict[str, Any], line: int) -> tuple[str | None, str | None, list[str]]:
        """The names of a row's id, its Session and its state. Most rows repeat the last."""
        names = tuple(row)
        if names not in self._names:
            find = partial(self._find, names, line)
            id_name = find(self._id_column or "id", required=self._id_column is not None)
            session_name = find("session_id", required=False)
            if session_name is not None and self._wanted:
                raise self._text.error(
                    line, f"rows with {session_name} are judged as Sessions; drop --state-columns"
                )
            state = [str(find(name, required=True)) for name in self._wanted]
            if not state and session_name is None:
                state = [name for name in names if name != id_name]
            if not state and session_name is None and not self._names:
                raise self._text.error(line, "there is no session_id, and nothing else to judge")
            self._names = {names: (id_name, session_name, state)}
        return self._names[names]

    def _find(self, names: Sequence[str], line: int, wanted: str, *, required: bool) -> str | None:
        found = [name for name in names if normalize_name(name) == normalize_name(wanted)]
        if wanted in found:
            return wanted
        if len(found) > 1:
            raise self._text.error(line, f"both {found[0]!r} and {found[1]!r} could be {wanted}")
        if required and not found:
            raise self._text.error(line, f"there is no {wanted!r} among {', '.join(names)}")
        return found[0] if found else None


def _hashed(row: dict[str, Any]) -> str:
    return content_id(json.dumps(row, sort_keys=True).encode())
