"""Agno's `Agent`."""

import json
import logging
import sys
import time
import uuid

from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.db.sqlite import SqliteDb
from agno.media import Image
from agno.models.anthropic import Claude
from agno.models.message import Message as AgnoMessage
from agno.models.openai import OpenAIChat, OpenAIResponses
from agno.run.agent import RunContentEvent, RunOutput
from agno.run.base import RunStatus
from agno.session import AgentSession
from agno.tools.function import ToolResult
from agno.utils.log import agent_logger, use_agent_logger

from ctxmw.integrations import agno
from ctxmw.testing import Message, ToolCall
from tests.hosts.bot import Bot

_INVOKES = ("invoke", "ainvoke", "invoke_stream", "ainvoke_stream")


class AgnoBot(Bot):
    name = "agno"
    is_agent = True
    redacts = ("before", "after")

    def open_storage(self):
        self.listed, self.db = [], None
        if self.conversation_id:
            self.db = SqliteDb(db_file=str(self.database)) if self.database else InMemoryDb()

    def make_model(self, model_id):
        settings = {"id": model_id, "api_key": "unused"}
        if self.api == "messages":
            client = {"base_url": self.provider.anthropic_url, "max_retries": 0}
            return Claude(max_tokens=self.allowance, client_params=client, **settings)
        settings |= {"base_url": self.provider.openai_url, "max_retries": 0}
        if self.api == "chat":
            return OpenAIChat(max_completion_tokens=self.allowance, **settings)
        return OpenAIResponses(max_output_tokens=self.allowance, store=self.chained, **settings)

    def build(self):
        self.agent = Agent(
            id="bot",
            model=self.make_model(self.model),
            tools=list(self.tools),
            system_message=self.system,
            db=self.db,
            add_history_to_context=bool(self.db),
            num_history_runs=10**6,
            telemetry=False,
        )
        if self.options is not None:
            self.agent = agno.manage(self.agent, **self.ctxmw_options())
        if self.redact:
            side, redact = self.redact
            for name in _INVOKES:
                _patch(self.agent.model, name if side == "after" else f"_{name}_with_retry", redact)

    def turn(self, text, images):
        with _Errors() as errors:
            result = self.agent.run(**self._asking(text, images))
            return self._received(list(result) if self.streams else [result], errors)

    async def aturn(self, text, images):
        with _Errors() as errors:
            result = self.agent.arun(**self._asking(text, images))
            return self._received([event async for event in result] if self.streams else [await result], errors)

    def history(self):
        return [_from_agno(message) for message, _ in self._stored()]

    def add(self, messages):
        added = [_to_agno(message) for message in messages]
        if not self.db:
            self.listed += added
            return
        ids = {"session_id": self.conversation_id, "agent_id": "bot"}
        if not self.db.get_session(self.conversation_id, "agent"):
            self.db.upsert_session(AgentSession(created_at=int(time.time()), **ids))
        self._save(RunOutput(run_id=str(uuid.uuid4()), messages=added, status=RunStatus.completed, **ids))

    def edit(self, index, text):
        message, run = self._stored()[index]
        message.content = text
        self._save(run)

    def delete(self, start, stop=None):
        for message, run in self._stored()[start:stop]:
            (run.messages if run else self.listed).remove(message)
            self._save(run)

    def with_image(self, text, png):
        return ToolResult(content=text, images=[Image(content=png, format="png", mime_type="image/png")])

    def conversation(self):
        return agno.conversation(self.agent, self.conversation_id)

    def stored_plan(self):
        if plans := self.db.get_session(self.conversation_id, "agent").session_data.get("ctxmw"):
            return plans[""][0]["plan"]
        stored = ((message.provider_data or {}).get("ctxmw") for message, _ in reversed(self._stored()))
        return next(filter(None, stored))  # where version 1 kept it

    def set_plan(self, value):
        session = self.db.get_session(self.conversation_id, "agent")
        session.session_data["ctxmw"][""][0]["plan"] = value
        self.db.upsert_session(session)

    def _asking(self, text, images):
        pictures = [Image(content=png, format="png", mime_type="image/png") for png in images] or None
        asked = {"input": text, "images": pictures, "session_id": self.conversation_id}
        if not self.db:
            asked = {"input": [*self.listed, AgnoMessage(role="user", content=text, images=pictures)]}
        return {**asked, "stream": self.streams, "yield_run_output": True}

    def _received(self, events, errors):
        self.received += events
        run = events[-1]
        if not isinstance(run, RunOutput) or run.status == RunStatus.error:
            raise errors.last
        self.listed = [] if self.db else [message for message in run.messages if message.role != "system"]
        chunks = [event for event in events if isinstance(event, RunContentEvent)] if self.streams else [run]
        return "".join(chunk.content or "" for chunk in chunks)

    def _stored(self):
        """Each message with the run that holds it."""
        if not self.db:
            return [(message, None) for message in self.listed]
        session = self.db.get_session(self.conversation_id, "agent")
        runs = [run for run in (session and session.runs) or () if run.status == RunStatus.completed]
        return [(m, run) for run in runs for m in run.messages or () if m.role != "system" and not m.from_history]

    def _save(self, run):
        if run:
            self.db.upsert_run(run, self.conversation_id)


class _Errors(logging.Handler):
    """Agno logs the exception that ends a run, and returns only its text."""

    last = RuntimeError("The run failed without an exception.")

    def __enter__(self):
        use_agent_logger()  # a team that ran earlier in this process leaves its own in place
        agent_logger.addHandler(self)
        return self

    def __exit__(self, *_):
        agent_logger.removeHandler(self)

    def emit(self, record):
        self.last = sys.exception() or self.last


def _patch(model, name, redact):
    method = getattr(model, name)

    def redacted(message):
        text = redact(message.content) if isinstance(message.content, str) else message.content
        return message if text == message.content else message.model_copy(update={"content": text})

    setattr(model, name, lambda messages, **rest: method(messages=list(map(redacted, messages)), **rest))


def _to_agno(message):
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": json.dumps(call.arguments)}}
        for call in message.calls
    ]
    return AgnoMessage(role=message.role, content=message.text, tool_calls=calls or None, tool_call_id=message.call_id)


def _from_agno(message):
    calls = tuple(
        ToolCall(call["function"]["name"], json.loads(call["function"].get("arguments") or "{}"), call["id"])
        for call in message.tool_calls or ()
    )
    return Message(message.role, message.get_content_string(), calls, message.tool_call_id)
