"""A deep agent with ctxmw in place of its summariser, in its subagents too.

Run it in a project's folder, with OPENAI_API_KEY set: python deep_agent.py "A question" "Another"
"""

import sys
from pathlib import Path

from deepagents import create_deep_agent
from langgraph.checkpoint.memory import InMemorySaver

from ctxmw.integrations.langchain import ContextMiddleware


def read_project_file(path: str) -> str:
    """Read a text file in the project."""
    file = (Path.cwd() / path).resolve()
    if not (file.is_relative_to(Path.cwd()) and file.is_file()):
        return f"There is no file {path} in the project."
    return file.read_text(errors="replace")


context = ContextMiddleware()
reviewer = {
    "name": "reviewer",
    "description": "Reads the project's files and reports on them.",
    "system_prompt": "Review the files that you are given.",
    "middleware": [context],  # only the general-purpose subagent inherits it
}
agent = create_deep_agent(
    "openai:gpt-4o-mini",
    [read_project_file],
    system_prompt="Answer questions about the project. Hand long reads to the reviewer.",
    subagents=[reviewer],
    checkpointer=InMemorySaver(),
    middleware=[context],
)

for question in sys.argv[1:]:
    result = agent.invoke({"messages": [question]}, {"configurable": {"thread_id": "1"}})
    print(result["messages"][-1].text)
