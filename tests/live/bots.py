"""The SDK tool loops, each on the client that a row makes."""

import json
import re

from ctxmw.testing import Reply, ToolCall
from tests.adapters.test_sdk_clouds import httpx
from tests.conformance.world import is_summary
from tests.hosts.sdk_loop import AnthropicBot, ChatBot, ResponsesBot


class Live:
    def __init__(self, row, provider, thinks, **fields):
        self.row, self.thinks = row, thinks
        super().__init__(provider, row.api, **fields)

    def make_client(self, is_async=False):
        if not self.provider:
            return self.row.make_client(base_url=self.row.address or None, max_retries=5)  # for a low rate limit
        url = self.provider.anthropic_url if self.api == "messages" else self.provider.openai_url
        # The fake does not serve a cloud's paths.
        http = httpx.Client(transport=httpx.MockTransport(self._serve)) if self.row.client else None
        return self.row.make_client(base_url=url, max_retries=0, http_client=http)

    def parameters(self, items):
        keywords = super().parameters(items)
        if self.api == "chat":
            keywords[self.row.allowance_key] = keywords.pop("max_completion_tokens")
        return keywords | (self.row.thinking if self.thinks else {})

    def _serve(self, request):
        body = {"model": self.model, **json.loads(request.content)}  # a cloud has the model in its path
        status, answer = self.provider.handle("/v1/messages", body)
        return httpx.Response(status, json=answer)


class LiveChat(Live, ChatBot):
    pass


class LiveResponses(Live, ResponsesBot):
    pass


class LiveMessages(Live, AnthropicBot):
    pass


BOTS = {"chat": LiveChat, "responses": LiveResponses, "messages": LiveMessages}


def stand_in(request, always_thinks):
    """Does what the tests ask of a real model."""
    if is_summary(request):
        return "## Goal\nThe user is following a trail of pages."
    thinking = "One step at a time." if always_thinks or request.body.keys() & {"thinking", "reasoning"} else ""
    if page := re.search(r"Read the page (\w+)", request.messages[-1].text):
        return Reply(calls=[ToolCall("read", {"name": page[1]})], thinking=thinking)
    word = re.search(r"The code word is (\w+)", request.text)
    return Reply(word[1] if word else "OK", thinking=thinking)
