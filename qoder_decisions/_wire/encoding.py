"""Python values to JSON bytes: exactly, or refused with the place named.

The bytes are a stored format, since a key replays only with the same bytes. They
equal `json.dumps(value, ensure_ascii=False, separators=(",", ":"))` in UTF-8.
"""

import dataclasses
import math
import re
import sys
from collections.abc import Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

import attrs
import orjson

from .._errors import invalid
from .limits import MAX_BYTES, MAX_DEPTH, MAX_ITEMS, MAX_SIZE

_HARD_DEPTH = 128  # Holds even with the rules off, to catch a value that contains itself.

_FEW, _SHORT, _LARGE = 32, 200, 1 << 63

_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"
_FORBIDDEN = re.compile(_CONTROL)
_HALF_OF_A_PAIR = re.compile(r"[\ud800-\udfff]")
# Deleting these bytes is several times faster than the search, so it screens for it.
_SUSPECT = bytes({*range(32), 0x7F, 0xC2} - set(b"\t\n\r"))

COLOURS = re.compile(rf"\x1b\[[0-9;]*m|{_CONTROL}")
_TERMINAL_CODES = re.compile(
    rf"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-Z])|{_CONTROL}"
)


def encode(value: object, path: str, *, validate: bool = True, sort_keys: bool = False) -> bytes:
    """Encode a member of the request body, or raise `InvalidRequestError`."""
    try:
        checked = value if _is_small_and_flat(value) else _Walk(validate).visit(value, depth=2)
    except _EncodeError as refusal:
        problem, steps = refusal.problem, refusal.steps
    else:
        return orjson.dumps(checked, option=orjson.OPT_SORT_KEYS if sort_keys else 0)
    raise invalid(path + "".join(map(_step, reversed(steps))), problem)


def _is_small_and_flat(value: object) -> bool:
    """Tell whether a value surely needs no walk. That saves 2% of the CPU of a small create."""
    if type(value) is not dict or len(value) > _FEW:
        return False
    for key, item in value.items():
        if type(key) is not str or len(key) > _SHORT or not key.isprintable():
            return False
        if type(item) is str:
            if len(item) > _SHORT or not item.isprintable():
                return False
        elif type(item) is not int or not -_LARGE < item < _LARGE:
            return False
    return True


def strip_control(state: object) -> Any:
    """Copy a state as plain JSON values, without terminal codes or control characters.

    Tabs and line breaks stay. Half of an emoji, as in text that was cut, becomes U+FFFD.

    Args:
        state: Anything that `create` takes as a state.
    """
    return remove_pattern(_TERMINAL_CODES, state)


def remove_pattern(pattern: re.Pattern[str], value: object, depth: int = 0) -> Any:
    """Copy a value with `pattern` removed from its text. What cannot be sent is left as it is."""
    if type(value) is str and len(value) < _SHORT and value.isprintable():
        return value  # Keys and roles. This saves a tenth of a guard's work on a long chat.
    value = simplified(value)
    if isinstance(value, str):
        data = value.encode(errors="ignore")
        if len(data.translate(None, _SUSPECT)) == len(value.encode(errors="surrogatepass")):
            return value
        return _HALF_OF_A_PAIR.sub("\ufffd", pattern.sub("", value))
    if depth > _HARD_DEPTH:
        raise invalid("state", "is nested too deeply, or contains itself")
    if isinstance(value, list):
        return [remove_pattern(pattern, item, depth + 1) for item in value]
    if isinstance(value, dict):
        copy = {
            remove_pattern(pattern, k): remove_pattern(pattern, v, depth + 1)
            for k, v in value.items()
        }
        if len(copy) < len(value):
            raise invalid("state", "has keys that differ only by control characters")
        return copy
    return value


