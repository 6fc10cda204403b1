"""Clients and histories for the tests of the `openai` and `anthropic` adapters."""

from tests.conformance.world import chat
from tests.hosts.sdk_loop import AnthropicBot, ChatBot, ResponsesBot

BOTS = {"chat": ChatBot, "responses": ResponsesBot, "messages": AnthropicBot}


def make_bot(provider, api, mode="sync", options=None, **keywords):
    """Unless told, it doesn't know the limit, so that a long history is first refused."""
    return BOTS[api](provider, api, mode, options={"background": False, **(options or {})}, **keywords)


def long_talk():
    """Twice the window, in the form that all three APIs take."""
    said = [{"role": message.role, "content": message.text} for message in chat(40)]
    return [*said, {"role": "user", "content": "And now?"}]


def long_request(api, **more):
    shape = {"input": long_talk()} if api == "responses" else {"messages": long_talk(), "max_tokens": 300}
    return {"model": "test-model", **shape, **more}
