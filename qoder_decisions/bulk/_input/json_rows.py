"""Rows from JSON Lines or a JSON array, one in memory at a time."""

from collections.abc import Callable
from functools import partial

from attrs import define, field

from ..._chats import is_message, is_part_of_chat
from .._columns import columns_named, find_column, normalize_name, with_nested_fields
from .._errors import InputError, option
from .json_scanner import DECODER, Scanner, problem_of, scan
from .source import NumberedRows, ReadOptions, Rows, Source

MESSAGES = "messages"
"""The column of a row that is a bare list of messages."""

_DEEPEST_ARRAY = 8
_MOST_CHOICES = 6


@define
class _Outline:
    """What a file that is one object holds.

    Attributes:
        arrays: The keys of its arrays of objects.
        deeper_arrays: The paths of the arrays of objects inside its other objects.
        kinds: What each of those arrays holds.
        nested: How many of its values are arrays or objects of any kind.
        plain: How many of its values are neither.
        has_id: Whether it has an id of its own, as a row does.
        is_one_line: Whether it could also be a file of JSON Lines.
    """

    arrays: list[str] = field(factory=list)
    deeper_arrays: list[str] = field(factory=list)
    kinds: dict[str, set[str]] = field(factory=dict)
    nested: int = 0
    plain: int = 0
    has_id: bool = False
    is_one_line: bool = True

    @property
    def chats(self) -> list[str]:
        """The keys of its arrays of messages."""
        return [key for key, kinds in self.kinds.items() if _is_chat(kinds, self.has_id)]


def open_rows(source: Source, file_format: str, options: ReadOptions) -> Rows:
    def rows(read: Callable[..., NumberedRows], description: str, *key: str) -> Rows:
        return Rows(partial(read, source, *key), description, same_columns=False)

    with scan(source) as scanner:
        start, first_line = scanner.peek(), scanner.line
        outline = None
        if start == "{" and file_format != "jsonl":
            outline = _outline(scanner, options.id_name)
        starts_with_chat = False
        if start == "[" and _is_judged(MESSAGES, options):
            starts_with_chat = _is_chat(_kinds_in(scanner, options.id_name), has_id=False)
        has_chat_lines = starts_with_chat and scanner.line == first_line
    if outline:
        if options.sheet is None and any(_is_judged(key, options) for key in outline.chats):
            return rows(_read_whole, "one chat", "chat")
        key = _key_of_rows(source, first_line, outline, file_format, options.sheet)
        if key is not None:
            return rows(_read_wrapped, f"the JSON array {key!r}", key)
    elif options.sheet is not None:
        raise InputError(
            f"{source.name}: {option('sheet', options.sheet)} needs a workbook, or one JSON object."
        )
    if starts_with_chat and not has_chat_lines:
        return rows(_read_whole, "one chat", "chat")
    if start == "[" and not has_chat_lines:
        return rows(_read_whole, "a JSON array", "array")
    return rows(_read_lines, "JSON Lines")


def _kind_of(value: object, id_column: str) -> str:
    if not isinstance(value, dict):
        return "other"
    if is_message(value):
        return "message with an id" if columns_named(value, id_column) else "message"
    return "step" if is_part_of_chat(value) else "object"


def _kinds_in(scanner: Scanner, id_column: str) -> set[str]:
    """Go through the array that starts here, and return the kinds of its values."""
    return {_kind_of(value, id_column) for _, value in scanner.elements()}


def _is_chat(kinds: set[str], has_id: bool) -> bool:
    """Messages that all have ids are rows, unless the object around them has an id too."""
    if kinds & {"object", "other"}:
        return False
    return "message" in kinds or (has_id and "message with an id" in kinds)


def _is_judged(key: str, options: ReadOptions) -> bool:
    """A user who names other columns, such as `content`, means each message as a row."""
    wanted = [normalize_name(name).partition(".")[0] for name in options.state_columns]
    return not wanted or bool(columns_named(wanted, key))


def _outline(scanner: Scanner, id_column: str) -> _Outline | None:
    """Look through the first object. None if more follows it, as in JSON Lines."""
    outline = _Outline()
    first_line = scanner.line
    for key in scanner.members():
        if scanner.peek() == "[":
            outline.nested += 1
            kinds = _kinds_in(scanner, id_column)
            if kinds - {"other"}:
                outline.arrays.append(key)
                outline.kinds[key] = kinds
        elif scanner.peek() == "{":
            outline.nested += 1
            outline.deeper_arrays += _arrays_in(scanner, key)
        else:
            outline.plain += 1
            value = scanner.value()
            if normalize_name(key) == normalize_name(id_column) and value is not None:
                outline.has_id = True
    outline.is_one_line = scanner.line == first_line
    if scanner.peek():
        return None
    return outline


