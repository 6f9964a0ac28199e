"""Typed questions, and the three functions that build them."""

from collections.abc import Iterable, Mapping
from enum import Enum
from functools import cached_property
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    Literal,
    Protocol,
    Self,
    TypeVar,
    get_args,
    get_origin,
    overload,
)

from attrs import asdict, field, frozen

from . import _structure as structure
from ._errors import invalid

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T_co = TypeVar("T_co", covariant=True)
EnumT = TypeVar("EnumT", bound=Enum)
ValueT = TypeVar("ValueT", bound=str | bool | Enum)

Value = str | bool | float
"""An answer as the service gives it: a choice's value or a level's score."""


@frozen
class Choice:
    """One candidate of a choice question.

    Attributes:
        value: The answer, if this one is chosen.
        description: When to choose it.
    """

    value: str | bool
    description: str | None = None


@frozen
class Level:
    """One step of a score question's scale.

    Attributes:
        label: Its name.
        score: The answer, if this one is chosen.
        description: When to choose it.
    """

    label: str
    score: float
    description: str | None = None


class _Verdict(Protocol):
    @property
    def decision(self) -> object: ...


@frozen(slots=False)
class Question(Generic[T_co]):
    """A question whose answer is a `T_co`. Build one with `choice`, `yes_no` or `score`.

    Attributes:
        type: "choice" or "score".
        instructions: What the judge is asked.
        name: The name of its answer. Jobs and rubrics need one.
        choices: The candidates of a choice.
        levels: The scale of a score.
    """

    type: str
    instructions: str = ""
    name: str | None = None
    choices: tuple[Choice, ...] = ()
    levels: tuple[Level, ...] = ()
    _members: tuple[Any, ...] = field(default=(), alias="_members", eq=False, repr=False)

    @property
    def values(self) -> list[Value]:
        """The answers that the service may give, in order."""
        return [c.value for c in self.choices] or [level.score for level in self.levels]

    def to_dict(self) -> dict[str, Any]:
        """Return the question in the service's JSON shape."""
        data: dict[str, Any] = {"type": self.type}
        if self.name is not None:
            data["name"] = self.name
        data["instructions"] = self.instructions
        for key, options in ("choices", self.choices), ("levels", self.levels):
            if options:
                data[key] = [asdict(o, filter=lambda _, v: v is not None) for o in options]
        return data

    def _position(self, kind: str, answer: Value | None) -> int | None:
        """Which option an answer is, if any. The type comes first, as True equals 1."""
        if kind != self.type:
            return None
        return self._positions.get(as_double(answer))

    @cached_property
    def _positions(self) -> dict[object, int]:
        return {as_double(value): position for position, value in enumerate(self.values)}

    @cached_property
    def _usual_answers(self) -> set[tuple[object, ...]]:
        """The name, value and score of each answer. To look there saves 1% of a create's CPU."""
        answers: set[tuple[object, ...]] = {(self.name, c.value, None) for c in self.choices}
        return answers | {(self.name, None, level.score) for level in self.levels}

    @cached_property
    def _as_dict(self) -> dict[str, Any]:
        return self.to_dict()

    if TYPE_CHECKING:
        # On a Rubric's instance, the attribute that held the question holds its answer.
        @overload
        def __get__(self, instance: _Verdict, owner: Any) -> T_co: ...
        @overload
        def __get__(self, instance: object, owner: Any) -> Self: ...
        def __get__(self, instance: object, owner: Any) -> Any: ...


@overload
def choice(
    instructions: str, choices: type[EnumT], *, name: str | None = None
) -> Question[EnumT]: ...
@overload
def choice(
    instructions: str, choices: Iterable[ValueT], *, name: str | None = None
) -> Question[ValueT]: ...
@overload
def choice(
    instructions: str, choices: "TypeForm[ValueT]", *, name: str | None = None
) -> Question[ValueT]: ...
def choice(instructions: str, choices: Any, *, name: str | None = None) -> Question[Any]:
    """Ask for one of several values.

    Args:
        instructions: What the judge is asked.
        choices: An Enum, a `Literal`, a list of strings and booleans, or `{value: description}`.
            Enum members come back as members. They are sent by value, or by name if
            the Enum has a value that is neither a string nor a boolean.
        name: The name of the answer.
    """
    choices = getattr(choices, "__value__", choices)  # The `type` statement wraps a Literal.
    members = get_args(choices) if get_origin(choices) is Literal else _ordered(choices, "choices")
    descriptions = choices if isinstance(choices, Mapping) else {}
    options = tuple(Choice(_sent_as(member), descriptions.get(member)) for member in members)
    return Question("choice", instructions, name, choices=options, _members=members)


def yes_no(
    instructions: str, *, name: str | None = None, yes: str | None = None, no: str | None = None
) -> Question[bool]:
    """Ask for True or False.

    Args:
        instructions: What the judge is asked.
        name: The name of the answer.
        yes: When the answer is True.
        no: When the answer is False.
    """
    return choice(instructions, {True: yes, False: no}, name=name)


@overload
def score(
    instructions: str, levels: type[EnumT], *, name: str | None = None
) -> Question[EnumT]: ...
@overload
def score(
    instructions: str,
    levels: Mapping[str, float | tuple[float, str]],
    *,
    name: str | None = None,
) -> Question[float]: ...
def score(instructions: str, levels: Any, *, name: str | None = None) -> Question[Any]:
    """Ask for one level of a scale, and get its score.

    Args:
        instructions: What the judge is asked.
        levels: `{label: score}`, `{label: (score, description)}`, or an Enum of numbers,
            whose members then come back in place of the scores.
        name: The name of the answer.
    """
    members: tuple[Enum, ...] = ()
    if isinstance(levels, type) and issubclass(levels, Enum):
        members = tuple(levels)
        levels = {member.name: member.value for member in members}
    if not isinstance(levels, Mapping):
        raise invalid("levels", "must be {label: score} or an Enum of numbers")
    steps = tuple(_level(label, step) for label, step in levels.items())
    return Question("score", instructions, name, levels=steps, _members=members)


def as_double(value: Value | None) -> Any:
    """The service may give a long integer back as the nearest double."""
    return float(value) if type(value) is int else value


def read_question(data: Any, _: object = None) -> Question[Value]:
    """Read the service's JSON. Of a type that is new, only the name can be understood."""
    hook = _other_question
    if data["type"] in ("choice", "score"):
        hook = _known_question
    question: Question[Value] = hook(data, None)
    return question


_known_question = structure.record(
    Question[Value],
    omit=("_members",),
    choices=structure.each(structure.record(Choice)),
    levels=structure.each(structure.record(Level)),
)
_other_question = structure.record(
    Question[Value], omit=("_members", "instructions", "choices", "levels")
)


def _level(label: str, step: Any) -> Level:
    if isinstance(step, tuple):
        return Level(label, *step)
    return Level(label, step)


def _ordered(values: Iterable[Any], path: str) -> tuple[Any, ...]:
    # A set's order differs between processes, and the request's bytes would with it.
    if isinstance(values, str | set | frozenset) or not isinstance(values, Iterable):
        raise invalid(path, f"must be a list, a dict or an Enum, not {type(values).__name__}")
    return tuple(values)


def _sent_as(member: Any) -> Any:
    if not isinstance(member, Enum):
        return member
    if all(isinstance(other.value, str | bool) for other in type(member)):
        return member.value
    return member.name
