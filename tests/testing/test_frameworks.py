"""Left to themselves, both frameworks send requests that the provider accepts."""

from itertools import pairwise

import pytest
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.anthropic import Claude
from agno.models.openai import OpenAIChat, OpenAIResponses
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI

from ctxmw.testing import Reply, ToolCall


def look(place: str) -> str:
    """Look somewhere."""
    return f"Nothing in the {place}."


def searcher(request):
    if request.messages[-1].role == "tool":
        return Reply("Not found.", thinking="Give up.")
    return Reply(calls=[ToolCall("look", {"place": place}) for place in ("attic", "shed")], thinking="Try both.")


def run_langchain(provider, api, stream):
    options = {"model": "m", "api_key": "unused", "streaming": stream}
    if api == "messages":
        model = ChatAnthropic(base_url=provider.anthropic_url, **options)
    else:
        model = ChatOpenAI(base_url=provider.openai_url, use_responses_api=api == "responses", **options)
    agent, messages = create_agent(model, [look], system_prompt="Be thorough."), []
    for question in ("Find the key.", "Try again."):
        messages = agent.invoke({"messages": [*messages, question]})["messages"]
    return messages[-1].text


def run_agno(provider, api, stream):
    if api == "messages":
        model = Claude(id="claude-opus-5", api_key="unused", client_params={"base_url": provider.anthropic_url})
    else:
        model = (OpenAIChat if api == "chat" else OpenAIResponses)(
            id="gpt-5", api_key="unused", base_url=provider.openai_url
        )
    options = {"db": InMemoryDb(), "add_history_to_context": True, "telemetry": False}
    agent = Agent(model=model, tools=[look], instructions="Be thorough.", **options)
    for question in ("Find the key.", "Try again."):
        outputs = list(agent.run(question, stream=True)) if stream else [agent.run(question)]
    return "".join(output.content or "" for output in outputs)


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
@pytest.mark.parametrize("run", [run_langchain, run_agno])
def test_two_turns_with_parallel_calls_and_thinking(provider, run, api, stream):
    provider.model = searcher
    assert run(provider, api, stream).endswith("Not found.")
    assert [request.api for request in provider.accepted] == [api] * 4
    assert provider.accepted[-1].text.count("Nothing in the shed.") == 2
    assert all(later.extends(earlier) for earlier, later in pairwise(provider.requests))
