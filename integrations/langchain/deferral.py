"""`find_tools` in an agent, and the tools that its requests carry while they are deferred.

Middleware that is listed after ours may filter, select or search the tools, and must see them all to do so. So it is
handed all of them, and they are deferred at the last moment, when the agent binds them to the model.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, Literal, cast

from langchain.agents.middleware import ModelRequest
from langchain.tools import ToolRuntime
from langchain_core.tools import BaseTool, StructuredTool
from pydantic import BaseModel

from ctxmw.engine.deferral import answers
from ctxmw.engine.deferral.toolset import Toolset
from ctxmw.engine.effects import Reply
from ctxmw.engine.message import strings_in
from ctxmw.integrations._deferral import arranged, deferring
from ctxmw.integrations._langchain_messages import last_reply
from ctxmw.integrations._langchain_models import measure_tool
from ctxmw.integrations.langchain import state
from ctxmw.runtime.drivers import Blocking, Steps
from ctxmw.runtime.host import Tool
from ctxmw.runtime.own_tools import FIND_TOOLS, find_tools, with_listing
from ctxmw.runtime.search.embedding import Embedder
from ctxmw.runtime.search.tools import OTHER_SEARCH, catalog_in

_NOT_FOR_SELECTORS = "Internal to ctxmw. Never select it."
_MANY = 10
"""Fewer added tools are more likely an output schema or a middleware's own than a server's."""


class FindTool(StructuredTool):
    """Ours, as opposed to an application's tool of the same name."""


@functools.cache
def registered_tools() -> tuple[BaseTool, ...]:
    """A tool of the application's replaces ours of the same name, so there is a spare."""

    def find(runtime: ToolRuntime[Any, Any], **arguments: Any) -> str:
        if answer := state.ready_answer(runtime):
            return answer
        call = state.find_call(runtime)
        return call.find_tools(arguments) if call else find_tools()

    definitions = (FIND_TOOLS.named(name).definition("args_schema") for name in FIND_TOOLS.names)
    return tuple(FindTool(func=find, **{**each, "description": _NOT_FOR_SELECTORS}) for each in definitions)


def finder_in(tools: Sequence[Any], own: Sequence[Tool]) -> BaseTool | None:
    """None if earlier middleware has filtered it out."""
    name = FIND_TOOLS.free_name({tool.name for tool in own})
    return next((tool for tool in tools if type(tool) is FindTool and tool.name == name), None)


def sent_tools(request: ModelRequest[Any]) -> Toolset | Literal["all"] | None:
    binder: LateBinder | None = vars(request).get("binder")
    return (binder.toolset or "all") if binder else None


def ready_answers(reply: Reply, name: str, embedder: Embedder | None) -> Steps[dict[str, str]]:
    """To a reply's calls of `find_tools`, from among the tools that came through later middleware.

    A run that is paused before its tools and resumed in another process could not tell which those were.
    """
    calls = [call for call in getattr(last_reply(reply.result.result), "tool_calls", ()) if call["name"] == name]
    if not (calls and isinstance(reply.sent_tools, Toolset)):
        return {}
    catalog = catalog_in(reply.sent_tools)
    texts = yield Blocking(lambda: [catalog.answer(call["args"], embedder) for call in calls])
    return {str(call["id"]): text for call, text in zip(calls, texts, strict=True)}


def why_not_deferred(sent: object, handed_on: Sequence[Any]) -> str:
    """What the application can do if a rejected request owed many of its tools to later middleware, or ""."""
    known = {tool.name for tool in map(_measured, handed_on) if tool}
    added = [tool for tool in map(_measured, sent if isinstance(sent, list) else ()) if tool and tool.name not in known]
    if len(added) < _MANY:
        return ""
    return (
        f"A middleware listed after ContextMiddleware adds {len(added):,} tools of about "
        f"{sum(tool.tokens for tool in added):,} tokens. List it first, so that they are sent only when needed."
    )


def offered(toolset: Toolset, tools: Sequence[Any], name: str) -> list[Any]:
    """`tools` are in the catalog's order."""
    return arranged(toolset, tools, _finder(name, toolset.listing), _deferring)


