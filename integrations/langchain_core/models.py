"""A managed copy of a chat model. The hooks are the four methods that a provider's class implements."""

import functools
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import aclosing
from typing import Any, TypeVar

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk, convert_to_messages
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import (
    Runnable,
    RunnableBinding,
    RunnableConfig,
    RunnableParallel,
    RunnableSequence,
    RunnableWithFallbacks,
)
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.tools import BaseTool, StructuredTool

from ctxmw.engine.options import Options, takes_options
from ctxmw.integrations._langchain_models import ModelReading
from ctxmw.integrations.langchain_core.host import Method, ModelHost
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.conversation import Conversation
from ctxmw.runtime.drivers import Steps, arun, run
from ctxmw.runtime.extras import require_version
from ctxmw.runtime.host import PLAN_KEY
from ctxmw.runtime.manager import Manager
from ctxmw.runtime.recall_tool import definition, recall
from ctxmw.runtime.reporting import SERVER_HISTORY, say_once

Model = TypeVar("Model", bound=Runnable[Any, Any])

_LOWEST = "1.4"


@takes_options
def manage(model: Model, options: Options) -> Model:
    """A copy of the chat model whose requests always fit. It may already have tools, a schema, retries or fallbacks."""
    require_version("langchain-core", _LOWEST, "langchain-core")
    if not isinstance(options.summary_model, BaseChatModel | RunnableBinding | None):
        raise ValueError(f"summary_model={options.summary_model!r} is not valid: give a chat model.")
    found: list[BaseChatModel] = []
    result: Model = _with_managed_models(model, Manager(options), found)
    if not found:
        raise TypeError(
            f"manage() found no chat model in this {type(model).__name__}. Give it the model itself, such as "
            "ChatOpenAI(...), before configurable fields are added."
        )
    return result


def recall_tool(*, name: str = "recall") -> BaseTool:
    """The tool to bind to a managed model, and to run with the others."""
    fields = definition(name, "args_schema")
    return StructuredTool(func=recall, **fields)


def conversation(model: Any, messages: Sequence[Any], config: RunnableConfig | None = None) -> Conversation:
    """A handle on one conversation. Give the managed model with its tools bound, and what its next call would get."""
    reading = ModelReading(model, {})
    if not hasattr(reading.model, "_ctxmw_call"):
        raise TypeError("This is not a managed chat model. Pass what manage() returned, with or without tools bound.")
    managed = _with_config(reading.model, config)

    def opener(is_async: bool) -> Steps[tuple[Manager, ModelHost]]:
        yield from ()
        method = "_agenerate" if is_async else "_generate"
        return managed._ctxmw_call(method, convert_to_messages(messages), dict(reading.settings))  # type: ignore[no-any-return]

    def saver(host: Any, is_async: bool) -> Steps[None]:
        yield from ()
        if host.carrier is not None:
            host.carrier[PLAN_KEY] = host.plan

    return Conversation(opener, saver)


def _with_managed_models(runnable: Any, manager: Manager, found: list[BaseChatModel]) -> Any:
    def within(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: within(item) for key, item in part.items()}
        return list(map(within, part)) if isinstance(part, list | tuple) else _with_managed_models(part, manager, found)

    if isinstance(runnable, BaseChatModel):
        found.append(runnable)
        plain = getattr(runnable, "_ctxmw_plain", lambda: runnable)()
        return _as(_managed_class(type(plain), manager), plain.model_copy())
    parts = next((names for kind, names in _WRAPPERS if isinstance(runnable, kind)), ())
    return runnable.model_copy(update={name: within(getattr(runnable, name)) for name in parts}) if parts else runnable


_WRAPPERS = (
    (RunnableBindingBase, ("bound",)),
    (RunnableWithFallbacks, ("runnable", "fallbacks")),
    (RunnableSequence, ("first", "middle", "last")),
    (RunnableParallel, ("steps__",)),
)


def _as(kind: Any, model: Any) -> Any:
    """The model under another class. The two share their state, such as the clients that are made on first use."""
    result = object.__new__(kind)
    for name in ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__"):
        object.__setattr__(result, name, getattr(model, name))
    return result


