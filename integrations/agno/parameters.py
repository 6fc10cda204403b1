"""What can be told from an Agno model's fields, and how to adjust them for a call. Each provider has its own."""

import copy
from typing import Any

from agno.models.base import Model

from ctxmw.engine.effects import Request
from ctxmw.integrations.agno import _private
from ctxmw.runtime.host import Target

_ALLOWANCES = ("max_completion_tokens", "max_tokens", "max_output_tokens")
# What we, or Agno, change on a copy.
_NOT_FOR_THE_CLIENT = {
    *(*_ALLOWANCES, "request_params", "cache_system_prompt", "use_previous_response_id", "store", "model_type"),
    *("extended_cache_time", "get_client", "get_async_client", _private.FORMAT_MESSAGES, "_ctxmw", "_ctxmw_original"),
}


def is_claude(model: Model) -> bool:
    """On any cloud."""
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
        max_output=next(filter(None, [extra.get(name) or field(name) for name in _ALLOWANCES]), None),
    )


def adjusted(model: Model, request: Request) -> Any:
    """The model with this request's allowance. It is a copy, with its own parameters, if anything is to change."""
    if not (request.max_output or request.breakpoints or request.cache_key):
        return model
    result: Any = copy.copy(model)
    result._ctxmw_original, extra = model, dict(extra_of(model))
    for name in _ALLOWANCES if request.max_output else ():
        if extra.get(name):
            extra[name] = request.max_output
        if getattr(model, name, None):
            setattr(result, name, request.max_output)
    if extra:
        result.request_params = extra
    return result


def unchain(model: Any) -> None:
    """Make the model resend the history. With the server's copy in use, no edit would have any effect."""
    if hasattr(model, "use_previous_response_id"):
        model.use_previous_response_id = False
    elif getattr(model, _private.IS_REASONING_MODEL, bool)():
        model.store = False  # the only switch that older versions have
    elif hasattr(model, _private.FIND_INTERACTION) and not model.agent:  # Gemini's Interactions API
        model.store = False


def connects_alike(copied: Model, original: Model) -> bool:
    """Whether a copy may use the original's client. What the copy lacks, the original may have filled in since."""
    theirs = vars(original).get
    changed = {name for name, value in vars(copied).items() if value is not None and value is not theirs(name)}
    return changed <= _NOT_FOR_THE_CLIENT
