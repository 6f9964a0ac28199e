"""A LangChain decision model and a LangGraph router.

The service gives no probabilities. Where LangChain requires one, it is 1 for the
answer and 0 for the rest, so no threshold on it means anything.
"""

import dataclasses
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from .._blocking import Client, async_side, portal_for
from .._client import AsyncClient
from .._errors import DecisionsError, invalid
from .._extras import needs_extra
from .._portal import Portal
from .._questions import Question
from .._records import Decision
from .._wire.requests import PreparedQuestions
from ._classifier import classify, fallback_answers, model_name
from ._conversation import BAD_INPUT_ERRORS, MAX_STATE_BYTES, as_state

with needs_extra("langchain"):
    from langchain_core import decisions
    from langchain_core.messages import BaseMessage, convert_to_openai_messages
    from langchain_core.runnables import Runnable, RunnableLambda
    from pydantic import BaseModel, ConfigDict, Field, PrivateAttr

__all__ = ["QoderDecisionModel", "router"]

T = TypeVar("T")

_TIMEOUT = 10.0

log = logging.getLogger("qoder_decisions")


class QoderDecisionModel(decisions.BaseDecisionModel):
    """A classifier for `AutoModeMiddleware`, `ModelRouterMiddleware`, or direct use.

    Either client serves both `invoke` and `ainvoke`. A failure raises, which stops
    a guarded tool, unless `fallback` has an answer under each question's name. The
    Decision's id is the response's `request_id`; `on_decision` also gets each record,
    since middleware keeps the response to itself.
    """

    model_config = ConfigDict(extra="forbid")  # A threshold must not be taken and ignored.

    model: str = model_name()
    timeout: float = _TIMEOUT
    max_bytes: int = MAX_STATE_BYTES
    fallback: dict[str, bool | int | str] = Field(default_factory=dict)

    _client: AsyncClient = PrivateAttr()
    _portal: Portal = PrivateAttr()
    _on_decision: Callable[[Decision], object] | None = PrivateAttr()

    def __init__(
        self,
        client: AsyncClient | Client,
        *,
        on_decision: Callable[[Decision], object] | None = None,
        **fields: Any,
    ) -> None:
        super().__init__(**fields)
        self._client, self._portal = async_side(client), portal_for(client)
        self._on_decision = on_decision

    @property
    def _provider(self) -> str:
        return "qoder"

    def _classify(
        self, state: decisions.State, questions: dict[str, decisions.Question]
    ) -> decisions.ClassifierResponse:
        return self._portal.call(partial(self._aclassify, state, questions))

    async def _aclassify(
        self, state: decisions.State, questions: dict[str, decisions.Question]
    ) -> decisions.ClassifierResponse:
        for name, question in questions.items():
            if isinstance(question, decisions.Box):
                raise invalid(f"questions.{name}", "is a Box, which Qoder cannot answer")
        shaped = _state(state, self.max_bytes)
        fallback = fallback_answers(questions, self.fallback)
        try:
            decision, answers = await classify(self._client, shaped, questions, self.timeout)
        except DecisionsError as error:
            if not fallback or isinstance(error, BAD_INPUT_ERRORS):
                raise
            log.warning("Answering %s with the fallback: %s", ", ".join(fallback), error)
            return decisions.ClassifierResponse(model="fallback", answers=fallback)
        if self._on_decision:
            self._on_decision(decision)
        return decisions.ClassifierResponse.model_validate(
            {"model": model_name(decision), "answers": answers, "request_id": decision.id}
        )


def router(
    client: AsyncClient | Client,
    question: Question[T],
    *,
    fallback: T | None = None,
    timeout: float = _TIMEOUT,
    max_bytes: int = MAX_STATE_BYTES,
    on_decision: Callable[[Decision], object] | None = None,
) -> Runnable[Any, T]:
    """Build the path of a conditional edge: it judges the graph's state, and gives the answer.

    If no answer can be had it logs a warning and gives `fallback`, or raises if there is none.
    """
    PreparedQuestions.of([question])
    async_client, portal = async_side(client), portal_for(client)

    async def route(state: Any) -> T:
        try:
            decision = await async_client.create(
                questions=[question], state=_state(state, max_bytes), timeout=timeout
            )
        except DecisionsError as error:
            if fallback is None:
                raise
            log.warning("Routing to the fallback %r: %s", fallback, error)
            return fallback
        if on_decision:
            on_decision(decision)
        return decision[question]

    def route_blocking(state: Any) -> T:
        return portal.call(partial(route, state))

    return RunnableLambda(route_blocking, route, name=question.name or "qoder_router")


def _state(state: object, max_bytes: int) -> dict[str, Any]:
    messages = list(state) if isinstance(state, list | tuple) else [state]
    if all(isinstance(message, BaseMessage) for message in messages):
        state = {"messages": messages}
    return as_state(_plain(state), "messages", max_bytes)


def _plain(value: object) -> object:
    """Replace messages, at any depth, by their role, content and tool calls."""
    if isinstance(value, BaseMessage):
        with suppress(KeyError, ValueError):  # It has a block that this format lacks.
            return convert_to_openai_messages(value)
    if isinstance(value, BaseModel):
        value = dict(value)
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
