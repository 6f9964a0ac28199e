"""The documented input rules, applied to raw bytes.

They share no code with the client's checks, so that each can test the other.
"""

import json
import math
import re
from collections.abc import Collection
from typing import Any

from attrs import evolve

from ._messages import Incoming, Json, Refusal

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_CONTROL_IN_TEXT = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


def read_key(request: Incoming) -> str | None:
    keys = [key.strip() for key in request.header("idempotency-key")]
    if len(keys) > 1 or keys == [""]:
        raise Refusal(400, "Idempotency-Key is empty or repeated.")
    _require(not keys or _is_line(keys[0], 256), "Idempotency-Key is invalid")
    return keys[0] if keys else None


def read_create(request: Incoming) -> Json:
    if request.query:
        raise Refusal(400, "This route takes no query parameters.")
    if not "".join(request.header("content-type")).startswith("application/json"):
        raise Refusal(400, "Content-Type must be application/json.")
    if len(request.body) > 1 << 20:
        raise Refusal(413, "The request body exceeds 1 MiB.")
    try:
        body: Json = json.loads(request.body.decode(), object_pairs_hook=_object)
    except (ValueError, RecursionError):
        raise _invalid("the body is not JSON in UTF-8") from None
    _structure(body, depth=1)
    _shape(body, {"questions"}, {"state", "session_id"})
    _require(("state" in body) != ("session_id" in body), "give one of state and session_id")
    if "state" in body:
        _require(isinstance(body["state"], dict) and body["state"], "state must be a full object")
        _require("session_context" not in body["state"], "state.session_context is reserved")
    else:
        _require(_is_id(body["session_id"]), "session_id is invalid")
    questions = body["questions"]
    _require(isinstance(questions, list) and 1 <= len(questions) <= 32, "ask 1 to 32 questions")
    for question in questions:
        _question(question)
    names = [question["name"] for question in questions if "name" in question]
    _require(len(set(names)) == len(names), "question names must be unique")
    return body


def read_query(request: Incoming, filters: Collection[str]) -> dict[str, str]:
    query = dict(request.query)
    _require(len(query) == len(request.query), "a parameter is repeated")
    for name, value in query.items():
        _require(name in filters or name in ("after_id", "before_id", "limit"), f"unknown {name}")
        _require(_is_id(value) if name.endswith("_id") else value, f"{name} is invalid")
    _require(not ("after_id" in query and "before_id" in query), "give one cursor at most")
    _require(re.fullmatch("[1-9][0-9]?|100", query.setdefault("limit", "20")), "limit is invalid")
    return query


def read_session_query(request: Incoming) -> dict[str, str]:
    """`identity_ids` may be repeated, and an unknown filter is ignored."""
    identities = [value for name, value in request.query if name == "identity_ids"]
    query = [(name, value) for name, value in request.query if name != "identity_ids"]
    if identities:
        query.append(("identity_ids", ",".join(identities)))
    return read_query(evolve(request, query=query), [name for name, _ in query])


def check_id(value: str) -> str:
    _require(_is_id(value), "the id is invalid")
    return value


def _question(question: Any) -> None:
    _shape(question, {"type", "instructions"}, {"name", "choices", "levels"})
    _require(_is_text(question["instructions"]), "instructions must be text")
    _require(_is_line(question.get("name", "-"), 128), "a question's name is invalid")
    _require(question["type"] in ("choice", "score"), "type must be choice or score")
    own, other = ("choices", "levels") if question["type"] == "choice" else ("levels", "choices")
    options = question.get(own)
    _require(other not in question, f"this question takes no {other}")
    _require(isinstance(options, list) and 2 <= len(options) <= 32, f"give 2 to 32 {own}")
    for option in options:
        if own == "choices":
            _shape(option, {"value"}, {"description"})
            _require(type(option["value"]) is bool or _is_text(option["value"]), "bad choice value")
        else:
            _shape(option, {"label", "score"}, {"description"})
            _require(_is_text(option["label"]), "a level needs a label")
            _require(type(option["score"]) in (int, float), "a level's score must be a number")
        _require(isinstance(option.get("description", ""), str), "a description must be text")
    if own == "choices":
        _require(len({option["value"] for option in options}) == len(options), "a choice repeats")


def _structure(value: Any, depth: int) -> None:
    if isinstance(value, dict | list):
        _require(depth <= 16, "nesting exceeds 16 levels")
        _require(len(value) <= 1000, "an object or array exceeds 1,000 items")
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _structure(item, depth + 1)
    elif isinstance(value, str):
        _require(not _CONTROL_IN_TEXT.search(value), "a string holds a control character")
    elif type(value) in (int, float):
        _require(math.isfinite(float(str(value))), "a number is not a finite double")


def _object(pairs: list[tuple[str, Any]]) -> Json:
    members = dict(pairs)
    _require(len(members) == len(pairs), "a JSON key is repeated")
    return members


def _shape(value: Any, required: set[str], optional: set[str]) -> None:
    _require(isinstance(value, dict), "expected an object")
    _require(required <= value.keys(), f"missing field: {sorted(required - value.keys())}")
    _require(value.keys() <= required | optional, "unknown protocol field")


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value != ""


def _is_line(value: Any, limit: int) -> bool:
    return _is_text(value) and not _CONTROL.search(value) and len(value.encode()) <= limit


def _is_id(value: Any) -> bool:
    return _is_line(value, 256) and value == value.strip() and not set(value) & set("/\\?#")


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise _invalid(problem)


def _invalid(problem: str) -> Refusal:
    return Refusal(400, f"Invalid input: {problem}.", "invalid_decision_input")
