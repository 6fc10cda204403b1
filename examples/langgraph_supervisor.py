"""A supervisor and its worker. Needs langgraph-supervisor and OPENAI_API_KEY; give each request as an argument."""

import sys
from pathlib import Path

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph_supervisor import create_supervisor

from ctxmw.integrations.langchain import ContextMiddleware
from ctxmw.integrations.langchain_core import manage, recall_tool


def read_file(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


model = ChatOpenAI(model="gpt-5-mini")
# A worker takes the middleware and the plain model. The supervisor takes no middleware, so its model is managed.
reviewer = create_agent(model, [read_file], name="reviewer", middleware=[ContextMiddleware()])
team = create_supervisor([reviewer], model=manage(model), tools=[recall_tool()], output_mode="full_history")

with SqliteSaver.from_conn_string("team.db") as saver:
    graph, config = team.compile(saver), {"configurable": {"thread_id": "1"}, "recursion_limit": 200}
    for request in sys.argv[1:]:
        print(graph.invoke({"messages": [("user", request)]}, config)["messages"][-1].text)
