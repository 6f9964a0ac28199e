"""The names and cells of columns, and which of them are a row's id, its Session and its state.

Ids and states feed keys, so their spelling is a stored format.
"""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from attrs import frozen

from .._wire.limits import UNPRINTABLE

_FORMULA = re.compile(r"'*([\t\r\n]|\s*[=+\-@＝＋－＠])")
_NO_PART_OF_A_NAME = re.compile(r"[\s_]+|(?<!\.)-|-(?!\d)")  # The minus of `a.-1` stays.
_INDEX_IN_BRACKETS = re.compile(r"\[(-?\d+)\]")
_PANDAS_INDEX = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__")
_PLACE_IN_LIST = re.compile(r"\.-?\d+(?=\.|$)")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


CUT_MARK = " [cut: too long for Excel]"
"""What ends a cell that an export had to cut."""
COLUMNS_OF_AN_EXPORT = {"id", "status", "session_id", "decision_id", "error_code", "error_message"}
PROVENANCE_COLUMN = "drawn_from"
"""The column of a sheet for labels that says where each row comes from."""


class ColumnError(ValueError):
    """A row's columns cannot be used. Whoever knows where the row is adds that."""


@frozen
class Roles:
    """What each column of a row is for.

    Attributes:
        ids: The columns that identify the row, if it has any.
        session: The column that names the Session to judge, if it is judged as one.
        state: The columns that are sent.
        extra: The columns that are kept, but not sent.
    """

    ids: tuple[str, ...]
    session: str | None
    state: list[str]
    extra: list[str]


def assign_roles(
    names: Sequence[str],
    *,
    id_columns: Sequence[str],
    session_column: str | None,
    state_columns: Sequence[str],
) -> Roles:
    """Give each of a row's `names` its role, or raise `ColumnError`.

    The state is those of the `state_columns` that the row has. If none are named, it is
    all but the id. A row with a `session_column` has no state.
    """
    ids = []
    for wanted in id_columns or ["id"]:
        if (name := find_column(names, wanted)) is not None:
            ids.append(name)
        elif id_columns:
            raise no_such_column(wanted, names)
    if session_column is not None:
        state = []
    elif state_columns:
        found = [find_column(names, wanted) for wanted in state_columns]
        state = [name for name in found if name is not None]
    else:
        state = [name for name in names if name not in ids]
    used = {session_column, *state}
    if len(ids) == 1:  # The parts of a longer id are worth grouping by, so they are kept.
        used.update(ids)
    extra = [name for name in names if name not in used]
    return Roles(tuple(ids), session_column, state, extra)


def find_column(names: Collection[str], wanted: str) -> str | None:
    """The one of `names` that means `wanted`. Raises `ColumnError` if two could."""
    if wanted in names:
        return wanted
    found = columns_named(names, wanted)
    if len(found) > 1:
        raise ColumnError(f"both {found[0]!r} and {found[1]!r} could be {wanted}")
    return next(iter(found), None)


def columns_named(names: Iterable[str], wanted: str) -> list[str]:
    """All the `names` that mean `wanted`. A DataFrame's names may be numbers."""
    wanted = normalize_name(str(wanted))
    return [name for name in names if normalize_name(str(name)) == wanted]


def no_such_column(wanted: str, names: Iterable[str]) -> ColumnError:
    problem = f"there is no {wanted!r} among {', '.join(map(str, names))}"
    if any(mark in str(wanted) for mark in "，、"):
        problem += ". Put a plain comma between names, not a full-width one"
    return ColumnError(problem)


def normalize_name(name: str) -> str:
    """`Session ID`, `sessionId` and `session_id` are one name, as are `a[0]` and `a.0`."""
    return _NO_PART_OF_A_NAME.sub("", _INDEX_IN_BRACKETS.sub(r".\1", name)).casefold()


def is_row_number(name: str) -> bool:
    """Tell whether a column holds the row numbers that pandas saves."""
    return _PANDAS_INDEX.fullmatch(name) is not None


