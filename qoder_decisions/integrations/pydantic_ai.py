"""A guard and a model for Pydantic AI. The service gives no probabilities, so none is offered."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from .. import _errors as ours
from .._blocking import Client, async_side
from .._chats import DELEGATOR
from .._client import AsyncClient
from .._errors import needs_extra
from .._rubric import SCHEMA_MARK
from .._wire.limits import MAX_OPTIONS, MAX_QUESTIONS
from ._classifier import classify, model_name
from ._conversation import MAX_STATE_BYTES, as_state
from ._guard import TOOL_BLOCKED, BlockedError, Guard, check_guards
from ._judge import Judge, Step

with needs_extra("pydantic-ai"):
    from pydantic_ai import ModelRetry, RunContext, ToolFailed, _run_context
    from pydantic_ai import exceptions as theirs
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError, UserError
    from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart
    from pydantic_ai.models import (
        ModelRequestContext,
        ModelRequestParameters,
        StreamedResponse,
        decision,
    )
    from pydantic_ai.settings import ModelSettings

__all__ = ["GuardCapability", "QoderDecisionModel"]

_ANSWERS: dict[str, Any] = {
    "noul": decision.NoulAnswer,
    "choice": decision.ChoiceAnswer,
    "score": decision.ScoreAnswer,
}
_THRESHOLDS = ("decision_boolean_threshold", "decision_route_threshold")

_CATEGORIES: dict[type, type[ModelAPIError]] = {
    ours.AuthenticationError: theirs.ModelAuthenticationError,
    ours.ContextTooLargeError: theirs.ModelContextWindowExceededError,
    ours.DeadlineExceededError: theirs.ModelTimeoutError,
    ours.InvalidRequestError: theirs.ModelRequestRejectedError,
    ours.NotFoundError: theirs.ModelNotFoundError,
    ours.PermissionDeniedError: theirs.ModelAuthenticationError,
    ours.QuotaExhaustedError: theirs.ModelQuotaExceededError,
    ours.RateLimitError: theirs.ModelRateLimitError,
    ours.ServiceError: theirs.ModelServerError,
    ours.TransportError: theirs.ModelConnectionError,
}
_CATEGORY_OF_STATUS = {408: theirs.ModelTimeoutError, 503: theirs.ModelUnavailableError}

# One model request can take two Decisions, and the base class passes neither id on.
_decision_ids: ContextVar[list[str]] = ContextVar("decision_ids")
_written_output: ContextVar[Any] = ContextVar("written_output")
_users_conversation: ContextVar[Sequence[ModelMessage]] = ContextVar("users_conversation")


@dataclass(kw_only=True)
class GuardCapability(AbstractCapability[Any]):
    """Guards an agent. Pass it in `Agent(capabilities=[...])`.

    Attributes:
        prompt: Judges each prompt, once. A blocked one raises `BlockedError`.
        tool: Judges each tool call, as `tool_call`. A blocked one does not run, and the
            model is told.
        id: As for any capability.
        description: The same.
        defer_loading: The same. A guard must not be deferred, so True is refused.
    """

    prompt: Guard | None = None
    tool: Guard | None = None

    def __post_init__(self) -> None:
        check_guards(prompt=self.prompt, tool=self.tool)
        if self.defer_loading:
            raise ours.ConfigurationError("With defer_loading, the model could skip its guard.")

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Judge a new prompt, before the model gets it."""
        kinds = {part.part_kind for part in request_context.messages[-1].parts}
        is_from_a_tool = ctx.run_step > 1 and "tool-return" in kinds
        if self.prompt and "user-prompt" in kinds and not is_from_a_tool:
            messages = _conversation(request_context.messages)
            verdict = await self.prompt.check(messages, step=_step_in(ctx, "prompt"))
            if verdict.blocked:
                raise BlockedError(verdict)
        return request_context

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: Any
    ) -> Any:
        """Judge a tool call, before it runs."""
        await self._check_call(ctx, call, ToolFailed)
        return args

    async def after_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: Any
    ) -> Any:
        """Judge the call of an external tool, before it is handed to the program."""
        if tool_def.kind == "external":
            await self._check_call(ctx, call, ToolFailed)
        return args

    async def before_output_validate(self, ctx: RunContext[Any], *, output: Any, **_: Any) -> Any:
        """Keep an output as the model wrote it. Only that names the function of a union."""
        _written_output.set(output)
        return output

    async def before_output_process(
        self, ctx: RunContext[Any], *, output_context: Any, output: Any
    ) -> Any:
        """Judge the call of an output function, before it runs. It gets no partial output."""
        if not (self.tool and output_context.has_function):
            return output
        if ctx.partial_output:
            raise ModelRetry("The output is not complete yet.")  # A stream skips this piece.
        name = output_context.function_name or "output"
        written = _written_output.get(output) if output_context.object_def else output
        call = output_context.tool_call or ToolCallPart(name, written, "output")
        await self._check_call(ctx, call, ModelRetry)
        return output

    async def _check_call(
        self, ctx: RunContext[Any], call: ToolCallPart, refusal: Callable[[str], Exception]
    ) -> None:
        if self.tool:
            extra = {"tool_call": {"name": call.tool_name, "arguments": call.args}}
            step = _step_in(ctx, call.tool_call_id)
            verdict = await self.tool.check(_conversation(ctx.messages), extra=extra, step=step)
            if verdict.blocked:
                raise refusal(TOOL_BLOCKED)

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, args: Any, handler: Callable[..., Awaitable[Any]], **_: Any
    ) -> Any:
        """Keep the user's conversation for any agent that the tool calls, however deep."""
        reset = _users_conversation.set(_users_conversation.get(_outer_messages() or ctx.messages))
        try:
            return await handler(args)
        finally:
            _users_conversation.reset(reset)


