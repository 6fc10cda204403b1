"""What can be told from an Agno model's fields, and how to adjust them for a call. Each provider has its own."""

import copy
from typing import Any

from agno.models.base import Model

from ctxmw.engine.effects import Request
from ctxmw.formats.caching import CACHE_CONTROL, cache_seconds, cache_setting
from ctxmw.runtime.host import Target

_ALLOWANCES = ("max_completion_tokens", "max_tokens", "max_output_tokens")
# What we, or Agno, change on a copy.
_NOT_FOR_THE_CLIENT = {
    *(*_ALLOWANCES, "request_params", "cache_system_prompt", "use_previous_response_id", "store", "model_type"),
    *("_ctxmw", "_ctxmw_original"),
}


def is_claude(model: Model) -> bool:
    """On any cloud."""
    return hasattr(model, "cache_system_prompt")


def has_own_breakpoints(claude: Model) -> bool:
    """Then we mark only the request's end: four are allowed, and a long lifetime may not follow a short one."""
    return any(map(vars(claude).get, ("cache_tools", "system_prompt_blocks")))


def extra_of(model: Model) -> dict[str, Any]:
    return vars(model).get("request_params") or {}


def target_of(model: Model) -> Target:
    field, extra = vars(model).get, extra_of(model)
    url = (
        field("base_url") or (field("client_params") or {}).get("base_url") or field("host") or field("azure_endpoint")
    )
    options = field("options")
    return Target(
        model=model.id,
        provider=type(model).__name__ if model.provider in (None, "OpenAI") else model.provider or "",
        base_url=str(url or ""),
        loaded_limit=options.get("num_ctx") if isinstance(options, dict) else None,
        max_output=next(filter(None, [extra.get(name) or field(name) for name in _ALLOWANCES]), None),
        cache_seconds=cache_seconds(cache_setting(extra)) if extra else None,
    )


def adjusted(model: Model, request: Request) -> Model:
    """The model with this request's allowance and caching."""
    if not (request.max_output or request.breakpoints):
        return model
    result: Any = copy.copy(model)
    result._ctxmw_original, extra = model, dict(extra_of(model))
    for name in _ALLOWANCES if request.max_output else ():
        if extra.get(name):
            extra[name] = request.max_output
        if getattr(model, name, None):
            setattr(result, name, request.max_output)
    if request.breakpoints:
        extra["extra_body"] = {**(extra.get("extra_body") or {}), "cache_control": CACHE_CONTROL}
        result.cache_system_prompt = result.cache_system_prompt or not has_own_breakpoints(model)
    if extra:
        result.request_params = extra
    return result  # type: ignore[no-any-return]


def unchain(model: Any) -> None:
    """Make the model resend the history. With the server's copy in use, no edit would have any effect."""
    if hasattr(model, "use_previous_response_id"):
        model.use_previous_response_id = False
    elif hasattr(model, "_using_reasoning_model") and model._using_reasoning_model():
        model.store = False  # the only switch that older versions have
    elif hasattr(model, "_find_previous_interaction") and not model.agent:  # Gemini's Interactions API
        model.store = False


def connects_alike(copied: Model, original: Model) -> bool:
    """Whether a copy may use the original's client. What the copy lacks, the original may have filled in since."""
    theirs = vars(original).get
    changed = {name for name, value in vars(copied).items() if value is not None and value is not theirs(name)}
    return changed <= _NOT_FOR_THE_CLIENT
