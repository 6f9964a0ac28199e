"""The emulator's answers: scripted where a script says so, else by counting shared words."""

import re
from enum import Enum
from typing import Any

from .._questions import Question
from ._messages import Json
from ._settings import Script

_WORD = re.compile(r"[\u3400-\u9fff]|[^\W\d_]{4,}")


def answer(question: Json, context: Json, script: Script) -> Json:
    name = question.get("name")
    if callable(script):
        scripted = script(question, context)
    else:
        by_text = {script_name(key): value for key, value in script.items()}
        scripted = by_text.get(name or "", by_text.get(question["instructions"]))
    options = question.get("choices") or question["levels"]
    if scripted is None:
        option = _closest(options, question["instructions"], context)
    else:
        option = _offered(options, scripted)
    key = "value" if question["type"] == "choice" else "score"
    return {"type": question["type"], **({"name": name} if name else {}), key: option[key]}


def script_name(key: Any) -> str:
    """A script names a question by its name, or gives the question itself."""
    if isinstance(key, Question):
        return key.name or key.instructions
    return str(key)


def _offered(options: list[Json], scripted: object) -> Json:
    spellings = [scripted.value, scripted.name] if isinstance(scripted, Enum) else [scripted]
    for wanted in spellings:
        for option in options:
            for offered in map(option.get, ("value", "score", "label")):
                if offered == wanted and isinstance(offered, bool) == isinstance(wanted, bool):
                    return option
    raise ValueError(f"the scripted answer {scripted!r} is not on offer")


def _closest(options: list[Json], instructions: str, context: Json) -> Json:
    seen = _stems(context)

    def overlap(option: Json) -> float:
        if "description" not in option and isinstance(option.get("value"), bool):
            return len(seen & _stems(instructions)) if option["value"] else 0.5
        return len(seen & _stems(option))

    return max(options, key=overlap)


def _stems(value: Any) -> set[str]:
    if isinstance(value, str):
        return {word[:5] for word in _WORD.findall(value.lower())}
    if isinstance(value, dict | list):
        return set().union(*map(_stems, value.values() if isinstance(value, dict) else value))
    return set()
