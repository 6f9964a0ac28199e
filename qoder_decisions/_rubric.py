"""Rubrics: a class of questions, whose instances hold the answers."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from attrs import evolve
from attrs.exceptions import FrozenInstanceError

from . import _rubric_file
from ._errors import InvalidRequestError, invalid
from ._questions import Question, Value
from ._records import Decision, read_decision
from ._wire.requests import PreparedQuestions, QuestionList

SCHEMA_MARK = "The answer to a Rubric question: "
"""How the description of each answer starts, in the JSON schema that Pydantic makes."""


class Rubric:
    """Subclass this with one attribute for each question, which is named after it.

    `client.decide` returns an instance, on which each of those attributes is the typed answer.
    Subclasses inherit questions. They replace one by its name, and drop one with None.

    Args:
        decision: A completed Decision that answers the rubric's questions.

    Attributes:
        questions: The class's questions, in order.
        decision: The record that an instance's answers come from.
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

    if not TYPE_CHECKING:  # A type checker would take any name for an attribute.

        def __getattr__(self, name: str) -> object:
            problem = f"{type(self).__name__} has no attribute {name!r}"
            if name == "decision":
                problem += ", since Pydantic keeps only its answers. Store decision.id beside it"
            raise AttributeError(problem)

    @property
    def __answers__(self) -> Decision:
        """The record that holds the answers, even if it was only made of them."""
        record: Decision = vars(self).get("decision") or vars(self)["__loaded__"]
        return record

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.__answers__ == self.__answers__

    def __hash__(self) -> int:
        return hash(self.__answers__.id)

    def __repr__(self) -> str:
        fields = [f"{q.name}={self.__answers__[q]!r}" for q in self.questions]
        if "decision" in vars(self):
            fields.append(f"decision={self.decision.id!r}")
        return f"{type(self).__name__}({', '.join(fields)})"

    def to_dict(self) -> dict[str, Value]:
        """Return each answer as a plain value, under its question's name."""
        return {str(q.name): self.__answers__[str(q.name)] for q in self.questions}

    @classmethod
    def from_dict(cls, data: Mapping[str, object]) -> Self:
        """Make a verdict from its answers, as for a unit test. Its `decision` is `emulated`.

        Args:
            data: What `to_dict` gives. An Enum's member may stand for its value.

        Raises:
            InvalidRequestError: An answer is missing, unknown or not on offer.
        """
        names = [str(question.name) for question in cls.questions]
        if not isinstance(data, Mapping) or set(data) != set(names):
            raise invalid("data", f"must have one answer for each of: {', '.join(names)}")
        record = {
            "id": "dec_from_dict",
            "status": "completed",
            "questions": [question.to_dict() for question in cls.questions],
            "answers": [_answer(q, data[str(q.name)]) for q in cls.questions],
            "emulated": True,
        }
        return cls(read_decision(record))

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> Any:
        """As a field of a Pydantic model, a verdict is validated and dumped as its dict."""
        from pydantic_core import core_schema as schema  # Only Pydantic calls this.

        def validate(value: Any) -> Rubric:
            if isinstance(value, cls):
                return value
            verdict = cls.from_dict(value)
            vars(verdict)["__loaded__"] = vars(verdict).pop("decision")
            return verdict

        def describe(question: Question[Any]) -> str:
            return SCHEMA_MARK + question.instructions

        fields = {
            str(question.name): schema.typed_dict_field(
                schema.literal_schema(question.values),
                metadata={"pydantic_js_updates": {"description": describe(question)}},
            )
            for question in cls.questions
        }
        as_dict = schema.typed_dict_schema(fields, extra_behavior="allow")
        dump = schema.plain_serializer_function_ser_schema(Rubric.to_dict, return_schema=as_dict)
        return schema.no_info_plain_validator_function(
            validate, json_schema_input_schema=as_dict, serialization=dump
        )

    @staticmethod
    def from_file(path: str | os.PathLike[str]) -> "type[Rubric]":
        """Read a rubric from a file. Raises `InvalidRequestError` if that is broken.

        Args:
            path: A .json or .toml file of named `questions`, in the service's own shape,
                or with the arguments of `yes_no`, `choice` and `score`.
        """
        with _rubric_file.questions_of(Path(path)) as questions:
            named = named_questions(PreparedQuestions.of(questions))
        # Reading makes a float of each score. A short form keeps its helper's spelling.
        named |= {str(q.name): q for q in questions if isinstance(q, Question)}
        attributes = {name: q for name, q in named.items() if not _is_reserved(name)}
        rubric: type[Rubric] = type("Rubric", (Rubric,), attributes)
        rubric.questions = tuple(named.values())
        return rubric

    @classmethod
    def to_file(cls, path: str | os.PathLike[str]) -> None:
        """Write the questions to a file that `from_file` reads.

        Args:
            path: Its name, which ends in .json or .toml.
        """
        _rubric_file.write(Path(path), [question.to_dict() for question in cls.questions])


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


def _answer(question: Question[Any], given: object) -> dict[str, Any]:
    """An answer in the service's shape. True is not taken for 1, nor 1 for True."""
    for value, member in zip(question.values, question._members or question.values, strict=True):
        is_equal = given == value and isinstance(given, bool) == isinstance(value, bool)
        if is_equal or given is member:
            key = "score" if question.levels else "value"
            return {"type": question.type, "name": question.name, key: value}
    raise invalid(f"data.{question.name}", f"must be one of {question.values}")


def _is_reserved(name: str) -> bool:
    # `to_dict` and `from_dict` are not reserved: a question of that name hides the method.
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
