"""Bots with memory in both frameworks, and the model that they talk to."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.openai import OpenAIChat
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from ctxmw.integrations import agno, langchain
from ctxmw.memory import Memory
from ctxmw.testing import FakeProvider, Reply, ToolCall
from tests.hosts.process import finish_background_work, on_the_loop
from tests.memory.loops import LOOPS, config


def model(request):
    """Calls the tool that a message names after "!", and extracts every sentence that starts with "I prefer"."""
    last = request.messages[-1]
    if is_extraction(request):
        said = re.findall(r"I prefer[^.\n\"]*\.", request.text)
        return json.dumps([{"quote": sentence, "note": sentence} for sentence in said])
    if last.role == "user" and (order := re.search(r"!(\w+) (\{.*\})", last.text)):
        return Reply(calls=[ToolCall(order[1], json.loads(order[2]))])
    return last.text if last.role == "tool" else "Noted, and nothing more."


def is_extraction(request):
    return request.messages[-1].text.startswith("[Memory] ")


class LangChainBot:
    def __init__(self, url, tools=(), middleware=(), **options):
        chat = ChatOpenAI(model="test-model", base_url=url, api_key="unused", max_retries=0)
        ours = langchain.ContextMiddleware(**{"context_limit": 8000, **options})
        self.agent = create_agent(chat, tools, middleware=[*middleware, ours], checkpointer=InMemorySaver())

    def ask(self, text, user="u1", thread="t1"):
        return _settled(self.agent.invoke({"messages": [text]}, config(user, thread))["messages"][-1].text)

    def ask_async(self, text, user="u1", thread="t1"):
        return _settled(
            on_the_loop(self.agent.ainvoke({"messages": [text]}, config(user, thread)))["messages"][-1].text
        )

    def conversation(self, user="u1", thread="t1"):
        return langchain.conversation(self.agent, config(user, thread))

    def stored(self):
        """Everything that the host and `store=` hold, as text."""
        return str(list(self.agent.checkpointer.list(None)))


class AgnoBot:
    def __init__(self, url, tools=(), **options):
        chat = OpenAIChat(id="test-model", base_url=url, api_key="unused", max_retries=0)
        agent = Agent(id="bot", model=chat, tools=list(tools), db=InMemoryDb(), telemetry=False)
        self.agent = agno.manage(agent, full_history=True, **{"context_limit": 8000, **options})

    def ask(self, text, user="u1", thread="t1"):
        return _settled(self.agent.run(text, user_id=user, session_id=thread).content)

    def ask_async(self, text, user="u1", thread="t1"):
        return _settled(on_the_loop(self.agent.arun(text, user_id=user, session_id=thread)).content)

    def conversation(self, user="u1", thread="t1"):
        return agno.conversation(self.agent, thread, user)

    def stored(self):
        return str(self.agent.db.get_sessions(deserialize=False))


BOTS = {"langchain": LangChainBot, "agno": AgnoBot}
HOSTS = BOTS | LOOPS
USERS = [f"user{number}" for number in range(50)]


def call(tool, **arguments):
    """What to add to a message to have the model call a tool. It is fenced, so that it is not the user's own words."""
    return f"\n```\n!{tool} {json.dumps(arguments)}\n```"


def extracting(*proposals):
    return lambda request: is_extraction(request) and json.dumps(proposals)


def saved(memory, user="u1"):
    return sorted(note.text for note in memory.notes(user=user))


def _settled(answer):
    finish_background_work()
    return answer


def check_fifty_users(framework, store):
    """They all state a preference at once in another process, and then all start new conversations in this one."""
    with FakeProvider(model) as provider:
        arguments = [framework, provider.openai_url, store]
        subprocess.run([sys.executable, "-m", __name__, *arguments], check=True, timeout=200)
        provider.requests.clear()
        bot = BOTS[framework](provider.openai_url, memory=Memory(store))
        with ThreadPoolExecutor(len(USERS)) as pool:
            list(pool.map(lambda user: bot.ask(f"Hello from <{user}>", user, f"new-{user}"), USERS))
    seen = {re.search(r"<(\w+)>", r.text)[1]: re.findall(r"the theme of (\w+)", r.text) for r in provider.requests}
    assert seen == {user: [user] for user in USERS}


def _state_preferences(framework, url, store):
    bot = BOTS[framework](url, memory=Memory(store))

    def state(user):
        bot.ask(f"I prefer the theme of {user}.", user, f"old-{user}")
        bot.conversation(user, f"old-{user}").end()

    with ThreadPoolExecutor(len(USERS)) as pool:
        list(pool.map(state, USERS))


if __name__ == "__main__":
    _state_preferences(*sys.argv[1:])
