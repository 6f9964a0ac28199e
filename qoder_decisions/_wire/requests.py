"""The body of a create request, checked and fixed before the first attempt."""

import json
import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import orjson
from attrs import define, frozen

from .. import _structure as structure
from .._errors import UnexpectedReplyError, invalid
from .._questions import Question, Value, as_double, read_question
from .._records import Decision, Session, Turn, holds_session_record
from .encoding import encode
from .limits import MAX_BYTES, MAX_SIZE, check_questions, checked_id

QuestionList = Iterable[Question[Any] | Mapping[str, Any]]


MAX_REPLY_BYTES = 8 << 20
"""Room for one record: 1 MiB of questions, were every character escaped."""

_IS_A_SESSION = (
    "holds a Session's own record, which has its secrets and none of its messages. "
    "To judge the Session, give its id as session_id"
)


@define(repr=False)
class Request:
    """One HTTP request. `path` is under the base URL."""

    method: str
    path: str
    body: bytes | None = None
    max_reply_bytes: int = MAX_REPLY_BYTES
    max_seconds: float = math.inf


@frozen
class PreparedQuestions:
    """The questions of a request: as bytes to send, and as values to hold the answers to."""

    encoded: bytes
    questions: tuple[Question[Value], ...]

    @classmethod
    def of(cls, questions: QuestionList, *, validate: bool = True) -> "PreparedQuestions":
        """Check and encode questions. Raises `InvalidRequestError`."""
        # A set's order differs between processes, and the request's bytes would with it.
        if not isinstance(questions, (list, tuple)) and (
            isinstance(questions, str | Mapping | set | frozenset)
            or not isinstance(questions, Iterable)
        ):
            raise invalid("questions", "must be a list of questions")
        dicts = [q._as_dict if isinstance(q, Question) else q for q in questions]
        if validate:
            try:
                return _prepare_cached(orjson.dumps(dicts))
            except orjson.JSONEncodeError:
                pass  # The exact encoder either takes it or says where the fault is.
        return _prepared(encode(dicts, "questions", validate=validate), validate)

    @classmethod
    def read(cls, encoded: bytes) -> "PreparedQuestions":
        return cls(encoded, tuple(map(read_question, json.loads(encoded))))

    def body(self, payload: bytes, *, validate: bool = True) -> bytes:
        """Join what is judged to the questions."""
        body = b'{%b,"questions":%b}' % (payload, self.encoded)
        if validate and len(body) > MAX_BYTES:
            place = "state" if len(body) > 2 * len(self.encoded) else "questions"
            raise invalid(place, f"makes the request {len(body):,} bytes; the limit is {MAX_SIZE}")
        return body

    def mismatch(self, decision: Decision) -> UnexpectedReplyError | None:
        """The error for a completed Decision that does not answer these questions."""
        answers = decision.answers
        if len(answers) != len(self.questions):
            return _unexpected(f"has {len(answers)} answers to {len(self.questions)} questions")
        for index, question in enumerate(self.questions):
            answer = answers[index]
            if (answer.name, answer.value, answer.score) in question._usual_answers:
                continue
            if answer.type != question.type or answer.name != question.name:
                return _unexpected(f"has a {answer.type} named {answer.name!r} at {index}")
            if as_double(answer.result) not in question._positions and question.values:
                return _unexpected(f"answers question {index} with a value not on offer")
        return None


def encode_payload(
    state: object, session_id: str | None, *, validate: bool = True, sort_keys: bool = False
) -> bytes:
    """Encode what is judged, as the first member of the body."""
    if (state is None) == (session_id is None):
        raise invalid("state", "or session_id must be given, and not both")
    if session_id is not None:
        if validate:
            checked_id(session_id, "session_id")
        return b'"session_id":' + encode(session_id, "session_id", validate=validate)
    if type(state) is not dict:
        _check_kind_of_state(state)
    data = encode(state, "state", validate=validate, sort_keys=sort_keys)
    if b'"sess_' in data and holds_session_record(json.loads(data)):
        raise invalid("state", _IS_A_SESSION)
    if validate:
        if not data.startswith(b'{"'):
            raise invalid("state", "must be an object with at least one field, as in {'text': …}")
        if b'"session_context":' in data and "session_context" in orjson.loads(data):
            raise invalid("state.session_context", "is reserved by the service; rename it")
    return b'"state":' + data


def _check_kind_of_state(state: object) -> None:
    if isinstance(state, Session):
        raise invalid("state", _IS_A_SESSION)
    if isinstance(state, Turn):
        raise invalid("state", "is a Turn. Give it to create() as turn=, or a job its session_id")
    if hasattr(state, "iloc"):
        raise invalid("state", f"is a pandas {type(state).__name__}; pass a row's to_dict()")


@lru_cache(maxsize=128)
def _prepare_cached(spelling: bytes) -> PreparedQuestions:
    """Check a list of questions once. Its JSON is the key, so a changed dict is noticed."""
    return _prepared(encode(json.loads(spelling), "questions"), validate=True)


def _prepared(encoded: bytes, validate: bool) -> PreparedQuestions:
    if validate:
        check_questions(orjson.loads(encoded))
    try:
        return PreparedQuestions.read(encoded)
    except structure.PARSE_ERRORS as error:
        raise invalid("questions", f"do not have the shape of questions: {error}") from None


def _unexpected(problem: str) -> UnexpectedReplyError:
    return UnexpectedReplyError(f"The Decision {problem}. Use retrieve() to see it as it is.")
