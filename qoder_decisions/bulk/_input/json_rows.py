"""Rows from JSON Lines or a JSON array, one in memory at a time."""

import json
from collections.abc import Callable
from functools import partial

from attrs import define, field

from ..._wire.encoding import unique_keys
from .._columns import columns_named, normalize_name
from .._errors import InputError
from .json_scanner import Scanner, problem_of, scan
from .options import NumberedRows, ReadOptions, Rows
from .source import Source

MESSAGES = "messages"
"""The column of a row that is a bare list of messages."""

_ROLES = [
    "user",
    "human",
    "assistant",
    "ai",
    "agent",
    "model",
    "bot",
    "system",
    "developer",
    "tool",
    "function",
]
_CONTENT = ("content", "parts", "tool_calls")
_CONSTANTS = {"NaN": None, "Infinity": float("inf"), "-Infinity": float("-inf")}
_DECODER = json.JSONDecoder(object_pairs_hook=unique_keys, parse_constant=_CONSTANTS.get)
_DECODER_WITH_NAN = json.JSONDecoder(object_pairs_hook=unique_keys)


@define
class _Outline:
    """What a file that is one object holds.

    Attributes:
        arrays: The keys of its arrays of objects.
        kinds: What each of those arrays holds.
        nested: How many of its values are arrays or objects of any kind.
        plain: How many of its values are neither.
        has_id: Whether it has an id of its own, as a row does.
        is_one_line: Whether it could also be a file of JSON Lines.
    """

    arrays: list[str] = field(factory=list)
    kinds: dict[str, set[str]] = field(factory=dict)
    nested: int = 0
    plain: int = 0
    has_id: bool = False
    is_one_line: bool = True

    @property
    def chats(self) -> list[str]:
        """Its arrays of messages. Messages with ids are rows, unless the object has an id too."""
        allowed = {"message", "message with an id"} if self.has_id else {"message"}
        return [key for key, kinds in self.kinds.items() if kinds <= allowed]


def open_rows(source: Source, file_format: str, options: ReadOptions) -> Rows:
    dialect, decoder = options.dialect, _DECODER
    if not dialect.nan_as_null_in_state or keeps_nan_in_extras(options):
        decoder = _DECODER_WITH_NAN

    def rows(read: Callable[..., NumberedRows], description: str, *key: str) -> Rows:
        return Rows(partial(read, source, decoder, *key), description, same_columns=False)

    with scan(source, decoder) as scanner:
        start, first_line = scanner.peek(), scanner.line
        outline = None
        if start == "{" and file_format != "jsonl" and dialect.finds_json:
            outline = _outline(scanner, options.id_column or "id")
        may_be_chats = start == "[" and file_format != "json" and _is_judged(MESSAGES, options)
        has_chat_lines = may_be_chats and dialect.finds_json and _is_a_line_of_messages(scanner)
    if outline:
        if options.sheet is None and any(_is_judged(key, options) for key in outline.chats):
            return rows(_read_one, "one chat")
        if (
            key := _key_of_rows(source, first_line, outline, file_format, options.sheet)
        ) is not None:
            return rows(_read_wrapped, f"the JSON array {key!r}", key)
    elif options.sheet is not None:
        raise InputError(f"{source.name}: --sheet needs a workbook, or one JSON object.")
    if start == "[" and not has_chat_lines:
        return rows(_read_array, "a JSON array")
    return rows(_read_lines, "JSON Lines")


def keeps_nan_in_extras(options: ReadOptions) -> bool:
    """Whether rows come with NaN, which must still be taken out of their states."""
    dialect = options.dialect
    has_extras = bool(options.state_columns)
    return has_extras and dialect.nan_as_null_in_state and not dialect.nan_as_null_in_extras


def is_message(value: object) -> bool:
    if not isinstance(value, dict) or value.keys().isdisjoint(_CONTENT):
        return False
    return str(value.get("role")).lower() in _ROLES


