"""ctxmw for the `anthropic` package's clients: Messages, beta and `tool_runner` included, on any cloud."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from ctxmw.engine.options import Options, takes_options
from ctxmw.integrations._sdk.client import managed
from ctxmw.integrations._sdk.handle import SdkConversation
from ctxmw.integrations._sdk.outgoing import Sdk, ids, run_options
from ctxmw.integrations.anthropic.api import Messages
from ctxmw.runtime.conversation import Conversation
from ctxmw.runtime.extras import needs
from ctxmw.runtime.memory_hook import answer_by_ids
from ctxmw.runtime.memory_protocol import MemoryLike
from ctxmw.runtime.own_tools import FIND_TOOLS, RECALL, find_tools, recall

with needs("anthropic"):
    import anthropic

__all__ = [
    "conversation",
    "find_tools",
    "find_tools_tool",
    "ids",
    "manage",
    "memory_tools",
    "recall",
    "recall_tool",
    "run_options",
    "runnable_find_tools_tool",
    "runnable_memory_tools",
    "runnable_recall_tool",
]

Client = TypeVar("Client")

_MESSAGES = Messages()
_SDK = Sdk("anthropic", (_MESSAGES,), anthropic.Omit, anthropic.NotGiven, lowest="0.68", newest_tested="2.25.0")
_BETA_KEYWORDS = ("betas", "thread", "context_management", "mcp_servers")


@takes_options
def manage(client: Client, options: Options) -> Client:
    """A copy of the client whose requests always fit. It shares the original's connections, and leaves it unmanaged."""
    return managed(client, _SDK, options)


def recall_tool(*, strict: bool = False, name: str = "recall") -> Any:
    """The definition to add to `tools`. Answer its calls with `recall`."""
    return RECALL.named(name).definition("input_schema", strict)


def runnable_recall_tool(*, is_async: bool = False, name: str = "recall") -> Any:
    """The tool for `tool_runner`. An async client's runner needs `is_async=True`."""
    return _runnable(recall_tool(name=name), lambda arguments: recall(), is_async)


def find_tools_tool(*, strict: bool = False, name: str = "find_tools") -> Any:
    """The definition to add to many `tools`, so that each is sent only when needed. Answer it with `find_tools`."""
    return FIND_TOOLS.named(name).definition("input_schema", strict)


def runnable_find_tools_tool(*, is_async: bool = False, name: str = "find_tools") -> Any:
    """The same for `tool_runner`."""
    return _runnable(find_tools_tool(name=name), lambda arguments: find_tools(), is_async)


def memory_tools(memory: MemoryLike, *, strict: bool = False) -> list[Any]:
    """The definitions to add to `tools`. Answer their calls with `conversation(...).use_memory`."""
    return [spec.definition("input_schema", strict) for spec in memory.tools]


def runnable_memory_tools(
    memory: MemoryLike, conversation: str = "", *, user: str = "", is_async: bool = False
) -> list[Any]:
    """The tools for `tool_runner`. Give the same conversation and user as to `ids`."""
    answer = partial(answer_by_ids, memory, str(user), str(conversation))
    return [_runnable(fields, partial(answer, fields["name"]), is_async) for fields in memory_tools(memory)]


def _runnable(fields: dict[str, Any], answer: Callable[[dict[str, Any]], str], is_async: bool) -> Any:
    def run(**arguments: Any) -> str:
        return answer(arguments)

    async def arun(**arguments: Any) -> str:
        return await asyncio.to_thread(answer, arguments)

    return anthropic.beta_async_tool(arun, **fields) if is_async else anthropic.beta_tool(run, **fields)


def conversation(client: Any, /, **request: Any) -> Conversation:
    """A handle on one conversation of a managed client. Give the keywords that the next `create` would get."""
    resource = client.beta.messages if any(key in request for key in _BETA_KEYWORDS) else client.messages
    # Without a stream the SDK refuses a large max_tokens.
    return SdkConversation(client, _MESSAGES, resource.create, {"stream": True, **request})
