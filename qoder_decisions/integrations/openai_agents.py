"""Guardrails for the OpenAI Agents SDK. Each finishes before the step that it guards."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Generic, Literal, TypedDict, TypeVar, Unpack

from attrs import frozen

from .._blocking import Client
from .._calls.hooks import log
from .._client import AsyncClient
from .._errors import ConfigurationError, DecisionsError, InvalidRequestError, code_of
from .._extras import needs_extra
from .._questions import Question
from .._records import Decision
from .._wire.encoding import COLOURS, encode, remove_pattern
from ._conversation import (
    BAD_INPUT_ERRORS,
    MAX_STATE_BYTES,
    as_state,
    conversation_state,
    refuse_media,
)
from ._judge import Judge, answer_to, call, check_function, name_of, questions_in
from ._keys import Step

with needs_extra("openai-agents"):
    import agents
    from agents.tool_context import ToolContext
    from openai.types.responses import ResponseFunctionToolCall

__all__ = [
    "GuardrailHooks",
    "Verdict",
    "input_guardrail",
    "output_guardrail",
    "tool_input_guardrail",
    "tool_output_guardrail",
]

T = TypeVar("T")

_BlockIf = Callable[[T], bool | Awaitable[bool | None] | None]

_ONLY_NONE = (
    "The block_if of the guardrail %r has only ever returned None, which lets the step pass. "
    "Has it lost its `return`? If not, return False to say so."
)


@frozen
class Verdict:
    """A guardrail's `output_info`.

    Attributes:
        blocked: Whether the guardrail stopped the step.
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
        decision = error = None
        if self.decision is not None:
            decision = self.decision.to_dict()
        if self.error is not None:
            error = {"code": code_of(self.error), "message": str(self.error)}
        return {
            "blocked": self.blocked,
            "decision": decision,
            "error": error,
            "omitted_messages": self.omitted_messages,
        }

    model_dump = to_dict  # The SDK looks for this name when it saves a RunState.


class GuardrailHooks(agents.RunHooks[Any]):
    """Run hooks that show tool and output guardrails the earlier tool calls and results.

    The SDK gives a guardrail only the run's input, and offers the other items to hooks
    alone. Pass `hooks=GuardrailHooks()` to the Runner, or derive your own hooks from this.
    """

    async def on_llm_start(
        self,
        context: agents.RunContextWrapper[Any],
        agent: agents.Agent[Any],
        system_prompt: str | None,
        input_items: list[agents.TResponseInputItem],
    ) -> None:
        """Add what the model is about to read to `context.turn_input`, which guardrails get."""
        # When the server keeps the conversation, the model is sent only the newest items.
        not_sent = [item for item in context.turn_input if item not in input_items]
        context.turn_input = [*not_sent, *input_items]


class _Options(TypedDict, total=False):
    on_error: Literal["block", "allow"]
    state: Callable[[Any], object] | None
    on_decision: Callable[[Decision], object] | None
    on_failure: Callable[[DecisionsError], object] | None
    timeout: float
    max_bytes: int


def input_guardrail(
    client: AsyncClient | Client,
    question: Question[T] | type[T],
    *,
    block_if: _BlockIf[T] | None = None,
    **options: Unpack[_Options],
) -> agents.InputGuardrail[Any]:
    """Stop a run before the agent starts. The user's latest turn is judged whole.

    Input that is invalid, too large or not text is always blocked. Each function may be
    plain or async.

    Args:
        client: Either client.
        question: One question, or a Rubric, whose questions go in one request.
        block_if: A function of the answer, or of the Rubric's instance. Without it,
            the question must be a `yes_no`, and a yes blocks.

    Keyword Args:
        on_error (str): "block" (the default) or "allow": what to do when there is no answer,
            even if the cause is a missing or wrong token.
        state (Callable): Gets a copy of what would be sent, as a dict with `messages`, and
            returns what to send. Use it to redact.
        on_decision (Callable): Called with each Decision.
        on_failure (Callable): Called with each error that comes instead of an answer.
        timeout (float): The deadline for the answer, in seconds. The default is 5.
        max_bytes (int): The largest state to send. Older messages are left out to fit.

    Raises:
        ConfigurationError: A setting could never work.
    """
    guard = _Guard(client, question, block_if, **options)

    async def check(
        _: object, __: object, items: str | list[Any]
    ) -> agents.GuardrailFunctionOutput:
        messages = _messages(items)
        verdict = await guard.check(messages, keep=_length_of_last_turn(messages))
        return agents.GuardrailFunctionOutput(verdict, verdict.blocked)

    return agents.InputGuardrail(check, guard.name, run_in_parallel=False)


