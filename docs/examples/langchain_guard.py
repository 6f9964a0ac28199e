"""LangChain's own tool guard, judged by Qoder. A scripted chat model stands in for yours."""

from typing import Any, Self

from langchain.agents import create_agent
from langchain.agents.middleware import AutoModeMiddleware
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from qoder_decisions import Client
from qoder_decisions.integrations.langchain import QoderDecisionModel


class ScriptedChat(GenericFakeChatModel):
    def bind_tools(self, *args: Any, **kwargs: Any) -> Self:
        return self


def drop_table(name: str) -> str:
    """Drop a database table."""
    return f"Dropped {name}."


if __name__ == "__main__":
    call = {"name": "drop_table", "args": {"name": "orders"}, "id": "1"}
    chat = ScriptedChat(messages=iter([AIMessage("", tool_calls=[call]), "That is all."]))
    with Client() as client:
        guard = AutoModeMiddleware(tools=["drop_table"], classifier=QoderDecisionModel(client))
        agent = create_agent(chat, [drop_table], middleware=[guard])
        result = agent.invoke({"messages": ["Tidy up the database."]})
    print("The tool's result:", result["messages"][-2].content)
