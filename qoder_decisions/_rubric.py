"""Rubrics: a class of questions, whose instances hold the answers."""

import json
import os
import tomllib
from pathlib import Path
from typing import Any, ClassVar

from attrs import evolve
from attrs.exceptions import FrozenInstanceError

from ._errors import InvalidRequestError, invalid
from ._questions import Question, Value
from ._records import Decision
from ._wire.encoding import unique_keys
from ._wire.requests import PreparedQuestions, QuestionList


class Rubric:
    """Subclass this with one attribute for each question, which is named after it.

    `client.decide` returns an instance, on which each attribute is the typed answer
    and `decision` is the record. Subclasses inherit questions, and may replace them.
    """

    questions: ClassVar[tuple[Question[Any], ...]] = ()
    decision: Decision

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, value in list(vars(cls).items()):
            path = f"{cls.__name__}.{name}"
            if isinstance(value, Question):
                if _is_reserved(name):
                    raise invalid(path, "is a name that Rubric uses itself; choose another")
                if value.name not in (None, name):
                    raise invalid(path, f"is named after its attribute; drop name={value.name!r}")
                setattr(cls, name, evolve(value, name=name))
            elif isinstance(value, tuple | list) and any(isinstance(v, Question) for v in value):
                raise invalid(path, "must be a single question; is there a stray comma?")
        found: dict[str, Question[Any]] = {}
        for base in reversed(cls.__mro__):
            found |= {q.name: q for q in vars(base).get("questions", ())}
            for name, value in vars(base).items():
                if isinstance(value, Question):
                    found[name] = evolve(value, name=name)
                elif not _is_reserved(name):
                    found.pop(name, None)
        cls.questions = tuple(found.values())
        if cls.questions:
            _check(cls)

    def __init__(self, decision: Decision) -> None:
        vars(self).update(
            {q.name: decision[q] for q in self.questions if q.name and not _is_reserved(q.name)},
            decision=decision,
        )

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(self.decision.id)

    def __repr__(self) -> str:
        answers = "".join(f"{q.name}={self.decision[q]!r}, " for q in self.questions)
        return f"{type(self).__name__}({answers}decision={self.decision.id!r})"

    def to_dict(self) -> dict[str, Value]:
        """Return each answer as a plain value, under its question's name."""
        return {str(q.name): self.decision[str(q.name)] for q in self.questions}

    @staticmethod
    def from_file(path: str | os.PathLike[str]) -> "type[Rubric]":
        """Read a JSON or TOML file of named `questions`, in the service's own shape."""
        path = Path(path)
        parse = tomllib.loads if _is_toml(path) else _strict_json
        try:
            data = parse(path.read_text(encoding="utf-8-sig"))
            questions = data.get("questions") if isinstance(data, dict) else data
            named = named_questions(PreparedQuestions.of(questions or []))
        except InvalidRequestError as error:
            raise InvalidRequestError(f"{path}: {error.message}", path=error.path) from None
        except (OSError, ValueError, RecursionError) as error:
            raise InvalidRequestError(f"{path} cannot be read as a rubric: {error}") from None
        attributes = {name: q for name, q in named.items() if not _is_reserved(name)}
        rubric: type[Rubric] = type("Rubric", (Rubric,), attributes)
        rubric.questions = tuple(named.values())
        return rubric

    @classmethod
    def to_file(cls, path: str | os.PathLike[str]) -> None:
        """Write the questions as JSON or TOML, as the file's extension says."""
        path = Path(path)
        questions = [question.to_dict() for question in cls.questions]
        if _is_toml(path):
            text = "\n".join(_toml_table("questions", question) for question in questions)
        else:
            text = json.dumps({"questions": questions}, ensure_ascii=False, indent=2) + "\n"
        path.write_text(text, encoding="utf-8")


Questions = QuestionList | type[Rubric]


def prepare_questions(questions: Questions, *, validate: bool = True) -> PreparedQuestions:
    if isinstance(questions, type) and issubclass(questions, Rubric):
        questions = questions.questions
    return PreparedQuestions.of(questions, validate=validate)


def named_questions(questionnaire: PreparedQuestions) -> dict[str, Question[Any]]:
    """The questions by name, for the places where each becomes a column."""
    named = {}
    for index, question in enumerate(questionnaire.questions):
        if question.name is None:
            raise invalid(f"questions[{index}].name", "is missing; here each question needs one")
        named[question.name] = question
    return named


def _is_reserved(name: str) -> bool:
    # `to_dict` is not reserved: a question of that name hides the method.
    return name in ("decision", "questions", "from_file", "to_file") or name.startswith("__")


def _check(rubric: type[Rubric]) -> None:
    for question in rubric.questions:
        try:
            PreparedQuestions.of([question])
        except InvalidRequestError as error:
            place = f"{rubric.__name__}.{question.name}"
            message, path = (
                t.replace("questions[0]", place) for t in (error.message, error.path or "")
            )
            raise InvalidRequestError(message, path=path, code=error.code) from None
    PreparedQuestions.of(rubric.questions)


def _is_toml(path: Path) -> bool:
    if path.suffix.lower() not in (".json", ".toml"):
        raise InvalidRequestError(f"{path}: a rubric file's name must end in .json or .toml.")
    return path.suffix.lower() == ".toml"


def _strict_json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=unique_keys)


def _toml_table(name: str, table: dict[str, Any]) -> str:
    # The strings, numbers and booleans of a valid question are spelt alike in JSON and TOML.
    lines = [f"[[{name}]]\n"]
    for key, value in table.items():
        if isinstance(value, list):
            lines += [_toml_table(f"{name}.{key}", option) for option in value]
        else:
            lines.append(f"{key} = {json.dumps(value, ensure_ascii=False)}\n")
    return "".join(lines)