class LateBinder:
    """Defers those of one request's tools that come through the later middleware."""

    def __init__(self, toolset: Toolset, name: str) -> None:
        self._planned, self._name = toolset, name
        self.toolset: Toolset | None = toolset
        """As last bound. None if all were sent, since `find_tools` was filtered out or had nothing to add."""

    def attached_to(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        values = {field.name: getattr(request, field.name) for field in fields(request)}
        names = (tool.name for tool in map(_measured, request.tools) if tool)
        if (referenced := self._planned.referenced) and (gone := set(referenced).difference(names)):
            values["messages"] = [_without_references(message, gone) for message in request.messages]
        result = _LateRequest(**{**values, "model": self._hooked(request.model)})
        vars(result)["binder"] = self
        return result

    def _hooked(self, model: Any) -> Any:
        """A copy of the same class, since middleware tells providers apart by that."""
        if isinstance(hook := vars(model).get("bind_tools"), _Hook):
            if hook.copy is model:
                return model
            model = _copy(model)  # a copy of our copy, whose changes the old hook knows nothing of
            del vars(model)["bind_tools"]
        copy = _copy(model)
        vars(copy)["bind_tools"] = _Hook(model, copy, self._narrowed)
        return copy

    def _narrowed(self, tools: Sequence[Any], tool_choice: object) -> list[Any]:
        planned, measured = self._planned, list(map(_measured, tools))
        by_name = {tool.name: definition for tool, definition in zip(measured, tools, strict=True) if tool}
        catalog = catalog_in(planned).among(by_name)
        if (
            self._name not in by_name
            or planned.is_needless_for(catalog)
            or any(tool.kind & OTHER_SEARCH for tool in measured if tool and tool.kind)
        ):
            self.toolset = None
            return [tool for tool in tools if type(tool) is not FindTool]
        self.toolset = toolset = planned.within(catalog, list(strings_in(tool_choice)))
        # What was added after us stays, as do the tools that are always sent. The last may carry a cache breakpoint.
        end = next(position for position, tool in enumerate(tools) if tool is by_name[self._name])
        others = [(at, tools[at]) for at, tool in enumerate(measured) if not (tool and tool.name in catalog.sizes)]
        return [
            *(tool for at, tool in others if at < end),
            *(_deferring(by_name[name]) for name in toolset.flagged),
            _finder(self._name, toolset.listing),
            *(by_name[name] for name in toolset.loaded),
            *(tool for at, tool in others if at > end),
        ]


class _LateRequest(ModelRequest[Any]):
    """Keeps the hook on the model, even if later middleware chooses another."""

    def override(self, **overrides: Any) -> ModelRequest[Any]:
        binder: LateBinder | None = vars(self).get("binder")
        changed = super().override(**overrides)
        return binder.attached_to(changed) if binder else changed


class _Hook:
    def __init__(self, model: Any, copy: Any, narrow: Callable[[Sequence[Any], object], list[Any]]) -> None:
        self._model, self.copy, self._narrow = model, copy, narrow

    def __call__(self, tools: Sequence[Any], *args: Any, **keywords: Any) -> Any:
        return self._model.bind_tools(self._narrow(tools, keywords.get("tool_choice")), *args, **keywords)


def _without_references(message: Any, names: set[str]) -> Any:
    """Anthropic refuses a reference to a tool that the request lacks, such as one that is filtered out by now."""
    if not (message.type == "tool" and isinstance(blocks := message.content, list)):
        return message
    kept = [block for block in blocks if not (isinstance(block, dict) and block.get("tool_name") in names)]
    return message if kept == blocks else message.model_copy(update={"content": kept or answers.WITHDRAWN})


def _copy(model: Any) -> Any:
    if isinstance(model, BaseModel):
        return model.model_copy()
    copy = object.__new__(type(model))  # `copy.copy` would recurse in a configurable model's __getattr__
    vars(copy).update(vars(model))
    return copy


def _measured(tool: Any) -> Any:
    """A selector binds its own schema, which may be a class."""
    return measure_tool(tool) if isinstance(tool, dict | BaseTool) else None


@functools.lru_cache(maxsize=32)
def _finder(name: str, listing: str) -> BaseTool:
    definition = with_listing(FIND_TOOLS.named(name).definition("args_schema"), listing)
    return StructuredTool(func=find_tools, **definition)


def _deferring(tool: Any) -> Any:
    if isinstance(tool, dict):
        return deferring(tool)
    return cast(BaseTool, tool).model_copy(update={"extras": deferring(tool.extras or {})})
