"""One call of an agent's model node."""

import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain.agents.structured_output import ToolStrategy
from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from ctxmw.engine.effects import Delivered, Reply, Request
from ctxmw.engine.events import Event
from ctxmw.formats.blocks import CACHE_CONTROL, add_breakpoints, cache_setting
from ctxmw.integrations._langchain_messages import FORMAT, last_reply, mark_for_cache, read_reply
from ctxmw.integrations._langchain_models import ModelReading, is_forced, measure_tool, unchained
from ctxmw.runtime.drivers import Blocking, Steps
from ctxmw.runtime.host import PLAN_KEY, Host, Scope
from ctxmw.runtime.manager import Manager
from ctxmw.runtime.recall_tool import free_name

T = TypeVar("T")

PROBE_KEY = "__ctxmw_probe"
_RETURN_SECONDS = 0.25


class Probe(BaseException):
    """Stops a run at our middleware, carrying its request out. No retry or fallback middleware catches it."""

    def __init__(self, manager: Manager, host: "AgentHost") -> None:
        self.manager, self.host = manager, host


class AgentHost(Host[BaseMessage]):
    format = FORMAT

    def __init__(
        self,
        request: ModelRequest[Any],
        handler: Any,
        recall_tools: Sequence[BaseTool],
        summary_model: BaseChatModel | None,
        is_async: bool,
    ) -> None:
        self.request, self._handler, self._summary_model, self.is_async = request, handler, summary_model, is_async
        self.config: RunnableConfig = var_child_runnable_config.get() or {}
        self.plan: dict[str, Any] | None = None
        self._returned: threading.Event | None = None
        self._reading = reading = ModelReading(request.model, request.model_settings)
        configurable = self.config.get("configurable", {})
        self.is_probe = PROBE_KEY in configurable

        # A history passed as a list may carry its own system prompt.
        messages = request.messages
        leading = next(
            (i for i, message in enumerate(messages) if not isinstance(message, SystemMessage)), len(messages)
        )
        self._prompts = messages[:leading]
        self.messages = messages[leading:] if leading else messages
        prompts = [request.system_message, *self._prompts] if request.system_message else self._prompts
        self.system = "\n".join([message.text for message in prompts])

        ours = {id(tool) for tool in recall_tools}
        self._own_tools = [tool for tool in request.tools if id(tool) not in ours]
        # An allow-list may have removed ours. The spare stands in only for a name that the application took.
        offered = [tool for tool in request.tools if id(tool) in ours]
        self.tools = [measure_tool(tool) for tool in self._own_tools]
        name = free_name([tool.name for tool in self.tools])
        self._recall = next((tool for tool in offered if cast(BaseTool, tool).name == name), None)
        self.recall_tool = name if self._recall and not is_forced(request.tool_choice) else ""

        # A subgraph's namespace holds the id of its task, and several can run at once in one thread.
        nested = "|" in configurable.get("checkpoint_ns", "")
        has_storage = configurable.get("__pregel_checkpointer") is not None or configurable.get(PROBE_KEY, False)
        self.persistent = bool(has_storage) and not nested
        agent = self.config.get("metadata", {}).get("lc_agent_name") or ""
        thread = str(configurable.get("thread_id") or "")
        self.scope = Scope(
            thread,
            user_of(request.runtime, configurable),
            agent,
            reading.credentials,
            nested,
            is_delegated(configurable),
        )
        self.stored = request.state.get(PLAN_KEY)
        self.target, self.server_edits = reading.target, reading.server_edits
        self.summary_target = ModelReading(summary_model, {}).target if summary_model else None
        self.opt_in_cache = reading.is_anthropic
        if reading.is_anthropic:
            contents = [message.content for message in (*prompts, *messages[:2], *messages[-4:])]
            self.arranged_cache = bool(reading.caching or cache_setting(contents))

    def send(self, request: Request, messages: list[BaseMessage]) -> Steps[Reply]:
        if request.aside:
            return (yield from self._send_aside(request, messages))
        callbacks = self.config.get("callbacks")
        if not (isinstance(callbacks, BaseCallbackManager) and callbacks.handlers):
            return _reply((yield self._handler(self._outgoing(request, messages))))
        callbacks = callbacks.copy()
        callbacks.add_handler(watch := _TokenWatch())
        try:
            reply = yield from self._under({**self.config, "callbacks": callbacks}, self._outgoing(request, messages))
        except Exception as error:
            if watch.streamed:
                raise Delivered(error) from None
            raise
        reply.delivered = watch.streamed
        return reply

    def keep(self, plan: dict[str, Any]) -> None:
        self.plan = plan

    def report(self, event: Event) -> None:
        with suppress(RuntimeError):  # the run that a background summary began in may be over
            self._in_context(self.request.runtime.stream_writer, {PLAN_KEY: event})

    def returning(self, response: T) -> T:
        """Hold a background summary until LangChain has taken this response.

        Each call of the handler discards the state updates of the middleware inside ours, so ours must come after.
        """
        if self._returned:
            weakref.finalize(response, self._returned.set)
        return response

    def before_background(self) -> None:
        self._returned = threading.Event()

    def _send_aside(self, request: Request, messages: list[BaseMessage]) -> Steps[Reply]:
        if returned := self._returned:
            yield Blocking(lambda: returned.wait(_RETURN_SECONDS))
        outgoing = self._outgoing(request, messages)
        tools = outgoing.tools
        if isinstance(answer := outgoing.response_format, ToolStrategy):
            # Declared as ordinary tools, the schemas keep the prefix the same and force nothing.
            tools = [*tools, *(_schema_tool(spec) for spec in answer.schema_specs)]
        outgoing = outgoing.override(tools=tools, response_format=None, tool_choice=None)
        if request.bare:
            model = self._summary_model or outgoing.model
            settings = {} if self._summary_model else _without_tool_settings(outgoing.model_settings)
            outgoing = outgoing.override(
                model=model, messages=cast(Any, messages), system_message=None, tools=[], model_settings=settings
            )
        reply = yield from self._under({**self.config, "callbacks": None}, outgoing)
        if not _came_from_a_model(reply):
            raise RuntimeError("A middleware listed after ctxmw answered in the model's place.")
        return reply

    def _outgoing(self, request: Request, messages: list[BaseMessage]) -> ModelRequest[Any]:
        original, changes = self.request, dict[str, Any]()
        settings = original.model_settings
        if request.max_output:
            settings = settings | self._reading.with_allowance(request.max_output)
        if request.breakpoints:
            add_breakpoints(messages, request.breakpoints, mark_for_cache)
            settings = settings | {"cache_control": CACHE_CONTROL}
            if original.system_message:
                changes["system_message"] = mark_for_cache(original.system_message) or original.system_message
        return original.override(
            model=unchained(original.model),
            messages=cast(Any, [*self._prompts, *messages] if self._prompts else messages),
            tools=[*self._own_tools, self._recall] if request.offer_recall and self._recall else self._own_tools,
            model_settings=settings,
            **changes,
        )

    def _under(self, config: RunnableConfig, request: ModelRequest[Any]) -> Steps[Reply]:
        token = var_child_runnable_config.set(config)
        try:
            return _reply((yield self._handler(request)))
        finally:
            with suppress(ValueError):  # an abandoned task is closed in another context
                var_child_runnable_config.reset(token)

    def _in_context(self, function: Any, argument: object) -> None:
        token = var_child_runnable_config.set(self.config)
        try:
            function(argument)
        finally:
            var_child_runnable_config.reset(token)


