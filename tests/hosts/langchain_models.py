"""LangChain's chat models and messages, for the hosts that use them."""

import base64

from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI

from ctxmw.testing import Message, ToolCall

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}


def chat_model(bot, model_id):
    settings = {"model": model_id, "api_key": "unused", "max_retries": 0, "max_tokens": bot.allowance}
    if bot.api == "messages":
        return ChatAnthropic(base_url=bot.provider.anthropic_url, **settings)
    return ChatOpenAI(
        base_url=bot.provider.openai_url,
        use_responses_api=bot.api == "responses",
        use_previous_response_id=bot.chained,
        stream_usage=True,
        **settings,
    )


def question(text, images):
    blocks = [{"type": "image", "base64": base64.b64encode(png).decode(), "mime_type": "image/png"} for png in images]
    return HumanMessage([{"type": "text", "text": text}, *blocks] if blocks else text)


def to_langchain(message):
    if message.role == "tool":
        return ToolMessage(message.text, tool_call_id=message.call_id)
    if message.role == "user":
        return HumanMessage(message.text)
    return AIMessage(
        message.text, tool_calls=[{"id": c.id, "name": c.name, "args": c.arguments} for c in message.calls]
    )


def from_langchain(message):
    calls = tuple(ToolCall(call["name"], call["args"], call["id"]) for call in getattr(message, "tool_calls", ()))
    role = _ROLES.get(message.type, message.type)
    return Message(role, str(message.text), calls, getattr(message, "tool_call_id", None))
