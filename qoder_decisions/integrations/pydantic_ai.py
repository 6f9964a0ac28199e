"""A Pydantic AI model. The service gives no probabilities, so whatever needs one is refused."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any

from .._blocking import Client, async_side
from .._client import AsyncClient
from .._errors import DecisionsError
from .._extras import needs_extra
from .._wire.limits import MAX_OPTIONS, MAX_QUESTIONS
from ._classifier import classify, model_name
from ._conversation import MAX_STATE_BYTES, as_state

with needs_extra("pydantic-ai"):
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

# One model request can take two Decisions, and the base class passes neither id on.
_decision_ids: ContextVar[list[str]] = ContextVar("decision_ids")


class QoderDecisionModel(decision.DecisionModel[AsyncClient]):
    """Runs an `Agent` whose `output_type` is made of booleans, choices and scores.

    A response's `provider_response_id` is the Decision's id. Failures raise
    `ModelHTTPError` or `ModelAPIError`, so that `FallbackModel` works.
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
        self._decisions, self._max_bytes = async_side(client), max_bytes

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
        response.provider_response_id = ids[-1] if ids else None
        response.provider_details = {"decision_ids": ids}  # In place of made-up confidences.
        return response

    @asynccontextmanager
    async def request_stream(self, *args: Any, **kwargs: Any) -> AsyncGenerator[StreamedResponse]:
        async with super().request_stream(*args, **kwargs) as stream:
            ids = (stream.provider_details or {}).get("decision_ids")
            stream.provider_response_id = ids[-1] if ids else None
            yield stream

    async def decide(
        self, request: decision.DecisionRequest, model_settings: decision.DecisionModelSettings
    ) -> decision.DecisionResponse:
        _refuse_thresholds(model_settings)
        if request.images:
            raise UserError("Qoder's Decisions API does not take images.")
        timeout = model_settings.get("timeout")
        seconds = timeout if isinstance(timeout, int | float | None) else timeout.read
        try:
            client = self._decisions.with_options(headers=model_settings.get("extra_headers"))
            state = as_state(request.state, "history", self._max_bytes)
            record, answers = await classify(client, state, request.questions, seconds)
        except DecisionsError as error:
            if error.status_code is None:
                raise ModelAPIError(self.model_name, str(error)) from error
            raise ModelHTTPError(
                error.status_code,
                self.model_name,
                str(error),
                provider_error_code=error.code,
                retry_after=error.retry_after,
            ) from error
        _decision_ids.get([]).append(record.id)
        return decision.DecisionResponse(
            answers={name: _ANSWERS[fields["type"]](**fields) for name, fields in answers.items()},
            model_name=model_name(record),
            provider_response_id=record.id,
        )


def _refuse_thresholds(settings: ModelSettings | None) -> None:
    for name in _THRESHOLDS:
        if (settings or {}).get(name) is not None:
            raise UserError(f"Qoder gives no probabilities, so {name} could never take effect.")


def _asks_for_probability(schema: object) -> bool:
    if isinstance(schema, dict):
        bounded = schema.get("type") == "number" and schema.get("minimum") == 0
        return (bounded and "maximum" in schema) or _asks_for_probability(list(schema.values()))
    return isinstance(schema, list) and any(map(_asks_for_probability, schema))
