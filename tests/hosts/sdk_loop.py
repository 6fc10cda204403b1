"""A hand-written tool loop on the `openai` and `anthropic` clients."""

import base64
import inspect
import json

import anthropic
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

from ctxmw.integrations import anthropic as for_anthropic
from ctxmw.integrations import openai as for_openai
from ctxmw.integrations._sdk import chains
from ctxmw.runtime.drivers import arun, run
from ctxmw.testing import Message, ToolCall
from tests.hosts.bot import Bot

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


class SdkBot(Bot):
    """Its storage is a list of neutral messages, each with the wire form that the provider gave it, if it has one."""

    keeps_plan = False
    streaming = property(lambda self: {"stream": True})

    def open_storage(self):
        self.stored, self.chain = [], None

    def build(self):
        self.client = self.make_client(self.is_async)
        if self.options is not None:
            self.client = self.adapter.manage(self.client, **self.options)

    def restart(self):
        chains.clear()
        self.chain = None  # it has the history, and starts a new chain from that
        super().restart()

    def make_model(self, model_id):
        return model_id

    def turn(self, text, images):
        return run(self._loop(text, images))

    async def aturn(self, text, images):
        return await arun(self._loop(text, images))

    def history(self):
        return [message for message, _ in self.stored]

    def add(self, messages):
        self.stored += [(message, self.write(message)) for message in messages]

    def edit(self, index, text):
        old = self.stored[index][0]
        new = Message(old.role, text, call_id=old.call_id)
        self.stored[index], self.chain = (new, self.write(new)), None

    def delete(self, start, stop=None):
        del self.stored[start:stop]
        self.chain = None

    def with_image(self, text, png):
        (item,) = self.write(Message("user", text), [base64.b64encode(png).decode()])
        return item["content"]

    def conversation(self):
        # An async client can't write a summary for the handle's sync methods.
        client = self.adapter.manage(self.make_client(), **self.options) if self.is_async else self.client
        return self.adapter.conversation(client, **self.request())

    def request(self):
        """The keywords of the next call."""
        tools = [self.declare(tool.__name__, tool.__doc__, _schema(tool)) for tool in self.tools]
        headers = {}
        if self.options is not None:
            headers = self.adapter.ids(self.conversation_id or "")
            tools += [self.recall_tool(self._recall_name)] if self.options.get("recall", True) else []
            tools += [self.find_tools_tool(self._find_name)] if self.binds_find_tools else []
        start = self.chain[1] if self.chain else 0
        keywords = self.parameters([item for _, items in self.stored[start:] for item in items])
        keywords |= {"model": self.model, "tools": tools, "extra_headers": headers}
        return {key: value for key, value in keywords.items() if value}

    @property
    def _recall_name(self):
        return "recall_history" if any(tool.__name__ == "recall" for tool in self.tools) else "recall"

    @property
    def _find_name(self):
        return "find_more_tools" if any(tool.__name__ == "find_tools" for tool in self.tools) else "find_tools"

    def _loop(self, text, images):
        before, chain = len(self.stored), self.chain
        asked = Message("user", text)
        self.stored.append((asked, self.write(asked, [base64.b64encode(png).decode() for png in images])))
        functions = {self._recall_name: self.adapter.recall, self._find_name: self.adapter.find_tools}
        functions |= {tool.__name__: tool for tool in self.tools}
        received = ""
        try:
            while True:
                response, streamed = yield from self._call()
                self.received.append(response)
                answer, items = self.read(response)
                self.stored.append((answer, items))
                self.chain = (response.id, len(self.stored)) if self.chained and self.api == "responses" else None
                received = received + streamed if self.streams else answer.text
                if not answer.calls:
                    return received
                results = [(call.id, functions[call.name](**call.arguments)) for call in answer.calls]
                self.add([Message("tool", r if isinstance(r, list) else str(r), call_id=i) for i, r in results])
        except BaseException:
            self.stored[before:], self.chain = [], chain
            raise

    def _call(self):
        """The response, and the text that was streamed."""
        if not self.streams:
            return (yield self.resource.create(**self.request())), ""
        stream = yield self.resource.create(**self.request(), **self.streaming)
        events = (yield _listed(stream)) if self.is_async else list(stream)
        self.received += events
        return self.gather(events)


async def _listed(stream):
    return [event async for event in stream]


class OpenAIBot(SdkBot):
    adapter = for_openai

    def make_client(self, is_async=False):
        kind = openai.AsyncOpenAI if is_async else openai.OpenAI
        return kind(base_url=self.provider.openai_url, api_key="unused", max_retries=0)

    def recall_tool(self, name):
        return for_openai.recall_tool(self.api, name=name)

    def find_tools_tool(self, name):
        return for_openai.find_tools_tool(self.api, name=name)


