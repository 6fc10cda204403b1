"""Messages in each wire format, and a host that hands them to the fake provider without a socket."""

import json
from itertools import groupby

from ctxmw.engine.effects import Reply
from ctxmw.engine.provider_errors.failure import ProviderFailure
from ctxmw.integrations.anthropic.api import Messages
from ctxmw.integrations.openai.apis import Chat, Responses
from ctxmw.runtime.host import Host, Target, Tool
from ctxmw.runtime.own_tools import RECALL

MODEL = "test-model"
_PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
_READ = {"name": "read", "description": "Read a file."}


class ChatWire:
    """Each builder returns a list of items. Calls are (id, name, arguments)."""

    api = Chat()
    text_type = "text"

    def image(self):
        return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{_PNG}"}}

    def content(self, text, images=0):
        blocks = [{"type": self.text_type, "text": text}] if text.strip() else []
        return [*blocks, *(self.image() for _ in range(images))] if images else text

    def turn(self, role, text, images=0):
        return [{"role": role, "content": self.content(text, images)}]

    def step(self, text, calls):
        calls = [
            {"id": i, "type": "function", "function": {"name": n, "arguments": json.dumps(a)}} for i, n, a in calls
        ]
        return [{"role": "assistant", "content": text or None, "tool_calls": calls}]

    def result(self, call_id, text, images=0, failed=False):
        return [{"role": "tool", "tool_call_id": call_id, "content": self.content(text, images)}]

    def answer(self, response):
        return [response["choices"][0]["message"]]

    def history(self, items):
        return items

    def tool(self, schema):
        return {"type": "function", "function": schema}

    def body(self, system, items):
        return {"messages": [{"role": "system", "content": system}, *items] if system else items}


class ResponsesWire(ChatWire):
    api = Responses()
    text_type = "input_text"

    def image(self):
        return {"type": "input_image", "image_url": f"data:image/png;base64,{_PNG}"}

    def step(self, text, calls):
        items = [{"type": "function_call", "call_id": i, "name": n, "arguments": json.dumps(a)} for i, n, a in calls]
        return [*self.turn("assistant", text), *items] if text else items

    def result(self, call_id, text, images=0, failed=False):
        return [{"type": "function_call_output", "call_id": call_id, "output": self.content(text, images)}]

    def answer(self, response):
        return response["output"]

    def tool(self, schema):
        return {"type": "function", **schema}

    def body(self, system, items):
        return {"instructions": system, "input": items, "store": False}


class MessagesWire(ChatWire):
    api = Messages()

    def image(self):
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": _PNG}}

    def step(self, text, calls):
        blocks = [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in calls]
        return [{"role": "assistant", "content": [{"type": "text", "text": text}, *blocks] if text else blocks}]

    def result(self, call_id, text, images=0, failed=False):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": self.content(text, images)}
        return [{**block, "is_error": failed}]

    def answer(self, response):
        return [{"role": "assistant", "content": response["content"]}]

    def history(self, items):
        """Results that follow one another share a user turn."""
        runs = groupby(items, lambda item: "role" in item)
        return [m for are_turns, run in runs for m in (run if are_turns else [{"role": "user", "content": list(run)}])]

    def tool(self, schema):
        return schema

    def body(self, system, items):
        return {"system": system, "messages": items}


WIRES = {"chat": ChatWire(), "responses": ResponsesWire(), "messages": MessagesWire()}


class WireHost(Host):
    """A hand-written loop's one call. Unlike an SDK client, it can offer recall and carry the plan."""

    def __init__(self, wire, provider, mirror, items, *, has_tools, max_output, **facts):
        self.wire, self.provider, self.format = wire, provider, wire.api.format
        _, self.messages, _ = mirror.follow(wire.history(items))
        self.tools = [Tool.of("read", _READ)] if has_tools else []
        self.target = Target(MODEL, max_output=max_output)
        self.recall_tool, self.opt_in_cache = "recall", wire.api.opt_in_cache
        self.kept = self.request = None
        vars(self).update(facts)

    def keep(self, plan):
        self.kept = json.loads(json.dumps(plan, allow_nan=False))

    def send(self, request, messages):
        wire, api = self.wire, self.wire.api
        schemas = [_READ] * bool(self.tools) + [RECALL.definition()] * request.offer_recall
        body = {"model": MODEL, **wire.body("" if request.bare else self.system, api.join(messages))}
        if schemas and not request.bare:
            body["tools"] = list(map(wire.tool, schemas))
        if allowance := request.max_output or self.target.max_output:
            body = api.with_allowance(body, allowance)
        if request.breakpoints:
            body = {
                **api.with_breakpoints(body, messages, request.all_breakpoints),
                api.history_key: api.join(messages),
            }
        if not request.aside:
            self.request = request
        status, response = yield self.provider.handle(api.path, body)
        if status != 200:
            raise ProviderFailure(status, response)
        api.read(reply := Reply(response), response)
        return reply
