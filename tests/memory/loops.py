"""Hand-written loops with memory, on the SDK clients and a chat model. They offer what the bots in `bots.py` do."""

import json
from collections import defaultdict

import anthropic
import openai
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

from ctxmw.integrations import anthropic as for_anthropic
from ctxmw.integrations import langchain_core as for_models
from ctxmw.integrations import openai as for_openai
from ctxmw.runtime.database import engine_for

NO_ARGUMENTS = {"type": "object", "properties": {}}


class Loop:
    def __init__(self, url, tools=(), **options):
        self.url, self.memory, self.options = url, options["memory"], {"context_limit": 8000, **options}
        self.functions = {function.__name__: function for function in tools}
        self.threads = defaultdict(list)

    def stored(self):
        if "store" not in self.options:
            return str(self.threads)
        with engine_for(self.options["store"]).connect() as connection:
            return " ".join([str(self.threads), *connection.exec_driver_sql("SELECT plan FROM ctxmw_plans").scalars()])


class OpenAILoop(Loop):
    def __init__(self, url, tools=(), **options):
        super().__init__(url, tools, **options)
        self.client = for_openai.manage(openai.OpenAI(base_url=url, api_key="unused", max_retries=0), **self.options)

    def conversation(self, user="u1", thread="t1"):
        return for_openai.conversation(self.client, **self.request(user, thread))

    def run(self, name, arguments, user, thread):
        if name in self.functions:
            return self.functions[name]()
        return self.conversation(user, thread).use_memory(name, json.loads(arguments))


class ChatLoop(OpenAILoop):
    def request(self, user, thread):
        tools = [{"type": "function", "function": {"name": n, "parameters": NO_ARGUMENTS}} for n in self.functions]
        tools += for_openai.memory_tools(self.memory)
        headers = for_openai.ids(thread, user=user)
        return {"model": "test-model", "messages": self.threads[thread], "tools": tools, "extra_headers": headers}

    def ask(self, text, user="u1", thread="t1"):
        (messages := self.threads[thread]).append({"role": "user", "content": text})
        while True:
            messages.append(
                reply := self.client.chat.completions.create(**self.request(user, thread)).choices[0].message
            )
            if not reply.tool_calls:
                return reply.content
            for call in reply.tool_calls:
                result = self.run(call.function.name, call.function.arguments, user, thread)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


class ResponsesLoop(OpenAILoop):
    def request(self, user, thread):
        tools = [{"type": "function", "name": name, "parameters": NO_ARGUMENTS} for name in self.functions]
        tools += for_openai.memory_tools(self.memory, "responses", strict=True)
        headers = for_openai.ids(thread, user=user)
        return {"model": "test-model", "input": self.threads[thread], "tools": tools, "extra_headers": headers}

    def ask(self, text, user="u1", thread="t1"):
        (items := self.threads[thread]).append({"role": "user", "content": text})
        while True:
            response = self.client.responses.create(**self.request(user, thread))
            items += response.output
            if not (calls := [item for item in response.output if item.type == "function_call"]):
                return response.output_text
            for call in calls:
                result = self.run(call.name, call.arguments, user, thread)
                items.append({"type": "function_call_output", "call_id": call.call_id, "output": result})


class AnthropicRunner(Loop):
    def __init__(self, url, tools=(), **options):
        super().__init__(url, tools, **options)
        client = anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key="unused", max_retries=0, timeout=60)
        self.client = for_anthropic.manage(client, **self.options)

    def request(self, user, thread):
        headers = for_anthropic.ids(thread, user=user)
        return {"model": "test-model", "max_tokens": 500, "messages": self.threads[thread], "extra_headers": headers}

    def conversation(self, user="u1", thread="t1"):
        tools = [anthropic.beta_tool(function).to_dict() for function in self.functions.values()]
        tools += for_anthropic.memory_tools(self.memory)
        return for_anthropic.conversation(self.client, tools=tools, **self.request(user, thread))

    def ask(self, text, user="u1", thread="t1"):
        (messages := self.threads[thread]).append({"role": "user", "content": text})
        tools = [*map(anthropic.beta_tool, self.functions.values())]
        tools += for_anthropic.runnable_memory_tools(self.memory, thread, user=user)
        runner = self.client.beta.messages.tool_runner(tools=tools, **self.request(user, thread))
        for reply in runner:
            messages.append({"role": "assistant", "content": reply.content})
            messages += filter(None, [runner.generate_tool_call_response()])
        return reply.content[0].text


class ChatModelLoop(Loop):
    def __init__(self, url, tools=(), **options):
        super().__init__(url, tools, **options)
        self.tools = {each.name: each for each in [*map(tool, tools), *for_models.memory_tools(self.memory)]}
        chat = ChatOpenAI(model="test-model", base_url=url, api_key="unused", max_retries=0)
        self.model = for_models.manage(chat, **self.options).bind_tools(list(self.tools.values()))

    def conversation(self, user="u1", thread="t1"):
        return for_models.conversation(self.model, self.threads[thread], config(user, thread))

    def ask(self, text, user="u1", thread="t1"):
        (messages := self.threads[thread]).append(HumanMessage(text))
        while True:
            messages.append(reply := self.model.invoke(messages, config(user, thread)))
            if not reply.tool_calls:
                return reply.text
            messages += [self.tools[call["name"]].invoke(call, config(user, thread)) for call in reply.tool_calls]


def config(user, thread):
    return {"configurable": {"thread_id": thread, "user_id": user}}


LOOPS = {"chat": ChatLoop, "responses": ResponsesLoop, "anthropic": AnthropicRunner, "chat_model": ChatModelLoop}
