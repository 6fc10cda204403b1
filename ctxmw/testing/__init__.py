"""A strict fake provider that the real `openai` and `anthropic` clients talk to."""

from ctxmw.testing.families import FAMILIES
from ctxmw.testing.provider import FakeProvider
from ctxmw.testing.request import Message, Request
from ctxmw.testing.script import Failure, Reply, ToolCall
from ctxmw.testing.tokens import count_tokens

__all__ = ["FAMILIES", "Failure", "FakeProvider", "Message", "Reply", "Request", "ToolCall", "count_tokens"]
