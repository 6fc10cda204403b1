"""One call of a chat model."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig, ensure_config

from ctxmw.engine.effects import Reply, Request
from ctxmw.integrations._deferral import HOW_TO_BIND, bound_schemas
from ctxmw.integrations._langchain_host import LangChainHost, from_run, scope_of
from ctxmw.integrations._langchain_messages import read_reply, read_stop, split_prompt, text_of
from ctxmw.integrations._langchain_models import ModelReading, unchained, without_callbacks
from ctxmw.integrations._summary_request import constrains_answer, for_summary
from ctxmw.integrations._tools import bound_tools
from ctxmw.integrations.langchain_core import _private
from ctxmw.integrations.langchain_core.guard import calls_of, has_content
from ctxmw.integrations.langchain_core.plan_storage import PlanStorage
from ctxmw.runtime import pointers
from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.host import PLAN_KEY
from ctxmw.runtime.streams import Opened


class ModelHost(LangChainHost):
    how_to_offer_find_tools = HOW_TO_BIND

    def __init__(
        self,
        model: Any,
        method: str,
        messages: list[BaseMessage],
        keywords: dict[str, Any],
        summary_model: Any,
        config: RunnableConfig | None,
    ) -> None:
        """`model` is an unmanaged copy, so that its methods can call each other without coming back to us."""
        self._model, self._method, self._keywords = unchained(model), method, keywords
        super().__init__(
            reading := ModelReading(model, keywords), summary_model, method in (_private.AGENERATE, _private.ASTREAM)
        )
        self.config = with_ids(config)
        self.scope = scope_of(self.config, None, reading.credentials)
        self.run_options = from_run(PLAN_KEY, self.config)
        self._prompts, self.messages = split_prompt(messages)
        self.system = "\n".join(map(text_of, self._prompts))
        schemas = keywords.get("tools") or ()
        self.tools, self.recall_tool = bound_tools(schemas, keywords.get("tool_choice"))
        self.tool_choice, self.takes_references = keywords.get("tool_choice"), reading.is_anthropic
        self.constrains_answer = constrains_answer(keywords)
        self._caching.describe(self, self._prompts, schemas)
        # The host is not called persistent, since only the application knows whether it stores our replies whole.
        self.storage = PlanStorage(self.messages)
        self.stored = self.storage.read()
        self._answer: list[AIMessage] = []

    @property
    def plan(self) -> dict[str, Any] | None:
        """What goes on the reply: nothing if the store has it, which finds it by the ids or the messages."""
        return None if pointers.place_of(self._plan) else self._plan

    def send(self, request: Request, messages: list[BaseMessage]) -> Steps[Reply]:
        keywords = self._keywords | (self.reading.with_allowance(request.max_output) if request.max_output else {})
        if request.toolset:
            keywords["tools"] = bound_schemas(request.toolset, keywords["tools"])
        prompts = [] if request.bare else self._prompts[:]
        keywords |= self._caching.mark(request, prompts, messages)
        model = self._caching.keeping_marks(self._model) if request.breakpoints else self._model
        if request.aside:
            return (yield from self._send_aside(model, [*prompts, *messages], keywords, request.bare))
        yield from self.discard_answer()
        answer, tap = getattr(model, self._method)([*prompts, *messages], **keywords), _Tap()
        self._answer = tap.with_usage
        if self._method in (_private.STREAM, _private.ASTREAM):
            return (yield from Opened(answer, tap).open())
        tap.reply.result = result = yield answer
        for generation in result.generations[:1]:
            tap.see(generation, result.llm_output)
        tap.reply.calls = [call for generation in result.generations for call in calls_of(generation.message)]
        return tap.reply

    def discard_answer(self) -> Steps[None]:
        """The callbacks are above us, so they never hear of an answer that the caller doesn't get."""
        while self._answer:
            yield from self.report_unheard(self._answer.pop())
        yield from self.report_usage()

    def account(self, reply: Reply) -> None:
        self._unreported.append(reply.result)

    def callbacks(self) -> Sequence[Any]:
        return [self.config.get("callbacks"), self._keywords.get("run_manager")]

    def _send_aside(
        self, model: Any, messages: list[BaseMessage], keywords: Mapping[str, Any], bare: bool
    ) -> Steps[Reply]:
        settings = for_summary(keywords, bare=bare, without=("stream", "run_manager"))
        model = without_callbacks(model)
        if bare and self._summary_model:
            model, settings = self._summary_model, {}
        invoke = model.ainvoke if self._is_async else model.invoke
        message = yield invoke(messages, {"callbacks": []}, **settings)  # so that nothing reaches a stream
        yield from self.report_to_model(message, model)
        return read_reply(Reply(message), message)


class _Tap:
    def __init__(self) -> None:
        self.reply = Reply()
        self.with_usage: list[AIMessage] = []
        self._names: dict[str, Any] = {}

    def see(self, generation: Any, llm_output: Mapping[str, Any] | None = None) -> bool:
        """Until LangChain has merged them, the stop reason and the model's name are beside the message."""
        message, info = generation.message, generation.generation_info or {}
        read_reply(self.reply, message, llm_output)
        read_stop(self.reply, info)
        self._names |= message.response_metadata | info
        if usage := getattr(message, "usage_metadata", None):
            names = {**self._names, **(llm_output or {})}
            self.with_usage.append(AIMessage("", usage_metadata=usage, response_metadata=names))
        return has_content(message)


def with_ids(config: RunnableConfig | None) -> RunnableConfig:
    """The call's config. A chain's `session_id` is what a graph calls its `thread_id`."""
    config = ensure_config(config)
    given = config["configurable"]
    return {**config, "configurable": {**given, "thread_id": given.get("thread_id") or given.get("session_id")}}