def _with_config(model: Any, config: RunnableConfig | None) -> Any:
    """The model for one call. LangChain doesn't pass the config, which has the ids, down to our hooks."""
    result = _as(type(model), model)
    object.__setattr__(result, "_ctxmw_config", config)
    return result


def _managed_class(plain: Any, manager: Manager) -> type:
    """The manager is held by the class, because LangChain rebuilds a model from its fields to configure it."""

    def _ctxmw_plain(self: Any) -> Any:
        return _as(plain, self)

    def _ctxmw_call(self: Any, method: Method, messages: Any, keywords: Any) -> Any:
        config = getattr(self, "_ctxmw_config", None)
        return manager, ModelHost(_as(plain, self), method, messages, keywords, manager.options.summary_model, config)

    async def ainvoke(self: Any, input: Any, config: RunnableConfig | None = None, **keywords: Any) -> Any:
        return await plain.ainvoke(_with_config(self, config), input, config, **keywords)

    members: dict[str, Any] = {member.__name__: member for member in (_ctxmw_plain, _ctxmw_call, ainvoke)}
    members |= {name: _passing_config(getattr(plain, name)) for name in ("invoke", "stream", "astream")}
    # One that the class leaves to LangChain calls one of the others, and must look unimplemented.
    for name, hook in _HOOKS.items():
        if getattr(plain, name) is not getattr(BaseChatModel, name):
            members[name] = _hooked(getattr(plain, name), name, hook)
    # LangChain names a model by its class and module, in traces and when it is serialised.
    members |= {"__module__": plain.__module__, "__slots__": ("_ctxmw_config",), "model_config": {"defer_build": True}}
    result = type(plain)(plain.__name__, (plain,), members)
    for native in ("_stream_chat_model_events", "_astream_chat_model_events"):
        if hasattr(plain, native):  # LangChain then makes these events from `_stream`
            setattr(result, native, None)
    return result  # type: ignore[no-any-return]


def _passing_config(original: Any) -> Any:
    @functools.wraps(original)
    def entry(self: Any, input: Any, config: RunnableConfig | None = None, **keywords: Any) -> Any:
        return original(_with_config(self, config), input, config, **keywords)

    return entry


def _hooked(original: Any, method: Method, hook: Any) -> Any:
    @functools.wraps(original)  # LangChain reads the signature to see what to pass
    def managed(self: Any, messages: Any, stop: Any = None, run_manager: Any = None, **keywords: Any) -> Any:
        keywords |= {"stop": stop, **({"run_manager": run_manager} if run_manager else {})}
        if ModelReading(self, keywords).continues_on_server:
            say_once(SERVER_HISTORY)
            return original(self, messages, **keywords)
        return hook(_Call(*self._ctxmw_call(method, messages, keywords)))

    return managed


class _Call(ManagedCall[Any]):
    """The plan travels in the reply's metadata, so it is stored wherever the reply is."""

    host: ModelHost

    def generate(self) -> Steps[ChatResult]:
        result: ChatResult = (yield from self.whole()).result
        for generation in result.generations:
            message = generation.message  # a model may hand out the same object twice
            generation.message = message.model_copy(
                update={"response_metadata": self._stamp(message.response_metadata)}
            )
        return result

    def stamped_stream(self) -> Iterator[ChatGenerationChunk]:
        yield from self.stream()
        yield self._last_chunk()

    async def stamped_astream(self) -> AsyncIterator[ChatGenerationChunk]:
        async with aclosing(self.astream()) as chunks:  # type: ignore[type-var]
            async for chunk in chunks:
                yield chunk
        yield self._last_chunk()

    def _last_chunk(self) -> ChatGenerationChunk:
        return ChatGenerationChunk(
            message=AIMessageChunk(content="", response_metadata=self._stamp({}), chunk_position="last")
        )

    def _stamp(self, metadata: dict[str, Any]) -> dict[str, Any]:
        return {**metadata, PLAN_KEY: self.host.plan}


_HOOKS: dict[Method, Any] = {
    "_generate": lambda call: run(call.generate()),
    "_agenerate": lambda call: arun(call.generate()),
    "_stream": _Call.stamped_stream,
    "_astream": _Call.stamped_astream,
}
