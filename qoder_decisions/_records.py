"""What the service sends back, as frozen values."""

from collections.abc import Mapping
from copy import deepcopy
from datetime import datetime
from typing import Any, Generic, TypeVar, overload

from attrs import field, frozen

from ._questions import Question, Value

T = TypeVar("T")

# Records made in bulk go without slots: a frozen class builds twice as fast that way.


@frozen(slots=False)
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


@frozen(slots=False)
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


@frozen(slots=False)
class Decision:
    """The record of one evaluation. `status` is running, completed, failed, or something new.

    `decision[question]` is the typed answer and `decision["name"]` the plain one.
    `raw` is the record as it arrived, unknown fields and answer types included.
    """

    id: str
    status: str
    session_id: str | None = None
    source: str | None = None
    questions: tuple[Question[Value], ...] = field(default=(), repr=False)
    answers: tuple[Answer, ...] = ()
    context: Context | None = None
    error: Failure | None = None
    created_at: datetime | None = None
    completed_at: datetime | None = None
    raw: Mapping[str, Any] = field(factory=dict, eq=False, repr=False)

    __iter__ = None  # Or Python would try decision[0], decision[1] and so on.

    @overload
    def __getitem__(self, question: Question[T]) -> T: ...
    @overload
    def __getitem__(self, question: str) -> Value: ...
    def __getitem__(self, question: Question[Any] | str) -> Any:
        if isinstance(question, str):
            return self._named(question)
        if question.name is not None:
            return question._typed(self._named(question.name))
        for asked, answer in zip(self.questions, self.answers, strict=False):
            if asked == question:
                return question._typed(answer.result)
        raise KeyError(f"{self.id} ({self.status}) has no answer to {question.instructions!r}")

    def _named(self, name: str) -> Value:
        for answer in self.answers:
            if answer.name == name and (result := answer.result) is not None:
                return result
        raise KeyError(f"{self.id} ({self.status}) has no choice or score named {name!r}")

    @property
    def emulated(self) -> bool:
        """Whether the emulator made this record, so that no model stands behind it."""
        return self.raw.get("emulated") is True

    def to_dict(self) -> dict[str, Any]:
        """Return the service's JSON for this record."""
        return deepcopy(dict(self.raw))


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
class Page(Generic[T]):
    """One page of a listing, in the service's order."""

    data: tuple[T, ...]
    has_more: bool
    first_id: str | None = None
    last_id: str | None = None
