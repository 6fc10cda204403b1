"""Graphs that the server makes on its event loop for each run, with memory."""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from ctxmw.integrations.langchain import ContextMiddleware
from ctxmw.integrations.langchain_core import manage, recall_tool
from ctxmw.memory import Memory

model, memory = ChatOpenAI(model="gpt-5-mini"), Memory("sqlite:///memory.db")


async def made_agent(config):
    return create_agent(model, middleware=[ContextMiddleware(memory=memory)])


async def made_graph(config):
    """Its tool is told no ids, so the answer is filled in on the next call."""
    tool = recall_tool()
    managed = manage(model, memory=memory, store="sqlite:///made.db").bind_tools([tool])

    async def answer(state):
        return {"messages": [await managed.ainvoke(state["messages"], {"configurable": {"thread_id": "other"}})]}

    builder = StateGraph(MessagesState).add_node(answer).add_node("tools", ToolNode([tool]))
    builder.add_edge(START, "answer").add_conditional_edges("answer", tools_condition).add_edge("tools", "answer")
    return builder.compile()
