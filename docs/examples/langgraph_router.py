"""A LangGraph conditional edge that follows a typed answer."""

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import START, MessagesState, StateGraph

from qoder_decisions import Client, choice
from qoder_decisions.integrations.langchain import router

TEAM = choice("Which team should take this?", ["billing", "technical"], name="team")

if __name__ == "__main__":
    with Client() as client:
        graph = StateGraph(MessagesState)
        graph.add_node("billing", lambda state: {"messages": [AIMessage("Billing here.")]})
        graph.add_node("technical", lambda state: {"messages": [AIMessage("Technical here.")]})
        graph.add_conditional_edges(START, router(client, TEAM, fallback="billing"))
        result = graph.compile().invoke({"messages": [HumanMessage("I have a technical fault.")]})
    print(result["messages"][-1].content)