class ChatBot(OpenAIBot):
    name = "openai_chat"
    apis = ("chat",)
    streaming = property(lambda self: {"stream": True, "stream_options": {"include_usage": True}})
    resource = property(lambda self: self.client.chat.completions)

    def declare(self, name, description, schema):
        return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}

    def parameters(self, items):
        system = [{"role": "system", "content": self.system}] if self.system else []
        return {"messages": [*system, *items], "max_completion_tokens": self.allowance}

    def write(self, message, images=()):
        pictures = [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}} for data in images]
        item = {
            "role": message.role,
            "content": [{"type": "text", "text": message.text}, *pictures] if images else message.text,
        }
        if message.calls:
            item["tool_calls"] = [
                {"type": "function", "id": c.id, "function": {"name": c.name, "arguments": json.dumps(c.arguments)}}
                for c in message.calls
            ]
        return [item | ({"tool_call_id": message.call_id} if message.role == "tool" else {})]

    def read(self, response):
        message = response.choices[0].message
        calls = [ToolCall(c.function.name, json.loads(c.function.arguments), c.id) for c in message.tool_calls or ()]
        return Message("assistant", message.content or "", tuple(calls)), [message]

    def gather(self, chunks):
        state = ChatCompletionStreamState()
        for chunk in chunks:
            state.handle_chunk(chunk)
        return state.current_completion_snapshot, "".join(c.choices[0].delta.content or "" for c in chunks if c.choices)


class ResponsesBot(OpenAIBot):
    name = "openai_responses"
    apis = ("responses",)
    resource = property(lambda self: self.client.responses)

    def declare(self, name, description, schema):
        return {"type": "function", "name": name, "description": description, "parameters": schema}

    def parameters(self, items):
        previous = self.chain and self.chain[0]
        keywords = {"instructions": self.system, "max_output_tokens": self.allowance}
        return {"input": items, "previous_response_id": previous, **keywords}

    def write(self, message, images=()):
        if message.role == "tool":
            return [{"type": "function_call_output", "call_id": message.call_id, "output": message.text}]
        pictures = [{"type": "input_image", "image_url": f"data:image/png;base64,{data}"} for data in images]
        content = [{"type": "input_text", "text": message.text}, *pictures] if images else message.text
        calls = [
            {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": json.dumps(call.arguments)}
            for call in message.calls
        ]
        return [{"role": message.role, "content": content}, *calls] if content or not calls else calls

    def read(self, response):
        if response.error:
            raise RuntimeError(response.error.message)
        items = response.output
        calls = [ToolCall(i.name, json.loads(i.arguments), i.call_id) for i in items if i.type == "function_call"]
        return Message("assistant", response.output_text, tuple(calls)), items

    def gather(self, events):
        return events[-1].response, "".join(e.delta for e in events if e.type == "response.output_text.delta")


class AnthropicBot(SdkBot):
    name = "anthropic"
    apis = ("messages",)
    adapter = for_anthropic
    resource = property(lambda self: self.client.messages)

    def make_client(self, is_async=False):
        kind = anthropic.AsyncAnthropic if is_async else anthropic.Anthropic
        return kind(base_url=self.provider.anthropic_url, api_key="unused", max_retries=0, timeout=120)

    def recall_tool(self, name):
        return for_anthropic.recall_tool(name=name)

    def find_tools_tool(self, name):
        return for_anthropic.find_tools_tool(name=name)

    def declare(self, name, description, schema):
        return {"name": name, "description": description, "input_schema": schema}

    def parameters(self, items):
        messages = []
        for item in items:  # the results of one step share a turn
            if messages and _holds_results(item) and _holds_results(messages[-1]):
                item = {"role": "user", "content": messages.pop()["content"] + item["content"]}
            messages.append(item)
        return {"messages": messages, "system": self.system, "max_tokens": self.allowance}

    def write(self, message, images=()):
        if message.role == "tool":
            result = {"type": "tool_result", "tool_use_id": message.call_id, "content": message.text}
            return [{"role": "user", "content": [result]}]
        blocks = [
            *({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": d}} for d in images),
            *({"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in message.calls),
        ]
        text = [{"type": "text", "text": message.text}] if message.text else []
        return [{"role": message.role, "content": text + blocks if blocks else message.text}]

    def read(self, response):
        blocks = response.content
        calls = tuple(ToolCall(block.name, block.input, block.id) for block in blocks if block.type == "tool_use")
        text = "".join(block.text for block in blocks if block.type == "text")
        return Message("assistant", text, calls), [{"role": "assistant", "content": blocks}]

    def _call(self):
        if not self.streams:
            return (yield from super()._call())
        manager = self.resource.stream(**self.request())
        if self.is_async:
            return (yield _final_message(manager, self.received))
        with manager as stream:
            self.received += (events := list(stream))
            return stream.get_final_message(), _text_of(events)


async def _final_message(manager, received):
    async with manager as stream:
        received += (events := await _listed(stream))
        return await stream.get_final_message(), _text_of(events)


def _text_of(events):
    return "".join(event.text for event in events if event.type == "text")


def _schema(function):
    parameters = inspect.signature(function).parameters.values()
    return {"type": "object", "properties": {p.name: {"type": _JSON_TYPES[p.annotation]} for p in parameters}}


def _holds_results(item):
    first = item["content"][0] if item["content"] else None
    return isinstance(first, dict) and first["type"] == "tool_result"
