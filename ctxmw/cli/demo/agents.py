"""The same bot in each framework. With ctxmw's options it has one line more."""

from collections.abc import Callable
from typing import Any, NamedTuple

from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.openai.like import OpenAILike
from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from openai import OpenAI

from ctxmw.cli.demo.task import SYSTEM, Task
from ctxmw.engine.message import Message
from ctxmw.integrations import _langchain_messages
from ctxmw.integrations.agno import manage
from ctxmw.integrations.agno import messages as agno_messages
from ctxmw.integrations.langchain import ContextMiddleware


class Bot(NamedTuple):
    ask: Callable[[str], str]
    history: Callable[[], list[Message]]
    """As the framework has stored it."""


def langchain_bot(task: Task, model: str, client: dict[str, Any], options: dict[str, Any] | None) -> Bot:
    agent = create_agent(
        ChatOpenAI(model=model, use_responses_api=False, **client),
        [task.read_file],
        system_prompt=SYSTEM,
        middleware=[ContextMiddleware(**options)] if options else [],
        checkpointer=InMemorySaver(),
    )
    config: RunnableConfig = {"configurable": {"thread_id": "demo"}, "recursion_limit": 10 * len(task.files)}

    def ask(text: str) -> str:
        return str(agent.invoke({"messages": [{"role": "user", "content": text}]}, config)["messages"][-1].text)

    return Bot(ask, lambda: list(map(_langchain_messages.FORMAT.read, agent.get_state(config).values["messages"])))


def agno_bot(task: Task, model: str, client: dict[str, Any], options: dict[str, Any] | None) -> Bot:
    agent = Agent(
        model=OpenAILike(id=model, base_url=client["base_url"], client=OpenAI(**client)),
        tools=[task.read_file],
        system_message=SYSTEM,
        db=InMemoryDb(),  # type: ignore[no-untyped-call]
        add_history_to_context=True,
        tool_call_limit=5 * len(task.files),
        telemetry=False,
    )
    if options:
        agent = manage(agent, full_history=True, **options)
    stored: list[Message] = []

    def ask(text: str) -> str:
        output = agent.run(text, session_id="demo")
        if output.status.value == "ERROR":  # Agno returns a failure as the run's content
            raise RuntimeError(output.content)
        own = (message for message in output.messages or () if not message.from_history and message.role != "system")
        stored.extend(map(agno_messages.FORMAT.read, own))
        return str(output.content)

    return Bot(ask, lambda: stored)


BOTS = {"LangChain": langchain_bot, "Agno": agno_bot}
