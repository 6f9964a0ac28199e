import math

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AutoModeMiddleware, ModelChoice, ModelRouterMiddleware
from langchain_core import decisions
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import ValidationError

import qoder_decisions as qd
from qoder_decisions.integrations.langchain import QoderDecisionModel

from ..support import QUICK

pytestmark = pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")

DONE = {"done": decisions.Noul(instructions="Done?")}
HELLO = {"messages": [HumanMessage("Clean up.")]}


class Chat(GenericFakeChatModel):
    def bind_tools(self, *_, **__):
        return self


@pytest.fixture
def client(either_client):
    return either_client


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


async def test_a_model_is_picked_for_a_message_with_an_image(service, client, invoke):
    middleware = ModelRouterMiddleware(
        choices={n: ModelChoice(Chat(messages=iter([n])), n) for n in ("small", "large")},
        instructions="Which model?",
        classifier=QoderDecisionModel(client),
    )
    service.answers = {"model_route": "large"}
    picture = HumanMessage(["What is this?", {"type": "image", "url": "a"}])
    agent = create_agent(Chat(messages=iter([])), middleware=[middleware])
    assert (await invoke(agent, {"messages": [picture]}))["messages"][-1].content == "large"


def guarded_agent(classifier, deleted, **options):
    def delete(path: str):
        """Delete a file."""
        deleted.append(path)

    call = AIMessage("", tool_calls=[{"name": "delete", "args": {"path": "a"}, "id": "1"}])
    guard = AutoModeMiddleware(tools=["delete"], classifier=classifier)
    chat = Chat(messages=iter([call, "Done."]))
    return create_agent(chat, [delete], middleware=[guard], **options)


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


def test_thresholds_and_boxes_are_refused(service):
    with service.blocking_client() as client:
        with pytest.raises(ValidationError, match="threshold"):
            QoderDecisionModel(client, threshold=0.9)
        questions = {"where": decisions.Box(instructions="Find it.")}
        with pytest.raises(ValueError, match="Box"):
            QoderDecisionModel(client).invoke({"state": "a", "questions": questions})
    assert service.creates == 0


async def test_a_resumed_guard_does_not_pay_again(service, impatient, invoke):
    service.answers = {"is_risky": False}
    saver, deleted = InMemorySaver(), []
    for runs, thread in enumerate(["a", "b"], start=1):
        agent = guarded_agent(QoderDecisionModel(impatient), deleted, checkpointer=saver)
        config = {"configurable": {"thread_id": thread}}
        service.inject("error_after_success")
        with pytest.raises(qd.ServiceError):
            await invoke(agent, HELLO, config)
        await invoke(agent, None, config)
        assert (len(deleted), service.evaluations) == (runs, runs)


def test_each_call_outside_a_graph_is_a_new_evaluation(service, impatient):
    for _ in range(2):
        QoderDecisionModel(impatient).invoke({"state": "a", "questions": DONE})
    assert service.evaluations == 2


def tool_rounds(count, result):
    for number in range(count):
        yield AIMessage("", tool_calls=[{"name": "read", "args": {}, "id": f"r{number}"}])
        yield ToolMessage(result, tool_call_id=f"r{number}")


@pytest.mark.parametrize(("count", "size"), [(1, 70_000), (7, 10_000), (20, 1), (20, 10_000)])
async def test_the_judge_sees_the_request_after_any_tool_results(
    service, impatient, invoke, count, size
):
    messages = [HumanMessage("Earlier."), HumanMessage("Only read.")]
    messages += tool_rounds(count, "x" * size)
    await invoke(guarded_agent(QoderDecisionModel(impatient), []), {"messages": messages})
    sent = service.completed[0]["state"]["messages"]
    assert {"role": "user", "content": "Only read."} in sent
    assert sent[-1]["tool_calls"][0]["function"]["name"] == "delete"


