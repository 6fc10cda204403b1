"""What a call of an Agno model uses that some providers don't combine with function tools."""

from collections.abc import Iterator
from typing import Any

from agno.models.base import Model

from ctxmw.engine.model import Feature
from ctxmw.integrations.agno.parameters import extra_of

_RAW_PARAMETERS = ("extra_body", "generation_config", "generative_model_kwargs")
_BUILT_IN = ("search", "grounding", "url_context", "vertexai_search", "parallel_search", "file_search_store_names")


def features_of(model: Model, keywords: dict[str, Any]) -> Iterator[Feature]:
    """Where this can't tell, the provider's refusal will."""
    if keywords.get("response_format"):
        yield "json_mode"
    if _is_a(model, "OpenAIChat") and vars(model).get("reasoning_effort") != "none":
        yield "chat_completions"


def drops_functions(model: Model) -> bool:
    """Tools among the raw parameters and Agno's own replace each other. Its Gemini does so for any built-in tool."""
    field, extra = vars(model).get, extra_of(model)
    raw = extra, extra.get("extra_body"), *map(field, _RAW_PARAMETERS)
    if any(dict(given or ()).get("tools") is not None for given in raw):
        return True
    return bool(any(map(field, _BUILT_IN)) or extra.get("config")) and _is_a(model, "Gemini")


def _is_a(model: Model, name: str) -> bool:
    """By name, since importing a model's class needs its provider's SDK."""
    return any(each.__name__ == name for each in type(model).__mro__)
