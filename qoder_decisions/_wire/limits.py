"""The service's limits, and the checks of questions, ids, keys and numbers."""

import math
import re
from collections.abc import Callable
from typing import Any
from uuid import UUID

from .._errors import DecisionsError, invalid, misconfigured

MAX_BYTES = 1 << 20
MAX_SIZE = "1 MiB"
MAX_DEPTH = 16
MAX_ITEMS = 1000
MAX_QUESTIONS = 32
MAX_OPTIONS = 32
MAX_NAME_BYTES = 128
MAX_PAGE_SIZE = 100

UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_OPTIONS_KEY = {"choice": "choices", "score": "levels"}
_USUAL_ID = re.compile(r"[A-Za-z0-9_-]{1,256}")
_NOT_IN_IDS = re.compile(r"[/\\?#]")


def check_questions(questions: list[Any]) -> None:
    """Check questions that are already plain JSON values."""
    _count(questions, "questions", 1, MAX_QUESTIONS)
    names = set()
    for index, question in enumerate(questions):
        path = f"questions[{index}]"
        _question(question, path)
        if "name" in question:
            name = checked_line(question["name"], f"{path}.name", MAX_NAME_BYTES)
            if name in names:
                raise invalid(f"{path}.name", f"repeats the name {name!r}")
            names.add(name)


def checked_id(value: object, path: str) -> str:
    """Return an id that the service takes and that is safe in a URL."""
    if type(value) is str and _USUAL_ID.fullmatch(value):
        return value
    text = checked_line(value, path, 256)
    if text != text.strip():
        raise invalid(path, "starts or ends with white space")
    if _NOT_IN_IDS.search(text) or text in (".", ".."):
        raise invalid(path, r"must not hold / \ ? or #, nor be . or ..")
    return text


def checked_key(key: object) -> str:
    """Return an idempotency key, trimmed as the service trims it."""
    if isinstance(key, UUID):
        return str(key)
    if isinstance(key, str):
        return checked_line(key.strip(), "idempotency_key", 256)
    raise invalid("idempotency_key", f"must be text or a UUID, not {type(key).__name__}; use str()")


def check_whole(
    value: object,
    name: str,
    low: int,
    high: int | None = None,
    *,
    error: Callable[[str, str], DecisionsError] = invalid,
) -> None:
    """Check a whole number. `error` builds what is raised, from the name and the problem."""
    if type(value) is int and low <= value and (high is None or value <= high):
        return
    if high is None:
        raise error(name, f"must be a whole number of at least {low}")
    raise error(name, f"must be a whole number from {low} to {high}")


def check_optional(value: object, name: str, low: int) -> None:
    """Check a whole number that may be left out."""
    if value is not None:
        check_whole(value, name, low)


def checked_seconds(value: float, name: str) -> float:
    """Return a length of time, or raise `ConfigurationError`."""
    if not isinstance(value, int | float) or not 0 < value < math.inf:
        raise misconfigured(name, "must be a finite number of seconds above 0")
    return value


def checked_timeout(value: float) -> float:
    """Return one call's timeout, which may have passed already, or raise `ConfigurationError`."""
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise misconfigured("timeout", "must be a finite number of seconds")
    return value


def _question(question: Any, path: str) -> None:
    if not isinstance(question, dict):
        raise invalid(path, "must be a question or a dict")
    kind = question.get("type")
    if kind not in ("choice", "score"):
        raise invalid(f"{path}.type", "must be 'choice' or 'score'")
    key = _OPTIONS_KEY[kind]
    _fields(question, path, "type", "name", "instructions", key)
    _text(question.get("instructions"), f"{path}.instructions")
    options = question.get(key)
    _count(options, f"{path}.{key}", 2, MAX_OPTIONS)
    for index, option in enumerate(question[key]):
        place = f"{path}.{key}[{index}]"
        if kind == "choice":
            _choice(option, place, earlier=question[key][:index])
        else:
            _level(option, place)
        if not isinstance(option.get("description", ""), str):
            raise invalid(f"{place}.description", "must be text")


def _choice(choice: Any, path: str, earlier: list[Any]) -> None:
    _fields(choice, path, "value", "description")
    value = choice.get("value")
    if not isinstance(value, str | bool) or value == "":
        raise invalid(f"{path}.value", "must be a boolean or text that is not empty")
    if any(other["value"] == value for other in earlier):
        raise invalid(f"{path}.value", f"repeats the value {value!r}")


def _level(level: Any, path: str) -> None:
    _fields(level, path, "label", "score", "description")
    _text(level.get("label"), f"{path}.label")
    if type(level.get("score")) not in (int, float):
        raise invalid(f"{path}.score", "must be a finite number")


def _fields(value: object, path: str, *known: str) -> None:
    if not isinstance(value, dict):
        raise invalid(path, f"must be an object with {', '.join(known)}")
    for key in value:
        if key not in known:
            raise invalid(f"{path}.{key}", f"is not a field here; use {', '.join(known)}")


def _count(items: object, path: str, low: int, high: int) -> None:
    rule = f"must be a list of {low} to {high} items"
    if not isinstance(items, list):
        raise invalid(path, rule)
    if not low <= len(items) <= high:
        raise invalid(path, f"{rule}, not {len(items)}")


def _text(value: object, path: str) -> str:
    if not isinstance(value, str) or not value:
        raise invalid(path, "must be text that is not empty")
    return value


def checked_line(value: object, path: str, max_bytes: int) -> str:
    """Return one line of text that is not empty."""
    text = _text(value, path)
    if UNPRINTABLE.search(text):
        raise invalid(path, "holds a control character")
    if len(text.encode()) > max_bytes:
        raise invalid(path, f"is longer than {max_bytes} bytes")
    return text
