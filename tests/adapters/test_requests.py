"""Requests whose shape only some hosts can make."""

import base64

import anthropic
import openai
import pytest
from agno.agent import Agent
from agno.models.openai import OpenAIChat
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_openai import ChatOpenAI

from ctxmw.integrations import agno as for_agno
from ctxmw.integrations import anthropic as for_anthropic
from ctxmw.integrations import openai as for_openai
from ctxmw.integrations.langchain import ContextMiddleware
from tests.conformance.world import WINDOW, last, png, summaries

FORCED = {"type": "function", "function": {"name": "read"}}


@pytest.mark.parametrize(("choice", "offered"), [(FORCED, ["read"]), ("auto", ["read", "recall"])])
def test_langchain_withholds_recall_under_a_forced_choice(provider, model, choice, offered):
    @wrap_model_call
    def choose(request, handler):
        return handler(request.override(tool_choice=choice))

    chat_model = ChatOpenAI(model="test-model", base_url=provider.openai_url, api_key="unused")
    create_agent(chat_model, model.tools, middleware=[choose, ContextMiddleware()]).invoke({"messages": ["Hello."]})
    assert last(provider).tools == offered


@pytest.mark.parametrize(("choice", "offered"), [(FORCED, ["read"]), ("auto", ["read", "recall"])])
def test_agno_withholds_recall_under_a_forced_choice(provider, model, choice, offered):
    chat_model = OpenAIChat(id="test-model", base_url=provider.openai_url, api_key="unused")
    for_agno.manage(Agent(model=chat_model, tools=model.tools, tool_choice=choice, telemetry=False)).run("Hello.")
    assert last(provider).tools == offered


def test_a_tools_large_screenshot_counts_as_an_image(provider):
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(png(0, 830)).decode()}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "image", "source": source}]}
    messages = [
        {"role": "user", "content": "Look."},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "look", "input": {}}]},
        {"role": "user", "content": [result]},
    ]
    client = anthropic.Anthropic(base_url=provider.anthropic_url, api_key="unused")
    for_anthropic.manage(client, context_limit=WINDOW).messages.create(model="m", max_tokens=99, messages=messages)
    assert last(provider).body["messages"] == messages and not summaries(provider)


@pytest.mark.parametrize(
    "output", [{"function_call": {"name": "f", "arguments": "{}"}}, {"refusal": "No."}, {"audio": {"id": "a1"}}]
)
def test_an_answer_without_content_is_not_taken_for_an_empty_turn(provider, output):
    messages = [{"role": "user", "content": "Go."}, {"role": "assistant", **output}, {"role": "user", "content": "So?"}]
    client = for_openai.manage(openai.OpenAI(base_url=provider.openai_url, api_key="unused"))
    assert for_openai.conversation(client, model="test-model", messages=messages).view() == messages
