"""The three APIs behind one interface, each through its real SDK."""

import json
from dataclasses import dataclass
from functools import cache

import anthropic
import openai

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}


class ResponseFailed(Exception):
    """The SDK yields `response.failed` as an ordinary event."""


API_ERRORS = (openai.APIError, anthropic.APIError, ResponseFailed)


@dataclass
class Answer:
    turn: list
    """What to append to the history."""
    text: str
    calls: list
    stop: str
    prompt_tokens: int
    cached_tokens: int
    raw: object


@cache
def shared(sdk):
    """Building a client loads the CA bundle, which takes longer than most of these tests."""
    return sdk(base_url="http://127.0.0.1", api_key="unused", max_retries=0)


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def dump(model):
    return model.model_dump(exclude_none=True, warnings=False)


class Chat:
    allowance = "max_completion_tokens"

    def __init__(self, provider):
        self.sdk = shared(openai.OpenAI).with_options(base_url=provider.openai_url)

    def ask(self, history, *, stream=False, model="m", **options):
        if stream:
            state = openai.lib.streaming.chat.ChatCompletionStreamState()
            options |= {"stream": True, "stream_options": {"include_usage": True}}
            for chunk in self.sdk.chat.completions.create(model=model, messages=history, **options):
                state.handle_chunk(chunk)
            raw = state.current_completion_snapshot
        else:
            raw = self.sdk.chat.completions.create(model=model, messages=history, **options)
        message, stop, usage = raw.choices[0].message, raw.choices[0].finish_reason, raw.usage
        calls = [(c.id, c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls or ()]
        cached = usage.prompt_tokens_details.cached_tokens
        return Answer([dump(message)], message.content or "", calls, stop, usage.prompt_tokens, cached, raw)

    def tool(self, name):
        return {"type": "function", "function": {"name": name, "parameters": SCHEMA}}

    def call(self, call_id):
        call = {"id": call_id, "type": "function", "function": {"name": "read", "arguments": "{}"}}
        return {"role": "assistant", "tool_calls": [call]}

    def result(self, call_id, content="contents"):
        return {"role": "tool", "tool_call_id": call_id, "content": content}

    def image(self, data):
        return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}


class Responses:
    allowance = "max_output_tokens"
    __init__ = Chat.__init__

    def ask(self, history, *, stream=False, model="m", **options):
        if stream:
            with self.sdk.responses.stream(model=model, input=history, **options) as events:
                *_, last = events
            raw = last.response
        else:
            raw = self.sdk.responses.create(model=model, input=history, **options)
        if raw.error:
            raise ResponseFailed(raw.error.message)
        calls = [(i.call_id, i.name, json.loads(i.arguments)) for i in raw.output if i.type == "function_call"]
        stop = raw.incomplete_details.reason if raw.incomplete_details else raw.status
        turn, cached = [dump(item) for item in raw.output], raw.usage.input_tokens_details.cached_tokens
        return Answer(turn, raw.output_text, calls, stop, raw.usage.input_tokens, cached, raw)

    def tool(self, name):
        return {"type": "function", "name": name, "parameters": SCHEMA}

    def call(self, call_id):
        return {"type": "function_call", "call_id": call_id, "name": "read", "arguments": "{}"}

    def result(self, call_id, content="contents"):
        return {"type": "function_call_output", "call_id": call_id, "output": content}

    def image(self, data):
        return {"type": "input_image", "image_url": f"data:image/png;base64,{data}"}


class Messages:
    allowance = "max_tokens"

    def __init__(self, provider):
        self.sdk = shared(anthropic.Anthropic).with_options(base_url=provider.anthropic_url)

    def ask(self, history, *, stream=False, model="m", max_tokens=500, **options):
        options |= {"model": model, "messages": history, "max_tokens": max_tokens}
        if stream:
            with self.sdk.beta.messages.stream(**options) as events:
                raw = events.get_final_message()
        else:
            raw = self.sdk.beta.messages.create(**options)
        text = "".join(block.text for block in raw.content if block.type == "text")
        calls = [(block.id, block.name, block.input) for block in raw.content if block.type == "tool_use"]
        cached = raw.usage.cache_read_input_tokens
        prompt = raw.usage.input_tokens + cached + raw.usage.cache_creation_input_tokens
        turn = [assistant([dump(block) for block in raw.content])]
        return Answer(turn, text, calls, raw.stop_reason, prompt, cached, raw)

    def tool(self, name):
        return {"name": name, "input_schema": SCHEMA}

    def call(self, call_id):
        return assistant([{"type": "tool_use", "id": call_id, "name": "read", "input": {}}])

    def result(self, call_id, content="contents"):
        return user([{"type": "tool_result", "tool_use_id": call_id, "content": content}])

    def image(self, data):
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
