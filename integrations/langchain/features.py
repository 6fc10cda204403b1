"""What may go wrong if ctxmw adds its tools to a model call that has none."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain.agents.structured_output import ProviderStrategy
from langchain_core.runnables import RunnableBinding, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase

from ctxmw.engine.model import Feature
from ctxmw.integrations._langchain_models import ModelReading


def features_of(request: ModelRequest[Any], reading: ModelReading) -> Iterator[Feature]:
    """What the call uses that some providers don't combine with functions. One that is missed shows in a rejection."""
    fields = reading.fields
    asks_for_json = fields.get("response_format") or fields.get("response_mime_type") == "application/json"
    if asks_for_json or isinstance(request.response_format, ProviderStrategy):
        yield "json_mode"
    if "use_responses_api" in fields and fields.get("reasoning_effort") != "none":
        with suppress(AttributeError, TypeError, LookupError):  # ChatOpenAI has no public way to say which API it uses
            if not reading.model._use_responses_api({**reading.settings, "tools": [{"type": "function"}]}):
                yield "chat_completions"


def is_lost_by_binding(model: Any) -> bool:
    """Whether `bind_tools` would drop more of a model than its bound settings, which can be given again."""
    if isinstance(model, RunnableWithFallbacks):
        return any(isinstance(each, RunnableBindingBase) or is_lost_by_binding(each) for each in model.runnables)
    if isinstance(model, RunnableBinding) and not (model.config or model.kwargs.keys() & {"tools", "tool_choice"}):
        return is_lost_by_binding(model.bound)
    raw = map(vars(model).get, ("model_kwargs", "extra_body"))
    return isinstance(model, RunnableBindingBase) or any("tools" in (given or ()) for given in raw)
