"""What the service sends back, as frozen values."""

from collections.abc import Mapping
from copy import deepcopy
from datetime import datetime
from functools import lru_cache
from typing import Any, Generic, TypeVar, overload

from attrs import field, frozen

from . import _structure as structure
from ._errors import invalid
from ._questions import Question, Value, read_question

T = TypeVar("T")


@frozen
class Answer:
    """One answer: a choice has a `value`, a score a `score`, an unknown type neither."""

    type: str
    name: str | None = None
    value: str | bool | None = None
    score: float | None = None

    @property
    def result(self) -> Value | None:
        """The value or the score, whichever this answer has."""
        return self.score if self.value is None else self.value


@frozen
class Context:
    """What was judged. All but `mode` describe a Session's events, and may be missing."""

    mode: str | None = None
    anchor_event_id: str | None = None
    first_event_id: str | None = None
    last_event_id: str | None = None
    included_segment_count: int | None = None
    included_event_count: int | None = None


@frozen
class Failure:
    """Why a Decision failed."""

    code: str | None = None
    message: str | None = None


class _Field(Generic[T]):
    """A field that is read from `raw` on first use, since most never are.

    If it has drifted to another shape it counts as missing, and costs no one the record.
    """

    def __init__(self, hook: structure.Hook) -> None:
        self._hook = hook

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, record: "Decision | None", owner: type) -> T:
        if record is None:
            return self  # type: ignore[return-value]
        try:
            value: T = self._hook(record.raw.get(self._name), None)
        except structure.PARSE_ERRORS:
            value = self._hook(None, None)
        vars(record)[self._name] = value
        return value


@frozen(slots=False)
class Decision:
    """The record of one evaluation. `status` is running, completed, failed, or something new.

    `decision[question]` is the typed answer and `decision["name"]` the plain one.
    `raw` is the record as it arrived, unknown fields and answer types included.
    """

    id: str
    status: str
    answers: tuple[Answer, ...]
    raw: Mapping[str, Any] = field(hash=False, repr=False)

    session_id = _Field[str | None](structure.optional_text)
    source = _Field[str | None](structure.optional_text)
    questions = _Field[tuple[Question[Value], ...]](structure.each(read_question))
    context = _Field[Context | None](structure.optional(structure.record(Context)))
    error = _Field[Failure | None](structure.optional(structure.record(Failure)))
    created_at = _Field[datetime | None](structure.timestamp)
    completed_at = _Field[datetime | None](structure.timestamp)

    __iter__ = None  # Or Python would try decision[0], decision[1] and so on.

    @overload
    def __getitem__(self, question: Question[T]) -> T: ...
    @overload
    def __getitem__(self, question: str) -> Value: ...
    def __getitem__(self, question: Question[Any] | str) -> Any:
        answer = self._answer_to(question)
        if isinstance(question, str):
            if answer is None or answer.result is None:
                raise KeyError(f"{self.id} ({self.status}) has no answer named {question!r}")
            return answer.result
        if answer is None or (position := question._position(answer.type, answer.result)) is None:
            raise KeyError(f"{self.id} ({self.status}) has no answer to {question.instructions!r}")
        return question._members[position] if question._members else answer.result

    def _answer_to(self, question: Question[Any] | str) -> Answer | None:
        if isinstance(question, str) or question.name is not None:
            name = question if isinstance(question, str) else question.name
            return next((answer for answer in self.answers if answer.name == name), None)
        pairs = zip(self.questions, self.answers, strict=False)
        return next((answer for asked, answer in pairs if asked == question), None)

    @property
    def emulated(self) -> bool:
        """Whether the emulator made this record, so that no model stands behind it."""
        return self.raw.get("emulated") is True

    def to_dict(self) -> dict[str, Any]:
        """Return the service's JSON for this record."""
        return deepcopy(dict(self.raw))

    @staticmethod
    def from_dict(data: Mapping[str, Any]) -> "Decision":
        """Rebuild a record from what `to_dict` gave. Bad data raises `InvalidRequestError`."""
        try:
            return read_decision(deepcopy(dict(data)))
        except KeyError as error:
            raise invalid("data", f"is not a Decision: it lacks {error}") from None
        except (*structure.PARSE_ERRORS, RecursionError) as error:
            raise invalid("data", f"is not a Decision: {error}") from None


@frozen
class Template:
    """The template that a Session was started from."""

    id: str | None = None
    name: str | None = None


@frozen
class Session:
    """An agent Session, without its configuration, which holds secrets."""

    id: str
    status: str | None = None
    identity_id: str | None = None
    template: Template | None = None
    source_type: str | None = None
    title: str | None = None
    metadata: Mapping[str, Any] = field(factory=dict, hash=False)
    created_at: datetime | None = None
    updated_at: datetime | None = None
    archived_at: datetime | None = None

    @property
    def at_rest(self) -> bool:
        """Whether no turn is under way."""
        return self.status in ("idle", "terminated")


@frozen
class Message:
    """One message of a Session.

    Attributes:
        id: The id of its event.
        role: Who wrote it: "user" or "agent".
        text: What it says. A part that is not text is named in brackets, as in "[image]".
        processed_at: When the service handled it, if that is known.
    """

    id: str
    role: str
    text: str
    processed_at: datetime | None = None


@frozen
class Page(Generic[T]):
    """One page of a listing, in the service's order."""

    data: tuple[T, ...]
    has_more: bool
    first_id: str | None = None
    last_id: str | None = None


def read_decision(data: Any) -> Decision:
    answers = data.get("answers")
    return Decision(
        structure.text(data["id"], None),
        structure.text(data["status"], None),
        () if answers is None else tuple(map(_answer, structure.array(answers, None))),
        data,
    )


_ANSWERS = {
    "choice": structure.record(Answer, omit=("score",)),
    "score": structure.record(Answer, omit=("value",)),
}


_other_answer = structure.record(Answer, omit=("value", "score"))


def _answer(data: Any) -> Answer:
    if (kind := data["type"]) in _ANSWERS:
        return _known_answer(kind, data.get("name"), data.get("value"), data.get("score"))
    answer: Answer = _other_answer(data, None)
    return answer


@lru_cache(maxsize=4096, typed=True)
def _known_answer(kind: str, name: object, value: object, score: object) -> Answer:
    """Answers come from short lists of options, so records can share them."""
    answer: Answer = _ANSWERS[kind](
        {"type": kind, "name": name, "value": value, "score": score}, None
    )
    return answer
