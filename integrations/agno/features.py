"""What a call of an Agno model uses that some providers don't combine with function tools."""

from collections.abc import Iterator
from typing import Any

from agno.models.base import Model

from ctxmw.engine.model import Feature
from ctxmw.integrations.agno.parameters import extra_of

_BUILT_IN = ("search", "grounding", "url_context", "vertexai_search", "parallel_search", "file_search_store_names")


def features_of(model: Model, keywords: dict[str, Any]) -> Iterator[Feature]:
    """Where this can't tell, the provider's refusal will."""
    if keywords.get("response_format"):
        yield "json_mode"
    if _is_a(model, "OpenAIChat") and vars(model).get("reasoning_effort") != "none":
        yield "chat_completions"


def drops_functions(model: Model) -> bool:
    """Tools among the raw parameters and Agno's own replace each other. Its Gemini does so for any built-in tool."""
    extra = extra_of(model)
    if any("tools" in (given or ()) for given in (extra, extra.get("extra_body"), vars(model).get("extra_body"))):
        return True
    return any(map(vars(model).get, _BUILT_IN)) and _is_a(model, "Gemini")


def _is_a(model: Model, name: str) -> bool:
    """By name, since importing a model's class needs its provider's SDK."""
    return any(each.__name__ == name for each in type(model).__mro__)
