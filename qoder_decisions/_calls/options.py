"""Checks of the options that a client and its copies take."""

import inspect
import re
from collections.abc import Mapping
from typing import TypeVar

from .._errors import ConfigurationError, misconfigured
from .._retry import RetryPolicy
from .._wire.limits import UNPRINTABLE

T = TypeVar("T")

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OUR_HEADERS = (
    "Authorization",
    "Content-Length",
    "Content-Type",
    "Idempotency-Key",
    "X-Idempotency-Key",  # An older name of the same header.
)


def checked_policy(retry: object) -> RetryPolicy:
    if not isinstance(retry, RetryPolicy):
        raise ConfigurationError("retry must be a RetryPolicy, such as RetryPolicy(max_resends=3).")
    return retry


def checked_headers(headers: Mapping[str, str] | None) -> dict[str, str]:
    checked = {}
    for name, value in (headers or {}).items():
        if not _HEADER_NAME.fullmatch(name):
            raise ConfigurationError("A header's name holds a character that HTTP does not allow.")
        if not isinstance(value, str) or UNPRINTABLE.search(value):
            raise ConfigurationError(f"The header {name} must be text without control characters.")
        if name.title() in _OUR_HEADERS:
            raise ConfigurationError(f"The header {name} is set by the client itself.")
        checked[name.title()] = value
    return checked


def checked_hook(hook: T, name: str) -> T:
    if inspect.iscoroutinefunction(hook) or not (hook is None or callable(hook)):
        raise misconfigured(name, "must be a plain function; it is not awaited")
    return hook
