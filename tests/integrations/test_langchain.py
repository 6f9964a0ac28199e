import dataclasses
import math

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AutoModeMiddleware, ModelChoice, ModelRouterMiddleware
from langchain_core import decisions
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import ValidationError

import qoder_decisions as qd
from qoder_decisions.integrations.langchain import QoderDecisionModel, router

from ..support import QUICK, TEAM, Team

pytestmark = pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")

HELLO = {"messages": [HumanMessage("Clean up.")]}


class Chat(GenericFakeChatModel):
    def bind_tools(self, *_, **__):
        return self


@pytest.fixture(params=["blocking", "async"])
async def client(request, service):
    if request.param == "async":
        async with service.client(retry=QUICK) as client:
            yield client
    else:
        with service.blocking_client(retry=QUICK) as client:
            yield client


@pytest.fixture(params=["invoke", "ainvoke"])
def invoke(request):
    async def invoke(runnable, value):
        return (
            runnable.invoke(value) if request.param == "invoke" else await runnable.ainvoke(value)
        )

    return invoke


async def test_each_kind_of_question(service, client, invoke):
    service.answers = {"done": True, "team": "b", "effort": 2}
    questions = {
        "done": decisions.Noul(instructions={"ask": "Done?"}),
        "team": decisions.Choice(instructions="Which?", criteria={"a": "First.", "b": None}),
        "effort": decisions.Score(instructions="How much?", criteria=["None", "Some", "Much"]),
    }
    state = {"thread": {"last": [AIMessage("Hi")]}}
    response = await invoke(QoderDecisionModel(client), {"state": state, "questions": questions})
    answers = response.answers
    assert (answers["done"].noul, answers["team"].choice, answers["effort"].score) == (1, "b", 2)
    assert response.request_id.startswith("dec_")
    assert service.completed[0]["state"] == {
        "thread": {"last": [{"role": "assistant", "content": "Hi"}]}
    }


async def test_the_answer_picks_the_model(service, client, invoke):
    for route in "small", "large":
        service.answers, seen = {"model_route": route}, []
        middleware = ModelRouterMiddleware(
            choices={n: ModelChoice(Chat(messages=iter([n])), n) for n in ("small", "large")},
            instructions="Which model?",
            classifier=QoderDecisionModel(client, on_decision=seen.append),
        )
        result = await invoke(create_agent(Chat(messages=iter([])), middleware=[middleware]), HELLO)
        assert result["messages"][-1].content == seen[0]["model_route"] == route


def guarded_agent(classifier, deleted):
    def delete(path: str):
        """Delete a file."""
        deleted.append(path)

    call = AIMessage("", tool_calls=[{"name": "delete", "args": {"path": "a"}, "id": "1"}])
    guard = AutoModeMiddleware(tools=["delete"], classifier=classifier)
    return create_agent(Chat(messages=iter([call, "Done."])), [delete], middleware=[guard])


@pytest.mark.parametrize("verdict", [False, True, "outage"])
async def test_a_tool_runs_only_when_it_is_judged_safe(service, client, invoke, verdict):
    agent = guarded_agent(QoderDecisionModel(client), deleted := [])
    if verdict == "outage":
        service.inject(503, times=math.inf)
        with pytest.raises(qd.ServiceError):
            await invoke(agent, HELLO)
    else:
        service.answers = lambda *_: verdict
        await invoke(agent, HELLO)
        assert service.completed[0]["state"]["tool_call"]["args"] == {"path": "a"}
    assert deleted == (["a"] if verdict is False else [])


@pytest.mark.parametrize("risky", [False, True])
async def test_a_fallback_answers_only_in_an_outage(service, client, invoke, caplog, risky):
    classifier = QoderDecisionModel(client, fallback={"is_risky": risky})
    service.answers = {"is_risky": True}
    await invoke(guarded_agent(classifier, deleted := []), HELLO)
    assert deleted == []
    service.inject(503, times=math.inf)
    await invoke(guarded_agent(classifier, deleted), HELLO)
    assert deleted == ([] if risky else ["a"])
    assert "is_risky with the fallback" in caplog.text


@pytest.mark.parametrize(("options", "context"), [({"max_bytes": 10}, 9999), ({}, 1)])
def test_a_fallback_never_passes_what_is_too_large(service, options, context):
    service.context_limit = context
    with service.blocking_client() as client:
        classifier = QoderDecisionModel(client, fallback={"is_risky": False}, **options)
        with pytest.raises(qd.ContextTooLargeError):
            guarded_agent(classifier, []).invoke(HELLO)


def test_a_fallback_is_marked_and_must_fit_every_question(service):
    team = decisions.Choice(instructions="Which?", criteria={"a": None, "b": None})
    effort = decisions.Score(instructions="How much?", criteria=["None", "Much"])
    request = {"state": "a", "questions": {"team": team, "effort": effort}}
    with service.blocking_client(retry=QUICK) as client:
        with pytest.raises(qd.InvalidRequestError, match=r"fallback\.team must be one of"):
            QoderDecisionModel(client, fallback={"team": "c", "effort": 1}).invoke(request)
        assert service.creates == 0
        service.inject(503, times=math.inf)
        with pytest.raises(qd.ServiceError):
            QoderDecisionModel(client, fallback={"team": "b"}).invoke(request)
        response = QoderDecisionModel(client, fallback={"team": "b", "effort": 1}).invoke(request)
    assert (response.model, response.request_id) == ("fallback", None)
    assert (response.choices["team"].choice, response.scores["effort"].score) == ("b", 1)


async def test_the_router_takes_an_edge_or_its_fallback(service, client, invoke, caplog):
    async def reached(**options):
        graph = StateGraph(MessagesState)
        for team in Team:
            graph.add_node(team.value, lambda _, team=team: {"messages": [AIMessage(team.value)]})
        graph.add_conditional_edges(
            START, router(client, TEAM, **options), {t: t.value for t in Team}
        )
        return (await invoke(graph.compile(), HELLO))["messages"][-1].content

    service.answers, seen = {"team": Team.TECHNICAL}, []
    assert await reached(on_decision=seen.append) == seen[0]["team"] == "technical"
    service.inject(503, times=math.inf)
    assert await reached(fallback=Team.BILLING) == "billing"
    assert "Routing to the fallback" in caplog.text
    with pytest.raises(qd.ServiceError):
        await reached()


def test_a_graphs_state_may_be_a_dataclass(service):
    state = dataclasses.make_dataclass("State", ["messages"])([HumanMessage("a")])
    with service.blocking_client() as client:
        router(client, TEAM).invoke(state)
    assert service.completed[0]["state"] == {"messages": [{"role": "user", "content": "a"}]}


def test_thresholds_and_boxes_are_refused(service):
    with service.blocking_client() as client:
        with pytest.raises(ValidationError, match="threshold"):
            QoderDecisionModel(client, threshold=0.9)
        questions = {"where": decisions.Box(instructions="Find it.")}
        with pytest.raises(ValueError, match="Box"):
            QoderDecisionModel(client).invoke({"state": "a", "questions": questions})
    assert service.creates == 0


def test_a_message_that_has_no_chat_format_is_sent_as_it_is(service):
    block = {"type": "video", "file_id": "file_1"}
    with service.blocking_client() as client:
        router(client, TEAM).invoke([HumanMessage([block])])
    assert service.completed[0]["state"]["messages"][0]["content"] == [block]