def _step_in(ctx: RunContext[Any], name: str) -> Step:
    return ("pydantic-ai", ctx.run_id, name) if ctx.run_id else None


def _outer_messages() -> Sequence[ModelMessage]:
    """The messages of the run whose tool has started this one. There is no public way to them."""
    variable = getattr(_run_context, "_TOOL_FUNCTION_RUN_CONTEXT", None)
    outer = variable and variable.get()
    return outer.messages if outer else ()


def _conversation(messages: Sequence[ModelMessage]) -> list[object]:
    """In an agent that a tool has started, a prompt is an agent's word, and not the user's."""
    if not (outer := _outer_messages()):
        return list(messages)
    conversation: list[object] = [*_users_conversation.get(outer)]
    for message in messages:
        prompts = [part for part in message.parts if part.part_kind == "user-prompt"]
        if others := [part for part in message.parts if part not in prompts]:
            conversation.append({"kind": message.kind, "parts": others})
        conversation += [{"role": DELEGATOR, "content": part.content} for part in prompts]
    return conversation


class QoderDecisionModel(decision.DecisionModel[AsyncClient]):
    """Runs an `Agent` whose `output_type` is made of booleans, choices and scores.

    A response's `provider_response_id` is the Decision's id. A failure raises a
    `ModelAPIError` of the category that fits, so retries and fallbacks work. A request
    that is retried within a run does not pay again.

    Args:
        client: Either client.
        settings: The model's default settings. `timeout` and `extra_headers` are used.
        max_bytes: The largest state to send. Older messages are left out to fit.
    """

    max_questions = MAX_QUESTIONS
    max_choice_options = max_score_levels = MAX_OPTIONS
    requires_instructions = True

    def __init__(
        self,
        client: AsyncClient | Client,
        *,
        settings: ModelSettings | None = None,
        max_bytes: int = MAX_STATE_BYTES,
    ) -> None:
        _refuse_thresholds(settings)
        super().__init__(settings=settings)
        self._decisions = async_side(client)
        self._max_bytes = max_bytes

    @property
    def model_name(self) -> str:
        return model_name()

    @property
    def system(self) -> str:
        return "qoder"

    @property
    def base_url(self) -> str:
        return self._decisions.base_url

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        _refuse_thresholds(model_settings)
        parameters = model_request_parameters
        schemas = [t.parameters_json_schema for t in parameters.output_tools]
        schemas += [t.parameters_json_schema for t in parameters.function_tools]
        if parameters.output_object:
            schemas.append(parameters.output_object.json_schema)
        if SCHEMA_MARK in str(schemas):
            raise UserError(
                "Pydantic AI would not send a Rubric's own questions. Call client.decide(Rubric, "
                "state=...) instead, or use a model whose fields have descriptions."
            )
        if _asks_for_probability(schemas):
            raise UserError(
                "A bounded float would be filled with a probability, and Qoder gives none. "
                "Use a bool, a Literal or an Enum."
            )
        ids: list[str] = []
        reset = _decision_ids.set(ids)
        try:
            response = await super().request(messages, model_settings, parameters)
        finally:
            _decision_ids.reset(reset)
        response.provider_response_id = _last(ids)
        response.provider_details = {"decision_ids": ids}  # In place of made-up confidences.
        return response

    @asynccontextmanager
    async def request_stream(self, *args: Any, **kwargs: Any) -> AsyncGenerator[StreamedResponse]:
        async with super().request_stream(*args, **kwargs) as stream:
            details = stream.provider_details or {}
            stream.provider_response_id = _last(details.get("decision_ids", []))
            yield stream

    async def decide(
        self, request: decision.DecisionRequest, model_settings: decision.DecisionModelSettings
    ) -> decision.DecisionResponse:
        _refuse_thresholds(model_settings)
        if request.images:
            raise UserError("Qoder's Decisions API does not take images.")
        timeout = model_settings.get("timeout")
        if not isinstance(timeout, int | float | None):
            timeout = timeout.read
        try:
            client = self._decisions.with_options(headers=model_settings.get("extra_headers"))
            judge = Judge(client, timeout)
            state = as_state(request.state, "history", self._max_bytes, skip_media=False)
            record, answers = await classify(judge, request.questions, state, _step(request))
        except ours.DecisionsError as error:
            raise _model_error(error, self.model_name) from error
        _decision_ids.get([]).append(record.id)
        return decision.DecisionResponse(
            answers={name: _ANSWERS[fields["type"]](**fields) for name, fields in answers.items()},
            model_name=model_name(record),
            provider_response_id=record.id,
        )


