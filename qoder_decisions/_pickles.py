"""What keeps pickles working from one release to the next."""

import sys
from collections.abc import Iterable
from typing import Any

import attrs


def publish(package: str, *, former_modules: Iterable[str]) -> None:
    """Make the classes and functions in a package's `__all__` safe to pickle.

    Each takes the package as its module, so that new pickles and tracebacks name no
    private file. Older pickles name one of the `former_modules`, which lead here too.
    """
    module = sys.modules[package]
    for name in module.__all__:
        value = getattr(module, name)
        if callable(value):
            value.__module__ = package
        if isinstance(value, type) and attrs.has(value):
            _fill_in_later_fields(value)
    for name in former_modules:
        sys.modules[f"{package}.{name}"] = module


def _fill_in_later_fields(cls: Any) -> None:
    """An old pickle lacks the fields that were added since. Give them their defaults."""
    restore = vars(cls).get("__setstate__", _restore_into_dict)

    def restore_with_defaults(self: object, state: dict[str, object]) -> None:
        for field in attrs.fields(cls):
            if isinstance(field.default, attrs.Factory):  # type: ignore[arg-type]
                state.setdefault(field.name, field.default.factory())
            elif field.default is not attrs.NOTHING:
                state.setdefault(field.name, field.default)
        restore(self, state)

    cls.__setstate__ = restore_with_defaults


def _restore_into_dict(instance: object, state: dict[str, object]) -> None:
    vars(instance).update(state)