def _arrays_in(scanner: Scanner, path: str, depth: int = 1) -> list[str]:
    """Go through the value that starts here, and return the paths of its arrays of objects."""
    if scanner.peek() == "[":
        return [path] if _kinds_in(scanner, "id") - {"other"} else []
    if scanner.peek() != "{" or depth > _DEEPEST_ARRAY:
        scanner.value()
        return []
    paths = []
    for key in scanner.members():
        paths += _arrays_in(scanner, f"{path}.{key}", depth + 1)
    return paths


def _key_of_rows(
    source: Source, line: int, outline: _Outline, file_format: str, wanted: str | None
) -> str | None:
    """The path of the array that holds the rows, or None if the object itself is the one row."""
    arrays = outline.arrays
    if len(set(arrays)) < len(arrays):
        raise source.error(line, "the key of an array appears twice")
    if wanted in arrays or (wanted and _is_within(wanted, outline)):
        return wanted
    if outline.has_id and outline.is_one_line and file_format == "json" and wanted is None:
        return None
    may_be_lines = outline.is_one_line and file_format != "json"
    if len(arrays) == 1 and wanted is None and not may_be_lines:
        return arrays[0]
    as_one_row = "If the whole object is one row, put it between [ and ]"
    if outline.is_one_line:
        as_one_row = f"If the whole object is one row, pass {option('format', 'jsonl')}"
    is_one_row = not outline.nested or (outline.plain and may_be_lines)
    if not arrays and is_one_row and wanted is None:
        return None
    if paths := arrays + outline.deeper_arrays:
        choices = " or ".join(option("sheet", path) for path in paths[:_MOST_CHOICES])
        raise source.error(line, f"say which array holds the rows: {choices}. {as_one_row}")
    if wanted is not None:
        raise _no_array(source, line, wanted)
    raise source.error(
        line,
        "the file must be an array of rows, or have one row a line. "
        f'From pandas, save it with orient="records". {as_one_row}',
    )


def _is_within(path: str, outline: _Outline) -> bool:
    """Whether a path leads to one of the arrays, or into one."""
    arrays = outline.arrays + outline.deeper_arrays
    return any(_rest_of(path, array) is not None for array in arrays)


def _rest_of(path: str, start: str) -> str | None:
    """Return what follows the `start` of a path, or None if it does not start so."""
    path, start = f"{normalize_name(path)}.", f"{normalize_name(start)}."
    return path.removeprefix(start).removesuffix(".") if path.startswith(start) else None


def _no_array(source: Source, line: int, path: str) -> InputError:
    return source.error(line, f"there is no array of objects named {path!r}")


def _read_lines(source: Source) -> NumberedRows:
    for number, line in enumerate(source.lines(), 1):
        line = line.strip()
        if line == "{":
            raise source.error(number, "the file must be an array of rows, or have one row a line")
        if not line:
            continue
        try:
            row = DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            raise source.error(number, problem_of(error)) from None
        yield number, row


def _read_whole(source: Source, what: str) -> NumberedRows:
    """Yield the values of a file that is one "array", or a file that is one "chat"."""
    with scan(source) as scanner:
        scanner.peek()
        yield from scanner.elements() if what == "array" else [(scanner.line, scanner.value())]
        if scanner.peek():
            raise source.error(scanner.line, f"there is more after the {what}'s end")


def _read_wrapped(source: Source, path: str) -> NumberedRows:
    with scan(source) as scanner:
        scanner.peek()
        first_line = scanner.line
        rows = _rows_at(scanner, path)
        if (first := next(rows, None)) is None:
            raise _no_array(source, first_line, path)
        yield first
        yield from rows


def _rows_at(scanner: Scanner, path: str) -> NumberedRows:
    """Yield the values of the array at a path, inside the value that starts here."""
    if scanner.peek() == "{" and path:
        for key in scanner.members():
            if (rest := _rest_of(path, key)) is None:
                _arrays_in(scanner, key)  # It passes over a value of any size.
            else:
                yield from _rows_at(scanner, rest)
    elif scanner.peek() == "[" and not path:
        yield from scanner.elements()
    else:  # The path goes on through an array, which is read whole.
        line, wanted = scanner.line, f"value.{path}"
        fields = with_nested_fields({"value": scanner.value()}, [wanted])
        rows = fields.get(find_column(fields, wanted) or "")
        yield from ((line, row) for row in rows) if isinstance(rows, list) else ()
