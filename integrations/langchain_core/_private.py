"""Every private name of langchain-core and pydantic that this adapter relies on, and the check of them."""

from typing import Any

from langchain_core.language_models import BaseChatModel

from ctxmw.runtime.extras import require_names

GENERATE, AGENERATE, STREAM, ASTREAM = "_generate", "_agenerate", "_stream", "_astream"
CACHE_KEY = "_get_llm_string"
NATIVE_EVENTS = ("_stream_chat_model_events", "_astream_chat_model_events")
"""A provider's class may have these, which would go round our hooks."""
_SLOTS = ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")


def check_langchain_core() -> None:
    require_names(BaseChatModel, [GENERATE, AGENERATE, STREAM, ASTREAM, CACHE_KEY], "langchain-core", "1.4", "1.9.8")
    require_names(BaseChatModel, _SLOTS, "pydantic", "2.7.4", "2.14.4")


def recast(kind: Any, model: Any) -> Any:
    """The model under another class. The two share their state, such as the clients that are made on first use."""
    result = object.__new__(kind)
    for name in _SLOTS:
        object.__setattr__(result, name, getattr(model, name))
    return result
