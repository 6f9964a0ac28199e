"""A LangChain decision model, and routers for LangGraph.

The service gives no probabilities. Where LangChain requires one, it is 1 for the
answer and 0 for the rest, so no threshold on it means anything.
"""

from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

from attrs import evolve

from .._blocking import Client, portal_for
from .._calls.hooks import log
from .._client import AsyncClient
from .._errors import ConfigurationError, DecisionsError, invalid
from .._extras import needs_extra
from .._portal import Portal
from .._questions import Question
from .._records import Decision
from ._classifier import classify, fallback_answers, model_name
from ._conversation import BAD_INPUT_ERRORS, MAX_STATE_BYTES
from ._judge import Judge, answer_to, call, check_function, name_of, questions_in
from ._langchain_state import current_step, state_from, with_request

with needs_extra("langchain"):
    from langchain_core import decisions
    from langchain_core.runnables import Runnable, RunnableLambda, RunnableSequence
    from langgraph.constants import END
    from langgraph.types import Command
    from pydantic import ConfigDict, Field, PrivateAttr

__all__ = ["QoderDecisionModel", "router", "router_node"]

T = TypeVar("T")

_TIMEOUT = 10.0
_MODEL_ROUTER_QUESTION = "model_route"


class QoderDecisionModel(decisions.BaseDecisionModel):
    """A classifier for `AutoModeMiddleware`, `ModelRouterMiddleware`, or direct use.

    The Decision's id is the response's `request_id`. A failure raises, which stops a
    guarded tool. A graph's step that is retried or resumed does not pay again.

    Args:
        client: Either client. Each serves both `invoke` and `ainvoke`.
        state: A function that gets the classifier's state, and returns what to send.
        on_decision: Called with each Decision, since middleware keeps the response to itself.
        on_failure: Called with each error that `fallback` hides.
        **fields: The attributes below.

    Attributes:
        model: The model's name in traces.
        timeout: The deadline for one answer, in seconds.
        max_bytes: The largest state to send. Older messages are left out to fit.
        fallback: Answers by question name, used when the service fails and every question
            has one. Input that is invalid, too large or not text still raises.
    """

    model_config = ConfigDict(extra="forbid")  # A threshold must not be taken and ignored.

    model: str = model_name()
    timeout: float = _TIMEOUT
    max_bytes: int = MAX_STATE_BYTES
    fallback: dict[str, bool | int | str] = Field(default_factory=dict)

    _judge: Judge = PrivateAttr()
    _portal: Portal = PrivateAttr()

    def __init__(
        self,
        client: AsyncClient | Client,
        *,
        state: Callable[[Any], object] | None = None,
        on_decision: Callable[[Decision], object] | None = None,
        on_failure: Callable[[DecisionsError], object] | None = None,
        **fields: Any,
    ) -> None:
        super().__init__(**fields)
        self._judge = Judge(client, self.timeout, self.max_bytes, state, on_decision, on_failure)
        self._portal = portal_for(client)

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
        judge = evolve(self._judge, timeout=self.timeout)  # The field can be set at any time.
        may_be_guard = list(questions) != [_MODEL_ROUTER_QUESTION]
        picked = await judge.pick(with_request(state))
        sent = state_from(picked, self.max_bytes, strict=may_be_guard)
        fallback = fallback_answers(questions, self.fallback)
        try:
            decision, answers = await classify(judge, questions, sent, current_step())
        except DecisionsError as error:
            if not fallback or isinstance(error, BAD_INPUT_ERRORS):
                raise
            await judge.report(error, f"Answering {', '.join(fallback)} with the fallback")
            return decisions.ClassifierResponse(model="fallback", answers=fallback)
        return decisions.ClassifierResponse.model_validate(
            {"model": model_name(decision), "answers": answers, "request_id": decision.id}
        )


class _Options(TypedDict, total=False):
    state: Callable[[Any], object] | None
    timeout: float
    max_bytes: int
    on_decision: Callable[[Decision], object] | None
    on_failure: Callable[[DecisionsError], object] | None


