"""Notes that outlive a conversation. Opt-in: nothing else in ctxmw imports this package.

An application calls `memory`, and the runtime a `session`. Both work through a `notebook`: the scopes in one caller's
reach. It writes to the `store`, and searches each scope's `index`, which is this process's index of it.
"""

from ctxmw.runtime.extras import needs

with needs("memory"):
    from ctxmw.memory.memory import Memory, Scope
    from ctxmw.memory.note import Note
    from ctxmw.memory.review import Review
    from ctxmw.runtime.memory_protocol import ExtractionError

__all__ = ["ExtractionError", "Memory", "Note", "Review", "Scope"]
