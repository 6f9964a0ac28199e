"""A rubric's questions in a JSON or TOML file."""

import json
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from attrs import evolve

from ._errors import InvalidRequestError, invalid
from ._questions import Question, choice, score, yes_no
from ._wire.encoding import unique_keys


@contextmanager
def questions_of(path: Path) -> Iterator[Any]:
    """Give a file's questions, as dicts or as values. An error in the block names the file."""
    parse = tomllib.loads if _is_toml(path) else _strict_json
    try:
        data = parse(path.read_text(encoding="utf-8-sig"))
        questions = _questions_in(data)
        yield list(map(_in_full, questions)) if isinstance(questions, list) else questions
    except InvalidRequestError as error:
        raise InvalidRequestError(f"{path}: {error.message}", path=error.path) from None
    except (OSError, ValueError, RecursionError) as error:
        raise InvalidRequestError(f"{path} cannot be read as a rubric: {error}") from None


def write(path: Path, questions: list[dict[str, Any]]) -> None:
    if _is_toml(path):
        import tomli_w  # On use, to keep importing the package quick.

        text = tomli_w.dumps({"questions": questions})
    else:
        text = json.dumps({"questions": questions}, ensure_ascii=False, indent=2) + "\n"
    path.write_text(text, encoding="utf-8")


def _in_full(question: Any) -> Any:
    """Let the helpers spell out a short form. Whatever else is wrong is found later."""
    built: Question[Any]
    match question:
        case {"type": "yes_no", "choices": _}:
            raise invalid("A yes_no question", "takes yes and no, and no choices")
        case {"type": "yes_no"}:
            built, used = yes_no("", yes=question.get("yes"), no=question.get("no")), ["yes", "no"]
        case {"type": "choice", "choices": dict() as options}:
            built, used = choice("", options), ["choices"]
        case {"type": "choice", "choices": list(options)}:
            full = [one if isinstance(one, dict) else {"value": one} for one in options]
            return question | {"choices": full}
        case {"type": "score", "levels": dict() as levels}:
            steps = {label: _step(step) for label, step in levels.items()}
            built, used = score("", steps), ["levels"]
        case {"type": kind} if kind not in ("choice", "score"):
            raise invalid(f"The type {kind!r}", "must be 'yes_no', 'choice' or 'score'")
        case _:
            return question
    rest = {key: value for key, value in question.items() if key not in ("type", *used)}
    if rest.keys() != {"name", "instructions"}:
        return built.to_dict() | rest
    return evolve(built, **rest)


def _step(step: Any) -> Any:
    """A file has no tuples, so a score with its description is a list of two."""
    return tuple(step) if isinstance(step, list) and len(step) == 2 else step


def _questions_in(data: Any) -> Any:
    """The questions of a rubric file. A misspelt key must not drop one in silence."""
    if not isinstance(data, dict):
        return data or []
    for key in data:
        if key not in ("questions", "$schema"):
            raise invalid(
                repr(key),
                "is not a key of a rubric, so the judge would never read it. Put every question "
                "under questions, and any guidance in a question's instructions",
            )
    return data.get("questions", [])


def _is_toml(path: Path) -> bool:
    if path.suffix.lower() not in (".json", ".toml"):
        raise InvalidRequestError(f"{path}: a rubric file's name must end in .json or .toml.")
    return path.suffix.lower() == ".toml"


def _strict_json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=unique_keys)
