"""The noul (yes or no), choice and score questions that Pydantic AI and LangChain share.

A "spec" is a question in a framework's own class.
"""

import json
from collections.abc import Mapping
from typing import Any

from .._errors import invalid
from .._questions import Level, Question, Value, choice, yes_no
from .._records import Decision
from .._wire.encoding import strip_control
from .._wire.limits import MAX_NAME_BYTES, UNPRINTABLE
from ._judge import Judge, Step
from ._messages import without_media


async def classify(
    judge: Judge, specs: Mapping[str, Any], state: object, step: Step
) -> tuple[Decision, dict[str, dict[str, Any]]]:
    """Ask a framework's questions, and give each answer as that framework's fields."""
    questions = [_question(name, spec) for name, spec in specs.items()]
    decision = await judge.ask(questions, state, step)
    pairs = zip(specs.items(), decision.answers, strict=True)
    return decision, {name: _fields(spec, answer.result) for (name, spec), answer in pairs}


def fallback_answers(
    specs: Mapping[str, Any], values: Mapping[str, Value]
) -> dict[str, Any] | None:
    """The caller's own answers as a framework's fields, or None unless each question has one."""
    if not specs.keys() <= values.keys():
        return None
    for name, spec in specs.items():
        offered = _question(name, spec).values
        if values[name] not in offered:
            raise invalid(f"fallback.{name}", f"must be one of {offered}")
    return {name: _fields(spec, values[name]) for name, spec in specs.items()}


def model_name(decision: Decision | None = None) -> str:
    if decision and decision.emulated:
        return "qoder-emulator"
    return "qoder-decisions"


def _question(key: str, spec: Any) -> Question[Any]:
    name = _usable_name(key)
    instructions = _text(spec.instructions) or key
    criteria = spec.criteria
    if spec.type == "noul":
        if not criteria:
            return yes_no(instructions, name=name)
        return yes_no(instructions, name=name, yes=_text(criteria.true), no=_text(criteria.false))
    if spec.type == "choice":
        descriptions = {label: _text(content) for label, content in criteria.items()}
        return choice(instructions, descriptions, name=name)
    levels = [Level(_text(content) or str(index), index) for index, content in enumerate(criteria)]
    return Question("score", instructions, name, levels=tuple(levels))


def _usable_name(key: str) -> str | None:
    """Answers are read by position, so a name that the service would refuse can be dropped."""
    if UNPRINTABLE.search(key) or not 0 < len(key.encode()) <= MAX_NAME_BYTES:
        return None
    return key


def _fields(spec: Any, answer: Value | None) -> dict[str, Any]:
    """The frameworks require probabilities. These 0s and 1s only mark the answer."""
    if spec.type == "noul":
        return {"type": "noul", "noul": float(bool(answer))}
    fields: dict[str, Any] = {"type": spec.type, spec.type: answer, "confidence": 1.0}
    options = spec.criteria
    if spec.type == "score":
        options = dict(enumerate(spec.criteria))
        fields["legend"] = options
    fields["probabilities"] = {option: float(option == answer) for option in options}
    return fields


def _text(content: object) -> str | None:
    if content is None:
        return None
    cleaned = strip_control(content)
    if isinstance(cleaned, str):
        return cleaned
    return json.dumps(without_media(cleaned, ("questions",), skip_media=False), ensure_ascii=False)
