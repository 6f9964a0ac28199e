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
    """One answer.

    Attributes:
        type: "choice", "score", or a type that is new to this client.
        name: Its question's name, if that has one.
        value: The chosen value, for a choice.
        score: The chosen level's score, for a score.
    """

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
    """What was judged. Any field may be missing.

    Attributes:
        mode: "state" or "session".
        anchor_event_id: The Session's newest event when it was read.
        first_event_id: The oldest event that the judge read.
        last_event_id: The newest event that the judge read.
        included_segment_count: How many pieces of context the judge read.
        included_event_count: How many events the judge read.
    """

    mode: str | None = None
    anchor_event_id: str | None = None
    first_event_id: str | None = None
    last_event_id: str | None = None
    included_segment_count: int | None = None
    included_event_count: int | None = None

    @property
    def _turn_id(self) -> str | None:
        """The id of the turn that was judged."""
        return self.anchor_event_id or self.last_event_id


@frozen
class Failure:
    """Why a Decision failed.

    Attributes:
        code: The error's code, such as "decision_timeout".
        message: What happened, in words.
    """

    code: str | None = None
    message: str | None = None


class _Field(Generic[T]):
    """A field that is read from `raw` on first use, since most never are.

    Reading every field at once would take about four times as long for each record.
    A field that has drifted to another shape counts as missing, and costs no one the record.
    """

    def __init__(self, hook: structure.Hook) -> None:
        self._hook = structure.lenient(hook)

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, record: "Decision | None", owner: type) -> T:
        if record is None:
            return self  # type: ignore[return-value]
        value: T = self._hook(record.raw.get(self._name), None)
        vars(record)[self._name] = value
        return value


@frozen(slots=False)
class Decision:
    """The record of one evaluation.

    `decision[question]` is the typed answer, and `decision["name"]` the plain one.
    Both raise `KeyError` if there is no such answer.

    Attributes:
        id: The record's id.
        status: "running", "completed", "failed", or a status that is new to this client.
        answers: The answers, in the order of the questions. Empty unless it completed.
        raw: The record as it arrived, unknown fields and answer types included.
        session_id: The Session that was judged, or None for a state.
        source: Where the request came from, such as "api".
        questions: The questions that were asked.
        context: What was judged.
        error: Why it failed, if it did.
        created_at: When it began, by the service's clock.
        completed_at: When it ended, by the service's clock.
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
        if question._members:
            return question._members[position]
        return answer.result

    def _answer_to(self, question: Question[Any] | str) -> Answer | None:
        if isinstance(question, str):
            return next((answer for answer in self.answers if answer.name == question), None)
        if question.name is not None:
            return self._answer_to(question.name)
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
        """Rebuild a record. Bad data raises `InvalidRequestError`.

        Args:
            data: What `to_dict` gave.
        """
        try:
            return read_decision(deepcopy(dict(data)))
        except KeyError as error:
            raise invalid("data", f"is not a Decision: it lacks {error}") from None
        except (*structure.PARSE_ERRORS, RecursionError) as error:
            raise invalid("data", f"is not a Decision: {error}") from None


@frozen
class Template:
    """The template that a Session was started from.

    Attributes:
        id: The template's id.
        name: Its name.
        version: The version that the Session uses.
    """

    id: str | None = None
    name: str | None = None
    version: int | None = None


@frozen
class Session:
    """An agent Session, without its configuration, which holds secrets.

    A field that is missing, or has an unexpected shape, is None.

    Attributes:
        id: The Session's id.
        status: "idle", "running", "rescheduling", "canceling" or "terminated".
        identity_id: The identity that it belongs to.
        template: The template that it was started from.
        source_type: What started it: "api", "im", "schedule" or "batch".
        title: Its title.
        metadata: The metadata that its owner gave it.
        created_at: When it was started.
        updated_at: When it last changed.
        archived_at: When it was archived, if it was.
        model: The name of the model that its agent uses.
        active_seconds: How long its agent has worked.
        duration_seconds: How long it has existed.
        credits: The Credits that it has used.
    """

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
    model: str | None = None
    active_seconds: int | None = None
    duration_seconds: int | None = None
    credits: float | None = None

    @property
    def at_rest(self) -> bool:
        """Whether it is not running. A Session that waits for a tool approval is at rest too."""
        return self.status in ("idle", "terminated")


@frozen
class Turn:
    """Where a Session stood when its agent stopped.

    Attributes:
        session_id: The Session.
        id: The id of its newest event that the judge reads, or None if there is nothing to judge.
        stop_reason: Why the agent stopped, if the service says: "end_turn", "requires_action",
            "terminated" or any other text.
        is_finished: False while an approval is due. A turn that ended in an error has finished.
    """

    session_id: str
    id: str | None
    stop_reason: str | None
    is_finished: bool
    _stop_event_id: str | None = field(default=None, alias="_stop_event_id", repr=False)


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
    """One page of a listing.

    Attributes:
        data: Its records, in the service's order.
        has_more: Whether another page follows in this direction.
        first_id: The cursor for the page before it.
        last_id: The cursor for the page after it.
    """

    data: tuple[T, ...]
    has_more: bool
    first_id: str | None = None
    last_id: str | None = None


def is_session_record(value: object) -> bool:
    """Tell whether plain data is what the service, or any SDK, keeps about a Session."""
    if not isinstance(value, dict) or not str(value.get("id")).startswith("sess_"):
        return False
    return value.get("type") == "session" or "config" in value or "identity_id" in value


def holds_session_record(value: object, *, is_whole: bool = True) -> bool:
    """Tell whether plain data is a Session's record, or has one with its secrets inside."""
    if isinstance(value, list):
        return any(holds_session_record(item, is_whole=False) for item in value)
    if not isinstance(value, dict):
        return False
    if is_session_record(value) and (is_whole or value.get("config")):
        return True
    return holds_session_record(list(value.values()))


def read_decision(data: Any) -> Decision:
    """Read the service's JSON. Raises one of `PARSE_ERRORS` if it is no record."""
    decision_id, status, given = data["id"], data["status"], data.get("answers")
    if type(decision_id) is not str or type(status) is not str:
        raise TypeError("its id and status must be text")
    if given is not None and type(given) is not list:
        raise TypeError("its answers must be a list")
    answers = []
    for answer in given or ():
        kind = answer["type"]
        if result_field := _RESULT_FIELDS.get(kind):
            answers.append(_known_answer(kind, answer.get("name"), answer.get(result_field)))
        else:
            answers.append(_other_answer(answer, None))
    return Decision(decision_id, status, tuple(answers), data)


_RESULT_FIELDS = {"choice": "value", "score": "score"}
_any_answer = structure.record(Answer)
_other_answer = structure.record(Answer, omit=("value", "score"))


# Answers come from short lists, so records share them. That halves the time to read a record.
@lru_cache(maxsize=4096, typed=True)
def _known_answer(kind: str, name: object, result: object) -> Any:
    return _any_answer({"type": kind, "name": name, _RESULT_FIELDS[kind]: result}, None)
