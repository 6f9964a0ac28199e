"""The noul, choice and score questions that Pydantic AI and LangChain share."""

import json
from collections.abc import Mapping
from typing import Any

from .._client import AsyncClient
from .._errors import invalid
from .._questions import Level, Question, Value, choice, yes_no
from .._records import Decision
from .._wire.encoding import strip_control
from .._wire.limits import MAX_NAME_BYTES, UNPRINTABLE


async def classify(
    client: AsyncClient, state: object, specs: Mapping[str, Any], timeout: float | None
) -> tuple[Decision, dict[str, dict[str, Any]]]:
    """Ask a framework's questions, and give each answer as that framework's fields."""
    questions = [_question(name, spec) for name, spec in specs.items()]
    decision = await client.create(questions=questions, state=state, timeout=timeout)
    pairs = zip(specs.items(), decision.answers, strict=True)
    return decision, {name: _fields(spec, answer.result) for (name, spec), answer in pairs}


def fallback_answers(
    specs: Mapping[str, Any], values: Mapping[str, Value]
) -> dict[str, Any] | None:
    """The caller's own answers as a framework's fields, or None unless each question has one."""
    if not specs.keys() <= values.keys():
        return None
    for name, spec in specs.items():
        if values[name] not in (offered := _question(name, spec).values):
            raise invalid(f"fallback.{name}", f"must be one of {list(offered)}")
    return {name: _fields(spec, values[name]) for name, spec in specs.items()}


def model_name(decision: Decision | None = None) -> str:
    return "qoder-emulator" if decision and decision.emulated else "qoder-decisions"


def _question(key: str, spec: Any) -> Question[Any]:
    # Answers are read by position, so a name that the service would refuse can be dropped.
    name = key if 0 < len(key.encode()) <= MAX_NAME_BYTES and not UNPRINTABLE.search(key) else None
    instructions, criteria = _text(spec.instructions) or key, spec.criteria
    if spec.type == "noul":
        yes, no = (_text(criteria.true), _text(criteria.false)) if criteria else (None, None)
        return yes_no(instructions, name=name, yes=yes, no=no)
    if spec.type == "choice":
        return choice(instructions, {label: _text(c) for label, c in criteria.items()}, name=name)
    levels = tuple(Level(_text(c) or str(index), index) for index, c in enumerate(criteria))
    return Question("score", instructions, name, levels=levels)


def _fields(spec: Any, answer: Value | None) -> dict[str, Any]:
    """The frameworks require probabilities. These 0s and 1s only mark the answer."""
    if spec.type == "noul":
        return {"type": "noul", "noul": float(bool(answer))}
    options = spec.criteria if spec.type == "choice" else range(len(spec.criteria))
    marks = {option: float(option == answer) for option in options}
    fields = {"type": spec.type, spec.type: answer, "confidence": 1.0, "probabilities": marks}
    return fields if spec.type == "choice" else fields | {"legend": dict(enumerate(spec.criteria))}


def _text(content: object) -> str | None:
    if content is None:
        return None
    cleaned = strip_control(content)
    return cleaned if isinstance(cleaned, str) else json.dumps(cleaned, ensure_ascii=False)
