"""Context middleware for LLM agents. The entry points are in `ctxmw.integrations`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ctxmw.engine.effects import ContextOverflowError
    from ctxmw.engine.events import Event
    from ctxmw.engine.message import Call
    from ctxmw.engine.model import Prices
    from ctxmw.engine.options import Options, RunOptions
    from ctxmw.engine.placeholders import PlaceholderError
    from ctxmw.engine.provider_errors.classify import Verdict, classify
    from ctxmw.engine.status import Status
    from ctxmw.engine.summary.prompts import Digest
    from ctxmw.runtime.conversation import Conversation, SummaryError
    from ctxmw.runtime.own_tools import is_ctxmw_tool
    from ctxmw.runtime.search.embedding import LocalEmbedder
    from ctxmw.runtime.store import PlanStore

__all__ = [
    "Call",
    "ContextOverflowError",
    "Conversation",
    "Digest",
    "Event",
    "LocalEmbedder",
    "Options",
    "PlaceholderError",
    "PlanStore",
    "Prices",
    "RunOptions",
    "Status",
    "SummaryError",
    "Verdict",
    "classify",
    "is_ctxmw_tool",
]

_HOMES = {
    "engine.effects": ("ContextOverflowError",),
    "engine.events": ("Event",),
    "engine.message": ("Call",),
    "engine.model": ("Prices",),
    "engine.options": ("Options", "RunOptions"),
    "engine.placeholders": ("PlaceholderError",),
    "engine.summary.prompts": ("Digest",),
    "engine.provider_errors.classify": ("Verdict", "classify"),
    "engine.status": ("Status",),
    "runtime.conversation": ("Conversation", "SummaryError"),
    "runtime.search.embedding": ("LocalEmbedder",),
    "runtime.store": ("PlanStore",),
    "runtime.own_tools": ("is_ctxmw_tool",),
}


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import ctxmw` costs nothing."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"ctxmw.{module}"), name)
    raise AttributeError(f"module 'ctxmw' has no attribute {name!r}")
