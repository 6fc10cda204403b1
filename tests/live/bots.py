"""The SDK tool loops, on clients that take their key and address from the environment."""

import re
from typing import ClassVar

import anthropic
import openai

from ctxmw.testing import Reply, ToolCall
from tests.conformance.world import is_summary
from tests.hosts.sdk_loop import AnthropicBot, ChatBot, ResponsesBot


class Live:
    thinks = False
    thinking: ClassVar[dict] = {}
    """The keywords that turn thinking on."""

    def make_client(self, is_async=False):
        return self.client_class(max_retries=5)  # a new account's rate limit is low

    def parameters(self, items):
        return super().parameters(items) | (self.thinking if self.thinks else {})


class LiveChat(Live, ChatBot):
    key, client_class, cheap_model = "OPENAI_API_KEY", openai.OpenAI, "gpt-4o-mini"


class LiveResponses(Live, ResponsesBot):
    key, client_class, cheap_model = "OPENAI_API_KEY", openai.OpenAI, "gpt-5-mini"
    thinking: ClassVar[dict] = {"reasoning": {"effort": "low"}, "include": ["reasoning.encrypted_content"]}


class LiveMessages(Live, AnthropicBot):
    key, client_class, cheap_model = "ANTHROPIC_API_KEY", anthropic.Anthropic, "claude-haiku-4-5"
    thinking: ClassVar[dict] = {"thinking": {"type": "enabled", "budget_tokens": 1_024}}


BOTS = {"chat": LiveChat, "responses": LiveResponses, "messages": LiveMessages}


def stand_in(request):
    """Does what the tests ask of a real model."""
    if is_summary(request):
        return "## Goal\nThe user is following a trail of pages."
    thinking = "One step at a time." if request.body.keys() & {"thinking", "reasoning"} else ""
    if page := re.search(r"Read the page (\w+)", request.messages[-1].text):
        return Reply(calls=[ToolCall("read", {"name": page[1]})], thinking=thinking)
    word = re.search(r"The code word is (\w+)", request.text)
    return Reply(word[1] if word else "OK", thinking=thinking)
