"""Two graphs for LangGraph Server. Set OPENAI_API_KEY, and run `langgraph dev` in this folder."""

import os
from typing import Annotated

from langchain.agents import AgentState, create_agent
from langchain_core.messages import SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.channels import DeltaChannel
from langgraph.graph import START, StateGraph
from langgraph.graph.message import _messages_delta_reducer
from langgraph.prebuilt import ToolNode, tools_condition

from ctxmw.integrations.langchain import ContextMiddleware
from ctxmw.integrations.langchain_core import manage, recall_tool

# The server brings the checkpointer. The store keeps summaries out of what it sends to clients.
STORE = os.environ.get("CTXMW_STORE", "sqlite:///plans.db")
PROMPT = "You answer questions about the handbook."


class State(AgentState):
    messages: Annotated[list, DeltaChannel(_messages_delta_reducer)]


def read_page(number: int) -> str:
    """Read one page of the handbook."""
    return f"Page {number}: the office opens at nine."


model = ChatOpenAI(model="gpt-5-mini")
agent = create_agent(
    model, [read_page], system_prompt=PROMPT, state_schema=State, middleware=[ContextMiddleware(store=STORE)]
)

tools = [read_page, recall_tool()]
managed = manage(model, store=STORE).bind_tools(tools)


async def answer(state: State):
    return {"messages": [await managed.ainvoke([SystemMessage(PROMPT), *state["messages"]])]}


builder = StateGraph(State).add_node(answer).add_node("tools", ToolNode(tools))
builder.add_edge(START, "answer").add_conditional_edges("answer", tools_condition).add_edge("tools", "answer")
own_graph = builder.compile()