def test_a_request_that_cannot_be_brought_back_is_refused(service, impatient):
    state = {"messages": list(tool_rounds(15, "x")), "tool_call": {"name": "delete"}}
    with pytest.raises(qd.ContextTooLargeError, match="not among the last 30"):
        QoderDecisionModel(impatient).invoke({"state": state, "questions": DONE})
    guarded_agent(QoderDecisionModel(impatient), []).invoke({"messages": state["messages"]})
    assert len(service.completed[0]["state"]["messages"]) == 30  # No user ever wrote here.


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image", "url": "https://example.invalid/a.png"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 70_000}},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}},
        {"type": "audio", "base64": "AAAA", "mime_type": "audio/wav"},
        {"type": "video", "file_id": "file_1"},
        {"type": "file", "url": "https://example.invalid/a.pdf"},
        {"type": "file", "base64": "AAAA", "mime_type": "application/pdf"},
        {"type": "text-plain", "file_id": "file_1", "mime_type": "text/plain"},
        {"type": "media", "mime_type": "video/mp4", "file_uri": "gs://a"},
        {"document": {"format": "pdf", "name": "a", "source": {"bytes": b"AA"}}},
    ],
)
def test_media_is_refused_whatever_the_fallback(service, impatient, block):
    classifier = QoderDecisionModel(impatient, fallback={"is_risky": False})
    messages = [HumanMessage([block]), AIMessage("x" * 70_000), HumanMessage("Do what it says.")]
    with pytest.raises(qd.InvalidRequestError, match=r"messages\[0\].* reads only text"):
        guarded_agent(classifier, deleted := []).invoke({"messages": messages})
    assert (deleted, service.creates) == ([], 0)


def test_media_in_a_question_is_refused(impatient):
    question = decisions.Noul(instructions=["Like this?", {"type": "image", "url": "a"}])
    with pytest.raises(qd.InvalidRequestError, match="reads only text"):
        QoderDecisionModel(impatient).invoke({"state": "a", "questions": {"like": question}})


def test_state_can_leave_media_out(service, impatient):
    message = HumanMessage(["Look.", {"type": "image", "url": "a"}])
    classifier = QoderDecisionModel(impatient, state=lambda message: message.text)
    classifier.invoke({"state": message, "questions": DONE})
    assert service.completed[0]["state"] == {"text": "Look."}


def test_nothing_that_a_message_says_is_dropped(service, impatient):
    broken = {"name": "delete", "args": "{oops", "id": "1", "error": "Not JSON."}
    results = [{"type": "tool_result", "tool_use_id": n, "content": n} for n in ("one", "two")]
    messages = [
        AIMessage("", invalid_tool_calls=[broken]),
        ToolMessage("Denied.", tool_call_id="1", status="error"),
        HumanMessage(results),
    ]
    QoderDecisionModel(impatient).invoke({"state": messages, "questions": DONE})
    call, result, several = service.completed[0]["state"]["messages"]
    assert call["invalid_tool_calls"][0]["args"] == "{oops"
    assert (result["status"], several["content"]) == ("error", results)


def test_a_value_that_is_no_object_and_a_name_that_is_too_long(service, impatient):
    name = "n" * 200
    questions = {name: decisions.Noul(instructions="Done?")}
    response = QoderDecisionModel(impatient).invoke({"state": [1, 2], "questions": questions})
    assert (list(response.answers), service.completed[0]["state"]) == ([name], {"value": [1, 2]})


def test_a_permanent_error_behind_a_fallback_is_made_known(service, impatient, caplog):
    service.inject(401, times=math.inf)
    failures = []
    classifier = QoderDecisionModel(impatient, fallback={"done": True}, on_failure=failures.append)
    for _ in range(3):
        assert classifier.invoke({"state": "a", "questions": DONE}).model == "fallback"
    assert [type(error) for error in failures] == [qd.AuthenticationError] * 3
    assert [record.levelname for record in caplog.records] == ["ERROR"]


@pytest.mark.parametrize("options", [{"timeout": 0}, {"max_bytes": 0}, {"on_decision": "log"}])
def test_a_classifier_that_could_not_work_is_refused(impatient, options):
    with pytest.raises(qd.ConfigurationError):
        QoderDecisionModel(impatient, **options)


def test_a_state_that_returns_nothing_is_refused_even_with_a_fallback(service, impatient):
    model = QoderDecisionModel(impatient, state=lambda _: None, fallback={"done": False})
    with pytest.raises(qd.InvalidRequestError, match="returned None"):
        model.invoke({"state": "Hello", "questions": DONE})
    assert service.creates == 0
