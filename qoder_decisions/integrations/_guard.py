"""A guard with no framework. The adapters' guards are thin wrappers of it."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeVar

from attrs import asdict, frozen

from .._blocking import Client
from .._client import AsyncClient
from .._errors import ConfigurationError, DecisionsError, code_of, invalid
from .._questions import Question
from .._records import Decision
from .._wire.encoding import COLOURS, remove_pattern
from ._conversation import BAD_INPUT_ERRORS, MAX_STATE_BYTES, as_state, build_state
from ._judge import Judge, Step, answer_to, call, check_function, name_of, questions_in
from ._messages import plain_copies

T = TypeVar("T")

BlockIf = Callable[[T], bool | Awaitable[bool]]

_NO_RETURN = "block_if returned None. To let a step pass, add `return False` at its end."
TOOL_BLOCKED = "This tool call was blocked, and did not run."


@frozen
class Verdict:
    """What a guard has decided.

    Attributes:
        blocked: Whether the guard stopped the step.
        decision: The judge's Decision, or None if there was an error.
        error: The error that came instead of a Decision.
        omitted_messages: How many older messages the judge did not see.
    """

    blocked: bool
    decision: Decision | None = None
    error: DecisionsError | None = None
    omitted_messages: int = 0

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values. An error becomes its `code` and `message`."""
        fields = asdict(self, recurse=False)
        if self.decision is not None:
            fields["decision"] = self.decision.to_dict()
        if self.error is not None:
            fields["error"] = {"code": code_of(self.error), "message": str(self.error)}
        return fields

    model_dump = to_dict  # The OpenAI Agents SDK looks for this name, to save a run.


class BlockedError(Exception):
    """A guard has stopped a run.

    Attributes:
        verdict: Why it did.
    """

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict)
        self.verdict = verdict

    def __str__(self) -> str:
        return f"A guard blocked this step. {self.verdict.error or ''}".strip()


