"""LangChain agents that talk to the fake provider."""

from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from ctxmw.integrations.langchain import ContextMiddleware
from tests.adapters.playing import chatter, page

WINDOW = 4_000
THREAD = {"configurable": {"thread_id": "t"}}


def model(provider, name="m", api="chat", **settings):
    settings |= {"model": name, "api_key": "unused", "max_retries": 0}
    if api == "messages":
        return ChatAnthropic(base_url=provider.anthropic_url, max_tokens=300, **settings)
    return ChatOpenAI(base_url=provider.openai_url, use_responses_api=api == "responses", **settings)


def context(**options):
    return ContextMiddleware(**{"context_limit": WINDOW, "background": False, **options})


def bot(provider, *middleware, **settings):
    defaults = {"model": model(provider), "tools": [page], "checkpointer": InMemorySaver()}
    return create_agent(middleware=middleware or [context()], **defaults | settings)


def ask(agent, text, config=THREAD):
    return agent.invoke({"messages": [text]}, {"recursion_limit": 500, **config})["messages"][-1].text


def chat(agent, turns, start=0, config=THREAD):
    return [ask(agent, chatter(turn), config) for turn in range(start, start + turns)]
