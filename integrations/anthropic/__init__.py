"""ctxmw for the `anthropic` package's clients: Messages, beta and `tool_runner` included, on any cloud."""

from typing import Any, TypeVar

from ctxmw.engine.options import Options, takes_options
from ctxmw.integrations._sdk.client import managed
from ctxmw.integrations._sdk.handle import SdkConversation
from ctxmw.integrations._sdk.outgoing import Sdk, ids, run_options
from ctxmw.integrations.anthropic.api import Messages
from ctxmw.runtime.conversation import Conversation
from ctxmw.runtime.extras import needs
from ctxmw.runtime.recall_tool import definition, recall

with needs("anthropic"):
    import anthropic

__all__ = ["conversation", "ids", "manage", "recall", "recall_tool", "run_options", "runnable_recall_tool"]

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
    return definition(name, "input_schema", strict)


def runnable_recall_tool(*, is_async: bool = False, name: str = "recall") -> Any:
    """The tool for `tool_runner`. An async client's runner needs `is_async=True`."""

    def run(**_: object) -> str:
        return recall()

    async def arun(**_: object) -> str:
        return recall()

    fields = recall_tool(name=name)
    return anthropic.beta_async_tool(arun, **fields) if is_async else anthropic.beta_tool(run, **fields)


def conversation(client: Any, /, **request: Any) -> Conversation:
    """A handle on one conversation of a managed client. Give the keywords that the next `create` would get."""
    resource = client.beta.messages if any(key in request for key in _BETA_KEYWORDS) else client.messages
    # Without a stream the SDK refuses a large max_tokens.
    return SdkConversation(client, _MESSAGES, resource.create, {"stream": True, **request})
