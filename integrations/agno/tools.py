"""Recall and a memory's tools, as Agno's. They are made for each loop, since they read its live list of messages."""

from collections.abc import Callable
from itertools import takewhile
from typing import Any

from agno.models.message import Message
from agno.tools.function import Function, FunctionCall

from ctxmw.engine.detect.marks import marks_in
from ctxmw.integrations.agno.binding import Binding
from ctxmw.integrations.agno.loop import Loop
from ctxmw.integrations.agno.messages import FORMAT
from ctxmw.runtime import awaiting, tool_guard
from ctxmw.runtime.memory_hook import answer_after_pause, tools_for
from ctxmw.runtime.memory_protocol import MemoryLike
from ctxmw.runtime.own_tools import FIND_TOOLS, RECALL, ToolSpec, answer_budget

_SMALL_ANSWER = answer_budget(8_000)
"""For when the model's limit is not known."""


def with_our_tools(binding: Binding, keywords: dict[str, Any]) -> list[Any]:
    """The tools of a model's loop, plus ours. Where two have the same name, ours is renamed or left out."""
    manager = binding.setup.manager
    messages, tools = keywords["messages"], list(keywords.get("tools") or ())
    taken = {getattr(tool, "name", "") for tool in tools}
    if manager.options.recall and (name := RECALL.free_name(taken)):
        tools.append(_recall(binding, name, messages))
    if taken and manager.options.defer_tools is not False and (name := FIND_TOOLS.free_name(taken)):
        tools.append(_function(FIND_TOOLS.named(name), lambda **query: awaiting.find_tools(reply_id(messages), query)))
    if (memory := manager.memory) and keywords.get("tool_choice") in (None, "auto"):
        user = keywords["run_response"].user_id or ""
        tools += [
            _for_memory(binding, memory, spec, user, messages)
            for spec in tools_for(memory, user)
            if spec.name not in taken
        ]
    return tools


def without_placeholders(
    binding: Binding, calls: list[FunctionCall], messages: list[Message], role: str
) -> list[FunctionCall]:
    """The calls that may run. The others are answered in `messages`, as Agno answers a call that it can't parse."""
    sound, results = [], []
    for call in calls:
        is_recall = call.function.description == RECALL.description  # it may well search for a placeholder
        if is_recall or not marks_in(call.arguments):
            sound.append(call)
        elif text := tool_guard.refusal(call.arguments, FORMAT, messages, Loop(binding, messages).stored_plan()):
            name = call.function.name
            results.append(
                Message(role=role, content=text, tool_call_id=call.call_id, tool_name=name, tool_call_error=True)
            )
        else:
            sound.append(call)
    messages += results
    return sound


def reply_id(messages: list[Message]) -> str:
    """The id of the last reply. Agno makes a random one for each message, so it is a safe key for `awaiting`."""
    return next((message.id for message in reversed(messages) if message.role in ("assistant", "model")), "")


def _recall(binding: Binding, name: str, messages: list[Message]) -> Function:
    def recall(**arguments: Any) -> str:
        if call := awaiting.find(reply := reply_id(messages)):
            return call.recall(arguments)
        # A slow tool has outlasted the entry in `awaiting`. Agno stores this result, so it must be a real answer.
        handed = list(takewhile(lambda message: message.id != reply, Loop(binding, messages).messages))
        return awaiting.recall_after_pause(FORMAT, handed, arguments, _SMALL_ANSWER, name)

    return _function(RECALL.named(name), recall)


def _for_memory(binding: Binding, memory: MemoryLike, spec: ToolSpec, user: str, messages: list[Message]) -> Function:
    def use(**arguments: Any) -> str:
        if call := awaiting.find(reply_id(messages)):
            return call.memory.answer(spec.name, arguments)
        return answer_after_pause(memory, user, Loop(binding, messages).stored_plan(), spec.name, arguments)

    return _function(spec, use)


def _function(spec: ToolSpec, entrypoint: Callable[..., str]) -> Function:
    return Function(**spec.definition(), entrypoint=entrypoint, skip_entrypoint_processing=True)
