"""One call of an agent's model node."""

import asyncio
import copy
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, cast

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.callbacks import BaseCallbackManager
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config

from ctxmw.engine.effects import ContextOverflowError, Delivered, Reply, Request
from ctxmw.engine.provider_errors.classify import is_about_size
from ctxmw.engine.provider_errors.retryable import objects_to_request
from ctxmw.integrations._langchain_host import LangChainHost, configured, from_run
from ctxmw.integrations._langchain_messages import last_reply, read_reply, split_prompt, text_of
from ctxmw.integrations._langchain_models import unchained, without_callbacks
from ctxmw.integrations._summary_request import for_summary
from ctxmw.integrations.langchain import _private, blocking, deferral, state
from ctxmw.integrations.langchain.blocking import Block, RecallFiltered
from ctxmw.integrations.langchain.callbacks import CallWatch, InnerCaching
from ctxmw.integrations.langchain.config import PROBE_KEY, agent_scope, has_storage
from ctxmw.integrations.langchain.earlier_runs import earlier_plans
from ctxmw.integrations.langchain.memory_tools import MemoryTool
from ctxmw.integrations.langchain.request_reading import RequestReading
from ctxmw.integrations.langchain.structured import without_schema
from ctxmw.runtime.drivers import Blocking, Steps
from ctxmw.runtime.host import PLAN_KEY
from ctxmw.runtime.reporting import say_once

T = TypeVar("T")

_RETURN_SECONDS = 0.25
_SWALLOWED = (
    "A middleware listed after ContextMiddleware met a context overflow first, and spent its retries or fallbacks on a "
    "request that ctxmw would have shrunk. List ContextMiddleware after the retry and fallback middleware."
)


