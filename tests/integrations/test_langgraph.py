import dataclasses
import math
import threading
from typing import Annotated

import pydantic
import pytest
import qca
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy, Send

import qoder_decisions as qd
from qoder_decisions.integrations.langchain import router_node

from ..support import DONE, NOWHERE, TEAM, Review, Team

HELLO = {"messages": [HumanMessage("A billing question.")]}


def thread(name):
    return {"configurable": {"thread_id": name}}


def graph_of_teams():
    graph = StateGraph(MessagesState)
    for team in Team:
        graph.add_node(team.value, lambda _, team=team: {"messages": [AIMessage(team.value)]})
    return graph


def graph_with(node, checkpointer=None, **options):
    graph = graph_of_teams().add_node("triage", node, **options).add_edge(START, "triage")
    return graph.compile(checkpointer)


def last_message(result):
    return result["messages"][-1].content


async def test_the_router_takes_its_answer_or_its_fallback(service, either_client, invoke, caplog):
    async def reached(**options):
        graph = graph_with(router_node(either_client, TEAM, **options))
        return last_message(await invoke(graph, HELLO))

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
        router_node(client, TEAM).invoke(state)
    assert service.completed[0]["state"] == {"messages": [{"role": "user", "content": "a"}]}


async def test_a_resumed_node_runs_its_branch_and_pays_once(service, impatient, invoke):
    graph = graph_with(router_node(impatient, TEAM), InMemorySaver())
    service.inject("error_after_success")
    with pytest.raises(qd.ServiceError):
        await invoke(graph, HELLO, thread("a"))
    assert last_message(await invoke(graph, None, thread("a"))) == "billing"
    assert (service.creates, service.evaluations) == (2, 1)


def test_a_node_that_timed_out_is_resumed_by_another_client(service):
    saver = InMemorySaver()
    service.latency = 1
    with service.blocking_client() as client, pytest.raises(qd.DeadlineExceededError):
        graph_with(router_node(client, TEAM, timeout=0.3), saver).invoke(HELLO, thread("a"))
    with service.blocking_client() as client:
        result = graph_with(router_node(client, TEAM), saver).invoke(None, thread("a"))
    assert (last_message(result), service.evaluations) == ("billing", 1)


def test_another_thread_or_run_is_a_new_evaluation(service, impatient):
    node = router_node(impatient, TEAM, state=lambda _: "The same text.")
    saved = graph_with(node, InMemorySaver())
    for name in "a", "a", "b":
        saved.invoke(HELLO, thread(name))
    for config in None, None, thread("a"), thread("a"):
        graph_with(node).invoke(HELLO, config)
    assert service.evaluations == 7


def test_changed_input_in_the_same_step_is_a_new_evaluation(service, impatient):
    texts = iter(["One.", "Two."])
    node = router_node(impatient, TEAM, state=lambda _: next(texts))
    graph = graph_with(node, InMemorySaver())
    service.inject("error_after_success")
    with pytest.raises(qd.ServiceError):
        graph.invoke(HELLO, thread("a"))
    graph.invoke(None, thread("a"))
    assert [body["state"] for body in service.completed] == [{"text": "One."}, {"text": "Two."}]


def test_a_retry_policy_repeats_only_temporary_errors_and_pays_once(service, impatient):
    policy = RetryPolicy(retry_on=qd.TemporaryError, initial_interval=0, jitter=False)
    graph = graph_with(router_node(impatient, TEAM), retry_policy=policy)
    service.inject("error_after_success")
    assert last_message(graph.invoke(HELLO)) == "billing"
    assert (service.creates, service.evaluations) == (2, 1)
    service.inject(401)
    with pytest.raises(qd.AuthenticationError):
        graph.invoke(HELLO)


async def test_a_rubric_is_one_request_and_may_update_the_state(service, impatient, invoke):
    async def route(verdict):
        note = AIMessage(str(verdict.to_dict()))
        return Command(goto="technical", update={"messages": [note]})

    service.answers = {"resolved": False, "completion": 0.5}
    result = await invoke(graph_with(router_node(impatient, Review, route=route)), HELLO)
    assert [message.content for message in result["messages"][1:]] == [
        "{'resolved': False, 'completion': 0.5}",
        "technical",
    ]
    assert service.creates == 1
    assert (
        router_node(impatient, Review, route=lambda verdict: verdict.completion).invoke("a").goto
        == 0.5
    )


