"""What can be told about a LangChain chat model and its tools, and how to adjust a call to it."""

import functools
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableBinding, RunnableParallel, RunnableSequence, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from ctxmw.engine.detect.declarations import ToolKind
from ctxmw.formats.caching import lifetime, own_breakpoints
from ctxmw.integrations._langchain_tools import is_built_in, kind_of
from ctxmw.integrations._tools import measure_schema, searched_text
from ctxmw.runtime.host import Target, Tool, digest
from ctxmw.runtime.snapshot import freeze

_NAMES = ("model_name", "model", "model_id", "deployment_name")
_URLS = (
    "openai_api_base",
    "groq_api_base",
    "openrouter_api_base",
    "anthropic_api_url",
    "base_url",
    "azure_endpoint",
    "api_base",
    "endpoint_url",
    "endpoint",
)
_KEYS = (
    "openai_api_key",
    "openrouter_api_key",
    "anthropic_api_key",
    "api_key",
    "google_api_key",
    "groq_api_key",
    "aws_access_key_id",
)
_ALLOWANCES = ("max_completion_tokens", "max_tokens", "max_output_tokens", "num_predict", "max_new_tokens")
_SERVER_HISTORY = ("previous_response_id", "conversation", "previous_interaction_id")
_SERVER_EDITS = ("context_management", "thread", *_SERVER_HISTORY)

_WRAPPERS = (RunnableBinding, RunnableWithFallbacks)
_PARTS = (
    (RunnableBindingBase, ("bound",)),
    (RunnableWithFallbacks, ("runnable", "fallbacks")),
    (RunnableSequence, ("first", "middle", "last")),
    (RunnableParallel, ("steps__",)),
)

_tools: dict[int, Tool] = {}
"""By id, since tools can't be hashed. An entry goes with its tool."""


class ModelReading:
    """A model's own fields, under the settings of one call."""

    def __init__(self, model: Any, settings: Mapping[str, Any]) -> None:
        fallbacks: list[Any] = []
        self._sources: list[dict[str, Any]] = []
        while isinstance(model, _WRAPPERS):
            is_bound = isinstance(model, RunnableBinding)
            fallbacks += vars(model).get("fallbacks", ())
            settings = {**vars(model)["kwargs"], **settings} if is_bound else settings
            self._sources.append(vars(model))
            model = vars(model)["bound" if is_bound else "runnable"]
        self._is_chosen_by_run = type(model).__name__ == "_ConfigurableModel"
        if self._is_chosen_by_run:
            model = model._model()
        self._sources.append(vars(model))
        self.model, self.settings = model, settings
        self.fields = fields = {**vars(model), **(vars(model).get("model_kwargs") or {}), **settings}
        self.own_breakpoints = own_breakpoints(fields)
        asked = lifetime(fields, self.own_breakpoints)
        self.is_anthropic = "anthropic_api_url" in fields
        self.server_edits = any(map(fields.get, _SERVER_EDITS))
        self._allowance = next((key for key in _ALLOWANCES if isinstance(fields.get(key), int) and fields[key] > 0), "")
        self.target = Target(
            model=str(settings.get("model") or _first(fields, _NAMES) or type(model).__name__),
            provider=type(model).__name__,
            base_url=str(_first(fields, _URLS) or ""),
            limit=(fields.get("profile") or {}).get("max_input_tokens"),
            loaded_limit=fields.get("num_ctx") or fields.get("n_ctx"),
            max_output=fields.get(self._allowance),
            cache_seconds=asked.seconds,
            cache_write=asked.write_price,
        )
        others = [ModelReading(fallback, {}).target for fallback in fallbacks]
        self.spans_providers = len({(each.provider, each.base_url) for each in (self.target, *others)}) > 1
        """The same request may go on to a fallback, which would refuse this provider's own fields."""
        key = _first(fields, _KEYS)
        secret = key.get_secret_value() if hasattr(key, "get_secret_value") else key
        self.credentials = _credentials(self.target.base_url, secret)

    def watch(self) -> Callable[[], bool]:
        """A test of whether this reading still holds, since a model's fields can be assigned or edited in place."""
        if self._is_chosen_by_run:
            return lambda: False
        sources = self._sources
        taken = map(dict.copy, sources)  # another thread's first call may be adding a cached property
        copies = [{key: freeze(part) if type(part) is dict else part for key, part in each.items()} for each in taken]
        return lambda: sources == copies

    @property
    def continues_on_server(self) -> bool:
        """Whether the messages are only the end of a history, so that a result may come without its call."""
        return any(map(self.fields.get, _SERVER_HISTORY))

    def with_allowance(self, tokens: int) -> dict[str, Any]:
        """Call settings that change the output allowance. A model may send its own under another name."""
        sent = getattr(self.model, "_default_params", None) or {}
        names = [name for name in _ALLOWANCES if sent.get(name) or self.settings.get(name)]
        return dict.fromkeys(names or [self._allowance], tokens)


def with_each_model(runnable: Any, change: Callable[[BaseChatModel], BaseChatModel]) -> Any:
    """A copy with every chat model in it changed, or the same object if none was."""
    changed = False

    def within(part: Any) -> Any:
        nonlocal changed
        if isinstance(part, dict):
            return {key: within(item) for key, item in part.items()}
        if isinstance(part, list | tuple):
            return list(map(within, part))
        result = with_each_model(part, change)
        changed |= result is not part
        return result

    if isinstance(runnable, BaseChatModel):
        return change(runnable)
    names = next((names for kind, names in _PARTS if isinstance(runnable, kind)), ())
    parts = {name: within(getattr(runnable, name)) for name in names}
    return runnable.model_copy(update=parts) if changed else runnable


def unchained(model: Any) -> Any:
    """The model, made to resend the history. With the server's copy in use, no edit would have any effect."""
    update = {"use_previous_response_id": False, "use_responses_api": True}
    return with_each_model(
        model, lambda each: each.model_copy(update=update) if vars(each).get("use_previous_response_id") else each
    )


def without_callbacks(model: Any) -> Any:
    """For a call of ours. A handler that the model was made with may show its tokens to the user."""
    return with_each_model(model, lambda each: each.model_copy(update={"callbacks": None}) if each.callbacks else each)


def measure_tool(tool: BaseTool | dict[str, Any]) -> Tool:
    """Making a schema is slow, so it is done once for each tool object."""
    if known := _tools.get(id(tool)):
        return known
    if isinstance(tool, dict):
        return measure_schema(tool).tool
    if (tool.extras or {}).get("defer_loading"):
        measured = Tool.of(tool.name, tool.name, kind_of(tool) | ToolKind.DEFERRED)
    else:
        schema = convert_to_openai_tool(tool)
        # A middleware's own tools are never deferred, since its part of the system prompt counts on them.
        measured = Tool.of(tool.name, schema, kind_of(tool), None if is_built_in(tool) else searched_text(schema))
    _tools[id(tool)] = measured
    weakref.finalize(tool, _tools.pop, id(tool), None)
    return measured


def is_forced(tool_choice: object) -> bool:
    return tool_choice not in (None, False, "auto", {"type": "auto"}, {"auto": {}})


def _first(fields: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    return next(filter(None, map(fields.get, names)), None)


@functools.lru_cache(maxsize=256)
def _credentials(base_url: str, key: object) -> str:
    return digest(base_url, key)
