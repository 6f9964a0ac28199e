"""A Pydantic AI model. The service gives no probabilities, so whatever needs one is refused."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any

from .. import _errors as ours
from .._blocking import Client, async_side
from .._client import AsyncClient
from .._extras import needs_extra
from .._wire.limits import MAX_OPTIONS, MAX_QUESTIONS
from ._classifier import classify, model_name
from ._conversation import MAX_STATE_BYTES, as_state
from ._judge import Judge
from ._keys import Step

with needs_extra("pydantic-ai"):
    from pydantic_ai import exceptions as theirs
    from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError, UserError
    from pydantic_ai.messages import ModelMessage, ModelResponse
    from pydantic_ai.models import ModelRequestParameters, StreamedResponse, decision
    from pydantic_ai.settings import ModelSettings

__all__ = ["QoderDecisionModel"]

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
            state = as_state(request.state, "history", self._max_bytes, strict=True)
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
