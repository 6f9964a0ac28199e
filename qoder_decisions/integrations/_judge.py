"""What guards and routers share: their settings, their request, and their hooks."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from hashlib import sha256
from typing import Any, TypeVar, cast

from attrs import field, frozen

from .._blocking import async_side
from .._calls.hooks import log
from .._client import AsyncClient
from .._errors import ConfigurationError, DecisionsError, code_of, invalid, kind_of
from .._portal import run_in_caller
from .._questions import Question
from .._records import Decision
from .._rubric import Questions, Rubric, prepare_questions
from .._wire.encoding import encode
from .._wire.limits import checked_seconds
from ._conversation import MAX_STATE_BYTES

KEY_PREFIX = "qoder-step-"

T = TypeVar("T")
R = TypeVar("R")

Step = Sequence[str] | None
"""Names that stay the same when a framework repeats a step, and differ in any other run."""


@frozen
class Judge:
    """A client with the controls that every guard and router has. They are checked at once.

    Attributes:
        state: The user's function that picks what to send.
        on_decision: Told of each Decision.
        on_failure: Told of each error that is not raised.
    """

    client: AsyncClient = field(converter=async_side)
    timeout: float | None
    max_bytes: int = MAX_STATE_BYTES
    state: Callable[[Any], object] | None = None
    on_decision: Callable[[Decision], object] | None = None
    on_failure: Callable[[DecisionsError], object] | None = None
    _logged_codes: set[str] = field(factory=set)

    def __attrs_post_init__(self) -> None:
        if self.timeout is not None:
            checked_seconds(self.timeout, "timeout")
        if not isinstance(self.max_bytes, int | float) or not self.max_bytes > 0:
            raise ConfigurationError("max_bytes must be a number above 0.")
        check_function(self.state, "state", "what would be sent")
        check_function(self.on_decision, "on_decision", "the Decision")
        check_function(self.on_failure, "on_failure", "the error")

    async def pick(self, value: object) -> object:
        """What to send of a value. A `state` that has lost its `return` must not let all pass."""
        if self.state is None:
            return value
        picked = await call(self.state, value)
        if picked is None:
            raise invalid("state", "returned None, so there is nothing to judge. Return a state")
        return picked

    async def ask(self, questions: Sequence[Question[Any]], state: object, step: Step) -> Decision:
        """Get a Decision. Asking the same again in the same step costs nothing."""
        decision = await self.client.create(
            questions=questions,
            state=state,
            idempotency_key=key_for(step, questions, state),
            timeout=self.timeout,
        )
        self._logged_codes.clear()
        await _notify(self.on_decision, decision, "on_decision")
        return decision

    async def report(self, error: DecisionsError, consequence: str) -> None:
        """Make known an error that will not be raised.

        A permanent error comes back on every call, so it is logged as an error only
        once, until the next success.
        """
        if kind_of(error).is_temporary:
            log.warning("%s: %s", consequence, error)
        elif code_of(error) in self._logged_codes:
            log.info("%s: %s", consequence, error)
        else:
            self._logged_codes.add(code_of(error))
            log.error("%s. Trying again will not help: %s", consequence, error)
        await _notify(self.on_failure, error, "on_failure")


def key_for(step: Step, questions: Questions, state: object) -> str | None:
    """The key for one request in one step. With no step it is None, which means a random key.

    The request's bytes are part of the key, so changed input never reuses one. A saved
    run may be resumed by a later release, so the recipe must not change.
    """
    if step is None:
        return None
    parts = (
        encode(step, "step", validate=False),
        prepare_questions(questions).encoded,
        encode(state, "state", validate=False),
    )
    return KEY_PREFIX + sha256(b"".join(parts)).hexdigest()


def questions_in(asked: Question[Any] | type[Any]) -> Sequence[Question[Any]]:
    """The checked questions of a rubric, or the one question."""
    if isinstance(asked, str):
        raise invalid("question", "must be a question such as yes_no('…'), or a Rubric, not text")
    questions: Sequence[Any] = [asked]
    if isinstance(asked, type) and issubclass(asked, Rubric):
        questions = asked.questions
    prepare_questions(questions)
    return questions


def answer_to(asked: Question[T] | type[T], decision: Decision) -> T:
    """A question's typed answer, or a rubric's verdict."""
    if isinstance(asked, Question):
        return decision[asked]
    return cast("Callable[[Decision], T]", asked)(decision)


def name_of(asked: Question[Any] | type[Any]) -> str | None:
    if isinstance(asked, Question):
        return asked.name
    return asked.__name__


def check_function(function: object, name: str, argument: str) -> None:
    if function is not None and not callable(function):
        raise ConfigurationError(f"{name} must be a function of {argument}.")


async def call(function: Callable[[T], R | Awaitable[R]], argument: T) -> R:
    """Call a user's function, which may be plain or async. Under `invoke`, in its own thread."""
    result = await run_in_caller(partial(function, argument))
    if inspect.isawaitable(result):
        return cast(R, await result)
    return result


async def _notify(hook: Callable[[T], object] | None, value: T, name: str) -> None:
    if hook is None:
        return
    try:
        await call(hook, value)
    except Exception:  # A broken hook must not lose an answer that was paid for.
        log.exception("The %s hook raised", name)
