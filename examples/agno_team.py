"""An Agno team. One call manages the leader and its members, each within its own model's limit.

Run it in a project's folder, with OPENAI_API_KEY set: python agno_team.py "A question" "Another"
"""

import sys
from pathlib import Path

from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.openai import OpenAIChat
from agno.team import Team

from ctxmw.integrations.agno import manage


def read_file(path: str) -> str:
    """Read a text file in the project."""
    file = (Path.cwd() / path).resolve()
    if not (file.is_relative_to(Path.cwd()) and file.is_file()):
        return f"There is no file {path} in the project."
    return file.read_text(errors="replace")


reviewer = Agent(
    id="reviewer",
    role="Reads the project's files and reports on them.",
    model=OpenAIChat(id="gpt-4o-mini"),
    tools=[read_file],
    telemetry=False,
)
team = Team(model=OpenAIChat(id="gpt-4o"), members=[reviewer], db=InMemoryDb(), telemetry=False)
team = manage(team, full_history=True, context_limit={"gpt-4o": 128_000, "gpt-4o-mini": 32_000})

for question in sys.argv[1:]:
    print(team.run(question, session_id="1").content)
