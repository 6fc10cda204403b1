"""What can be told from an Agno model's fields, and how to adjust them for a call. Each provider has its own."""

import copy
from collections.abc import Iterator
from typing import Any

from agno.models.base import Model

from ctxmw.engine.effects import Request
from ctxmw.engine.model import Feature
from ctxmw.integrations.agno import _private
from ctxmw.runtime.host import Target

_OUTPUT_LIMITS = ("max_completion_tokens", "max_tokens", "max_output_tokens")
_RAW_PARAMETERS = ("extra_body", "generation_config", "generative_model_kwargs")
_GEMINI_TOOLS = ("search", "grounding", "url_context", "vertexai_search", "parallel_search", "file_search_store_names")
# What ctxmw or Agno changes on a copy of a model, and that has no bearing on its client.
_NOT_FOR_THE_CLIENT = {
    *(*_OUTPUT_LIMITS, "request_params", "cache_system_prompt", "use_previous_response_id", "store", "model_type"),
    *("extended_cache_time", "get_client", "get_async_client", _private.FORMAT_MESSAGES),
    *("_ctxmw", "_ctxmw_original", "_ctxmw_user"),
}


def is_claude(model: Model) -> bool:
    """Whether it is one of Agno's classes for Anthropic's API, on any cloud."""
    return hasattr(model, "cache_system_prompt")


def extra_of(model: Model) -> dict[str, Any]:
    return vars(model).get("request_params") or {}


def url_of(model: Model) -> str:
    """The address among the model's settings. Unlike its client, which Agno may make later, it never changes."""
    field = vars(model).get
    given = field("base_url") or (field("client_params") or {}).get("base_url")
    return str(given or field("host") or field("azure_endpoint") or "")


def target_of(model: Model) -> Target:
    field, extra = vars(model).get, extra_of(model)
    url = url_of(model) or getattr(field("client") or field("async_client"), "base_url", "")
    options = field("options")
    return Target(
        model=model.id,
        provider=type(model).__name__ if model.provider in (None, "OpenAI") else model.provider or "",
        base_url=str(url or ""),
        loaded_limit=options.get("num_ctx") if isinstance(options, dict) else None,
        max_output=next(filter(None, [extra.get(name) or field(name) for name in _OUTPUT_LIMITS]), None),
    )


def features_of(model: Model, keywords: dict[str, Any]) -> Iterator[Feature]:
    """What the call uses that some providers don't combine with functions. One that is missed shows in a rejection."""
    if keywords.get("response_format"):
        yield "json_mode"
    if _is_a(model, "OpenAIChat") and vars(model).get("reasoning_effort") != "none":
        yield "chat_completions"


def drops_functions(model: Model) -> bool:
    """Whether ours can't be added: Agno sends either its functions, or a model's raw or Gemini's built-in tools."""
    field, extra = vars(model).get, extra_of(model)
    raw = extra, extra.get("extra_body"), *map(field, _RAW_PARAMETERS)
    if any(dict(given or ()).get("tools") is not None for given in raw):
        return True
    return bool(any(map(field, _GEMINI_TOOLS)) or extra.get("config")) and _is_a(model, "Gemini")


def for_request(model: Model, request: Request) -> Any:
    """The model with this request's max output. It is a copy if that, or the caching, is to be changed."""
    if not (request.max_output or request.breakpoints or request.cache_key):
        return model
    result: Any = copy.copy(model)
    result._ctxmw_original, extra = model, dict(extra_of(model))
    for name in _OUTPUT_LIMITS if request.max_output else ():
        if extra.get(name):
            extra[name] = request.max_output
        if getattr(model, name, None):
            setattr(result, name, request.max_output)
    if extra:
        result.request_params = extra
    return result


def disable_server_history(model: Any) -> None:
    """Make the model resend the history. With the server's copy in use, no edit would have any effect."""
    if hasattr(model, "use_previous_response_id"):
        model.use_previous_response_id = False
    elif getattr(model, _private.IS_REASONING_MODEL, bool)():
        model.store = False  # the only switch that older versions have
    elif hasattr(model, _private.FIND_INTERACTION) and not model.agent:  # Gemini's Interactions API
        model.store = False


def can_share_client(copied: Model, original: Model) -> bool:
    """Whether a copy may use the original's client. What the copy lacks, the original may have filled in since."""
    theirs = vars(original).get
    changed = {name for name, value in vars(copied).items() if value is not None and value is not theirs(name)}
    return changed <= _NOT_FOR_THE_CLIENT


def _is_a(model: Model, name: str) -> bool:
    """By name, since importing a model's class needs its provider's SDK."""
    return any(each.__name__ == name for each in type(model).__mro__)
