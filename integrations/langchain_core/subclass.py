"""A managed copy of a chat model. The hooks are the four methods that a provider's class implements."""

import functools
from abc import ABCMeta
from collections.abc import Callable
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig

from ctxmw.integrations._langchain_host import from_run, ids_of
from ctxmw.integrations._subclass import overriding, picklable
from ctxmw.integrations.langchain_core import _private
from ctxmw.integrations.langchain_core.call import ModelCall
from ctxmw.integrations.langchain_core.host import ModelHost, with_ids
from ctxmw.runtime.drivers import arun, run
from ctxmw.runtime.host import PLAN_KEY
from ctxmw.runtime.manager import Manager
from ctxmw.runtime.reporting import say_once

_SERVER_HISTORY = (
    "A request goes on from history that the provider holds and this process has not seen, so ctxmw passes it through "
    "and can't keep it within the window. Send the whole history to have it managed."
)
_HOOKS: dict[str, Callable[[ModelCall], Any]] = {
    _private.GENERATE: lambda call: run(call.generate()),
    _private.AGENERATE: lambda call: arun(call.generate()),
    _private.STREAM: ModelCall.stream,
    _private.ASTREAM: ModelCall.astream,
}


def managed(model: BaseChatModel, manager: Manager) -> Any:
    return _private.recast(
        _managed_class(getattr(model, "_ctxmw_plain", None) or type(model), manager), model.model_copy()
    )


def _managed_class(plain: type, manager: Manager) -> type:
    """The manager is held by a class of its own, because LangChain rebuilds a model from its fields to configure it."""
    hooked = _hooked_class(plain)
    members = {"__module__": hooked.__module__, "__slots__": (), "_ctxmw": manager}
    # It adds no field, so it can skip pydantic's metaclass, which takes a millisecond.
    return picklable(ABCMeta.__new__(type(hooked), hooked.__name__, (hooked,), members), _managed_class, plain, manager)


def host_for(model: Any, method: str, messages: Any, keywords: dict[str, Any], config: Any) -> ModelHost:
    unmanaged = _private.recast(model._ctxmw_plain, model)
    return ModelHost(unmanaged, method, messages, keywords, model._ctxmw.options.summary_model, config)


@functools.cache
def _hooked_class(plain: Any) -> Any:
    # A method that the class leaves to LangChain calls one of the others, and must look unimplemented.
    hooks = {name: _managing for name in _HOOKS if getattr(plain, name) is not getattr(BaseChatModel, name)}
    entries = dict.fromkeys(("invoke", "stream", "astream", "stream_events", "astream_events"), _passing_config)
    wraps = {**hooks, **entries, "ainvoke": _awaiting_with_config, _private.CACHE_KEY: _keyed_by_conversation}
    result: Any = overriding(plain, wraps, __slots__=("_ctxmw_config",), model_config={"defer_build": True})
    result._ctxmw_plain = plain
    for native in _private.NATIVE_EVENTS:
        if hasattr(plain, native):  # LangChain then makes these events from `_stream`
            setattr(result, native, None)
    return result


def _managing(method: Any) -> Any:
    def manage_or_pass(self: Any, messages: Any, stop: Any = None, run_manager: Any = None, **keywords: Any) -> Any:
        keywords |= {"stop": stop, "run_manager": run_manager} if run_manager else {"stop": stop}
        host = host_for(self, method.__name__, messages, keywords, _config_of(self))
        if host.reading.continues_on_server:
            say_once(_SERVER_HISTORY)
            return method(self, messages, **keywords)
        return _HOOKS[method.__name__](ModelCall(self._ctxmw, host))

    return manage_or_pass


def _passing_config(entry: Any) -> Any:
    """LangChain doesn't pass the config, which has the ids, down to our hooks. A copy for this one call does."""

    def enter(self: Any, input: Any, config: RunnableConfig | None = None, **keywords: Any) -> Any:
        model = _private.recast(type(self), self)
        object.__setattr__(model, "_ctxmw_config", config)
        return entry(model, input, config, **keywords)

    return enter


def _awaiting_with_config(entry: Any) -> Any:
    """LangChain asks whether `ainvoke` is a coroutine function."""
    enter = _passing_config(entry)

    async def enter_and_wait(self: Any, *args: Any, **keywords: Any) -> Any:
        return await enter(self, *args, **keywords)

    return enter_and_wait


def _keyed_by_conversation(get_llm_string: Any) -> Any:
    """LangChain's response cache is above our hooks, and its key lacks the pins and memories that a reply draws on."""

    def get_key(self: Any, *args: Any, **keywords: Any) -> str:
        config = with_ids(_config_of(self))
        pinned = self._ctxmw.options_for(from_run(PLAN_KEY, config)).pinned
        return f"{get_llm_string(self, *args, **keywords)}{*ids_of(config), pinned}"

    return get_key


def _config_of(model: Any) -> RunnableConfig | None:
    return getattr(model, "_ctxmw_config", None)
