"""ctxmw for the `openai` package's clients: Chat Completions and Responses, at OpenAI, Azure or a compatible server."""

from typing import Any, Literal, TypeVar

from ctxmw.engine.options import Options, takes_options
from ctxmw.integrations._sdk.client import managed
from ctxmw.integrations._sdk.handle import SdkConversation
from ctxmw.integrations._sdk.outgoing import Sdk, ids, run_options
from ctxmw.integrations.openai.apis import Chat, Responses
from ctxmw.runtime.conversation import Conversation
from ctxmw.runtime.extras import needs
from ctxmw.runtime.memory_protocol import MemoryLike
from ctxmw.runtime.own_tools import FIND_TOOLS, RECALL, find_tools, recall

with needs("openai"):
    import openai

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
]

Client = TypeVar("Client", bound=openai.OpenAI | openai.AsyncOpenAI)

_CHAT, _RESPONSES = Chat(), Responses()
_SDK = Sdk("openai", (_CHAT, _RESPONSES), openai.Omit, openai.NotGiven, lowest="1.92", newest_tested="3.77.0")


@takes_options
def manage(client: Client, options: Options) -> Client:
    """A copy of the client whose requests always fit. It shares the original's connections, and leaves it unmanaged."""
    return managed(client, _SDK, options)


def recall_tool(api: Literal["chat", "responses"] = "chat", *, strict: bool = False, name: str = "recall") -> Any:
    """The definition to add to `tools`. Answer its calls with `recall`."""
    return _tool(RECALL.named(name).definition(strict=strict), api)


def find_tools_tool(
    api: Literal["chat", "responses"] = "chat", *, strict: bool = False, name: str = "find_tools"
) -> Any:
    """The definition to add to many `tools`, so that each is sent only when needed. Answer it with `find_tools`."""
    return _tool(FIND_TOOLS.named(name).definition(strict=strict), api)


def memory_tools(memory: MemoryLike, api: Literal["chat", "responses"] = "chat", *, strict: bool = False) -> list[Any]:
    """The definitions to add to `tools`. Answer their calls with `conversation(...).use_memory`."""
    return [_tool(spec.definition(strict=strict), api) for spec in memory.tools]


def _tool(function: dict[str, Any], api: str) -> dict[str, Any]:
    if api == "chat":
        return {"type": "function", "function": function}
    if api == "responses":
        return {"type": "function", "strict": False, **function}
    raise ValueError(f'api={api!r} is not valid: choose "chat" or "responses".')


def conversation(client: openai.OpenAI | openai.AsyncOpenAI, /, **request: Any) -> Conversation:
    """A handle on one conversation of a managed client. Give the keywords that the next `create` would get."""
    if "messages" in request:
        return SdkConversation(client, _CHAT, client.chat.completions.create, request)
    return SdkConversation(client, _RESPONSES, client.responses.create, request)