def _step(request: decision.DecisionRequest) -> Step:
    """The agent's run. Outside an agent there is none."""
    if request.messages and (run_id := request.messages[-1].run_id):
        return "pydantic-ai", run_id
    return None


def _model_error(error: ours.DecisionsError, model: str) -> ModelAPIError:
    """Pydantic AI's error for one of ours. With a status, it is also a `ModelHTTPError`."""
    known = (category for kind, category in _CATEGORIES.items() if isinstance(error, kind))
    category: Any = next(known, None)
    details: dict[str, Any] = {"provider_error_code": error.code, "retry_after": error.retry_after}
    if error.status_code is None:
        error_class: type[ModelAPIError] = category or ModelAPIError
        return error_class(model, str(error), **details)
    # A connection error cannot have a status, so a reply that was cut counts as the server's.
    if category in (theirs.ModelServerError, theirs.ModelConnectionError):
        category = _CATEGORY_OF_STATUS.get(error.status_code, theirs.ModelServerError)
    return ModelHTTPError.for_category(
        category, status_code=error.status_code, model_name=model, body=str(error), **details
    )


def _last(ids: list[str]) -> str | None:
    return ids[-1] if ids else None


def _refuse_thresholds(settings: ModelSettings | None) -> None:
    for name in _THRESHOLDS:
        if (settings or {}).get(name) is not None:
            raise UserError(f"Qoder gives no probabilities, so {name} could never take effect.")


def _asks_for_probability(schema: object) -> bool:
    if isinstance(schema, dict):
        bounded = schema.get("type") == "number" and schema.get("minimum") == 0
        return (bounded and "maximum" in schema) or _asks_for_probability(list(schema.values()))
    return isinstance(schema, list) and any(map(_asks_for_probability, schema))
