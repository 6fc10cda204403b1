"""A hand-written tool loop on a LangChain chat model, in a runnable so that it has a config."""

import functools
import operator

from langchain_core.messages import SystemMessage, message_chunk_to_message
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool

from ctxmw.integrations.langchain_core import conversation, find_tools_tool, manage, recall_tool
from ctxmw.integrations.langchain_core.plan_storage import PlanStorage
from ctxmw.runtime.drivers import arun, run
from tests.hosts.bot import Bot
from tests.hosts.langchain_models import chat_model, from_langchain, question, to_langchain


class ChatModelBot(Bot):
    name = "chat_model"
    make_model = chat_model

    def open_storage(self):
        self.stored = []

    def build(self):
        tools, model = [tool(function) for function in self.tools], self.make_model(self.model)
        if self.options is not None:
            model = manage(model, **self.ctxmw_options())
            name = "recall_history" if any(tool.name == "recall" for tool in tools) else "recall"
            tools += [recall_tool(name=name)] if self.options.get("recall", True) else []
            name = "find_more_tools" if any(tool.name == "find_tools" for tool in tools) else "find_tools"
            tools += [find_tools_tool(name=name)] if self.binds_find_tools else []
        self.by_name = {tool.name: tool for tool in tools}
        self.bound = model.bind_tools(tools) if tools else model

    @property
    def config(self):
        return {"configurable": {"session_id": self.conversation_id} if self.conversation_id else {}}

    @property
    def prompt(self):
        return [SystemMessage(self.system), *self.stored] if self.system else self.stored

    def turn(self, text, images):
        return RunnableLambda(lambda _: run(self._loop(text, images))).invoke(None, self.config)

    async def aturn(self, text, images):
        async def loop(_):
            return await arun(self._loop(text, images))

        return await RunnableLambda(loop).ainvoke(None, self.config)

    def history(self):
        return [from_langchain(message) for message in self.stored]

    def add(self, messages):
        self.stored += map(to_langchain, messages)

    def edit(self, index, text):
        self.stored[index].content = text

    def delete(self, start, stop=None):
        del self.stored[start:stop]

    def with_image(self, text, png):
        return question(text, [png]).content

    def conversation(self):
        return conversation(self.bound, self.prompt, self.config)

    def stored_plan(self):
        return PlanStorage(self.stored).read()

    def set_plan(self, value):
        self._stamped()["ctxmw"] = value

    def _stamped(self):
        return next((m.response_metadata for m in reversed(self.stored) if "ctxmw" in m.response_metadata), {})

    def _loop(self, text, images):
        before, received = len(self.stored), ""
        self.stored.append(question(text, images))
        try:
            while True:
                answer = yield from self._call()
                self.stored.append(answer)
                received = received + answer.text if self.streams else answer.text
                if not answer.tool_calls:
                    return str(received)
                self.stored += [self.by_name[call["name"]].invoke(call) for call in answer.tool_calls]
        except BaseException:
            del self.stored[before:]
            raise

    def _call(self):
        if not self.streams:
            self.received.append((yield (self.bound.ainvoke if self.is_async else self.bound.invoke)(self.prompt)))
            return self.received[-1]
        chunks = (yield self._chunks()) if self.is_async else list(self.bound.stream(self.prompt))
        self.received += chunks
        return message_chunk_to_message(functools.reduce(operator.add, chunks))

    async def _chunks(self):
        return [chunk async for chunk in self.bound.astream(self.prompt)]
