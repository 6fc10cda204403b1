"""Notes that outlive a conversation. Opt-in: nothing else in ctxmw imports this package.

A scope is one user's notes, or one project's. The files, from the outside in:

- `memory` is the application's API, `session` the runtime's for one conversation, and `tools` the model's.
- `extraction` asks the model for notes, and `grounding` checks them against what the user or a tool said.
- `notebook` reads and writes the scopes that one caller may use.
- `note_index` searches a scope in this process. `store` is the database, and `journal` its times and tombstones.
"""

from ctxmw.runtime.extras import needs

with needs("memory"):
    from ctxmw.memory.memory import Memory, Scope
    from ctxmw.memory.note import Note
    from ctxmw.memory.proposals import ExtractionError
    from ctxmw.memory.review import Review

__all__ = ["ExtractionError", "Memory", "Note", "Review", "Scope"]