@overload
def router(
    client: AsyncClient | Client,
    question: Question[T],
    *,
    fallback: T | None = None,
    **options: Unpack[_Options],
) -> Runnable[Any, T]: ...
@overload
def router(
    client: AsyncClient | Client,
    question: Question[T] | type[T],
    *,
    route: Callable[[T], Any] | None,
    fallback: object = None,
    **options: Unpack[_Options],
) -> Runnable[Any, Any]: ...
def router(
    client: AsyncClient | Client,
    question: Question[T] | type[T],
    *,
    route: Callable[[T], Any] | None = None,
    fallback: object = None,
    state: Callable[[Any], object] | None = None,
    timeout: float = _TIMEOUT,
    max_bytes: int = MAX_STATE_BYTES,
    on_decision: Callable[[Decision], object] | None = None,
    on_failure: Callable[[DecisionsError], object] | None = None,
) -> Runnable[Any, Any]:
    """Build the path of a conditional edge: it judges the graph's state, and gives the answer.

    Give it a `fallback`, or use `router_node`. If a path raises, LangGraph may resume
    the graph without running any branch. Each function may be plain or async.

    Args:
        client: Either client. Each serves both `invoke` and `ainvoke`.
        question: One question, or a Rubric, whose questions go in one request.
        route: A function of the answer or the verdict that says where to go. A Rubric needs it.
        fallback: Where to go when there is no answer, for any reason. With None, the error
            is raised. Without `route`, a warning is logged unless it is an answer, or `END`.
        state: A function that gets the graph's state, and returns the part to send.
        timeout: The deadline for the answer, in seconds.
        max_bytes: The largest state to send. Older messages are left out to fit.
        on_decision: Called with each Decision.
        on_failure: Called with each error that `fallback` hides.

    Raises:
        ConfigurationError: A setting could never work.
    """
    judge = Judge(client, timeout, max_bytes, state, on_decision, on_failure)
    questions = questions_in(question)
    check_function(route, "route", "the answer")
    if route is None and (problem := _problem_with_fallback(question, fallback)):
        log.warning("%s", problem)  # It may be a node that the edge knows.

    async def choose(graph_state: Any) -> Any:
        try:
            sent = state_from(await judge.pick(graph_state), max_bytes, strict=False)
            decision = await judge.ask(questions, sent, current_step())
        except DecisionsError as error:
            if fallback is None:
                raise
            await judge.report(error, f"Routing to the fallback {fallback!r}")
            return fallback
        answer = answer_to(question, decision)
        if route is None:
            return answer
        return await call(route, answer)

    def choose_blocking(graph_state: Any) -> Any:
        return portal_for(client).call(partial(choose, graph_state))

    return RunnableLambda(choose_blocking, choose, name=name_of(question) or "qoder_router")


def router_node(
    client: AsyncClient | Client,
    question: Question[T] | type[T],
    *,
    route: Callable[[T], Any] | None = None,
    fallback: object = None,
    **options: Unpack[_Options],
) -> Runnable[Any, Command[Any]]:
    """Build a node that judges the graph's state, and returns `Command(goto=...)`.

    If it fails, a resumed graph runs it again, and does not pay again.

    Args:
        client: Either client.
        question: One question, or a Rubric. Without `route`, its answers are names of nodes,
            and `compile()` fails if the graph lacks one.
        route: A function of the answer or the verdict. It returns what `goto` takes, or a
            whole `Command`, which can update the state too.
        fallback: Where to go when there is no answer. With None, the error is raised.
            Without `route`, it must be one of the question's answers, or `END`.
        **options: `state`, `timeout`, `max_bytes`, `on_decision` and `on_failure`, as for
            `router`.

    Raises:
        ConfigurationError: A setting could never work.
    """
    questions_in(question)
    if route is None:
        if not all(isinstance(_node_name(answer), str) for answer in _answers(question)):
            raise ConfigurationError("The answers are not names of nodes. Pass route= too.")
        if problem := _problem_with_fallback(question, fallback):
            raise ConfigurationError(problem)
    path = router(client, question, route=route, fallback=fallback, **options)
    if route is not None:
        return path | _command
    return _node_going_to(tuple(map(_node_name, _answers(question))), path)


def _node_going_to(names: tuple[str, ...], path: Runnable[Any, Any]) -> Runnable[Any, Any]:
    """LangGraph reads a node's destinations from the return type of its `__call__`."""

    class Node(RunnableSequence[Any, Any]):
        def __call__(self, state: Any) -> Any:
            return self.invoke(state)

    Node.__call__.__annotations__["return"] = Command[Literal[names]]  # type: ignore[valid-type]
    return Node(first=path, last=RunnableLambda(_command), name=RunnableSequence.__name__)


def _command(target: Any) -> Command[Any]:
    if isinstance(target, Command):
        return target
    return Command(goto=_node_name(target))


def _node_name(answer: Any) -> Any:
    if isinstance(answer, Enum):
        return answer.value
    return answer


def _answers(question: Question[Any] | type[Any]) -> list[Any]:
    """The typed answers that a router can give when it has no `route`."""
    if not isinstance(question, Question):
        raise ConfigurationError("With a Rubric, say where to go with route=.")
    return list(question._members or question.values)


def _problem_with_fallback(question: Question[Any] | type[Any], fallback: object) -> str | None:
    answers = _answers(question)
    if fallback in (None, END, *answers, *map(_node_name, answers)):
        return None
    return (
        f"The fallback {fallback!r} is not one of the answers {answers}. "
        "If it names another node, also pass route=lambda answer: answer."
    )
