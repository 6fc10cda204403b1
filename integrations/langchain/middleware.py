"""The middleware itself, and its recall tool."""

import functools
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, cast

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ExtendedModelResponse
from langchain.tools import ToolRuntime
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.config import get_stream_writer
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from ctxmw.engine.events import Event
from ctxmw.engine.options import Options, takes_options
from ctxmw.integrations._langchain_messages import FORMAT, last_reply, split_prompt
from ctxmw.integrations.langchain import _private, call_limits, deferral, state
from ctxmw.integrations.langchain.blocking import Block, RecallFiltered
from ctxmw.integrations.langchain.callbacks import InnerCaching
from ctxmw.integrations.langchain.guard import GuardedHost, stopped
from ctxmw.integrations.langchain.host import AgentHost
from ctxmw.integrations.langchain.memory_tools import MemoryTools
from ctxmw.integrations.langchain.request_reading import RequestReading
from ctxmw.integrations.langchain.state import ContextState
from ctxmw.runtime import awaiting
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.conversation import Probe
from ctxmw.runtime.drivers import Steps, arun, run
from ctxmw.runtime.host import PLAN_KEY
from ctxmw.runtime.manager import Manager
from ctxmw.runtime.own_tools import DEFERRED, RECALL, answer_budget
from ctxmw.runtime.reporting import say_once

_OTHER_SUMMARISER = (
    "This history was summarised before it reached ctxmw, and what that replaced is out of recall's reach. "
    "If the agent still has a SummarizationMiddleware, remove it."
)
_MANAGED_TWICE = (
    "This agent has ContextMiddleware and a model from manage(), so each request is managed twice and summaries are "
    "paid for twice. Give the agent the original model."
)


class ContextMiddleware(AgentMiddleware[ContextState, Any, Any]):
    """Keeps every model call of an agent within the model's context. It takes the keywords of `ctxmw.Options`.

    List it after any fallback, retry or redacting middleware, and before prompt caching.
    """

    @takes_options
    def __init__(self, options: Options) -> None:
        _private.check_langchain()
        self._manager = Manager(options)
        self._summary_model = _chat_model(options.summary_model)
        self._make_tools()

    def __getstate__(self) -> dict[str, Any]:
        """Without the tools, which are closures."""
        made = ("_recall_tools", "_inner", "_memory_tools", "tools", "_reading")
        return {name: value for name, value in vars(self).items() if name not in made}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._make_tools()

    def _make_tools(self) -> None:
        # A tool of the application's replaces ours of the same name, so a spare is registered; the model gets one.
        self._recall_tools = list(_recall_tools()) if self._manager.options.recall else []
        self._inner = defaultdict[str, InnerCaching](InnerCaching)  # by agent, since subagents share this object
        self._reading: RequestReading | None = None
        self._memory_tools = MemoryTools(self._manager.memory)
        find_tools = () if self._manager.options.defer_tools is False else deferral.registered_tools()
        self.tools = [*self._recall_tools, *self._memory_tools.tools, *find_tools]

    @property
    def name(self) -> str:
        """deepagents lets a middleware take the place of its own summariser only by having that one's name."""
        return _private.summariser_name_if_deepagents_asks() or "ContextMiddleware"

    @property
    def state_schema(self) -> type:  # type: ignore[override]
        return state.schema_beside(_private.schema_given_to_create_agent())

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        return run(self._call(request, handler, is_async=False))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ExtendedModelResponse[Any]:
        return await arun(self._call(request, handler, is_async=True))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return self._stopped(request) or handler(request)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return self._stopped(request) or await handler(request)

    def _stopped(self, request: ToolCallRequest) -> object:
        """The model may well search recall for a placeholder."""
        return None if any(request.tool is tool for tool in self._recall_tools) else stopped(request)

    def _call(self, request: ModelRequest[Any], handler: Any, is_async: bool) -> Steps[ExtendedModelResponse[Any]]:
        offered, reading = self._memory_tools.offer(request), self._reading
        if not (reading and reading.holds_for(offered)):
            reading = self._reading = RequestReading(offered, self._recall_tools)
            if hasattr(type(request.model), "_ctxmw"):
                say_once(_MANAGED_TWICE)
        host = GuardedHost(offered, handler, reading, self._summary_model, is_async, self._inner)
        if host.is_probe:
            raise Probe(self._manager, host)
        if host.messages and host.messages[0].additional_kwargs.get("lc_source") == "summarization":
            say_once(_OTHER_SUMMARISER)
        ids = host.scope.conversation, host.scope.user
        previous = awaiting.release(state.call_key(state.call_in(request.state)[0], ids))
        if _was_refused(previous, request.state["messages"]):
            host.block_recall(Block("refused"))
        try:
            reply = yield from (call := ManagedCall(self._manager, host, previous)).whole()
        except RecallFiltered:
            host.block_recall(Block("filtered"))
            reply = yield from (call := ManagedCall(self._manager, host)).whole()
        except Exception:
            yield from host.report_usage()
            raise
        named = None
        if reply.calls and reply.result.structured_response is None:
            is_as_stored = request.messages == request.state["messages"]  # so nothing has been redacted
            answers = yield from deferral.ready_answers(reply, host.find_tool, self._manager.embedder)
            named = state.new_call(answer_budget(call.context.limit) if is_as_stored else 0, answers)
            awaiting.file(state.call_key(named[0], ids), call)
        update = state.update(request.state, host.plan, named)
        update |= call_limits.discount(request.state, reply.result.result, (host.recall_tool, host.find_tool))
        return host.returning(ExtendedModelResponse(reply.result, Command(update=update) if update else None))


def to_custom_stream(event: Event) -> None:
    """Give this as `on_event` to have each event on LangGraph's custom stream, as `{"ctxmw": {...}}`."""
    with suppress(RuntimeError, KeyError):  # there is no run, or that of a background summary is over
        get_stream_writer()({PLAN_KEY: event.as_dict()})


def _was_refused(call: ManagedCall[Any] | None, messages: list[Any]) -> bool:
    """Whether the model called recall, and something else answered."""
    if not (call and messages and messages[-1].type == "tool"):  # or the run was abandoned before its tools
        return False
    host, calls = cast(AgentHost, call.host), getattr(last_reply(messages), "tool_calls", ())
    return not host.recalled and any(each["name"] == host.recall_tool for each in calls)


@functools.cache
def _recall_tools() -> tuple[BaseTool, ...]:
    return tuple(map(_recall_tool, RECALL.names))


def _recall_tool(name: str) -> BaseTool:
    def recall(runtime: ToolRuntime[Any, Any], **arguments: Any) -> str:
        if call := state.find_call(runtime):
            cast(AgentHost, call.host).recalled = True
            return call.recall(arguments)
        if not (budget := state.call_in(runtime.state)[1]):
            return DEFERRED  # only the next model call will be handed the messages as they are redacted
        messages = split_prompt(runtime.state["messages"])[1]
        reply = max(position for position, message in enumerate(messages) if message.type == "ai")
        return awaiting.recall_after_pause(FORMAT, messages[:reply], arguments, budget, name)

    return StructuredTool(**RECALL.named(name).definition("args_schema"), func=recall)


def _chat_model(model: object) -> BaseChatModel | None:
    if isinstance(model, str):
        from langchain.chat_models import init_chat_model

        return init_chat_model(model)
    if model is None or isinstance(model, BaseChatModel):
        return model
    raise ValueError(f"summary_model takes a LangChain chat model or its name, not {type(model).__name__}.")