def any_place(path: str) -> str:
    """Return a path without its places in lists, since `m.1.t` and `m.-1.t` may be one field."""
    return _PLACE_IN_LIST.sub(".#", path) if "." in path else path


def is_path(name: str) -> bool:
    """Tell whether a name may lead to a field inside a column."""
    return "." in name or "[" in name


def with_nested_fields(row: Mapping[str, Any], wanted: Sequence[str]) -> Mapping[str, Any]:
    """The row, with a column of its own for each `wanted` field such as `a.b` or `a.0.b`.

    In a list, -1 is the last. A cell that holds JSON as text is read as JSON.

    The other fields of `a` become columns too. A column that is really named `a.b` wins.
    """
    absent = [path for path in wanted if path not in row and is_path(path)]
    paths = [normalize_name(path) for path in absent if not columns_named(row, path)]
    if not paths:
        return row
    flat: dict[str, Any] = {}
    for name, value in row.items():
        prefix = normalize_name(f"{name}.")
        parent = _as_parent(value) if any(p.startswith(prefix) for p in paths) else None
        if parent is not None:
            fields = parent.items() if isinstance(parent, dict) else _places(parent, prefix, paths)
            columns = {f"{name}.{key}": field for key, field in fields}
            for column, field in with_nested_fields(columns, wanted).items():
                flat.setdefault(column, field)
        if parent is None or columns_named(wanted, name):
            flat[name] = value
    return flat


def _as_parent(cell: object) -> dict[str, Any] | list[Any] | None:
    if isinstance(cell, str):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell, parse_constant=lambda _: None)
    return cell if isinstance(cell, dict | list) else None


def _places(values: list[Any], prefix: str, paths: list[str]) -> list[tuple[int, Any]]:
    """Each value with its place. One that a path counts from the end goes by that number too."""
    steps = {
        path.removeprefix(prefix).partition(".")[0] for path in paths if path.startswith(prefix)
    }
    from_the_end = [(n, values[n]) for n in range(-len(values), 0) if str(n) in steps]
    return [*enumerate(values), *from_the_end]


def id_of_row(row: Mapping[str, Any], names: Sequence[str]) -> str | None:
    """Return the id that some columns give a row, such as "7/2", or None if all are blank."""
    if len(names) == 1:
        return as_id(row[names[0]], names[0])
    parts = [as_id(row[name], name) or "" for name in names]
    return "/".join(part.replace("/", "//") for part in parts) if any(parts) else None


def as_id(value: object, name: str) -> str | None:
    """A cell as an id, or None if it is blank. The number 1.0 is "1"."""
    if type(value) is str and value.isprintable():  # Nearly every id, and the quickest test.
        return value.strip() or None
    if value is None:
        return None
    if type(value) is float and value.is_integer():
        value = int(value)
    text = str(value).strip()
    if type(value) not in (str, int, float) or UNPRINTABLE.search(text):
        cure = f". Name a field inside it, as {name}.FIELD" if isinstance(value, dict) else ""
        raise ColumnError(f"{name} must be one line of text, or a number{cure}")
    return text or None


def as_text(value: object) -> str:
    """A value as a table shows it: text as it is, nothing as "", and the rest as JSON."""
    if value is None or isinstance(value, str):
        return "" if value is None else value
    return json.dumps(value, ensure_ascii=False)


def valid_text(text: str) -> str:
    """The text, with an escape for each half of a surrogate pair, which no file can hold."""
    return text.encode(errors="backslashreplace").decode()


def csv_cell(value: object) -> str:
    """A value as text, behind an apostrophe if a spreadsheet would run it as a formula."""
    if isinstance(value, str) and _FORMULA.match(value) and not _NEGATIVE_NUMBER.fullmatch(value):
        return f"'{value}"
    return as_text(value)


def from_csv_cell(cell: str) -> str:
    """The text that `csv_cell` was given."""
    if cell.startswith("'") and _FORMULA.match(cell):
        return cell[1:]
    return cell