def _kind_of(value: object, id_column: str) -> str:
    if not isinstance(value, dict):
        return "other"
    if not is_message(value):
        return "object"
    return "message with an id" if columns_named(value, id_column) else "message"


def _is_judged(key: str, options: ReadOptions) -> bool:
    """A user who names other columns, such as `content`, means each message as a row."""
    wanted = [name.partition(".")[0] for name in options.state_columns]
    return not wanted or bool(columns_named(wanted, key))


def _is_a_line_of_messages(scanner: Scanner) -> bool:
    line, count = scanner.line, 0
    for _, value in scanner.elements():
        if not is_message(value):
            return False
        count += 1
    return count > 0 and scanner.line == line


def _outline(scanner: Scanner, id_column: str) -> _Outline | None:
    """Look through the first object. None if more follows it, as in JSON Lines."""
    outline = _Outline()
    first_line = scanner.line
    for key in scanner.members():
        if scanner.peek() == "[":
            outline.nested += 1
            kinds = {_kind_of(item, id_column) for _, item in scanner.elements()}
            if kinds - {"other"}:
                outline.arrays.append(key)
                outline.kinds[key] = kinds
        elif isinstance(value := scanner.value(), dict):
            outline.nested += 1
        else:
            outline.plain += 1
            if normalize_name(key) == normalize_name(id_column) and value is not None:
                outline.has_id = True
    outline.is_one_line = scanner.line == first_line
    if scanner.peek():
        return None
    return outline


def _key_of_rows(
    source: Source, line: int, outline: _Outline, file_format: str, wanted: str | None
) -> str | None:
    """The key of the array that holds the rows, or None if the object itself is the one row."""
    arrays = outline.arrays
    if len(set(arrays)) < len(arrays):
        raise source.error(line, "the key of an array appears twice")
    if wanted in arrays:
        return wanted
    if outline.has_id and outline.is_one_line and file_format == "json" and wanted is None:
        return None
    may_be_lines = outline.is_one_line and file_format != "json"
    if len(arrays) == 1 and wanted is None and not may_be_lines:
        return arrays[0]
    as_one_row = "If the whole object is one row, put it between [ and ]"
    if outline.is_one_line:
        as_one_row = "If the whole object is one row, pass --format jsonl"
    if arrays:
        choices = " or ".join(f'--sheet "{key}"' for key in arrays)
        raise source.error(line, f"say which array holds the rows: {choices}. {as_one_row}")
    if wanted is not None:
        raise source.error(line, f"there is no array of objects named {wanted!r}")
    if outline.nested and not (outline.plain and may_be_lines):
        raise source.error(
            line,
            "the file must be an array of rows, or have one row a line. "
            f'From pandas, save it with orient="records". {as_one_row}',
        )
    return None


def _read_lines(source: Source, decoder: json.JSONDecoder) -> NumberedRows:
    for number, line in enumerate(source.lines(), 1):
        line = line.removeprefix("\ufeff").strip()  # Files that were joined keep their marks.
        if line == "{":
            raise source.error(number, "the file must be an array of rows, or have one row a line")
        if not line:
            continue
        try:
            row = decoder.decode(line)
        except (ValueError, RecursionError) as error:
            raise source.error(number, problem_of(error)) from None
        yield number, row


def _read_one(source: Source, decoder: json.JSONDecoder) -> NumberedRows:
    with scan(source, decoder) as scanner:
        scanner.peek()
        yield scanner.line, scanner.value()


def _read_array(source: Source, decoder: json.JSONDecoder) -> NumberedRows:
    with scan(source, decoder) as scanner:
        yield from scanner.elements()
        if scanner.peek():
            raise source.error(scanner.line, "there is more after the array's end")


def _read_wrapped(source: Source, decoder: json.JSONDecoder, wanted: str) -> NumberedRows:
    with scan(source, decoder) as scanner:
        for key in scanner.members():
            if scanner.peek() != "[":
                scanner.value()
                continue
            for line, value in scanner.elements():
                if key == wanted:
                    yield line, value