@pytest.mark.parametrize(
    ("options", "reached"),
    [
        ({"fallback": Team.TECHNICAL}, "technical"),
        ({"fallback": "technical"}, "technical"),
        ({"fallback": END}, "A billing question."),
    ],
)
def test_a_node_goes_to_its_fallback(service, impatient, options, reached):
    service.inject(503)
    graph = graph_with(router_node(impatient, TEAM, **options))
    assert last_message(graph.invoke(HELLO)) == reached


@pytest.mark.parametrize(
    ("build", "question", "options"),
    [
        (router_node, TEAM, {"timeout": 0}),
        (router_node, TEAM, {"max_bytes": "64kB"}),
        (router_node, TEAM, {"fallback": "biling"}),
        (router_node, TEAM, {"state": "messages"}),
        (router_node, TEAM, {"route": {}}),
        (router_node, TEAM, {"on_failure": "log"}),
        (router_node, Review, {}),
        (router_node, DONE, {}),
    ],
)
def test_a_router_that_could_not_work_is_refused(impatient, build, question, options):
    with pytest.raises(qd.ConfigurationError):
        build(impatient, question, **options)


def test_the_wrong_kind_of_client_or_question_is_named(impatient):
    with pytest.raises(qd.ConfigurationError, match="must be an AsyncClient"):
        router_node("a token", TEAM)
    with pytest.raises(qd.InvalidRequestError, match="not text"):
        router_node(impatient, "Which team?")


def test_a_router_skips_media_and_never_the_request(service, impatient):
    picture = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
    node = router_node(impatient, TEAM)
    node.invoke({"messages": [HumanMessage(["A billing question.", picture])]})
    assert service.completed[0]["state"]["messages"][0]["content"][1] == "[image]"
    with pytest.raises(qd.ContextTooLargeError):
        node.invoke({"messages": [HumanMessage("a" * 70_000), AIMessage("About billing?")]})


def contains_itself():
    state = {}
    state["state"] = state
    return state


@pytest.mark.parametrize("state", [{"tags": {"a"}}, contains_itself()])
def test_a_permanent_error_is_logged_once_until_a_success(service, impatient, caplog, state):
    failures = []
    options = {"route": str, "fallback": "human", "on_failure": failures.append}
    path = router_node(impatient, TEAM, state=lambda bad: state if bad else "a", **options)
    assert [path.invoke(True).goto, path.invoke(True).goto] == ["human", "human"]
    assert (len(failures), service.creates) == (2, 0)
    assert [record.levelname for record in caplog.records] == ["ERROR"]
    path.invoke(False)
    path.invoke(True)
    assert [record.levelname for record in caplog.records] == ["ERROR", "ERROR"]


async def test_a_hook_is_awaited_and_cannot_lose_the_answer(impatient, invoke, caplog):
    seen = []

    async def on_decision(decision):
        seen.append(decision["team"])
        raise RuntimeError("The database is down.")

    assert (
        await invoke(router_node(impatient, TEAM, on_decision=on_decision), HELLO)
    ).goto == "billing"
    assert seen == ["billing"]
    assert "The database is down." in caplog.text


Secret = Annotated[str, pydantic.Field(exclude=True)]


class Customer(pydantic.BaseModel):
    name: str = "A"
    card: Secret = "hidden"


@pydantic.dataclasses.dataclass
class Account:
    plan: str = "free"
    password: Secret = "hidden"


class Ticket(pydantic.BaseModel):
    messages: list[BaseMessage]
    notes: Annotated[list[BaseMessage], pydantic.Field(exclude=True)] = [AIMessage("hidden")]
    customers: dict[str, list[Customer]] = {"all": [Customer()]}
    email: Annotated[str, pydantic.PlainSerializer(lambda _: "masked")] = "hidden"


def test_excluded_fields_are_left_out_at_any_depth(service, impatient):
    call = AIMessage("", tool_calls=[{"name": "read", "args": {}, "id": "1"}])
    graph = StateGraph(Ticket).add_node("triage", router_node(impatient, DONE, route=lambda _: END))
    graph.add_edge(START, "triage").compile().invoke({"messages": [call]})
    router_node(impatient, TEAM).invoke({"in": [{"customer": Customer(), "account": Account()}]})
    ticket, nested = (body["state"] for body in service.completed)
    assert "hidden" not in str(ticket)
    assert ticket["customers"] == {"all": [{"name": "A"}]}
    assert ticket["messages"][0]["tool_calls"][0]["function"]["name"] == "read"
    assert nested == {"in": [{"customer": {"name": "A"}, "account": {"plan": "free"}}]}


