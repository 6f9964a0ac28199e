"""Guardrails for the OpenAI Agents SDK. Each finishes before the step that it guards."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal, TypedDict, TypeVar, Unpack

from .._blocking import Client
from .._chats import DELEGATOR, Author, author_of, find_media
from .._client import AsyncClient
from .._errors import DecisionsError, InvalidRequestError, needs_extra
from .._questions import Question
from .._records import Decision
from .._wire.encoding import COLOURS, encode, remove_pattern
from ._guard import TOOL_BLOCKED, BlockIf, Guard, Verdict, as_messages
from ._judge import Step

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

_sent_to_model = weakref.WeakKeyDictionary[agents.RunContextWrapper[Any], list[Any]]()
"""What the model has read in each run that has `GuardrailHooks`."""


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
        """Make what the model reads the `context.turn_input`, which guardrails get."""
        items = list(input_items)
        if all(author_of(item) is not Author.USER for item in items):
            # When the server keeps the conversation, the model is sent only the newest items.
            earlier = _sent_to_model.get(context, context.turn_input)
            items = [*(item for item in earlier if item not in items), *items]
        context.turn_input = _sent_to_model[context] = items


class _Options(TypedDict, total=False):
    on_error: Literal["block", "allow"]
    state: Callable[[Any], object] | None
    on_decision: Callable[[Decision], object] | None
    on_failure: Callable[[DecisionsError], object] | None
    timeout: float
    max_bytes: int
    skip_media: bool


def input_guardrail(
    client: AsyncClient | Client,
    question: Question[T] | type[T],
    *,
    block_if: BlockIf[T] | None = None,
    **options: Unpack[_Options],
) -> agents.InputGuardrail[Any]:
    """Stop a run before the agent starts. The user's latest turn is judged whole.

    Args:
        client: Either client.
        question: One question, or a Rubric, whose questions go in one request.
        block_if: A function of the answer, or of the Rubric's instance. By default a yes blocks.
        **options: The other arguments of `Guard`.
    """
    guard = Guard(client, question, block_if=block_if, **options)

    async def check(
        context: agents.RunContextWrapper[Any], _: object, items: str | list[Any]
    ) -> agents.GuardrailFunctionOutput:
        messages = as_messages(items)
        keep = _length_of_last_turn(messages)
        verdict = await guard._check(_conversation(context, messages), {}, keep, None)
        return agents.GuardrailFunctionOutput(verdict, verdict.blocked)

    return agents.InputGuardrail(check, guard.name, run_in_parallel=False)


def output_guardrail(
    client: AsyncClient | Client,
    question: Question[T] | type[T],
    *,
    block_if: BlockIf[T] | None = None,
    **options: Unpack[_Options],
) -> agents.OutputGuardrail[Any]:
    """Withhold the agent's final output.

    Args:
        client: Either client.
        question: One question, or a Rubric, whose questions go in one request.
        block_if: A function of the answer, or of the Rubric's instance. By default a yes blocks.
        **options: The other arguments of `Guard`.
    """
    guard = Guard(client, question, block_if=block_if, **options)

    async def check(
        context: agents.RunContextWrapper[Any], _: object, output: object
    ) -> agents.GuardrailFunctionOutput:
        messages = _conversation(context, context.turn_input)
        verdict = await guard.check(messages, extra={"output": output})
        return agents.GuardrailFunctionOutput(verdict, verdict.blocked)

    return agents.OutputGuardrail(check, guard.name)


def tool_input_guardrail(
    client: AsyncClient | Client,
    question: Question[T] | type[T],
    *,
    block_if: BlockIf[T] | None = None,
    **options: Unpack[_Options],
) -> agents.ToolInputGuardrail[Any]:
    """Keep a tool from running, and tell the model so.

    Args:
        client: Either client.
        question: One question, or a Rubric, whose questions go in one request.
        block_if: A function of the answer, or of the Rubric's instance. By default a yes blocks.
        **options: The other arguments of `Guard`.
    """
    guard = Guard(client, question, block_if=block_if, **options)

    async def check(data: agents.ToolInputGuardrailData) -> agents.ToolGuardrailFunctionOutput:
        return await _check_tool(guard, data, TOOL_BLOCKED)

    return agents.ToolInputGuardrail(check, guard.name)


def tool_output_guardrail(
    client: AsyncClient | Client,
    question: Question[T] | type[T],
    *,
    block_if: BlockIf[T] | None = None,
    **options: Unpack[_Options],
) -> agents.ToolOutputGuardrail[Any]:
    """Keep a tool's output from the model.

    Args:
        client: Either client.
        question: One question, or a Rubric, whose questions go in one request.
        block_if: A function of the answer, or of the Rubric's instance. By default a yes blocks.
        **options: The other arguments of `Guard`.
    """
    guard = Guard(client, question, block_if=block_if, **options)

    async def check(data: agents.ToolOutputGuardrailData) -> agents.ToolGuardrailFunctionOutput:
        notice = "This tool ran, but its output was withheld."
        return await _check_tool(guard, data, notice, tool_output=_in_full(data.output))

    return agents.ToolOutputGuardrail(check, guard.name)


async def _check_tool(
    guard: Guard, data: agents.ToolInputGuardrailData, notice: str, **extra: object
) -> agents.ToolGuardrailFunctionOutput:
    context = data.context
    tool_call = {"name": context.tool_name, "arguments": context.tool_arguments}
    verdict = await guard.check(
        _conversation(context, context.turn_input),
        extra={"tool_call": tool_call, **extra},
        step=_repeatable_step(context),
    )
    if verdict.blocked:
        return agents.ToolGuardrailFunctionOutput.reject_content(notice, verdict)
    return agents.ToolGuardrailFunctionOutput.allow(verdict)


def _conversation(context: agents.RunContextWrapper[Any], items: Sequence[Any]) -> list[Any]:
    """In a run that another has started, the input is an agent's word, and not the user's."""
    # The SDK has no public way to tell. This holds one entry for each run that we are inside.
    runs = getattr(agents.usage, "_span_usage_scopes", None)
    if runs is None or len(runs.get()) < 2:
        return list(items)
    own = [item | {"role": DELEGATOR} if item.get("role") == "user" else item for item in items]
    # Only an `as_tool` run surely works for the same user, and it shares the count of tokens.
    for run, read in list(_sent_to_model.items()):
        if run.usage is context.usage and not isinstance(run, ToolContext):
            return [*read, *own]
    return own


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
    if not isinstance(blocks := _as_the_model_gets(output), str):
        return blocks
    try:
        as_json = encode(output, "output", validate=False).decode()
    except InvalidRequestError:
        return blocks
    with suppress(InvalidRequestError):
        value = remove_pattern(COLOURS, output)
        encode({"tool_output": {"value": value}}, "state")
        if not any(find_media(value)):
            return {"text": str(output), "value": output}
    return {"text": blocks, "json": as_json}  # As data, it breaks a rule or looks like a file.


def _as_the_model_gets(output: object) -> object:
    """Text, or blocks if the SDK takes the output for an image or a file."""
    call = ResponseFunctionToolCall(type="function_call", call_id="", name="", arguments="")
    return agents.ItemHelpers.tool_call_output_item(call, output)["output"]
