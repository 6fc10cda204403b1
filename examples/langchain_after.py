"""The same LangChain bot with ctxmw.

Run it in a project's folder, with OPENAI_API_KEY set: python langchain_after.py "A question" "Another"
"""

import sys
from pathlib import Path

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from ctxmw.integrations.langchain import ContextMiddleware


def read_file(path: str) -> str:
    """Read a text file in the project."""
    file = (Path.cwd() / path).resolve()
    if not (file.is_relative_to(Path.cwd()) and file.is_file()):
        return f"There is no file {path} in the project."
    return file.read_text(errors="replace")


agent = create_agent(
    "openai:gpt-4o-mini",
    [read_file],
    system_prompt="Answer questions about the project by reading its files.",
    checkpointer=InMemorySaver(),
    middleware=[ContextMiddleware()],
)

for question in sys.argv[1:]:
    result = agent.invoke({"messages": [question]}, {"configurable": {"thread_id": "1"}})
    print(result["messages"][-1].text)