class AgentHost(LangChainHost):
    how_to_offer_find_tools = 'have the other middleware allow the tool "find_tools"'
    _advice = ""

    def __init__(
        self,
        request: ModelRequest[Any],
        handler: Any,
        given: RequestReading,
        summary_model: BaseChatModel | None,
        is_async: bool,
        inner: Mapping[str, InnerCaching],
    ) -> None:
        super().__init__(reading := given.model, summary_model, is_async)
        self.request, self._handler, self._given, self.format = request, handler, given, given.format
        self._loop = asyncio.get_running_loop() if is_async else None
        self.config: RunnableConfig = var_child_runnable_config.get() or {}
        self.recalled = False
        self._is_innermost = _private.is_the_model(handler)
        self._returned: threading.Event | None = None
        self.is_probe = PROBE_KEY in self.config.get("configurable", ())
        self.scope = agent_scope(self.config, request.runtime, reading.credentials)
        self._inner = inner[self.scope.agent]
        self.run_options = from_run(PLAN_KEY, self.config, request.runtime)
        self.persistent = has_storage(self.config) and not self.scope.by_content

        # A history passed as a list may carry its own system prompt.
        self._prompts, self.messages = split_prompt(cast(list[BaseMessage], request.messages))
        prompts = [request.system_message, *self._prompts] if request.system_message else self._prompts
        self.system = "\n".join(map(text_of, prompts))
        self.tools, self.memory_tools, self.features = given.measured, given.memory_tools, given.features
        self._recall, self.find_tool = given.recall, given.finder.name if given.finder else ""
        self.tool_choice, self.constrains_answer = request.tool_choice, given.constrains_answer
        self.takes_references = reading.is_anthropic and not reading.spans_providers
        self._caching.describe(self, prompts, given.schemas, self._inner.long_lived)
        self.load(state.read(request.state))

    def for_tool(self, is_async: bool) -> "AgentHost":
        """This host as a tool can use it. In an async run a sync tool has a thread, and the model is on the loop."""
        loop, handler = self._loop, self._handler
        if is_async or not loop:
            return self

        def call_on_loop(request: ModelRequest[Any]) -> Any:
            if asyncio._get_running_loop() is loop:
                raise RuntimeError("This would block the event loop. In an async tool, await acompact() or adigest().")
            return asyncio.run_coroutine_threadsafe(handler(request), loop).result()

        host = copy.copy(self)
        host._handler, host._is_async = call_on_loop, False
        return host

    def load(self, stored: object) -> None:
        self.stored, self._block = blocking.load(stored)
        self.recall_tool = self._recall.name if self._recall and not self._block else ""

    def block_recall(self, block: Block) -> None:
        blocking.report(block)
        self._block, self.recall_tool = block, ""

    @property
    def plan(self) -> dict[str, Any] | None:
        """What goes into the agent's state."""
        return blocking.dump(self._plan, self._block)

    def send(self, request: Request, messages: list[BaseMessage]) -> Steps[Reply]:
        if request.aside:
            return (yield from self._send_aside(request, messages))
        yield from self.report_usage()
        callbacks, outgoing = self.config.get("callbacks"), self._outgoing(request, messages)
        if not isinstance(callbacks, BaseCallbackManager) or (self._is_innermost and not callbacks.handlers):
            return _reply((yield self._handler(outgoing)))
        has_recall = bool(outgoing.tools) and outgoing.tools[-1] is self._recall
        check = self._check_recall if has_recall and not self._is_innermost else None
        watch = CallWatch(check, None if self._is_innermost or not self._caching.has_middleware else self._inner)
        try:
            with configured({**self.config, "callbacks": watch.added_to(callbacks)}):
                reply = _reply((yield self._handler(outgoing)))
        except Exception as error:
            if watch.streamed:
                raise Delivered(error) from None
            self._advice = deferral.why_not_deferred(watch.tools, outgoing.tools)
            if self._advice and objects_to_request(error):
                say_once(self._advice)
            raise
        reply.delivered, reply.sent_tools = watch.streamed, deferral.sent_tools(outgoing)
        if isinstance(watch.error, Exception) and is_about_size(watch.error):
            say_once(_SWALLOWED)
            if not (reply.delivered or watch.answered):
                raise watch.error
        was_swallowed = not (reply.delivered or watch.answered)
        if was_swallowed and request.has_fallback and watch.error and objects_to_request(watch.error):
            raise watch.error  # a retry middleware after ours gave up, and its excuse is no reply
        return reply

    def overflow(self, error: ContextOverflowError) -> ContextOverflowError:
        error.args = (f"{error} {self._advice}".rstrip(),)
        return error

    def earlier_plans(self) -> Steps[Sequence[object]]:
        checkpointer = _private.checkpointer_of(self.config)
        return (yield from earlier_plans(self.config, checkpointer, bool(self._loop))) if checkpointer else ()

    def account(self, reply: Reply) -> None:
        self._unreported += filter(None, [last_reply(reply.result.result)])

    def callbacks(self) -> Sequence[Any]:
        return [self.config.get("callbacks")]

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
        outgoing = without_schema(self._outgoing(request, messages))
        unwanted = ("cache_control",) if request.bare else ()
        outgoing = outgoing.override(
            model_settings=for_summary(outgoing.model_settings, bare=request.bare, without=unwanted)
        )
        outgoing = outgoing.override(model=without_callbacks(outgoing.model))
        if request.bare:
            outgoing = outgoing.override(messages=cast(Any, messages), system_message=None, tools=[])
            if self._summary_model:
                outgoing = outgoing.override(model=self._summary_model, model_settings={})
        with configured({**self.config, "callbacks": [watch := CallWatch()]}):
            reply = _reply((yield self._handler(outgoing)))
        if not (watch.answered or self._is_innermost):
            raise watch.error or RuntimeError("A middleware listed after ctxmw answered in the model's place.")
        if message := last_reply(reply.result.result):
            yield from self.report_to_model(message, outgoing.model)
        return reply

    def _outgoing(self, request: Request, messages: list[BaseMessage]) -> ModelRequest[Any]:
        original, given, model = self.request, self._given, unchained(self.request.model)
        settings = dict(self.reading.settings if given.is_unbound else original.model_settings)
        if request.max_output:
            settings |= self.reading.with_allowance(request.max_output)
        prompts = [original.system_message, *self._prompts] if original.system_message else self._prompts[:]
        spare = None if self._is_innermost or not self._caching.has_middleware else self._inner.spare_breakpoints
        settings |= self._caching.mark(request, prompts, messages, spare)
        # A tool that is filtered out is still handed on, to see when that stops.
        offer = request.offer_recall or (self._block and self._block.cause == "filtered")
        tools, toolset = given.own_tools[:], request.toolset
        if toolset:
            tools = deferral.offered(toolset, tools, self.find_tool) if self._is_innermost else [*tools, given.finder]
        if self.memory_tools and not request.offer_memory:
            tools = [tool for tool in tools if type(tool) is not MemoryTool]
        outgoing = original.override(
            model=self._caching.keeping_marks(model) if request.breakpoints else model,
            system_message=cast(Any, prompts.pop(0)) if original.system_message else None,
            messages=cast(Any, [*prompts, *messages] if prompts else messages),
            tools=[*tools, self._recall] if offer and self._recall else tools,
            model_settings=settings,
        )
        if toolset and not self._is_innermost:
            return deferral.LateBinder(toolset, self.find_tool).attached_to(outgoing)
        return outgoing

    def _check_recall(self, parameters: dict[str, Any]) -> None:
        if self._recall and blocking.is_filtered(parameters, self._recall.name, [tool.name for tool in self.tools]):
            if not self._block:
                raise RecallFiltered
            self.block_recall(Block("filtered"))


def _reply(response: ModelResponse[Any]) -> Reply:
    message = last_reply(response.result)
    return read_reply(Reply(response), message) if message else Reply(response)
