"""A LangGraph node that routes a ticket by a rubric, and keeps the Decision in the state."""

from typing import Any

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy

from qoder_decisions import Client, Decision, Rubric, TemporaryError, choice, yes_no
from qoder_decisions.integrations.langchain import router_node


class Triage(Rubric):
    team = choice("Which team should take this?", ["billing", "technical"])
    urgent = yes_no("Is the customer blocked?")


class State(MessagesState):
    # A checkpoint holds plain values, so these are dicts.
    answers: dict[str, Any]
    decision: dict[str, Any]


def route(verdict: Triage) -> Command:
    update = {"answers": verdict.to_dict(), "decision": verdict.decision.to_dict()}
    return Command(goto=verdict.team, update=update)


def billing(state: State) -> dict[str, Any]:
    return {"messages": [AIMessage("Billing here.")]}


def technical(state: State) -> dict[str, Any]:
    verdict = Triage(Decision.from_dict(state["decision"]))
    return {"messages": [AIMessage(f"Technical here. Urgent: {verdict.urgent}")]}


if __name__ == "__main__":
    with Client() as client:
        triage = router_node(client, Triage, route=route, state=lambda state: state["messages"])
        graph = StateGraph(State)
        graph.add_node("triage", triage, retry_policy=RetryPolicy(retry_on=TemporaryError))
        graph.add_node(billing)
        graph.add_node(technical)
        graph.add_edge(START, "triage")
        result = graph.compile(InMemorySaver()).invoke(
            {"messages": [HumanMessage("A technical fault has blocked my exports.")]},
            {"configurable": {"thread_id": "ticket-1"}},
        )
    print(result["messages"][-1].content)
    print(result["answers"])
