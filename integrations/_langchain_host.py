"""What the agent's adapter and the chat model's share: the model's facts, the run's ids, and usage callbacks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from langchain_core.callbacks import AsyncCallbackManager, BaseCallbackManager, CallbackManager
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers import LangChainTracer

from ctxmw.integrations._langchain_caching import ModelCaching
from ctxmw.integrations._langchain_messages import FORMAT
from ctxmw.integrations._langchain_models import ModelReading
from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.host import Host, Scope


class LangChainHost(Host[BaseMessage]):
    format = FORMAT

    def __init__(self, reading: ModelReading, summary_model: Any, is_async: bool) -> None:
        self.reading, self._summary_model, self._is_async = reading, summary_model, is_async
        self.target, self.server_edits = reading.target, reading.server_edits
        self.summary_target = ModelReading(summary_model, {}).target if summary_model else None
        self._caching = ModelCaching(reading)
        self._plan: dict[str, Any] | None = None
        self._unreported: list[BaseMessage] = []
        self._model_handlers = _handlers(reading.fields.get("callbacks"))

    def takes_cache_key(self, name: str, is_header: bool) -> bool:
        return self._caching.takes_key(name, is_header)

    def keep(self, plan: dict[str, Any]) -> None:
        self._plan = plan

    def callbacks(self) -> Sequence[Any]:
        """The run's managers and lists of handlers."""
        raise NotImplementedError

    def report_to_model(self, reply: BaseMessage, called: Any) -> Steps[None]:
        """The handlers that the model was made with outlive a run, so they needn't wait for a summary to be used."""
        heard = [*_handlers(getattr(called, "callbacks", None)), *_ambient_handlers()]
        return self._report(reply, self._model_handlers, heard)

    def report_usage(self) -> Steps[None]:
        """Tell the run's handlers of our calls."""
        while self._unreported:
            heard = [*self._model_handlers, *_ambient_handlers()]
            yield from self._report(self._unreported.pop(), self._run_handlers(), heard)

    def report_unheard(self, reply: BaseMessage) -> Steps[None]:
        """Tell every handler of a call that was made below them."""
        return self._report(reply, [*_ambient_handlers(), *self._model_handlers, *self._run_handlers()], ())

    def _run_handlers(self) -> list[Any]:
        return [handler for source in self.callbacks() for handler in _handlers(source)]

    def _report(self, reply: BaseMessage, listed: list[Any], heard: Sequence[Any]) -> Steps[None]:
        """As a call with its usage, and none of its text."""
        known = set(map(_listener, heard))
        handlers = [*{_listener(h): h for h in listed if _listener(h) not in known and not _is_stream(h)}.values()]
        metadata, usage = reply.response_metadata, getattr(reply, "usage_metadata", None)
        names = {key: metadata[key] for key in ("model_name", "model") if key in metadata}
        blank = AIMessage("", usage_metadata=usage, response_metadata=names)
        runs = (yield self._manager(handlers).on_chat_model_start({}, [[]], name="ctxmw summary")) if handlers else ()
        for run in runs:
            yield run.on_llm_end(LLMResult(generations=[[ChatGeneration(message=blank)]], llm_output=names))

    def _manager(self, handlers: list[Any]) -> Any:
        run = next((each for each in self.callbacks() if isinstance(each, BaseCallbackManager)), CallbackManager([]))
        kind = AsyncCallbackManager if self._is_async else CallbackManager
        return kind(handlers, parent_run_id=run.parent_run_id, metadata=run.metadata)


def _ambient_handlers() -> list[Any]:
    """Those set for the process or the context, which hear of any call that goes through `invoke`."""
    with configured(None):
        return CallbackManager.configure().handlers


def _listener(handler: object) -> object:
    """LangChain makes a new tracer for each run, and all of them report to LangSmith."""
    return LangChainTracer if isinstance(handler, LangChainTracer) else id(handler)


def _handlers(callbacks: Any) -> list[Any]:
    return list(getattr(callbacks, "handlers", callbacks) or ())


def _is_stream(handler: object) -> bool:
    """The handlers behind LangGraph's streams and `astream_events` have this method."""
    return hasattr(handler, "tap_output_iter")


def from_run(name: str, config: RunnableConfig, runtime: Any = None) -> object:
    """A value of the run's `context`, which LangGraph's `runtime` has, or else of its `configurable`."""
    context = runtime.context if runtime else None
    value = context.get(name) if isinstance(context, dict) else getattr(context, name, None)
    return config.get("configurable", {}).get(name) if value is None else value


def ids_of(config: RunnableConfig, runtime: Any = None) -> tuple[str, str]:
    """Of the conversation and the user."""
    user = from_run("user_id", config, runtime)
    return str(config.get("configurable", {}).get("thread_id") or ""), "" if user is None else str(user)


def parents_of(config: RunnableConfig) -> list[str]:
    """The tasks that this graph runs inside, each as `node:id`."""
    return str(config.get("configurable", {}).get("checkpoint_ns") or "").split("|")[:-1]


def scope_of(config: RunnableConfig, runtime: Any, credentials: str) -> Scope:
    # Several subgraphs can run at once in one thread.
    return Scope(*ids_of(config, runtime), credentials=credentials, by_content=bool(parents_of(config)))


@contextmanager
def configured(config: RunnableConfig | None) -> Iterator[None]:
    """Set the config that LangChain's runnables inherit."""
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        with suppress(ValueError):  # an abandoned task is closed in another context
            var_child_runnable_config.reset(token)
