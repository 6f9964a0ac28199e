"""cattrs hooks that take exact types only. Its own turn "false" into True, and null into "None"."""

from collections.abc import Callable
from datetime import datetime
from types import NoneType
from typing import Any

import attrs
from cattrs import Converter
from cattrs.gen import make_dict_structure_fn, override

Hook = Callable[[Any, Any], Any]

PARSE_ERRORS = (AttributeError, KeyError, TypeError, ValueError)
"""What a hook raises on data of another shape."""


def exactly(*types: type) -> Hook:
    def hook(value: Any, _: Any) -> Any:
        if type(value) in types:
            return value
        raise TypeError(f"found {type(value).__name__} where {types[0].__name__} belongs")

    return hook


def timestamp(value: Any, _: Any) -> datetime | None:
    if value is None:
        return None
    moment = datetime.fromisoformat(value)
    if moment.tzinfo is None:
        raise ValueError("a timestamp has no time zone")
    return moment


text, optional_text, flag = exactly(str), exactly(str, NoneType), exactly(bool)
array, mapping = exactly(list), exactly(dict)

_LEAVES: dict[object, Hook] = {
    str: text,
    str | None: optional_text,
    str | bool: exactly(str, bool),
    str | bool | None: exactly(str, bool, NoneType),
    int | None: exactly(int, NoneType),
    float: exactly(float, int),
    float | None: exactly(float, int, NoneType),
    datetime | None: timestamp,
}
_converter = Converter(detailed_validation=False)
_converter.register_structure_hook_factory(lambda kind: kind in _LEAVES, lambda kind: _LEAVES[kind])


def record(cls: type, *, omit: tuple[str, ...] = (), **hooks: Hook) -> Hook:
    """Generate the hook for an attrs class, with `hooks` for the fields that are not leaves."""
    overrides: dict[str, Any] = {name: override(struct_hook=hook) for name, hook in hooks.items()}
    overrides |= {name: override(omit=True) for name in omit}
    return make_dict_structure_fn(cls, _converter, **overrides)


def lenient_record(cls: type, **hooks: Hook) -> Hook:
    """The same, where a field that may be None counts as missing if its shape has drifted."""
    optional_leaves = {
        field.name: lenient(_LEAVES[field.type])
        for field in attrs.fields(cls)
        if field.default is None and field.type in _LEAVES
    }
    return record(cls, omit=(), **(optional_leaves | hooks))


def optional(hook: Hook) -> Hook:
    return lambda value, _: None if value is None else hook(mapping(value, _), _)


def lenient(hook: Hook) -> Hook:
    """Let a value that has drifted to another shape count as missing."""

    def lenient_hook(value: Any, _: Any) -> Any:
        try:
            return hook(value, _)
        except PARSE_ERRORS:
            return hook(None, _)

    return lenient_hook


def each(hook: Hook) -> Hook:
    return lambda items, _: () if items is None else tuple([hook(i, _) for i in array(items, _)])
