"""One plain bot for each host. Each takes the way in which its context is managed as an argument."""

from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Any

import anthropic
import openai
from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.message import Message as AgnoMessage
from agno.models.openai.like import OpenAILike
from agno.run.base import RunStatus
from agno.tools.function import Function
from langchain.agents import create_agent
from langchain_core.messages import ToolMessage, convert_to_messages
from langchain_core.tools import BaseTool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.harness.replay import Ask, Replay
from benchmarks.harness.transcripts import arguments_of, calls_of
from ctxmw.integrations import anthropic as ctxmw_anthropic
from ctxmw.integrations import langchain_core as ctxmw_core
from ctxmw.integrations import openai as ctxmw_openai

Manage = Callable[[Any], Any]

_OPEN_SCHEMA = {"type": "object", "properties": {}, "additionalProperties": True}
_DESCRIPTION = "Gives the recorded result."
_CLIENT = {"api_key": "unused", "max_retries": 0}


class _RecordedTool(BaseTool):
    result: Callable[[str], str]

    def invoke(self, call: Any, config: Any = None, **_: Any) -> ToolMessage:
        return ToolMessage(self._run(call["id"]), tool_call_id=call["id"], name=self.name)

    def _run(self, call_id: str) -> str:
        return self.result(call_id)


def chat_model(url: str, name: str, window: int) -> ChatOpenAI:
    return ChatOpenAI(model=name, base_url=url, profile={"max_input_tokens": window}, **_CLIENT)


def langchain_agent(replay: Replay, middleware: Callable[[ChatOpenAI], list]) -> Ask:
    model = chat_model(replay.provider.openai_url, replay.model, replay.window)
    agent = create_agent(
        model,
        _langchain_tools(replay),
        system_prompt=replay.system,
        middleware=middleware(model),
        checkpointer=InMemorySaver(),
    )
    config = {"configurable": {"thread_id": replay.model}, "recursion_limit": 10 * len(replay.transcript.messages)}
    return lambda messages: agent.invoke({"messages": _wire(messages)}, config, durability="exit")


def agno_agent(replay: Replay, manage: Manage = lambda agent: agent, **settings: Any) -> Ask:
    def recorded(fc: Any, **_: Any) -> str:  # Agno passes the call to a parameter of this name
        return replay.result(fc.call_id)

    fields = {"description": _DESCRIPTION, "parameters": _OPEN_SCHEMA, "skip_entrypoint_processing": True}
    folder = replay.resources.enter_context(TemporaryDirectory())
    agent = Agent(
        model=OpenAILike(id=replay.model, base_url=replay.provider.openai_url, **_CLIENT),
        tools=[Function(name=name, entrypoint=recorded, **fields) for name in replay.transcript.tools],
        system_message=replay.system,
        db=SqliteDb(db_file=f"{folder}/sessions.db"),
        session_id=replay.model,
        add_history_to_context=True,
        telemetry=False,
        **settings,
    )
    agent = manage(agent)

    def ask(messages: list[dict]) -> None:
        output = agent.run([AgnoMessage(**m) for m in _wire(messages)] if messages[1:] else messages[0]["content"])
        if output.status == RunStatus.error:
            raise RuntimeError(output.content)

    return ask


def chat_model_loop(replay: Replay, manage: Manage) -> Ask:
    model = manage(chat_model(replay.provider.openai_url, replay.model, replay.window))
    model = model.bind_tools([*_langchain_tools(replay), ctxmw_core.recall_tool()])
    history = convert_to_messages([("system", replay.system)])

    def ask(messages: list[dict]) -> None:
        history.extend(convert_to_messages(_wire(messages)))
        while True:
            history.append(reply := model.invoke(history))
            if not reply.tool_calls:
                return
            history.extend(ToolMessage(replay.result(c["id"]), tool_call_id=c["id"]) for c in reply.tool_calls)

    return ask


def openai_loop(replay: Replay, manage: Manage) -> Ask:
    client = manage(openai.OpenAI(base_url=replay.provider.openai_url, **_CLIENT))
    functions = ({"name": n, "description": _DESCRIPTION, "parameters": _OPEN_SCHEMA} for n in replay.transcript.tools)
    tools = [*({"type": "function", "function": function} for function in functions), ctxmw_openai.recall_tool()]
    history = [{"role": "system", "content": replay.system}]

    def ask(messages: list[dict]) -> None:
        history.extend(_wire(messages))
        while True:
            reply = client.chat.completions.create(model=replay.model, messages=history, tools=tools).choices[0].message
            history.append(reply.model_dump(exclude_none=True))
            if not reply.tool_calls:
                return
            history.extend(
                {"role": "tool", "tool_call_id": c.id, "content": replay.result(c.id)} for c in reply.tool_calls
            )

    return ask


def anthropic_loop(replay: Replay, manage: Manage, **parameters: Any) -> Ask:
    client = manage(anthropic.Anthropic(base_url=replay.provider.anthropic_url, **_CLIENT))
    tools = [{"name": n, "description": _DESCRIPTION, "input_schema": _OPEN_SCHEMA} for n in replay.transcript.tools]
    parameters |= {"model": replay.model, "system": replay.system, "tools": [*tools, ctxmw_anthropic.recall_tool()]}
    history: list[dict] = []

    def ask(messages: list[dict]) -> None:
        history.extend(map(_for_anthropic, messages))
        while True:
            blocks = client.messages.create(messages=history, max_tokens=8_000, **parameters).content
            history.append({"role": "assistant", "content": [block.model_dump(exclude_none=True) for block in blocks]})
            if not (calls := [block.id for block in blocks if block.type == "tool_use"]):
                return
            history.append({"role": "user", "content": [_result_block(c, replay.result(c)) for c in calls]})

    return ask


def _langchain_tools(replay: Replay) -> list[BaseTool]:
    fields = {"description": _DESCRIPTION, "args_schema": _OPEN_SCHEMA, "result": replay.result}
    return [_RecordedTool(name=name, **fields) for name in replay.transcript.tools]


def _wire(messages: list[dict]) -> list[dict]:
    return [{key: m[key] for key in ("role", "content", "tool_calls", "tool_call_id") if key in m} for m in messages]


def _for_anthropic(message: dict) -> dict:
    if message["role"] == "tool":
        return {"role": "user", "content": [_result_block(message["tool_call_id"], message["content"])]}
    text = [{"type": "text", "text": message["content"]}] if message["content"] else []
    calls = [
        {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": arguments_of(call)}
        for call in calls_of(message)
    ]
    return {"role": message["role"], "content": text + calls}


def _result_block(call_id: str, text: str) -> dict:
    return {"type": "tool_result", "tool_use_id": call_id, "content": text}
