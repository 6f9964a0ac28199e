"""Guardrails for the OpenAI Agents SDK. Each finishes before the step that it guards."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Generic, Literal, TypedDict, TypeVar, Unpack

from attrs import field, frozen

from .._blocking import Client, async_side
from .._client import AsyncClient
from .._errors import ConfigurationError, DecisionsError, InvalidRequestError
from .._extras import needs_extra
from .._questions import Question
from .._records import Decision
from .._wire.encoding import encode
from .._wire.requests import PreparedQuestions
from ._conversation import BAD_INPUT_ERRORS, MAX_STATE_BYTES, conversation_state

with needs_extra("openai-agents"):
    import agents

__all__ = [
    "Verdict",
    "input_guardrail",
    "output_guardrail",
    "tool_input_guardrail",
    "tool_output_guardrail",
]

T = TypeVar("T")

log = logging.getLogger("qoder_decisions")


@frozen
class Verdict:
    """A guardrail's `output_info`. It has a `decision`, or the `error` that came instead.

    `omitted_messages` counts older messages that the judge did not see.
    """

    blocked: bool
    decision: Decision | None = None
    error: DecisionsError | None = None
    omitted_messages: int = 0


class _Options(TypedDict, total=False):
    on_error: Literal["block", "allow"]
    timeout: float
    max_bytes: int


def input_guardrail(
    client: AsyncClient | Client,
    question: Question[T],
    *,
    block_if: Callable[[T], bool] | None = None,
    **options: Unpack[_Options],
) -> agents.InputGuardrail[Any]:
    """Stop a run, before the agent starts, on a yes or when `block_if(answer)` holds.

    It also blocks if there is no answer within `timeout` (5 seconds), unless
    `on_error` is "allow". What is too large to judge whole is always blocked.
    """
    guard = _Guard(client, question, block_if, **options)

    async def check(
        _: object, __: object, items: str | list[Any]
    ) -> agents.GuardrailFunctionOutput:
        messages = _messages(items)
        verdict = await guard.judge(messages, keep=_last_turn(messages))
        return agents.GuardrailFunctionOutput(verdict, verdict.blocked)

    return agents.InputGuardrail(check, guard.name, run_in_parallel=False)


def output_guardrail(
    client: AsyncClient | Client,
    question: Question[T],
    *,
    block_if: Callable[[T], bool] | None = None,
    **options: Unpack[_Options],
) -> agents.OutputGuardrail[Any]:
    """Withhold the agent's final output. The options are those of `input_guardrail`."""
    guard = _Guard(client, question, block_if, **options)

    async def check(
        context: agents.RunContextWrapper[Any], _: object, output: object
    ) -> agents.GuardrailFunctionOutput:
        verdict = await guard.judge(_messages(context.turn_input), {"output": output})
        return agents.GuardrailFunctionOutput(verdict, verdict.blocked)

    return agents.OutputGuardrail(check, guard.name)


def tool_input_guardrail(
    client: AsyncClient | Client,
    question: Question[T],
    *,
    block_if: Callable[[T], bool] | None = None,
    **options: Unpack[_Options],
) -> agents.ToolInputGuardrail[Any]:
    """Keep a tool from running, and tell the model so. The options are as for the input."""
    guard = _Guard(client, question, block_if, **options)

    async def check(data: agents.ToolInputGuardrailData) -> agents.ToolGuardrailFunctionOutput:
        return await guard.judge_tool(data, "This tool call was blocked, and did not run.")

    return agents.ToolInputGuardrail(check, guard.name)


def tool_output_guardrail(
    client: AsyncClient | Client,
    question: Question[T],
    *,
    block_if: Callable[[T], bool] | None = None,
    **options: Unpack[_Options],
) -> agents.ToolOutputGuardrail[Any]:
    """Keep a tool's output from the model. The options are those of `input_guardrail`."""
    guard = _Guard(client, question, block_if, **options)

    async def check(data: agents.ToolOutputGuardrailData) -> agents.ToolGuardrailFunctionOutput:
        notice = "This tool ran, but its output was withheld."
        return await guard.judge_tool(data, notice, tool_output=_in_full(data.output))

    return agents.ToolOutputGuardrail(check, guard.name)


@frozen
class _Guard(Generic[T]):
    client: AsyncClient | Client
    question: Question[T]
    block_if: Callable[[T], bool] | None
    on_error: Literal["block", "allow"] = field(default="block", kw_only=True)
    timeout: float = field(default=5.0, kw_only=True)
    max_bytes: int = field(default=MAX_STATE_BYTES, kw_only=True)

    def __attrs_post_init__(self) -> None:
        PreparedQuestions.of([self.question])
        if self.block_if is None and any(type(v) is not bool for v in self.question.values):
            raise ConfigurationError("Unless the question is a yes_no, say when with block_if=.")
        if self.block_if is not None and not callable(self.block_if):
            raise ConfigurationError("block_if must be a function of the answer.")
        if self.on_error not in ("block", "allow"):
            raise ConfigurationError("on_error must be 'block' or 'allow'.")

    @property
    def name(self) -> str:
        return self.question.name or "qoder_decision"

    async def judge(
        self, messages: Sequence[object], extra: Mapping[str, object] | None = None, keep: int = 0
    ) -> Verdict:
        try:
            state = conversation_state(messages, extra=extra, keep=keep, max_bytes=self.max_bytes)
            decision = await async_side(self.client).create(
                questions=[self.question], state=state, timeout=self.timeout
            )
        except DecisionsError as error:
            blocked = isinstance(error, BAD_INPUT_ERRORS) or self.on_error == "block"
            log.warning("%s %s: %s", self.name, "blocks" if blocked else "allows", error)
            return Verdict(blocked, error=error)
        answer = decision[self.question]
        blocked = (
            self.block_if(answer) if self.block_if else getattr(answer, "value", answer) is True
        )
        return Verdict(blocked, decision, omitted_messages=state.get("omitted_messages", 0))

    async def judge_tool(
        self, data: agents.ToolInputGuardrailData, notice: str, **extra: object
    ) -> agents.ToolGuardrailFunctionOutput:
        call = {"name": data.context.tool_name, "arguments": data.context.tool_arguments}
        verdict = await self.judge(_messages(data.context.turn_input), {"tool_call": call, **extra})
        if verdict.blocked:
            return agents.ToolGuardrailFunctionOutput.reject_content(notice, verdict)
        return agents.ToolGuardrailFunctionOutput.allow(verdict)


def _last_turn(messages: list[Any]) -> int:
    """How many messages follow the last reply that the user has answered."""
    roles = "".join({"user": "u", "assistant": "a"}.get(m.get("role"), "-") for m in messages)
    return len(roles) - 1 - roles.rfind("a", 0, max(roles.rfind("u"), 0))


def _in_full(output: object) -> object:
    """The model gets a value's text or its JSON, and either may hold what the other hides."""
    if not isinstance(output, str):
        with suppress(InvalidRequestError):
            encode(output, "output", validate=False)
            return {"text": str(output), "value": output}
    return str(output)


def _messages(items: str | Sequence[Any]) -> list[Any]:
    return [{"role": "user", "content": items}] if isinstance(items, str) else list(items)