async def test_routers_share_one_thread_that_ends_with_the_client(service):
    def portals():
        return {thread for thread in threading.enumerate() if "portal" in thread.name}

    before = portals()
    async with service.client() as client:
        routers = [router_node(client, TEAM) for _ in range(20)]
        assert [path.invoke(HELLO).goto for path in routers] == ["billing"] * 20
        assert len(portals() - before) == 1
    assert portals() <= before


def calling(subgraph, inputs, checkpointer=None):
    """A graph whose one node calls a subgraph with each input, and is retried."""

    def parent(_):
        return [subgraph.invoke({"messages": [text]}) for text in inputs][-1]

    policy = RetryPolicy(retry_on=qd.TemporaryError, initial_interval=0, jitter=False)
    graph = StateGraph(MessagesState).add_node("parent", parent, retry_policy=policy)
    return graph.add_edge(START, "parent").compile(checkpointer)


@pytest.mark.parametrize("saver", [type(None), InMemorySaver])
def test_a_subgraph_pays_once_for_each_input_when_its_parent_is_retried(service, impatient, saver):
    graph = calling(graph_with(router_node(impatient, TEAM)), ["Billing.", "Technical."], saver())
    service.inject("error_after_success", times=2)
    assert last_message(graph.invoke(HELLO, thread("a"))) == "technical"
    assert service.evaluations == 2
    graph.invoke(HELLO, thread("a"))
    assert service.evaluations == 4


def test_an_answer_that_names_no_node_fails_the_compile(impatient):
    with pytest.raises(ValueError, match="unknown node `sales`"):
        graph_with(router_node(impatient, qd.choice("Which?", ["billing", "sales"])))


def test_a_router_keeps_the_users_last_message_in_a_long_history(service, impatient):
    history = [HumanMessage("The request."), *[AIMessage("a" * 1000)] * 100]
    router_node(impatient, TEAM).invoke({"messages": history})
    assert service.completed[0]["state"]["messages"][0]["content"] == "The request."


def test_under_invoke_the_users_functions_run_in_its_thread(impatient):
    seen = set()

    def note(value):
        seen.add(threading.current_thread())
        return value

    router_node(impatient, TEAM, state=note, route=note, on_decision=note).invoke(HELLO)
    assert seen == {threading.current_thread()}


def test_the_vendors_client_is_named_at_once():
    with (
        qca.Forward(pat="any", base_url=NOWHERE) as vendor,
        pytest.raises(qd.ConfigurationError, match="not Forward"),
    ):
        router_node(vendor, TEAM)


def test_an_async_hook_that_calls_the_blocking_client_loses_no_answer(impatient, caplog):
    async def on_decision(decision):
        impatient.retrieve(decision.id)

    assert router_node(impatient, TEAM, on_decision=on_decision).invoke(HELLO).goto == "billing"
    assert "cannot call the Client" in caplog.text


@pytest.mark.parametrize("target", ["nowhere", Command(goto=[Send("nowhere", {})])])
def test_going_to_no_node_is_an_error(impatient, target):
    with pytest.raises(qd.ConfigurationError, match="'nowhere', which is no node"):
        graph_with(router_node(impatient, TEAM, route=lambda _: target)).invoke(HELLO)


def test_a_subgraph_with_its_own_checkpointer_is_retried_and_pays_once(service, impatient):
    inner = graph_with(router_node(impatient, TEAM, state=lambda _: "Billing."), True)
    policy = RetryPolicy(retry_on=qd.TemporaryError, initial_interval=0, jitter=False)
    outer = StateGraph(MessagesState).add_node("inner", inner, retry_policy=policy)
    outer = outer.add_edge(START, "inner").compile(InMemorySaver())
    service.inject("error_after_success")
    for evaluations in 1, 2:
        outer.invoke(HELLO, thread("a"))
        assert service.evaluations == evaluations


def test_the_input_of_a_graph_inside_a_tool_is_not_the_users(service, impatient):
    inner = graph_with(router_node(impatient, TEAM))
    outer = StateGraph(MessagesState).add_node("tools", lambda _: inner.invoke(HELLO))
    outer.add_edge(START, "tools").compile().invoke(HELLO)
    assert service.completed[0]["state"]["messages"][0]["role"] == "delegating_agent"
