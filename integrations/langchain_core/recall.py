"""The recall tool of a chat model. It finds the call that asked for it by the conversation's ids and its own."""

from collections.abc import Hashable, Iterable
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import StructuredTool

from ctxmw.integrations._langchain_host import ids_of, parents_of
from ctxmw.integrations.langchain_core.host import ModelHost, with_ids
from ctxmw.runtime import awaiting


class RecallTool(StructuredTool):
    def run(self, *args: Any, **keywords: Any) -> Any:
        key = _key(with_ids(keywords.get("config")), keywords.get("tool_call_id"))
        answering = self.model_copy(update={"func": lambda **arguments: awaiting.recall(key, arguments)})
        return StructuredTool.run(answering, *args, **keywords)


def keys(host: ModelHost, calls: Iterable[Any]) -> list[Hashable]:
    """For `awaiting`. None without a conversation id, since some servers give every user the same call ids."""
    ours = [call for call in calls if host.recall_tool and call.get("name") == host.recall_tool and call.get("id")]
    return [_key(host.config, call["id"]) for call in ours if host.scope.conversation]


def _key(config: RunnableConfig, call_id: object) -> Hashable:
    return ids_of(config), *parents_of(config), call_id