class Guard:
    """Decides whether a step of an agent may go on. Each function may be plain or async.

    The user's request and the step are judged whole, or the step is blocked.

    Args:
        client: Either client.
        questions: One question, or a Rubric, whose questions go in one request.
        block_if: A function of the answer, or of the Rubric's instance, that returns True
            or False. Without it, the question must be a `yes_no`, and a yes blocks.
        on_error: "block" or "allow": what to do when the service gives no answer. Input that
            is invalid, too large or not text is always blocked.
        state: Gets a copy of what would be sent, as a dict with `messages`, and returns what
            to send. Use it to redact.
        on_decision: Called with each Decision.
        on_failure: Called with each error that comes instead of an answer.
        timeout: The deadline for the answer, in seconds.
        max_bytes: The largest state to send. Older messages are left out to fit.
        skip_media: Put a word such as `[image]` in place of media, and do not block for it.

    Attributes:
        name: The name of its question or Rubric.

    Raises:
        ConfigurationError: A setting could never work.
    """

    def __init__(
        self,
        client: AsyncClient | Client,
        questions: Question[T] | type[T],
        *,
        block_if: BlockIf[T] | None = None,
        on_error: Literal["block", "allow"] = "block",
        state: Callable[[Any], object] | None = None,
        on_decision: Callable[[Decision], object] | None = None,
        on_failure: Callable[[DecisionsError], object] | None = None,
        timeout: float = 5.0,
        max_bytes: int = MAX_STATE_BYTES,
        skip_media: bool = False,
    ) -> None:
        self._questions = questions_in(questions)
        check_function(block_if, "block_if", "the answer")
        if block_if is None and not _is_yes_no(questions):
            raise ConfigurationError("Unless the question is a yes_no, say when with block_if=.")
        if on_error not in ("block", "allow"):
            raise ConfigurationError("on_error must be 'block' or 'allow'.")
        self.name = name_of(questions) or "qoder_decision"
        self._judge = Judge(client, timeout, max_bytes, state, on_decision, on_failure)
        self._on_error, self._skip_media = on_error, skip_media
        self._asked: Any = questions
        self._block_if: BlockIf[Any] = block_if or _is_yes

    async def check(
        self,
        messages: str | Iterable[object],
        *,
        extra: Mapping[str, object] | None = None,
        step: str | Sequence[str] | None = None,
    ) -> Verdict:
        """Judge a step. Errors of the input and of the service are in the verdict, not raised.

        Args:
            messages: The conversation in any format, oldest first. Text is the user's message.
            extra: What is under judgement, such as `{"tool_call": ...}`. Without it, that is
                the newest message, and all others since the agent's last word.
            step: A name for this step. The same step and state are paid for once.
        """
        return await self._check(messages, extra or {}, 0 if extra else None, step)

    def check_sync(
        self,
        messages: str | Iterable[object],
        *,
        extra: Mapping[str, object] | None = None,
        step: str | Sequence[str] | None = None,
    ) -> Verdict:
        """The same as `check`, for code that blocks.

        Args:
            messages: The conversation.
            extra: What is under judgement.
            step: A name for this step.
        """
        return self._judge.client._portal.call(self.check, messages, extra=extra, step=step)

    async def _check(
        self,
        messages: str | Iterable[object],
        extra: Mapping[str, object],
        keep: int | None,
        step: Step,
    ) -> Verdict:
        try:
            if step is not None and not step:
                raise invalid("step", "is empty. Name the step, or leave the argument out")
            if not isinstance(extra, Mapping):
                raise invalid("extra", "must be a dict, such as {'tool_call': ...}")
            state = await self._state(as_messages(messages), extra, keep)
            decision = await self._judge.ask(self._questions, state, step)
        except DecisionsError as error:
            blocked = isinstance(error, BAD_INPUT_ERRORS) or self._on_error == "block"
            action = "blocks" if blocked else "allows"
            consequence = f"The guard {self.name!r} got no answer, so it {action} the step"
            await self._judge.report(error, consequence)
            return Verdict(blocked, error=error)
        said: object = await call(self._block_if, answer_to(self._asked, decision))
        mistake = None
        if said is None:
            mistake = ConfigurationError(_NO_RETURN)
            await self._judge.report(mistake, f"The guard {self.name!r} blocks the step")
        return Verdict(bool(mistake or said), decision, mistake, state.get("omitted_messages", 0))

    async def _state(
        self, messages: list[object], extra: Mapping[str, object], keep: int | None
    ) -> dict[str, Any]:
        judge, skip_media = self._judge, self._skip_media
        if judge.state is None:
            return build_state(messages, extra, judge.max_bytes, keep=keep, skip_media=skip_media)
        # It gets a copy, so that redacting in place does not change the run's own input.
        copy = {"messages": plain_copies(messages), **remove_pattern(COLOURS, extra)}
        picked = await judge.pick(copy)
        return as_state(picked, "messages", judge.max_bytes, keep=keep, skip_media=skip_media)


def as_messages(messages: str | Iterable[Any]) -> list[Any]:
    if isinstance(messages, str):
        return [{"role": "user", "content": messages}]
    is_one = isinstance(messages, Mapping) or hasattr(messages, "model_dump")
    return [messages] if is_one else list(messages)


def check_guards(**guards: object) -> None:
    """Raise unless an adapter's arguments are `Guard`s or None, and at least one is given."""
    given = [guard for guard in guards.values() if guard is not None]
    if not given or not all(isinstance(guard, Guard) for guard in given):
        raise ConfigurationError(f"Give a Guard as one or more of: {', '.join(guards)}.")


def _is_yes_no(question: object) -> bool:
    return isinstance(question, Question) and all(type(v) is bool for v in question.values)


def _is_yes(answer: object) -> bool:
    return getattr(answer, "value", answer) is True  # An Enum of booleans gives its members.
