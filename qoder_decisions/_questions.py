"""Typed questions, and the three functions that build them."""

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, TypeVar, overload

from attrs import asdict, field, frozen

from ._errors import invalid

T_co = TypeVar("T_co", covariant=True)
EnumT = TypeVar("EnumT", bound=Enum)
ValueT = TypeVar("ValueT", bound=str | bool | Enum)

Value = str | bool | float
"""An answer as the service gives it: a choice's value or a level's score."""


@frozen
class Choice:
    """One candidate of a choice question."""

    value: str | bool
    description: str | None = None


@frozen
class Level:
    """One step of a score question's scale."""

    label: str
    score: float
    description: str | None = None


class _Verdict(Protocol):
    @property
    def decision(self) -> object: ...


@frozen
class Question(Generic[T_co]):
    """A question whose answer is a `T_co`. Build one with `choice`, `yes_no` or `score`."""

    type: str
    instructions: str = ""
    name: str | None = None
    choices: tuple[Choice, ...] = ()
    levels: tuple[Level, ...] = ()
    _members: tuple[Any, ...] = field(default=(), eq=False, repr=False)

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

    def _position(self, answer: Value | None) -> int | None:
        # Python holds True equal to 1, and the service may hold a long integer as a double.
        for position, value in enumerate(self.values):
            if isinstance(value, str | bool) or isinstance(answer, str | bool | None):
                if type(value) is type(answer) and value == answer:
                    return position
            elif float(value) == float(answer):
                return position
        return None

    def _typed(self, answer: Value | None) -> Any:
        position = self._position(answer)
        if position is None:
            raise KeyError(f"the answer {answer!r} is not one that this question offers")
        return self._members[position] if self._members else answer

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
def choice(instructions: str, choices: Iterable[Any], *, name: str | None = None) -> Question[Any]:
    """Ask for one of `choices`: an Enum, a list of values, or `{value: description}`.

    Enum members come back as members. They are sent by value, or by name if the
    Enum has a value that is neither a string nor a boolean.
    """
    members = _ordered(choices, "choices")
    descriptions = choices if isinstance(choices, Mapping) else {}
    options = tuple(Choice(_sent_as(member), descriptions.get(member)) for member in members)
    return Question("choice", instructions, name, choices=options, members=members)


def yes_no(
    instructions: str, *, name: str | None = None, yes: str | None = None, no: str | None = None
) -> Question[bool]:
    """Ask for True or False. `yes` and `no` say when each applies."""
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

    `levels` is `{label: score}`, `{label: (score, description)}`, or an Enum of
    numbers, whose members then come back in place of the scores.
    """
    members: tuple[Enum, ...] = ()
    if isinstance(levels, type) and issubclass(levels, Enum):
        members = tuple(levels)
        levels = {member.name: member.value for member in members}
    if not isinstance(levels, Mapping):
        raise invalid("levels", "must be {label: score} or an Enum of numbers")
    steps = tuple(
        Level(label, *step) if isinstance(step, tuple) else Level(label, step)
        for label, step in levels.items()
    )
    return Question("score", instructions, name, levels=steps, members=members)


def _ordered(values: Iterable[Any], path: str) -> tuple[Any, ...]:
    # A set's order differs between processes, and the request's bytes would with it.
    if isinstance(values, str | set | frozenset) or not isinstance(values, Iterable):
        raise invalid(path, f"must be a list, a dict or an Enum, not {type(values).__name__}")
    return tuple(values)


def _sent_as(member: Any) -> Any:
    if not isinstance(member, Enum):
        return member
    by_value = all(isinstance(other.value, str | bool) for other in type(member))
    return member.value if by_value else member.name
