"""Stop a call that holds a placeholder, at the agent's tool node."""

from typing import Any, cast

from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command
from msgspec.structs import astuple

from ctxmw.engine.detect.marks import marks_in
from ctxmw.engine.effects import Reply, Request
from ctxmw.engine.placeholders import GuardedReply
from ctxmw.integrations._langchain_messages import FORMAT, last_reply
from ctxmw.integrations.langchain import _private, state
from ctxmw.integrations.langchain.host import AgentHost
from ctxmw.integrations.langchain.state import find_call
from ctxmw.runtime import tool_guard
from ctxmw.runtime.drivers import Steps


class GuardedHost(AgentHost):
    def send(self, request: Request, messages: list[BaseMessage]) -> Steps[Reply]:
        reply = yield from super().send(request, messages)
        if answering := self._given.answering_tools:
            reply.answers_by_call = all(call["name"] in answering for call in cast(list[Any], reply.calls))
        # The call that gives a structured response never reaches the tool node.
        return GuardedReply(*astuple(reply)) if reply.result.structured_response is None else reply


def stopped(request: ToolCallRequest) -> ToolMessage | Command[Any] | None:
    """What to return in place of running the call, if it must not run."""
    call = request.tool_call
    if not marks_in(call["args"]):
        return None
    messages = request.state["messages"]
    reply: Any = last_reply(messages)
    system = model_call.host.system if (model_call := find_call(request.runtime)) else ""
    if not (text := tool_guard.refusal(call["args"], FORMAT, messages, state.read(request.state), system)):
        return None
    result = ToolMessage(text, name=call["name"], tool_call_id=call["id"], status="error")
    if request.tool and request.tool.return_direct and len(reply.tool_calls) == 1:
        # The run would otherwise end with the refusal as its answer.
        return Command(update={"messages": [result]}, goto=_private.MODEL_NODE)
    return result
