"""The entry points: `manage`, our tools and the handle."""

from collections.abc import Sequence
from typing import Any, TypeVar

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import convert_to_messages
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool

from ctxmw.engine.options import Options, takes_options
from ctxmw.integrations._langchain_host import ids_of
from ctxmw.integrations._langchain_models import ModelReading, with_each_model
from ctxmw.integrations.langchain_core import _private
from ctxmw.integrations.langchain_core.call import RecallTool
from ctxmw.integrations.langchain_core.host import ModelHost, with_ids
from ctxmw.integrations.langchain_core.subclass import host_for, managed
from ctxmw.runtime.conversation import Conversation
from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.manager import Manager
from ctxmw.runtime.memory_hook import answer_by_ids
from ctxmw.runtime.memory_protocol import MemoryLike
from ctxmw.runtime.own_tools import FIND_TOOLS, RECALL, ToolSpec, find_tools, recall

Model = TypeVar("Model", bound=Runnable[Any, Any])


@takes_options
def manage(model: Model, options: Options) -> Model:
    """A copy of the chat model whose requests always fit. It may already have tools, a schema, retries or fallbacks."""
    _private.check_langchain_core()
    if not isinstance(options.summary_model, BaseChatModel | RunnableBinding | None):
        raise ValueError(f"summary_model takes a LangChain chat model, not {type(options.summary_model).__name__}.")
    manager = Manager(options)
    result: Model = with_each_model(model, lambda each: managed(each, manager))
    if result is model:
        raise TypeError(
            f"manage() found no chat model in this {type(model).__name__}. Give it the model itself, such as "
            "ChatOpenAI(...), before it goes into a graph or gets configurable fields. An agent from create_agent "
            "takes ctxmw.integrations.langchain.ContextMiddleware instead."
        )
    return result


def recall_tool(*, name: str = "recall") -> BaseTool:
    """The tool to bind to a managed model, and to run with the others."""
    return RecallTool(func=recall, **RECALL.named(name).definition("args_schema"))


def find_tools_tool(*, name: str = "find_tools") -> BaseTool:
    """The tool to bind beside many others, and to run with them. Each of those is then sent only when it is needed."""
    return StructuredTool(func=find_tools, **FIND_TOOLS.named(name).definition("args_schema"))


def memory_tools(memory: MemoryLike) -> list[BaseTool]:
    """The tools to bind to a managed model. Run them with the same config as the model, since that names the user."""

    def tool(spec: ToolSpec) -> BaseTool:
        def use(config: RunnableConfig, **arguments: Any) -> str:
            conversation, user = ids_of(with_ids(config))
            return answer_by_ids(memory, user, conversation, spec.name, arguments)

        return StructuredTool(func=use, **spec.definition("args_schema"))

    return [tool(spec) for spec in memory.tools]


def conversation(model: Any, messages: Sequence[Any], config: RunnableConfig | None = None) -> Conversation:
    """A handle on one conversation. Give the managed model with its tools bound, and what its next call would get."""
    reading = ModelReading(model, {})
    if not hasattr(reading.model, "_ctxmw"):
        raise TypeError("This is not a managed chat model. Pass what manage() returned, with or without tools bound.")

    def opener(is_async: bool) -> Steps[tuple[Manager, ModelHost]]:
        yield from ()
        method = _private.AGENERATE if is_async else _private.GENERATE
        host = host_for(reading.model, method, convert_to_messages(messages), dict(reading.settings), config)
        return reading.model._ctxmw, host

    def saver(host: Any, is_async: bool) -> Steps[None]:
        yield from host.report_usage()
        if host.plan:
            host.storage.overwrite(host.plan)

    return Conversation(opener, saver)
