"""A LangChain decision model, and a router for LangGraph.

The service gives no probabilities. Where LangChain requires one, it is 1 for the
answer and 0 for the rest, so no threshold on it means anything.
"""

from collections.abc import Callable
from enum import Enum
from typing import Any, Literal, TypeVar

from attrs import evolve

from .._blocking import Client
from .._client import AsyncClient
from .._errors import ConfigurationError, DecisionsError, invalid, needs_extra
from .._questions import Question
from .._records import Decision
from ._classifier import classify, fallback_answers, model_name
from ._conversation import BAD_INPUT_ERRORS, MAX_STATE_BYTES
from ._judge import Judge, answer_to, call, check_function, name_of, questions_in
from ._langchain_state import current_step, may_be_a_node, state_from, with_request

with needs_extra("langchain"):
    from langchain_core import decisions
    from langchain_core.runnables import Runnable, RunnableLambda, RunnableSequence
    from langgraph.constants import END
    from langgraph.types import Command, Send
    from pydantic import ConfigDict, Field, PrivateAttr

__all__ = ["QoderDecisionModel", "router_node"]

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
        skip_media: Put a word such as `[image]` in place of media, and do not raise for it.
    """

    model_config = ConfigDict(extra="forbid")  # A threshold must not be taken and ignored.

    model: str = model_name()
    timeout: float = _TIMEOUT
    max_bytes: int = MAX_STATE_BYTES
    fallback: dict[str, bool | int | str] = Field(default_factory=dict)
    skip_media: bool = False

    _judge: Judge = PrivateAttr()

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

    @property
    def _provider(self) -> str:
        return "qoder"

    def _classify(
        self, state: decisions.State, questions: dict[str, decisions.Question]
    ) -> decisions.ClassifierResponse:
        return self._judge.client._portal.call(self._aclassify, state, questions)

    async def _aclassify(
        self, state: decisions.State, questions: dict[str, decisions.Question]
    ) -> decisions.ClassifierResponse:
        for name, question in questions.items():
            if isinstance(question, decisions.Box):
                raise invalid(f"questions.{name}", "is a Box, which Qoder cannot answer")
        judge = evolve(self._judge, timeout=self.timeout)  # The field can be set at any time.
        skip_media = self.skip_media or list(questions) == [_MODEL_ROUTER_QUESTION]
        picked = await judge.pick(with_request(state))
        sent = state_from(picked, self.max_bytes, skip_media=skip_media)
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


def router_node(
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
) -> Runnable[Any, Command[Any]]:
    """Build a node that judges the graph's state, and returns `Command(goto=...)`.

    If it fails, a resumed graph runs it again, and does not pay again. Each function may be
    plain or async.

    Args:
        client: Either client. Each serves both `invoke` and `ainvoke`.
        question: One question, or a Rubric. Without `route`, its answers are names of nodes,
            and `compile()` fails if the graph lacks one.
        route: A function of the answer or the verdict. It returns what `goto` takes, or a
            whole `Command`, which can update the state too.
        fallback: Where to go when there is no answer. With None, the error is raised.
            Without `route`, it must be one of the question's answers, or `END`.
        state: A function that gets the graph's state, and returns the part to send.
        timeout: The deadline for the answer, in seconds.
        max_bytes: The largest state to send. Older messages are left out to fit.
        on_decision: Called with each Decision.
        on_failure: Called with each error that `fallback` hides.

    Raises:
        ConfigurationError: A setting could never work. The node raises it too, if it is to go
            to a node that the graph lacks.
    """
    judge = Judge(client, timeout, max_bytes, state, on_decision, on_failure)
    questions = questions_in(question)
    check_function(route, "route", "the answer")

    async def choose(graph_state: Any) -> Any:
        try:
            sent = state_from(await judge.pick(graph_state), max_bytes, skip_media=True)
            decision = await judge.ask(questions, sent, current_step())
        except DecisionsError as error:
            if fallback is None:
                raise
            await judge.report(error, f"Routing to the fallback {fallback!r}")
            return fallback
        answer = answer_to(question, decision)
        return await call(route, answer) if route else answer

    def choose_blocking(graph_state: Any) -> Any:
        return client._portal.call(choose, graph_state)

    path = RunnableLambda(choose_blocking, choose, name=name_of(question) or "qoder_router")
    if route is not None:
        return path | _command
    return _node_going_to(_nodes_named_by(question, fallback), path)


def _node_going_to(names: tuple[str, ...], path: Runnable[Any, Any]) -> Runnable[Any, Any]:
    """LangGraph reads a node's destinations from the return type of its `__call__`."""

    class Node(RunnableSequence[Any, Any]):
        def __call__(self, state: Any) -> Any:
            return self.invoke(state)

    Node.__call__.__annotations__["return"] = Command[Literal[names]]  # type: ignore[valid-type]
    return Node(first=path, last=RunnableLambda(_command), name=RunnableSequence.__name__)


def _command(target: Any) -> Command[Any]:
    command: Command[Any] = target
    if not isinstance(target, Command):
        command = Command(goto=_node_name(target))
    places = command.goto if isinstance(command.goto, list | tuple) else [command.goto]
    for place in places if command.graph is None else ():
        name = place.node if isinstance(place, Send) else _node_name(place)
        if name != END and not may_be_a_node(name):  # LangGraph would end the graph in silence.
            raise ConfigurationError(f"The router is to go to {name!r}, which is no node.")
    return command


def _node_name(answer: Any) -> Any:
    if isinstance(answer, Enum):
        return answer.value
    return answer


def _nodes_named_by(question: Question[Any] | type[Any], fallback: object) -> tuple[str, ...]:
    """Return where a router can go when it has no `route`."""
    if not isinstance(question, Question):
        raise ConfigurationError("With a Rubric, say where to go with route=.")
    names = tuple(map(_node_name, question.values))
    if not all(isinstance(name, str) for name in names):
        raise ConfigurationError("The answers are not names of nodes. Pass route= too.")
    if _node_name(fallback) not in (None, END, *names):
        raise ConfigurationError(
            f"The fallback {fallback!r} is not one of the answers {list(names)}. "
            "If it names another node, also pass route=lambda answer: answer."
        )
    return names
