"""LangChain's `create_agent`."""

import sqlite3

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver

from ctxmw.integrations.langchain import ContextMiddleware, conversation, state
from tests.hosts.bot import Bot
from tests.hosts.langchain_models import chat_model, from_langchain, question, to_langchain


class LangChainBot(Bot):
    name = "langchain"
    is_agent = True
    redacts = ("before", "after")
    make_model = chat_model

    def open_storage(self):
        self.listed, self.saver = [], None
        if self.database:
            self.saver = SqliteSaver(sqlite3.connect(self.database, check_same_thread=False))
        elif self.conversation_id:
            self.saver = InMemorySaver()

    def build(self):
        middleware = [] if self.options is None else [ContextMiddleware(**self.ctxmw_options())]
        if self.redact:
            side, redact = self.redact
            middleware.insert(0 if side == "before" else 1, _Redactor(redact))
        model = self.make_model(self.model)
        self.agent = create_agent(
            model, self.tools, system_prompt=self.system, middleware=middleware, checkpointer=self.saver
        )

    @property
    def config(self):
        return {"configurable": {"thread_id": self.conversation_id} if self.saver else {}, "recursion_limit": 1_000}

    def turn(self, text, images):
        asked = {"messages": [*self.listed, question(text, images)]}
        if not self.streams:
            return self._received([("values", self.agent.invoke(asked, self.config, durability=self._durability))])
        return self._received(list(self.agent.stream(asked, self.config, **self._streaming)))

    async def aturn(self, text, images):
        asked = {"messages": [*self.listed, question(text, images)]}
        if not self.streams:
            return self._received(
                [("values", await self.agent.ainvoke(asked, self.config, durability=self._durability))]
            )
        return self._received([event async for event in self.agent.astream(asked, self.config, **self._streaming)])

    def history(self):
        return [from_langchain(message) for message in self._stored()]

    def add(self, messages):
        added = [to_langchain(message) for message in messages]
        if self.saver:
            self._update(messages=added)
        else:
            self.listed += added

    def edit(self, index, text):
        message = self._stored()[index]
        message.content = text
        if self.saver:
            self._update(messages=[message])

    def delete(self, start, stop=None):
        if self.saver:
            self._update(messages=[RemoveMessage(message.id) for message in self._stored()[start:stop]])
        del self.listed[start:stop]

    def with_image(self, text, png):
        return question(text, [png]).content

    def conversation(self):
        return conversation(self.agent, self.config, messages=None if self.saver else self.listed)

    def stored_plan(self):
        return state.read(self.agent.get_state(self.config).values)

    def set_plan(self, value):
        self.agent.update_state(self.config, {"ctxmw": value}, as_node="model")

    @property
    def _durability(self):
        return "exit" if self.saver else None  # a checkpoint at every step would take most of the suite's time

    @property
    def _streaming(self):
        return {"stream_mode": ["messages", "values"], "durability": self._durability}

    def _received(self, events):
        self.received += events
        messages = next(values for kind, values in reversed(events) if kind == "values")["messages"]
        self.listed = [] if self.saver else messages
        chunks = [event[0] for kind, event in events if kind == "messages"] if self.streams else messages[-1:]
        return "".join(chunk.text for chunk in chunks if isinstance(chunk, AIMessage))

    def _stored(self):
        return self.agent.get_state(self.config).values.get("messages", []) if self.saver else self.listed

    def _update(self, **values):
        # As a write of the model's node, this would be routed by the last message, which may be gone.
        self.agent.update_state(self.config, values, as_node="__start__")
        self.agent.update_state(self.config, None, as_node="__end__")


class _Redactor(AgentMiddleware):
    def __init__(self, redact):
        self.redact = redact

    def wrap_model_call(self, request, handler):
        return handler(request.override(messages=[self._redacted(message) for message in request.messages]))

    async def awrap_model_call(self, request, handler):
        return await self.wrap_model_call(request, handler)

    def _redacted(self, message):
        text = self.redact(message.text)
        return message if text == message.text else message.model_copy(update={"content": text})
