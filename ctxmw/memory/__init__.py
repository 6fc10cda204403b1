"""Notes that outlive a conversation. Opt-in: nothing else in ctxmw imports this package."""

from ctxmw.runtime.extras import needs

with needs("memory"):
    from ctxmw.memory.memory import Memory
    from ctxmw.memory.note import Note
    from ctxmw.runtime.memory_protocol import ExtractionError

__all__ = ["ExtractionError", "Memory", "Note"]