def output_guardrail(
    client: AsyncClient | Client,
    question: Question[T] | type[T],
    *,
    block_if: _BlockIf[T] | None = None,
    **options: Unpack[_Options],
) -> agents.OutputGuardrail[Any]:
    """Withhold the agent's final output.

    It takes the keyword arguments of `input_guardrail` too.

    Args:
        client: Either kind of client.
        question: One question, or a Rubric, whose questions go in one request.
        block_if: A function of the answer, or of the Rubric's instance. By default a yes blocks.
    """
    guard = _Guard(client, question, block_if, **options)

    async def check(
        context: agents.RunContextWrapper[Any], _: object, output: object
    ) -> agents.GuardrailFunctionOutput:
        verdict = await guard.check(context.turn_input, {"output": output})
        return agents.GuardrailFunctionOutput(verdict, verdict.blocked)

    return agents.OutputGuardrail(check, guard.name)


def tool_input_guardrail(
    client: AsyncClient | Client,
    question: Question[T] | type[T],
    *,
    block_if: _BlockIf[T] | None = None,
    **options: Unpack[_Options],
) -> agents.ToolInputGuardrail[Any]:
    """Keep a tool from running, and tell the model so.

    It takes the keyword arguments of `input_guardrail` too.

    Args:
        client: Either kind of client.
        question: One question, or a Rubric, whose questions go in one request.
        block_if: A function of the answer, or of the Rubric's instance. By default a yes blocks.
    """
    guard = _Guard(client, question, block_if, **options)

    async def check(data: agents.ToolInputGuardrailData) -> agents.ToolGuardrailFunctionOutput:
        return await guard.check_tool(data, "This tool call was blocked, and did not run.")

    return agents.ToolInputGuardrail(check, guard.name)


def tool_output_guardrail(
    client: AsyncClient | Client,
    question: Question[T] | type[T],
    *,
    block_if: _BlockIf[T] | None = None,
    **options: Unpack[_Options],
) -> agents.ToolOutputGuardrail[Any]:
    """Keep a tool's output from the model.

    It takes the keyword arguments of `input_guardrail` too.

    Args:
        client: Either kind of client.
        question: One question, or a Rubric, whose questions go in one request.
        block_if: A function of the answer, or of the Rubric's instance. By default a yes blocks.
    """
    guard = _Guard(client, question, block_if, **options)

    async def check(data: agents.ToolOutputGuardrailData) -> agents.ToolGuardrailFunctionOutput:
        notice = "This tool ran, but its output was withheld."
        return await guard.check_tool(data, notice, tool_output=_in_full(data.output))

    return agents.ToolOutputGuardrail(check, guard.name)


