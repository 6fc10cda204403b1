"""A LangChain bot that dies once the files it has read outgrow the model's window.

Run it in a project's folder, with OPENAI_API_KEY set: python langchain_before.py "A question" "Another"
"""

import sys
from pathlib import Path

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver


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
)

for question in sys.argv[1:]:
    result = agent.invoke({"messages": [question]}, {"configurable": {"thread_id": "1"}})
    print(result["messages"][-1].text)
