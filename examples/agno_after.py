"""The same Agno bot with ctxmw.

Run it in a project's folder, with OPENAI_API_KEY set: python agno_after.py "A question" "Another"
"""

import sys
from pathlib import Path

from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.openai import OpenAIChat

from ctxmw.integrations.agno import manage


def read_file(path: str) -> str:
    """Read a text file in the project."""
    file = (Path.cwd() / path).resolve()
    if not (file.is_relative_to(Path.cwd()) and file.is_file()):
        return f"There is no file {path} in the project."
    return file.read_text(errors="replace")


agent = Agent(
    model=OpenAIChat(id="gpt-4o-mini"),
    tools=[read_file],
    instructions="Answer questions about the project by reading its files.",
    db=InMemoryDb(),
    add_history_to_context=True,
    telemetry=False,
)
agent = manage(agent, full_history=True)

for question in sys.argv[1:]:
    print(agent.run(question, session_id="1").content)