class _EncodeError(Exception):
    """Collects its path on the way out, so that good input pays nothing for it."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.steps: list[object] = []


class _Walk:
    """One pass that checks a value and copies it into what orjson writes exactly."""

    def __init__(self, validate: bool) -> None:
        self.validate = validate
        self.max_depth = MAX_DEPTH if validate else _HARD_DEPTH
        self.size = 0

    def visit(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is str:
            return self._text(value)
        if kind is dict or kind is list:
            return self._container(value, depth)
        if kind is bool or value is None:
            return value
        if kind is int or kind is float:
            if not abs(value) <= sys.float_info.max:
                raise _EncodeError("is not a finite number within a double's range")
            # orjson refuses long integers, and its floats are spelt differently by version.
            return orjson.Fragment(repr(value))
        simpler = simplified(value)
        if simpler is not value:
            return self.visit(simpler, depth)
        if isinstance(value, set | frozenset):
            raise _EncodeError("is a set, whose order changes between runs; pass sorted(...)")
        raise _EncodeError(f"is a {kind.__name__}, which has no JSON form")

    def _text(self, text: str) -> str:
        if len(text) < _SHORT and text.isprintable():  # Most are, and it is the quickest test.
            self.size += len(text)
            return text
        try:
            data = text.encode()
        except UnicodeEncodeError:
            raise _EncodeError(
                "holds half of a surrogate pair, as a cut emoji leaves; "
                "strip_control() or --strip-control replaces it"
            ) from None
        if self.validate:
            self._grow(len(data))
            if len(data.translate(None, _SUSPECT)) < len(data) and (bad := _FORBIDDEN.search(text)):
                raise _EncodeError(
                    f"holds the control character U+{ord(bad[0]):04X}; "
                    "strip_control() or --strip-control removes these"
                )
        return text

    def _container(self, value: dict[Any, Any] | list[Any], depth: int) -> Any:
        if depth > self.max_depth:
            raise _EncodeError(f"is nested more than {MAX_DEPTH} levels deep, counting the request")
        if self.validate:
            if len(value) > MAX_ITEMS:
                raise _EncodeError(f"has {len(value):,} items; the limit is {MAX_ITEMS:,}")
            self._grow(len(value))
        step: object = None
        try:
            if isinstance(value, list):
                items = []
                for step, item in enumerate(value):  # noqa: B007 - the handler reads it
                    items.append(self.visit(item, depth + 1))
                return items
            members = {}
            for step, item in value.items():
                key = self._text(step if type(step) is str else _key(step))
                if key in members:
                    raise _EncodeError("repeats a key once it is written as text")
                members[key] = self.visit(item, depth + 1)
            return members
        except _EncodeError as refusal:
            refusal.steps.append(step)
            raise

    def _grow(self, size: int) -> None:
        self.size += size
        if self.size > MAX_BYTES:
            raise _EncodeError(f"takes the request past its limit of {MAX_SIZE}")


def simplified(value: Any) -> Any:
    """Take one step toward a JSON type, or return the value itself if there is none."""
    if value is None or type(value) in (str, dict, list, bool, int, float):
        return value
    if isinstance(value, Enum):
        return simplified(value.value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return str(value) if value.is_finite() else math.nan
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, bytes | bytearray | memoryview | type):
        return value
    if isinstance(value, Sequence):
        return list(value)
    if attrs.has(type(value)):
        return attrs.asdict(value, recurse=False)
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
        return {name: getattr(value, name) for name in names}
    if hasattr(value, "model_dump"):  # pydantic
        return value.model_dump()
    if hasattr(value, "tolist"):  # NumPy, whose finest times would come out as integers.
        if getattr(getattr(value, "dtype", None), "kind", None) in ("m", "M"):
            return value.astype(str).tolist()
        plain = value.tolist()
        return value if type(plain) is type(value) else plain
    if isinstance(value, UUID | PurePath | timedelta) or _is_pydantic_scalar(value):
        return str(value)
    return value


def _is_pydantic_scalar(value: object) -> bool:
    """URLs and masked secrets, which `model_dump` leaves as objects."""
    return type(value).__module__ in ("pydantic.networks", "pydantic.types")


def _key(key: object) -> str:
    key = simplified(key)
    if type(key) not in (str, int):
        raise _EncodeError(f"has a {type(key).__name__} as its key; use text")
    return str(key)


def _step(step: object) -> str:
    if isinstance(step, str) and step.isidentifier():
        return f".{step[:80]}"
    if isinstance(step, str):
        return f"[{step[:80]!r}]"
    return f"[{step!r}]"


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, refusing the repeated key that would silently replace a value."""
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key!r} appears twice")
        members[key] = value
    return members