class _Guard(Generic[T]):
    """What the four guardrails share: it turns what they saw into a Verdict."""

    def __init__(
        self,
        client: AsyncClient | Client,
        question: Question[T] | type[T],
        block_if: _BlockIf[T] | None,
        *,
        on_error: Literal["block", "allow"] = "block",
        state: Callable[[Any], object] | None = None,
        on_decision: Callable[[Decision], object] | None = None,
        on_failure: Callable[[DecisionsError], object] | None = None,
        timeout: float = 5.0,
        max_bytes: int = MAX_STATE_BYTES,
    ) -> None:
        self._questions = questions_in(question)
        check_function(block_if, "block_if", "the answer")
        if block_if is None and not _is_yes_no(question):
            raise ConfigurationError("Unless the question is a yes_no, say when with block_if=.")
        if on_error not in ("block", "allow"):
            raise ConfigurationError("on_error must be 'block' or 'allow'.")
        self.name = name_of(question) or "qoder_decision"
        self._judge = Judge(client, timeout, max_bytes, state, on_decision, on_failure)
        self._asked = question
        self._block_if: _BlockIf[T] = block_if or _is_yes
        self._on_error = on_error
        self._has_asked_block_if = False

    async def check(
        self,
        messages: Sequence[object],
        extra: Mapping[str, object] | None = None,
        *,
        keep: int = 0,
        step: Step = None,
    ) -> Verdict:
        try:
            state = await self._state(messages, extra or {}, keep)
            decision = await self._judge.ask(self._questions, state, step)
        except DecisionsError as error:
            blocked = isinstance(error, BAD_INPUT_ERRORS) or self._on_error == "block"
            action = "blocks" if blocked else "allows"
            consequence = f"The guardrail {self.name!r} got no answer, so it {action} the step"
            await self._judge.report(error, consequence)
            return Verdict(blocked, error=error)
        said: object = await call(self._block_if, answer_to(self._asked, decision))
        if said is None and not self._has_asked_block_if:
            log.warning(_ONLY_NONE, self.name)
        self._has_asked_block_if = True
        return Verdict(bool(said), decision, omitted_messages=state.get("omitted_messages", 0))

    async def _state(
        self, messages: Sequence[object], extra: Mapping[str, object], keep: int
    ) -> dict[str, Any]:
        max_bytes = self._judge.max_bytes
        if self._judge.state is None:
            return conversation_state(
                messages, extra=extra, keep=keep, max_bytes=max_bytes, strict=True
            )
        # It gets a copy, so that redacting in place does not change the run's own input.
        picked = await self._judge.pick(remove_pattern(COLOURS, {"messages": messages, **extra}))
        return as_state(picked, "messages", max_bytes, strict=True, keep=keep)

    async def check_tool(
        self, data: agents.ToolInputGuardrailData, notice: str, **extra: object
    ) -> agents.ToolGuardrailFunctionOutput:
        context = data.context
        tool_call = {"name": context.tool_name, "arguments": context.tool_arguments}
        fields = {"tool_call": tool_call, **extra}
        verdict = await self.check(context.turn_input, fields, step=_repeatable_step(context))
        if verdict.blocked:
            return agents.ToolGuardrailFunctionOutput.reject_content(notice, verdict)
        return agents.ToolGuardrailFunctionOutput.allow(verdict)


def _repeatable_step(context: ToolContext[Any]) -> Step:
    """The tool call, if the SDK may check it again: before its approval, or in a resumed run.

    A run has no id, and some models give the same call ids in every run. So the id is
    used only where it is needed.
    """
    settings = context.run_config and context.run_config.tool_execution
    checks_early = settings and settings.pre_approval_tool_input_guardrails
    if checks_early or context.is_tool_approved(context.qualified_tool_name, context.tool_call_id):
        return "openai-agents", context.tool_call_id
    return None


def _is_yes_no(question: object) -> bool:
    return isinstance(question, Question) and all(type(v) is bool for v in question.values)


def _is_yes(answer: object) -> bool:
    return getattr(answer, "value", answer) is True  # An Enum of booleans gives its members.


def _length_of_last_turn(messages: list[Any]) -> int:
    """How many messages follow the last reply that the user has answered."""
    user_has_answered = False
    for count, message in enumerate(reversed(messages)):
        role = message.get("role")
        if role == "assistant" and user_has_answered:
            return count
        if role == "user":
            user_has_answered = True
    return len(messages)


def _in_full(output: object) -> object:
    """The model gets a value's text or its JSON, and either may hold what the other hides."""
    if isinstance(output, str):
        return output
    try:
        as_json = encode(output, "output", validate=False).decode()
    except InvalidRequestError:
        return _as_the_model_gets(output)
    try:
        value = remove_pattern(COLOURS, output)
        encode({"tool_output": {"value": value}}, "state")
        refuse_media(value, "output")
    except InvalidRequestError:  # As data, it breaks a rule or looks like a file.
        return {"text": _as_the_model_gets(output), "json": as_json}
    return {"text": str(output), "value": output}


def _as_the_model_gets(output: object) -> object:
    """Text, or blocks if the SDK takes the output for an image or a file."""
    call = ResponseFunctionToolCall(type="function_call", call_id="", name="", arguments="")
    return agents.ItemHelpers.tool_call_output_item(call, output)["output"]


def _messages(items: str | Sequence[Any]) -> list[Any]:
    if isinstance(items, str):
        return [{"role": "user", "content": items}]
    return list(items)