class _TokenWatch(BaseCallbackHandler):
    """Notes whether any of the reply has been streamed to the caller."""

    run_inline = True
    streamed = False

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **_: Any) -> None:
        self.streamed |= bool(token or getattr(getattr(chunk, "message", None), "tool_call_chunks", None))


def _reply(response: ModelResponse[Any]) -> Reply:
    message = last_reply(response.result)
    return read_reply(Reply(response), message) if message else Reply(response)


def _came_from_a_model(reply: Reply) -> bool:
    """A retry middleware that gives up returns its excuse as a reply. A model's own message always has an id."""
    message = last_reply(reply.result.result)
    return bool(message and message.id)


def is_delegated(configurable: dict[str, Any]) -> bool:
    """Whether a tool started this agent. One that is a node of a larger graph talks to the real user."""
    *parents, _ = configurable.get("checkpoint_ns", "").split("|")
    return any(parent.startswith("tools:") for parent in parents)


def user_of(runtime: Any, configurable: dict[str, Any]) -> str:
    context = runtime.context if runtime else None
    user = context.get("user_id") if isinstance(context, dict) else getattr(context, "user_id", None)
    user = configurable.get("user_id") if user is None else user
    return "" if user is None else str(user)


def _schema_tool(spec: Any) -> dict[str, Any]:
    return convert_to_openai_tool(
        StructuredTool(args_schema=spec.json_schema, name=spec.name, description=spec.description)
    )


def _without_tool_settings(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value for key, value in settings.items() if key not in ("parallel_tool_calls", "strict", "cache_control")
    }
